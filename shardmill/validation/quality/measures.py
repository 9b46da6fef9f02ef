"""A few numbers that tell how an image is lit and how sharp it is, from a sample of its pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.source import Pixels

_GRID = 24  # Points along each side, for the tones.
_LINES = 12  # Rows, and as many columns, for the edges.
# Points along the longer side. So blur is measured against the picture, however many pixels it has.
_POINTS = 200
_EDGE_WIDTH = 6  # Points across which an edge's whole rise is taken.
_FLAT_RANGE = 24  # Levels. Pixels further apart than this are more than a sensor's noise.


class Measures(NamedTuple):
    contrast: float  # The standard deviation in levels, or only a rough one above a few levels.
    highlights: float  # How bright its brightest hundredth is, from 0 to 1.
    headroom: float  # How far from white it is on average, from 0 to 1.
    sharpness: float  # How abrupt its strongest edges are. NaN if it has none.


class Sample(NamedTuple):
    """Small enough to keep for a while."""

    grid: NDArray[Any]  # Channel, row, column.
    lines: tuple[NDArray[Any], NDArray[Any]]  # Each is point, line.
    full_scale: int
    contrast: float


def sample(pixels: Pixels) -> Sample:
    full_scale = 256**pixels.itemsize - 1
    pixels = _without_padding(_over_white(pixels, full_scale))
    height, width, channels = pixels.shape
    grid = pixels[_evenly(height, _GRID), _evenly(width, _GRID)].transpose(2, 0, 1).copy()
    # Green is the sharpest in a JPEG, whose colours are stored at half size.
    channel = channels // 2
    if (widest := _range(grid[channel])) <= 2 * _FLAT_RANGE:
        widest, channel = max((_range(points), at) for at, points in enumerate(grid))
    plane = pixels[..., channel]
    step = max(1, round(max(height, width) / _POINTS))
    rows, columns = plane[_evenly(height, _LINES), ::step], plane[::step, _evenly(width, _LINES)]
    contrast = widest / 4 if widest > _FLAT_RANGE else _faint_contrast(pixels)
    return Sample(grid, (rows.T.copy(), columns.copy()), full_scale, contrast)


def measures_of(taken: Sample) -> Measures:
    tones = taken.grid.max(axis=0)
    top, left = len(tones) // 4, tones.shape[1] // 4
    # A product on a white ground is bright on the whole, but not in the middle.
    middle = tones[top : -top or None, left : -left or None]
    brightness = min(int(part.sum()) / part.size for part in (tones, middle))
    highlights = int(np.sort(tones, axis=None, kind="stable")[-1 - tones.size // 100])
    return Measures(
        taken.contrast,
        highlights / taken.full_scale,
        1 - brightness / taken.full_scale,
        _sharpness(taken.lines),
    )


def _sharpness(both_ways: tuple[NDArray[Any], ...]) -> float:
    """How sharply the brightness bends, against how far it rises.

    Fourth powers let the strongest edges decide, so a sharp subject on a soft ground is sharp.
    The softer direction counts, since a moving camera smears only one.
    """
    found = []
    for lines in both_ways:
        if len(lines) > 2 * _EDGE_WIDTH:
            values = lines.astype(np.float32)
            slopes = values[1:] - values[:-1]
            if rises := _fourth_powers(values[_EDGE_WIDTH:] - values[:-_EDGE_WIDTH]):
                found.append((_fourth_powers(slopes[1:] - slopes[:-1]) / rises) ** 0.25)
    return min(found, default=np.nan)


def _fourth_powers(values: NDArray[np.float32]) -> float:
    values *= values
    return float(np.vdot(values, values))


def _range(points: NDArray[Any]) -> int:
    return int(points.item(points.argmax()) - points.item(points.argmin()))  # Quicker than ptp.


def _evenly(length: int, count: int) -> slice:
    step = max(1, length // count)
    return slice(step // 2, None, step)


def _faint_contrast(pixels: Pixels) -> float:
    """From every pixel, since a sample may miss a star or a line of text."""
    planes = [pixels[..., channel] for channel in range(pixels.shape[2])]
    widest = max(int(np.ptp(plane)) for plane in planes)
    if widest > _FLAT_RANGE:
        return widest / 4
    grid = _evenly(pixels.shape[0], _POINTS), _evenly(pixels.shape[1], _POINTS)
    return max(widest / 16, *(float(plane[grid].std()) for plane in planes))


def _over_white(pixels: Pixels, full_scale: int) -> Pixels:
    if pixels.shape[2] not in (2, 4):
        return pixels
    colors, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() == full_scale:
        return colors
    shown = np.empty_like(colors)
    for top in range(0, len(pixels), 64):  # A huge image isn't widened all at once.
        rows = slice(top, top + 64)
        ink = (full_scale - colors[rows]).astype(np.uint32) * alpha[rows] // full_scale
        shown[rows] = full_scale - ink
    return shown


def _without_padding(pixels: Pixels) -> Pixels:
    """Equal black bars on two opposite sides would pass for deep shadows and a sharp edge."""
    if max(pixels.item(0, 0, 0), pixels.item(-1, -1, 0)) > _FLAT_RANGE:
        return pixels
    top, left = _bar(pixels), _bar(pixels.swapaxes(0, 1))
    if top and left:  # The blacker pair is the padding. Black all round is the picture's own.
        row, column = pixels[0].max(), pixels[:, 0].max()
        top, left = top if row < column else 0, left if column < row else 0
    return pixels[top : -top or None, left : -left or None]


def _bar(pixels: Pixels) -> int:
    """How many rows to leave out at each end."""
    across = _evenly(pixels.shape[1], _LINES)
    if pixels[0, across].max() > _FLAT_RANGE:
        return 0
    peaks = np.ascontiguousarray(pixels[:, across].transpose(2, 1, 0)).max(axis=(0, 1))
    lit = np.flatnonzero(peaks > peaks.max() // 8)  # A JPEG's bars aren't quite black.
    rows = int(min(lit[0], len(peaks) - 1 - lit[-1])) if len(lit) else 0
    # An odd row of padding goes to one end, and a JPEG smears the edge over a block of 16.
    margin = min(max(2, (len(peaks) - 2 * rows) // 6), 18)
    return rows + margin if rows and 2 * (rows + margin) < len(peaks) else 0
