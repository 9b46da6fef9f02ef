"""An image that is decoded for someone to change, and then prepared without a second decoding."""

from dataclasses import replace

import numpy as np

from shardmill.imaging.decode import open_image
from shardmill.imaging.prepare import StoredImage, prepare_source, upright_pixels
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.imaging.source import Pixels, SourceImage


class OpenImage:
    """`pixels` are upright, of 8 bits, and anyone's to change. Bad content raises `BadImage`."""

    def __init__(self, data: bytes, settings: ImageSettings) -> None:
        source = open_image(data)
        whole, padded = source.read(1), source.read_padded
        self._data, self._settings = data, settings
        self._source = replace(
            source,
            read=lambda shrink: whole if shrink == 1 else source.read(shrink),
            read_padded=padded and (lambda shrink: whole if shrink == 1 else padded(shrink)),
            verify=lambda: None,
        )
        upright = upright_pixels(self._source, settings.color)
        self._upright = np.ascontiguousarray(upright)
        self._untouched: StoredImage | None = None
        self._copy = bytearray(self._upright.data)
        self.pixels = np.frombuffer(self._copy, np.uint8).reshape(upright.shape)

    def prepare(self, pixels: Pixels) -> StoredImage:
        """Pixels that are still the file's give what the file itself would, bytes and all."""
        pixels, settings = np.atleast_3d(pixels), self._settings
        if self._are_untouched(pixels):
            self._untouched = self._untouched or prepare_source(self._data, self._source, settings)
            return self._untouched
        height, width, channels = pixels.shape
        changed = SourceImage(
            "array",
            Size(width, height),
            channels,
            self._source.lossy,
            read=lambda _: pixels,
            verify=lambda: None,
            bits=8 * pixels.itemsize,
        )
        if settings.encoding == "original":  # There are no bytes to keep.
            settings = replace(settings, encoding="auto", color="keep")
        return prepare_source(b"", changed, settings)._replace(reencoded="changed by --map")

    def _are_untouched(self, pixels: Pixels) -> bool:
        if (pixels.dtype, pixels.shape) != (self._upright.dtype, self._upright.shape):
            return False
        if pixels is self.pixels:  # Bytes compare several times as fast as arrays.
            return self._copy == self._upright.data
        return np.array_equal(pixels, self._upright)
