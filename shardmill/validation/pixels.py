"""What is kept of an image's pixels: exact sums, and a miniature by which to know it again."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.source import Pixels

SIDE = 16  # Of a miniature, in cells.
_SLAB_ROWS = 256  # At a time: their sum fits in twice the bits, and a huge image isn't copied.
_FEWEST_STRIPS = 2 * SIDE


class Strips(NamedTuple):
    """An image with its rows added up, which is small enough to keep for a while."""

    shape: tuple[int, ...]
    full_scale: int
    step: int  # Rows in a strip.
    sums: Pixels  # For each strip, column and channel.
    squares: NDArray[np.uint64]  # For each column and channel.


def measure(strips: Strips) -> tuple[tuple[int, ...], tuple[int, ...], bytes]:
    """Each channel's sum and sum of squares, and SIDE × SIDE cells of 8-bit RGB."""
    height, width, channels = strips.shape
    narrowest = np.uint32 if height * strips.full_scale < 2**32 else np.uint64  # Twice as quick.
    sums = strips.sums.sum(axis=0, dtype=narrowest)
    bands = _weights(height, strips.step) @ strips.sums.astype(np.float32)
    # One product for all the bands and channels takes a third of the time of one for each band.
    planes = bands.reshape(SIDE, width, channels).transpose(0, 2, 1).reshape(-1, width)
    cells = (planes @ _weights(width, 1).T).reshape(SIDE, channels, SIDE).transpose(0, 2, 1)
    return (
        _by_channel(sums, channels),
        _by_channel(strips.squares, channels),
        _as_rgb(cells if strips.full_scale == 255 else cells / 257),
    )


def _by_channel(columns: NDArray[Any], channels: int) -> tuple[int, ...]:
    planes = columns.reshape(-1, channels).T.astype(np.uint64, order="C")
    return tuple(planes.sum(axis=1).tolist())


def add_rows(pixels: Pixels) -> Strips:
    """Whole rows are added to one another: NumPy is many times slower along the channel axis."""
    rows = pixels.reshape(len(pixels), -1)
    step = min(max(1, len(rows) // _FEWEST_STRIPS), _SLAB_ROWS)
    wide, wider = (np.uint16, np.uint32) if rows.dtype == np.uint8 else (np.uint32, np.uint64)
    strips, squares = [], np.zeros(rows.shape[1], np.uint64)
    slab_rows = _SLAB_ROWS - _SLAB_ROWS % step
    for top in range(0, len(rows), slab_rows):
        slab: Pixels = rows[top : top + slab_rows].astype(wide)
        whole = len(slab) - len(slab) % step
        strips.append(slab[:whole].reshape(-1, step, rows.shape[1]).sum(axis=1, dtype=wide))
        if whole < len(slab):
            strips.append(slab[whole:].sum(axis=0, dtype=wide, keepdims=True))
        slab *= slab
        squares += slab.sum(axis=0, dtype=wider)
    return Strips(pixels.shape, 256**pixels.itemsize - 1, step, np.concatenate(strips), squares)


@lru_cache(maxsize=256)
def _weights(length: int, step: int) -> NDArray[np.float32]:
    """How much each run of `step` samples adds to each cell.

    The cells overlap as bell curves do, so that they hardly depend on where the runs are cut.
    """
    starts = np.arange(0, length, step)
    sizes = np.minimum(step, length - starts)
    distances = (starts + sizes / 2) * SIDE / length - (np.arange(SIDE)[:, None] + 0.5)
    bells = np.exp(-2 * distances**2)
    weights: NDArray[np.float64] = bells / (bells @ sizes)[:, None]
    return np.where(weights < 1e-12, 0, weights).astype(np.float32)


def _as_rgb(cells: NDArray[np.float32]) -> bytes:
    if cells.shape[2] in (2, 4):  # Alpha: shown over white.
        cells = 255 + (cells[..., :-1] - 255) * cells[..., -1:] / 255
    rounded = (cells + 0.5).astype(np.uint8)
    return (rounded.repeat(3, axis=2) if rounded.shape[2] == 1 else rounded).tobytes()
