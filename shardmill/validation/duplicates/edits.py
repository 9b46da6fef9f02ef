"""Whether one photo is an edit of another: the edit is worked out, and must leave little over."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.validation.duplicates.spill import Rows
from shardmill.validation.duplicates.views import HIGHLIGHT, reoriented
from shardmill.validation.pixels import SIDE

Cells = NDArray[np.float32]
_CENTRES = np.arange(SIDE, dtype=np.float32) + 0.5
_INNER = _CENTRES[1:-1]  # A crop's outer cells lack what lay beyond them.
_BLUR = 0.6  # In cells: enough to sample smoothly between them.
_STEPS = 2

# As shares of the photo's detail. Copies leave about 0.07 over, and other photos at least 0.5.
_USUAL_GAP, _WIDEST_GAP = 0.15, 0.35
_CLIPPED = 3  # Times as much, for a copy that is brighter: highlights are lost unevenly.
_LEAST_GAIN, _MOST_GAIN = 1.025, 1.4
_LONGEST_CROP = 0.975  # Of a side.
_OVERHANG = 0.02  # A crop lies within its photo. What lies beyond is another shot, or frame.
_TINT_GAP, _TINT_SHARE = 10, 0.35


def score_edits(photos: Rows, edits: Rows, turns: NDArray[Any], windows: Cells) -> Cells:
    """For pairs of LOOKs, up to 1 if the second is the first turned, cropped or brightened, or 0.

    `turns` has those in which the edits and the photos gave their key, and `windows` roughly where
    each edit lies. With no such change to explain a difference, the stricter `are_alike` decides.
    """
    photo, unturned, edit = (
        grey.astype(np.float32).reshape(-1, SIDE, SIDE)
        for grey in (photos["grey"], edits["grey"], reoriented(edits["grey"], *turns))
    )
    windows, seen, target = _fit_crop(photo, edit, windows)
    starts, lengths = windows[..., 0], windows[..., 1]
    gain = np.exp(np.abs(np.log((_mean(target) + 1) / (_mean(seen) + 1))))
    is_edited = (
        (gain >= _LEAST_GAIN)
        | (lengths.min(axis=1) <= _LONGEST_CROP)
        | (2 * _mean(np.abs(edit - photo)) < _mean(np.abs(unturned - photo)))
    )
    _, gaps = _regress(target, seen, np.maximum(seen - HIGHLIGHT, 0))
    detail = _roughness(target) + 1e-3
    usual, widest = _roughness(gaps) / detail, np.abs(gaps).max(axis=(1, 2)) / detail
    slack = np.interp(_mean(target) / (_mean(seen) + 1), (1, 1.1), (1, _CLIPPED))
    tints = photos["tint"].astype(np.int16).reshape(len(photos), 2, -1)
    tint_gaps = np.abs(reoriented(edits["tint"].reshape(tints.shape), *turns) - tints)
    fits = (
        (usual <= _USUAL_GAP * slack**0.5)
        & (widest <= _WIDEST_GAP * slack)
        & (gain <= _MOST_GAIN)
        & (np.maximum(-starts, starts + lengths - 1).max(axis=1) <= _OVERHANG)
        & (tint_gaps.max(axis=(1, 2)) <= _TINT_GAP + _TINT_SHARE * np.abs(tints).max(axis=(1, 2)))
    )
    return np.where(is_edited & fits, 1 - usual, 0).astype(np.float32)


def _mean(cells: Cells) -> Cells:
    return np.asarray(cells.mean(axis=(1, 2)))


def _roughness(cells: Cells) -> Cells:
    """Next to none for a gradient or a horizon, any of which is a crop of any other."""
    down, across = (np.diff(cells, axis=axis).std(axis=(1, 2)) for axis in (1, 2))
    return np.asarray(np.sqrt(2 * down * across))


def _bells(at: NDArray[Any], width: NDArray[Any] | float) -> tuple[Cells, Cells]:
    """The cells' weights in a sample at each place, and how these change as it moves."""
    offsets = (_CENTRES - at[..., None]) / width
    bells = np.exp(-0.5 * np.minimum(offsets**2, 50))
    bells /= bells.sum(axis=-1, keepdims=True)
    return bells, bells * (offsets - (bells * offsets).sum(axis=-1, keepdims=True)) / width


def _regress(target: Cells, levels: Cells, *others: Cells) -> tuple[Cells, Cells]:
    """Fit by a curve of the levels, and the others. Their factors, and what is left over."""
    scaled = levels - levels.mean(axis=(1, 2), keepdims=True)
    scaled /= scaled.std(axis=(1, 2), keepdims=True) + 1
    terms = np.stack([np.ones_like(scaled), scaled, scaled**2, *others], axis=1)
    terms = terms.reshape(len(terms), 3 + len(others), -1)
    wanted = target.reshape(len(terms), -1, 1)
    normal = terms @ terms.swapaxes(1, 2) + 0.01 * np.eye(terms.shape[1])
    factors = np.linalg.solve(normal, terms @ wanted).astype(np.float32)
    gaps = np.asarray(wanted - terms.swapaxes(1, 2) @ factors, np.float32)
    return factors[:, 3:, 0], gaps.reshape(target.shape)


def _fit_crop(photo: Cells, part: Cells, windows: Cells) -> tuple[Cells, Cells, Cells]:
    """Move each window to where the part fits best (Lucas-Kanade). Also the two, lined up."""
    starts, lengths = windows[..., :1] * SIDE, windows[..., 1:]
    for step in range(_STEPS + 1):
        bells, slopes = _bells(starts + lengths * _INNER, _BLUR)
        # The part's cells are smaller, so it takes more of them to blur it as much.
        blurs, _ = _bells(_INNER, np.sqrt((0.25 + _BLUR**2) / lengths**2 - 0.25)[..., None])
        target = blurs[:, 0] @ part @ blurs[:, 1].swapaxes(1, 2)
        rows = bells[:, 0] @ photo
        seen = rows @ bells[:, 1].swapaxes(1, 2)
        if step == _STEPS:
            break
        down = slopes[:, 0] @ photo @ bells[:, 1].swapaxes(1, 2)
        across = rows @ slopes[:, 1].swapaxes(1, 2)
        moves, _ = _regress(target, seen, down, across, down * _INNER[:, None], across * _INNER)
        moves *= ((seen.std(axis=(1, 2)) + 1) / (target.std(axis=(1, 2)) + 1))[:, None]
        starts = starts + np.clip(moves[:, :2, None], -1, 1)
        lengths = np.clip(lengths + moves[:, 2:, None], 0.7, 1.1)
    return np.concatenate([starts / SIDE, lengths], axis=2), seen, target
