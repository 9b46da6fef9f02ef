"""An image's rows under the keys that its copies may share, and which rows show the same photo."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.validation.duplicates.edits import score_edits
from shardmill.validation.duplicates.looks import (
    BANDS,
    LOOK,
    NEIGHBOURS,
    describe,
    find_drawings,
    group_alike,
    join,
)
from shardmill.validation.duplicates.spill import Rows, run_starts
from shardmill.validation.duplicates.views import MOST_KEYS, VIEW, WINDOWS, view_keys
from shardmill.validation.pictures import Picture

Indices = NDArray[np.intp]
MOST_ROWS = BANDS + MOST_KEYS  # Of one image.
NEAR_FIELDS = [("look", LOOK), ("seems_drawn", "?"), ("is_view", "?"), ("view", VIEW)]

# Between the waves of a pair that is worth fitting, by how many rows share the key. In a crowd,
# some are alike by chance.
_CROWDS, _LEAST_COSINES = (2, 4, 16, 64), (0.8, 0.85, 0.92, 0.95)
_FITS = 3  # For each row, however many resemble it.
_FITTED_TOGETHER = 256


class NearGroups(NamedTuple):
    """For each row. A record has rows under several keys, and a group stays within one key."""

    groups: Indices
    scores: NDArray[np.float32]  # Up to 1: how like the row's best match is. 0 if it has none.


def look_rows(pictures: Sequence[Picture], dtype: np.dtype[np.void]) -> tuple[Rows, Indices]:
    """Rows with their `key` and NEAR_FIELDS filled in, and which picture each is of."""
    looks, band_keys, is_telling = describe(pictures)
    telling = np.flatnonzero(is_telling)
    is_drawn, seems_drawn = find_drawings(pictures, looks)
    photos = np.flatnonzero(is_telling & ~is_drawn)
    which, keys, views = view_keys(looks["grey"][photos])
    owners = np.concatenate([telling.repeat(BANDS), photos[which]])
    rows = np.zeros(len(owners), dtype)
    rows["key"] = np.concatenate([band_keys[telling].reshape(-1), keys])
    rows["look"], rows["seems_drawn"] = looks.take(owners), seems_drawn[owners]
    of_views = rows[len(telling) * BANDS :]
    of_views["is_view"], of_views["view"] = True, views
    return rows, owners


def near_groups(rows: Rows) -> NearGroups:
    """Give exact copies only once, lest they crowd out each other's neighbours."""
    keys, is_view = rows["key"].copy(), rows["is_view"]
    groups, scores = np.arange(len(keys)), np.zeros(len(keys), np.float32)
    bands, views = np.flatnonzero(~is_view), np.flatnonzero(is_view)
    found, scores[bands] = group_alike(keys[bands], rows["look"][bands])
    groups[bands] = bands[found]
    found, scores[views] = _group_edits(rows.take(views))
    groups[views] = views[found]
    return NearGroups(groups, scores)


def _group_edits(rows: Rows) -> NearGroups:
    photos, edits, is_whole = _candidates(rows)
    views, fits = rows["view"], np.zeros(len(photos), np.float32)
    windows = WINDOWS[np.where(is_whole, 0, views["window"][photos])]
    turns = np.stack(
        [
            views["whole"]["turn"][edits],
            np.where(is_whole, views["whole"]["turn"][photos], views["seen"]["turn"][photos]),
        ]
    )
    for start in range(0, len(photos), _FITTED_TOGETHER):
        at = slice(start, start + _FITTED_TOGETHER)
        looks = rows["look"][photos[at]], rows["look"][edits[at]]
        fits[at] = score_edits(*looks, turns[:, at], windows[at])
    scores = np.zeros(len(rows), np.float32)
    for side in (photos, edits):
        np.maximum.at(scores, side, fits)
    return NearGroups(join(np.arange(len(rows)), photos[fits > 0], edits[fits > 0]), scores)


def _candidates(rows: Rows) -> tuple[Indices, Indices, NDArray[np.bool_]]:
    """Photos, their likeliest edits, and whether it is the photo's whole that each resembles."""
    views, none = rows["view"], np.zeros(0, np.intp)
    is_guess, digests = views["is_guess"].copy(), rows["digest"]
    seen, whole = (views[name]["waves"].astype(np.float32) / 127 for name in ("seen", "whole"))
    _, buckets, crowds = np.unique(rows["key"], return_inverse=True, return_counts=True)
    least, seems_drawn = (
        np.interp(crowds, _CROWDS, _LEAST_COSINES)[buckets],
        rows["seems_drawn"].copy(),
    )
    found = [(none, none, np.zeros(0, bool), np.zeros(0, np.float32))]
    for photos, edits in _neighbours(rows["key"], seen[:, 0]):
        # A photo can seem drawn once it is brightened, so it takes two to rule a pair out.
        wanted = is_guess[edits] & ~(seems_drawn[photos] & seems_drawn[edits])
        photos, edits = photos[wanted], edits[wanted]
        of_view, of_whole = (np.vecdot(waves[photos], whole[edits]) for waves in (seen, whole))
        is_whole = is_guess[photos] & (of_whole > of_view)
        cosines = np.where(is_whole, of_whole, of_view)
        near = cosines >= least[edits]
        found.append((photos[near], edits[near], is_whole[near], cosines[near]))
    photos, edits, is_whole, cosines = map(np.concatenate, zip(*found, strict=True))
    best = np.lexsort((-cosines, edits))
    best = best[np.arange(len(best)) - run_starts(edits[best]) < _FITS]
    # Two images may share several keys, and one fit will do.
    best = best[np.lexsort((-cosines[best], digests[photos[best]], digests[edits[best]]))]
    best = best[np.unique(run_starts(digests[photos[best]], digests[edits[best]]))]
    return photos[best], edits[best], is_whole[best]


def _neighbours(keys: Rows, places: Rows) -> Iterator[tuple[Indices, Indices]]:
    """Pairs with one key, both ways round. Each meets only the nearest, so the work is linear."""
    order = np.lexsort((places, keys))
    buckets, later = run_starts(keys[order]), np.arange(len(keys))
    for distance in range(1, NEIGHBOURS + 1):
        later = later[later - distance >= buckets[later]]
        yield order[later], order[later - distance]
        yield order[later - distance], order[later]
