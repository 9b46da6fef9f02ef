"""From a file's bytes to the image that is stored."""

from typing import Literal, NamedTuple

import numpy as np

from shardmill.imaging.channels import cmyk_to_rgb, over_white, to_8_bits, with_channels
from shardmill.imaging.decode import open_image
from shardmill.imaging.encode import encode
from shardmill.imaging.errors import MAX_PIXELS, BadImage, unsupported
from shardmill.imaging.geometry import Placement, place
from shardmill.imaging.orientation import turn_upright
from shardmill.imaging.profiles import Conversion, conversion_to_srgb
from shardmill.imaging.resize import crop_and_scale, pad_with_black, shrink_factor
from shardmill.imaging.settings import Color, ImageSettings, Size
from shardmill.imaging.source import Pixels, SourceImage

# The largest side, and count of samples, that TensorFlow decodes.
_LIMITS = {"jpeg": (65_500, 2**29 - 1), "png": (1_000_000, 2**31 - 1)}


class StoredImage(NamedTuple):
    data: bytes
    format: str
    height: int
    width: int
    channels: int
    dtype: Literal["uint8", "uint16"]
    reencoded: str | None  # why, or None where the file's bytes are kept
    source_width: int  # as the file holds its pixels, before any turn
    source_height: int
    orientation: int
    source_bytes: int = 0  # 0 where it isn't known.


class _Target(NamedTuple):
    format: str
    channels: int
    bits: int
    placement: Placement
    to_srgb: Conversion | None


def prepare_image(data: bytes, settings: ImageSettings) -> StoredImage:
    """Check, correct, resize and encode one image. Bad content raises `BadImage`."""
    return prepare_source(data, open_image(data), settings)


def upright_pixels(source: SourceImage, color: Color) -> Pixels:
    """At full size and in 8 bits, with the colours that the stored image would have."""
    target = _choose_target(source, ImageSettings(encoding="raw", color=color))
    return _render(source, target._replace(bits=8))


def prepare_source(data: bytes, source: SourceImage, settings: ImageSettings) -> StoredImage:
    if settings.encoding == "original":
        return _original(data, source)
    target = _choose_target(source, settings)
    width, height = size = target.placement.output
    _check_storable(target.format, size, target.channels)
    source_bytes = len(data)
    if reason := _reason_to_reencode(source, target):
        data = encode(_render(source, target), target.format, settings.quality)
    else:
        source.verify()
    dtype, frame = _dtype(target.bits), (*source.size, source.orientation, source_bytes)
    return StoredImage(data, target.format, height, width, target.channels, dtype, reason, *frame)


def _original(data: bytes, source: SourceImage) -> StoredImage:
    source.verify()
    channels = source.tensorflow_channels
    if channels is None:
        raise BadImage(
            "unsupported_format",
            f"TensorFlow can't decode this {source.format.upper()} file as it is; "
            "use --image-encoding auto",
        )
    _check_storable(source.format, source.size, channels)
    width, height = source.size
    dtype, frame = _dtype(source.bits), (*source.size, source.orientation, len(data))
    return StoredImage(data, source.format, height, width, channels, dtype, None, *frame)


def _dtype(bits: int) -> Literal["uint8", "uint16"]:
    return "uint16" if bits == 16 else "uint8"


def _choose_target(source: SourceImage, settings: ImageSettings) -> _Target:
    if settings.color == "keep":
        channels, bits = 3 if source.cmyk else source.channels, source.bits
    else:
        channels, bits = 1 if settings.color == "gray" else 3, 8
    fits_jpeg = channels in (1, 3) and bits == 8
    format: str = settings.encoding
    if format == "auto":
        format = "jpeg" if source.lossy and fits_jpeg else "png"
    elif format == "jpeg" and not fits_jpeg:
        raise unsupported(
            "alpha or 16 bits in a JPEG", "use --image-encoding auto, or --color rgb or gray"
        )
    colors = source.channels - source.has_alpha
    to_srgb = conversion_to_srgb(source.profile, colors) if source.profile else None
    placement = place(source.upright_size, settings.size, settings.fit)
    return _Target(format, channels, bits, placement, to_srgb)


def _check_storable(format: str, size: Size, channels: int) -> None:
    pixels = size.width * size.height
    max_side, max_samples = _LIMITS.get(format, (MAX_PIXELS, 4 * MAX_PIXELS))
    if pixels > MAX_PIXELS or max(size) > max_side or pixels * channels > max_samples:
        raise BadImage(
            "too_large",
            f"{size.width}×{size.height} is too large for TensorFlow to decode as "
            f"{format.upper()}; shrink it with --resize and --fit within",
        )


def _reason_to_reencode(source: SourceImage, target: _Target) -> str | None:
    if target.placement.changes(source.upright_size):
        return "resized"
    if source.orientation != 1:
        return "rotated upright"
    if source.cmyk:
        return "CMYK"
    if target.to_srgb:
        return "colour profile"
    if source.bits != target.bits:
        return "16-bit"
    if source.has_alpha and target.channels in (1, 3):
        return "alpha"
    if source.channels != target.channels:
        return "grey to RGB" if target.channels == 3 else "colour to grey"
    if target.format == "raw":
        return "raw pixels"
    if source.format != target.format:
        return f"{source.format.upper()} format"
    if source.tensorflow_channels != target.channels:
        return "alpha" if source.has_alpha else f"rare kind of {source.format.upper()}"
    return None


def _render(source: SourceImage, target: _Target) -> Pixels:
    placement, to_srgb = target.placement, target.to_srgb
    shrink = shrink_factor(source, placement)
    is_resized = placement.changes(source.upright_size)
    if is_resized and (target.format, target.channels) == ("jpeg", 3) and source.read_padded:
        pixels = crop_and_scale(source.read_padded(shrink), source, placement, shrink)
        pixels = to_srgb(pixels) if to_srgb else pixels
        return pad_with_black(turn_upright(pixels, source.orientation), placement)
    pixels = source.read(shrink)
    if target.bits == 8:
        pixels = to_8_bits(pixels)
    elif pixels.dtype != np.uint16:
        raise unsupported(
            f"keeping the 16 bits of a colour {source.format.upper()} file",
            "use --color rgb, or export it as a 16-bit PNG",
        )
    # Ink and alpha don't average as colours do, so they go before the resize.
    if source.cmyk:
        pixels, to_srgb = (to_srgb or cmyk_to_rgb)(pixels), None
    elif source.has_alpha and target.channels in (1, 3):
        pixels = over_white(pixels)
    if is_resized:
        pixels = crop_and_scale(pixels, source, placement, shrink)
    pixels = turn_upright(pixels, source.orientation)
    if to_srgb and pixels.shape[2] in (2, 4):
        pixels = np.dstack([to_srgb(pixels[..., :-1]), pixels[..., -1]])
    elif to_srgb:
        pixels = to_srgb(pixels)
    return pad_with_black(with_channels(pixels, target.channels), placement)
