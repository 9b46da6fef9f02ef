"""A mask file's samples as they were written. An image decoder would rescale and recolour them."""

import io
import re
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile

from shardmill import storage
from shardmill.imaging import containers, png, tiff
from shardmill.imaging.decode import open_image
from shardmill.imaging.errors import BadImage, check_pixel_count
from shardmill.imaging.pillow_formats import strict_pillow
from shardmill.imaging.sniff import SNIFF_BYTES, sniff
from shardmill.imaging.source import Pixels

_PNG_DEPTH, _PNG_COLOR_TYPE = 24, 25  # Offsets in the file.
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0
_READ_BY_PILLOW = ("bmp", "gif", "ppm", "tiff")


class MaskSamples(NamedTuple):
    values: Pixels  # Height × width × channels, with any alpha last.
    colors: Pixels | None = None  # What each value looks like, where it isn't that level of grey.
    orientation: int = 1


def read_samples(data: bytes) -> MaskSamples:
    try:
        format = sniff(data[:SNIFF_BYTES])
        if format in _READ_BY_PILLOW:
            return _read_with_pillow(format, data)
        source = open_image(data)
        if source.lossy:
            raise _lossy(source.format)
        if format == "png" and data[_PNG_COLOR_TYPE] == png.PALETTE:
            source.verify()
            return _read_with_pillow("png", data)._replace(orientation=source.orientation)
        values = source.read(1)
        if format == "png" and (depth := data[_PNG_DEPTH]) < 8:
            return _unscaled(values[..., :1], 2**depth - 1)._replace(orientation=source.orientation)
        return MaskSamples(values, None, source.orientation)
    except BadImage as error:
        reason = "lossy_mask" if error.reason == "lossy_mask" else "bad_mask"
        raise BadImage(reason, error.message.replace("JPEG or PNG", "PNG")) from None


def is_deep(path: str) -> bool:
    """Whether the file's header allows ids over 255. One that can't be read is rejected later."""
    try:
        head = storage.read(path, 0, SNIFF_BYTES)
        format = sniff(head)
        if format == "png":
            return head[_PNG_DEPTH : _PNG_DEPTH + 1] == b"\x10"
        if format not in ("tiff", "ppm"):
            return False
        data = storage.read(path)
    except (FileNotFoundError, PermissionError):
        return False
    try:
        # Not through strict_pillow, whose settings are no thread's own.
        return Image.open(io.BytesIO(data), formats=[format.upper()]).mode[0] in "IF"
    except Exception:  # Pillow's plug-ins raise all kinds on bad content
        return False


def _lossy(format: str) -> BadImage:
    return BadImage(
        "lossy_mask",
        f"it is a lossy {format.upper()} file, which blends ids at every edge; "
        "export it as PNG from the labelling tool",
    )


def _read_with_pillow(format: str, data: bytes) -> MaskSamples:
    if format != "png":
        containers.check_complete(format, data)
    with strict_pillow(format):
        if format == "tiff":
            tiff.check_first_page(data)
        image = Image.open(io.BytesIO(data), formats=[format.upper()])
        check_pixel_count(format, *image.size)
        largest = _largest_value(format, image, data)
        is_lossy = image.info.get("compression") in ("jpeg", "tiff_jpeg")
        pages = getattr(image, "n_frames", 1)
        values = np.atleast_3d(np.asarray(image))
    if is_lossy:
        raise _lossy(format)
    if pages > 1:
        raise BadImage("bad_mask", f"it has {pages} pages or frames; export it as one PNG")
    if image.mode == "P":
        palette = bytes(image.getpalette() or ()).ljust(768, b"\0")
        return MaskSamples(values, np.frombuffer(palette, np.uint8).reshape(256, 3))
    if image.mode not in ("1", "L", "LA", "RGB", "RGBA") and image.mode[0] not in "IF":
        raise BadImage("bad_mask", f"its colours are {image.mode}; export it as a greyscale PNG")
    if image.mode == "1":
        values, largest = np.where(values, 255, 0).astype(np.uint8), 1
    if (
        image.mode in ("1", "L")
        and getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO
    ):
        values = ~values
    return _unscaled(values, largest) if largest and values.shape[2] == 1 else MaskSamples(values)


def _largest_value(format: str, image: ImageFile.ImageFile, data: bytes) -> int | None:
    """The value that Pillow stretches to white, where it stretches any."""
    if format == "tiff" and image.mode == "L":
        return int(2 ** tiff.bits_per_sample(image) - 1)
    if format == "ppm" and image.mode in ("L", "I"):
        return int(re.sub(rb"#[^\r\n]*", b"", data[: image.tile[0].offset]).split()[3])
    return None


def _unscaled(values: Pixels, largest: int) -> MaskSamples:
    white = 255 if largest <= 255 else 65_535
    if largest == white:
        return MaskSamples(values)
    grays = np.rint(np.arange(largest + 1) * (255 / largest)).astype(np.uint8)
    written = np.rint(values * (largest / white)).astype(np.min_scalar_type(white))
    return MaskSamples(written, np.column_stack([grays] * 3) if white == 255 else None)
