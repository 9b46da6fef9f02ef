"""Small pictures of the images in records, as a model gets them: EXIF orientation is ignored."""

import io
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image, ImageFile

from shardmill.imaging.errors import MAX_PIXELS, BadImage, check_pixel_count
from shardmill.imaging.pillow_formats import open_with_pillow, strict_pillow
from shardmill.imaging.sniff import READABLE_FORMATS, SNIFF_BYTES, sniff
from shardmill.shards.manifest import Manifest
from shardmill.shards.numbers import read_tensor
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.report.spectrogram import spectrogram
from shardmill.validation.shapes import size_of, stated_shapes

STRIP_FRAMES = 4
_BEHIND_TRANSPARENCY = (221, 221, 221)
# Without a manifest, a raw image's type is the one of these that fits its length.
_USUAL_TYPES = ("uint8", "uint16", "float32", "float64")
_NUMBER_TYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}


def thumbnail(
    chunk: DecodedChunk,
    row: int,
    feature: str | None,
    side: int,
    manifest: Manifest | None = None,
) -> Image.Image | None:
    """A feature's first image in RGB, shrunk to fit a square. None if there is nothing to see.

    Of a sound it is the spectrogram, and of a video a strip of several such images.
    """
    if chunk.roles.is_video and feature == chunk.roles.image:
        return _strip(chunk.column(feature, "bytes"), row, side)
    data = chunk.first_value(feature, "bytes", row)
    if not data:
        return None
    if feature in chunk.roles.sounds:
        return spectrogram(data, side)
    if feature == chunk.roles.raw_image:
        image = _from_raw(_raw_samples(data, chunk, row, manifest))
    else:
        image = _from_encoded(data, side)
    return image and _flattened(image, side)


def _strip(column: pa.Array | None, row: int, side: int) -> Image.Image | None:
    """Frames at even steps from the first to the last. One that doesn't decode leaves a gap."""
    frames = None if column is None else column[row].values
    if not frames:
        return None
    chosen = np.linspace(0, len(frames) - 1, min(len(frames), STRIP_FRAMES)).round().astype(int)
    images = (_from_encoded(frames[at].as_py(), side) for at in chosen.tolist())
    shown = {at: _flattened(image, side) for at, image in enumerate(images) if image}
    if not shown:
        return None
    first = next(iter(shown.values()))
    width, height = (max(length * side // max(first.size), 1) for length in first.size)
    strip = Image.new("RGB", (len(chosen) * (width + 2) - 2, height), _BEHIND_TRANSPARENCY)
    for at, image in shown.items():
        strip.paste(image.resize((width, height)), (at * (width + 2), 0))
    return strip


def _flattened(image: Image.Image, side: int) -> Image.Image:
    image.thumbnail((side, side), Image.Resampling.LANCZOS)
    # A new image also drops the source's profile and comments, which would be saved with it.
    flat = Image.new("RGB", image.size, _BEHIND_TRANSPARENCY)
    flat.paste(image, mask=image if image.mode in ("LA", "RGBA") else None)
    return flat


def _from_encoded(data: bytes, side: int) -> Image.Image | None:
    """Of a damaged image, as much as can be decoded."""
    format = sniff(data[:SNIFF_BYTES])
    if format not in READABLE_FORMATS:
        return None
    try:
        if format == "heic":
            return _from_samples(open_with_pillow(format, data).read(1))
        with strict_pillow(format):  # It puts the caller's settings back.
            ImageFile.LOAD_TRUNCATED_IMAGES = True
            image = Image.open(io.BytesIO(data), formats=[format.upper()])
            check_pixel_count(format, *image.size)
            image.draft(None, (2 * side, 2 * side))
            image.load()
            if image.mode.startswith(("I", "F")):
                return _from_samples(np.atleast_3d(np.asarray(image)))
            mode = "RGBA" if image.has_transparency_data else "RGB"
            return image if image.mode in (mode, "L") else image.convert(mode)
    except BadImage:
        return None


def _raw_samples(
    data: bytes, chunk: DecodedChunk, row: int, manifest: Manifest | None
) -> NDArray[Any] | None:
    roles = chunk.roles
    if manifest:
        feature = manifest.schema.features[roles.raw_image or ""]
        shape = stated_shapes(chunk.parsed, feature)[row]
        readings = [(feature.dtype or "uint8", shape)]
    else:
        height, width, channels = chunk.stated_size(row)
        depths = (channels,) if channels else (1, 3, 4)
        readings = [(name, (height, width, depth)) for name in _USUAL_TYPES for depth in depths]
    fitting = [
        np.frombuffer(data, np.dtype(name).newbyteorder("<")).reshape([n or 0 for n in shape])
        for name, shape in readings
        if shape and name in _NUMBER_TYPES
        if (size_of(shape) or 0) * np.dtype(name).itemsize == len(data)
    ]
    # A wrong guess among several would show noise, as if the data were at fault.
    return fitting[0] if len(fitting) == 1 else read_tensor(data)


def _from_raw(samples: NDArray[Any] | None) -> Image.Image | None:
    if samples is None or samples.ndim not in (2, 3) or samples.dtype.name not in _NUMBER_TYPES:
        return None
    samples = np.atleast_3d(samples)
    height, width, channels = samples.shape
    is_image = 0 < height * width <= MAX_PIXELS and 1 <= channels <= 4
    return _from_samples(samples) if is_image else None


def _from_samples(samples: NDArray[Any]) -> Image.Image:
    if samples.dtype.kind == "u" and samples.dtype.itemsize == 2:
        samples = (samples >> 8).astype(np.uint8)
    elif samples.dtype != np.uint8:
        # These types have no fixed white, so whatever is outside 0 to 1 is stretched to fit.
        values = np.nan_to_num(samples.astype(np.float64), posinf=0, neginf=0) / 2
        low, high = min(values.min(), 0), max(values.max(), 0.5)
        samples = np.rint((values - low) / (high - low) * 255).astype(np.uint8)
    return Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
