"""Telling the same photo, re-encoded or resized, from one that is merely similar.

A perceptual hash, cut into bands, finds candidates. Their miniatures then decide.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.records.hashing import Hashes, reseed
from shardmill.validation.duplicates.spill import Rows, run_starts
from shardmill.validation.pictures import Picture
from shardmill.validation.pixels import SIDE

BANDS = 4
_BAND_BITS = 22
_TINTS = 4  # A side's cells of colour, which JPEG keeps less well than brightness.
LOOK = np.dtype(
    [
        ("grey", "u1", (SIDE * SIDE,)),
        ("tint", "i1", (2 * _TINTS * _TINTS,)),
        # The median step between neighbouring cells: 0 for a drawing on a plain ground, where a
        # small difference means another drawing, and 3 to 12 for most photos.
        ("texture", "f4"),
        ("pixel", "f4"),  # A pixel's size in cells. The fewer the pixels, the more a resize shows.
    ]
)

# In levels of 255.
_LEAST_CONTRAST = 3.0
_MEAN_GAP, _WIDEST_GAP = 1.0, 5.0  # Each grows with the `_slack`.
_TINT_GAP = 4
_GROUND_GAP = 3
NEIGHBOURS = 24  # Each image's comparisons in a band, however many share it.

_COSINES = np.cos(np.pi * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) / SIDE, dtype=np.float64)
_COARSEST = np.argsort(np.hypot(*np.indices((SIDE, SIDE))), axis=None, kind="stable")


def describe(pictures: Sequence[Picture]) -> tuple[Rows, Hashes, NDArray[np.bool_]]:
    """Each one's LOOK, its key in each band, and whether it shows enough to be recognised."""
    count, miniatures = len(pictures), [picture.miniature for picture in pictures]
    cells = np.frombuffer(b"".join(miniatures), np.uint8).reshape(count, SIDE, SIDE, 3)
    # Whole numbers throughout, so that no result depends on how a batch was rounded.
    red, green, blue = cells.astype(np.int32).transpose(3, 0, 1, 2)
    grey = (77 * red + 150 * green + 29 * blue + 128) >> 8
    block = SIDE // _TINTS
    tints = np.stack([red - grey, blue - grey], 1).reshape(count, 2, _TINTS, block, _TINTS, block)
    steps = [np.abs(np.diff(grey, axis=axis)).reshape(count, SIDE * (SIDE - 1)) for axis in (1, 2)]
    looks = np.zeros(count, LOOK)
    looks["grey"] = grey.reshape(looks["grey"].shape)
    looks["tint"] = (tints.sum(axis=(3, 5)) // (2 * block * block)).reshape(looks["tint"].shape)
    # Sorting bytes takes a fraction of the time of `np.median`.
    ranked, middle = np.sort(np.hstack(steps).astype(np.uint8), kind="stable"), SIDE * (SIDE - 1)
    looks["texture"] = ranked[:, middle - 1 : middle + 1].mean(axis=1)
    looks["pixel"] = [SIDE / max(SIDE, min(p.height, p.width)) for p in pictures]
    return looks, _band_keys(grey), grey.std(axis=(1, 2)) >= _LEAST_CONTRAST


def find_drawings(
    pictures: Sequence[Picture], looks: Rows
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Digits, signs and diagrams, which mean something else when turned: a 6 becomes a 9.

    Which surely are, being nearly all plain ground, and which may be: those that are mostly
    ground and plain fill, or have some ground and only two tones.
    """
    grey = looks["grey"].astype(np.float32)
    low, mean, high = grey.min(axis=1), grey.mean(axis=1), grey.max(axis=1)
    dark, light = ((np.abs(grey - at[:, None]) <= _GROUND_GAP).mean(axis=1) for at in (low, high))
    ground = np.maximum(dark, light)
    seems_drawn = dark + light > 0.55
    for at in np.flatnonzero((ground > 0.1) & ~seems_drawn).tolist():
        # Between two levels, only pixels that are all at one or the other can vary this much.
        most = (mean[at] - low[at]) * (high[at] - mean[at])
        seems_drawn[at] = _variance(pictures[at]) > 0.85 * most
    return ground > 0.75, seems_drawn


def _variance(picture: Picture) -> float:
    count = picture.height * picture.width
    total = sum(picture.squares) / count - sum((each / count) ** 2 for each in picture.sums)
    return total / picture.channels * (255 / picture.full_scale) ** 2


def _band_keys(grey: NDArray[Any]) -> Hashes:
    """The signs of the coarsest cosine waves, dealt out to the bands in turn."""
    waves = (_COSINES @ grey @ _COSINES.T).reshape(len(grey), SIDE * SIDE)
    # Not 0, where all the waves of a symmetric picture would lie, ready to tip either way.
    bits = waves[:, _COARSEST[1 : 1 + BANDS * _BAND_BITS]] > 20.25
    values = (1 << np.arange(_BAND_BITS)) @ bits.reshape(len(grey), _BAND_BITS, BANDS)
    return reseed((values * BANDS + np.arange(BANDS)).astype(np.uint64), b"band")


def are_alike(ones: Rows, others: Rows) -> NDArray[np.bool_]:
    gaps = np.abs(ones["grey"].astype(np.int16) - others["grey"])
    texture = np.minimum(ones["texture"], others["texture"])
    slack = _slack(texture, np.maximum(ones["pixel"], others["pixel"]))
    alike: NDArray[np.bool_] = (
        (gaps.mean(axis=1) <= _MEAN_GAP + slack)
        & (gaps.max(axis=1) <= _WIDEST_GAP + _WIDEST_GAP * slack)
        & (np.abs(ones["tint"].astype(np.int16) - others["tint"]).max(axis=1) <= _TINT_GAP + slack)
    )
    return alike


def _slack(texture: NDArray[Any], pixel: NDArray[Any] | float) -> NDArray[Any]:
    return np.asarray(texture * (0.1 + 0.5 * pixel))


def group_alike(keys: Hashes, looks: Rows) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """A group number and a score for each look. Only those with one key are compared.

    They are lined up by brightness, which re-encoding hardly moves, and each meets only its
    nearest neighbours. So the work stays linear when thousands of images are similar.
    """
    brightness = looks["grey"].sum(axis=1, dtype=np.int64)
    order = np.lexsort((brightness, keys))
    buckets, brightness = run_starts(keys[order]), brightness[order]
    reach = (_MEAN_GAP + _slack(looks["texture"][order], 1.0)) * SIDE * SIDE
    groups = np.arange(len(keys))
    later, scores = np.arange(len(keys)), np.zeros(len(keys), np.float32)
    for distance in range(1, NEIGHBOURS + 1):
        later = later[later - distance >= buckets[later]]
        later = later[brightness[later] - brightness[later - distance] <= reach[later]]
        ones, others = order[later], order[later - distance]
        apart = groups[ones] != groups[others]
        ones, others = ones[apart], others[apart]
        alike = are_alike(looks[ones], looks[others])
        ones, others = ones[alike], others[alike]
        gaps = np.abs(looks["grey"][ones].astype(np.int16) - looks["grey"][others]).mean(axis=1)
        for side in (ones, others):
            np.maximum.at(scores, side, 1 - gaps / 255)
        groups = join(groups, ones, others)
    return groups, scores


def join(
    groups: NDArray[np.intp], ones: NDArray[np.intp], others: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Union-find for all the pairs at once. A group's number is its lowest member."""
    while (groups[ones] != groups[others]).any():
        low, high = np.sort([groups[ones], groups[others]], axis=0)
        np.minimum.at(groups, high, low)
        while (groups[groups] != groups).any():
            groups = groups[groups]
    return groups
