"""Resizing with a SIMD Catmull-Rom filter, which is the filter that Pillow calls bicubic."""

import os

import numpy as np
from cykooz_resizer import (
    CropBox,
    FilterType,
    ImageData,
    PixelType,
    ResizeAlg,
    ResizeOptions,
    Resizer,
)

from shardmill.imaging.geometry import Box, Placement
from shardmill.imaging.orientation import stored_box
from shardmill.imaging.settings import Size
from shardmill.imaging.source import Pixels, SourceImage

# The resizer would start a thread for each core, and the workers already fill the cores.
os.environ.setdefault("RAYON_NUM_THREADS", "1")

# By bytes in a sample, then by channels.
_PIXEL_TYPES = {
    1: (PixelType.U8, PixelType.U8x2, PixelType.U8x3, PixelType.U8x4),
    2: (PixelType.U16, PixelType.U16x2, PixelType.U16x3, PixelType.U16x4),
}
_CATMULL_ROM = ResizeAlg.convolution(FilterType.catmull_rom)
_RESIZER = Resizer()
_CHEAP_SIDE = 448


def shrink_factor(source: SourceImage, placement: Placement) -> int:
    """How much the decoder may shrink before the filter takes over."""
    left, top, right, bottom = placement.crop
    width, height = map(_pixels_needed, placement.scaled)
    shrink = source.max_shrink
    while shrink > 1 and (right - left < width * shrink or bottom - top < height * shrink):
        shrink //= 2
    return shrink


def _pixels_needed(side: int) -> int:
    """Under twice the target, the result aliases. A small target gets more, as that is cheap."""
    return max(2 * side, min(4 * side, _CHEAP_SIDE))


def crop_and_scale(
    pixels: Pixels, source: SourceImage, placement: Placement, shrink: int
) -> Pixels:
    """Resize before turning upright, so that the turn moves few pixels."""
    box = stored_box(placement.crop, source.size, source.orientation)
    size = placement.scaled.turned(source.orientation)
    # A shrunk image's last pixel may be only partly picture, so the box stays fractional.
    has_alpha = source.has_alpha and pixels.shape[2] in (2, 4)
    return _resize(pixels, Box(*(edge / shrink for edge in box)), size, has_alpha)


def _resize(pixels: Pixels, box: Box, size: Size, has_alpha: bool) -> Pixels:
    height, width, channels = pixels.shape
    pixel_type = _PIXEL_TYPES[pixels.itemsize][channels - 1]
    crop = CropBox(box.left, box.top, box.right - box.left, box.bottom - box.top)
    resized = ImageData(*size, pixel_type)
    _RESIZER.resize(
        ImageData(width, height, pixel_type, pixels.tobytes()),
        resized,
        ResizeOptions(_CATMULL_ROM, use_alpha=has_alpha, crop_box=crop),
    )
    return np.frombuffer(resized.get_buffer(), pixels.dtype).reshape(size.height, size.width, -1)


def pad_with_black(pixels: Pixels, placement: Placement) -> Pixels:
    if not any(placement.padding):
        return pixels
    width, height = placement.output
    canvas = np.zeros((height, width, pixels.shape[2]), pixels.dtype)
    if pixels.shape[2] in (2, 4):
        canvas[..., -1] = np.iinfo(pixels.dtype).max
    left, top, right, bottom = placement.padding
    canvas[top : height - bottom, left : width - right] = pixels
    return canvas
