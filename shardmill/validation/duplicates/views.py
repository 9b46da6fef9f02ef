"""Keys that a photo shares with its flipped, turned, brightened and cropped copies.

A key is the signs of the coarsest cosine waves, which brightness leaves alone, taken in whichever
of the eight orientations gives the lowest number. A photo has one for each of several views: the
whole, crops of it, and the whole with its highlights lost. An edited copy is then close to
one of those views.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.records.hashing import Hashes, reseed
from shardmill.validation.duplicates.spill import Rows
from shardmill.validation.pixels import SIDE

HIGHLIGHT = 212  # The level that a fifth more brightness turns white.
_WHOLE = [(0, 1), (0, 1)]
_STARTS = (0.007, 0.05, 0.093)
# Each view's start and length down the photo, then across it, as shares of the side.
WINDOWS = np.array(
    [_WHOLE, *([(top, 0.9), (left, 0.9)] for top in _STARTS for left in _STARTS), _WHOLE],
    np.float32,
)
_KEY_WAVES, _WAVES = 21, 40  # Both end at a radius, so that a turn only reorders the waves.
_DOUBTFUL = 3  # No view is quite the copy, so the whole tries both signs of its weakest waves.
_GUESSES = 2**_DOUBTFUL
MOST_KEYS = len(WINDOWS) - 1 + _GUESSES

_FACE = np.dtype([("turn", "u1"), ("waves", "i1", (_WAVES,))])  # Turned, and 127 long.
# What gave a key: the view `seen` through a window, a guess at the `whole`, or both.
VIEW = np.dtype([("window", "i1"), ("is_guess", "?"), ("seen", _FACE), ("whole", _FACE)])

_DOWN, _ACROSS = np.divmod(
    np.argsort((np.indices((SIDE, SIDE)) ** 2).sum(axis=0), None, "stable")[1 : 1 + _WAVES], SIDE
)
_TURNS = list(itertools.product((False, True), (1, -1), (1, -1)))
_SIGNS = np.array([down**_DOWN * across**_ACROSS for _, down, across in _TURNS], np.int8)
_SWAPPED = ((_DOWN[:, None] == _ACROSS) & (_ACROSS[:, None] == _DOWN)).argmax(axis=1)
_ORDERS = np.array([_SWAPPED if swap else np.arange(_WAVES) for swap, _, _ in _TURNS])
# A turn's key is linear in the signs, and small enough for a float32 to hold exactly.
_PLACES = (_SIGNS * 2.0**_ORDERS)[:, :_KEY_WAVES].T.astype(np.float32)
_FLIPS = 1 - 2 * (np.arange(_GUESSES)[:, None] >> np.arange(_DOUBTFUL) & 1)


def _cosines(start: float, length: float) -> NDArray[np.float64]:
    """Each cell's weight in each wave along one side of a view."""
    along, centres = (np.arange(256) + 0.5) / 256, np.arange(SIDE) + 0.5
    at = np.clip((start + length * along) * SIDE, centres[0], centres[-1])
    taper = np.sin(np.pi * along) ** 0.25  # The edges are what a crop changes most.
    waves = np.cos(np.pi * np.outer(np.arange(SIDE), along))
    waves[1:] -= (waves[1:] @ taper / taper.sum())[:, None]
    return np.asarray(waves * taper @ np.maximum(0, 1 - np.abs(at[:, None] - centres)))


# Whole numbers, whose sums are exact, so that no key depends on how a batch was rounded.
_BASIS = (
    np.stack(
        [
            np.einsum("wy,wx->yxw", _cosines(*down)[_DOWN], _cosines(*across)[_ACROSS])
            for down, across in WINDOWS
        ],
        axis=2,
    )
    .round()
    .astype(np.float32)
)


def view_keys(grey: NDArray[np.uint8]) -> tuple[NDArray[np.intp], Hashes, Rows]:
    """For each distinct key of each photo: which photo, the key, and its VIEW."""
    levels = grey.astype(np.float32) - np.rint(grey.mean(axis=1, keepdims=True, dtype=np.float32))
    waves = (levels @ _BASIS.reshape(SIDE * SIDE, -1)).reshape(len(grey), len(WINDOWS), _WAVES)
    waves[:, -1] -= (np.maximum(grey, HIGHLIGHT) - np.float32(HIGHLIGHT)) @ _BASIS[:, :, 0].reshape(
        -1, _WAVES
    )
    signs = np.where(waves[..., :_KEY_WAVES] > 0, np.float32(1), np.float32(-1))
    weakest = np.argsort(np.abs(waves[:, 0, :_KEY_WAVES]), kind="stable")[:, None, :_DOUBTFUL]
    flips = np.ones((len(grey), _GUESSES, _KEY_WAVES), np.float32)
    np.put_along_axis(flips, weakest, _FLIPS, axis=2)
    # The views come first, and then the guesses. The first of each is the whole as it is.
    turned = np.hstack([signs, signs[:, :1] * flips]).reshape(-1, _KEY_WAVES) @ _PLACES
    turns = turned.argmin(axis=1)
    keys = turned[np.arange(len(turns)), turns].reshape(len(grey), len(WINDOWS) + _GUESSES)
    turns = turns.reshape(keys.shape)

    same = keys[:, :, None] == keys[:, None, :]
    photos, slots = np.nonzero(same.argmax(axis=2) == np.arange(keys.shape[1]))
    guesses = same[photos, slots, len(WINDOWS) :]
    waves *= np.hypot(_DOWN, _ACROSS, dtype=np.float32)  # Or the coarsest would drown the rest.
    lengths = np.sqrt(np.einsum("pvw,pvw->pv", waves, waves))[..., None]
    units = np.rint(waves * (127 / np.maximum(lengths, 1))).astype(np.int8)
    faces = (units[:, :, None] * _SIGNS).reshape(len(grey), len(WINDOWS), len(_TURNS), _WAVES)
    faces[:, :, len(_TURNS) // 2 :] = faces[:, :, len(_TURNS) // 2 :, _SWAPPED]

    views = np.zeros(len(photos), VIEW)
    views["window"] = np.where(slots < len(WINDOWS), slots, 0)
    views["is_guess"] = guesses.any(axis=1)
    for name, window, slot in (
        ("seen", views["window"], slots),
        ("whole", 0, len(WINDOWS) + guesses.argmax(axis=1)),
    ):
        views[name]["turn"] = turns[photos, slot]
        views[name]["waves"] = faces[photos, window, turns[photos, slot]]
    return photos, reseed(keys[photos, slots].astype(np.int64).view(np.uint64), b"view"), views


def reoriented(cells: NDArray[Any], own: NDArray[Any], other: NDArray[Any]) -> NDArray[Any]:
    """Flat square grids that gave a key in their `own` turn, as they lie in the `other`'s photo."""
    side = round(cells.shape[-1] ** 0.5)
    grid = np.arange(side * side).reshape(side, side)
    flipped = [(swap, grid[::down, ::across]) for swap, down, across in _TURNS]
    orders = np.array([(each.T if swap else each).ravel() for swap, each in flipped])
    order = orders[:, np.argsort(orders)][own, other]
    return np.take_along_axis(cells, order if cells.ndim == 2 else order[:, None], axis=-1)
