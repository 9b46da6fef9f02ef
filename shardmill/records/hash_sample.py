"""A set of hashes whose memory is bounded: past a million, only the lowest are kept."""

from dataclasses import dataclass, field

import numpy as np

from shardmill.records.hashing import Hashes

MOST = 2**20


@dataclass(eq=False)
class HashSample:
    """Two samples keep the same hashes, so they can be compared. They merge in any order."""

    _pieces: list[Hashes] = field(default_factory=list)
    _size: int = 0

    def add(self, hashes: Hashes) -> None:
        self._pieces.append(hashes)
        self._size += len(hashes)
        if self._size > 2 * MOST:
            self.values()

    def merge(self, other: "HashSample") -> "HashSample":
        for piece in other._pieces:
            self.add(piece)
        return self

    def values(self) -> Hashes:
        """Sorted and distinct."""
        every = np.sort(np.concatenate([np.empty(0, np.uint64), *self._pieces]))
        kept: Hashes = np.delete(every, np.flatnonzero(every[1:] == every[:-1]))[:MOST].copy()
        self._pieces, self._size = [kept], len(kept)
        return kept


def is_among(hashes: Hashes, values: Hashes) -> np.ndarray:
    """Like `np.isin`, for `values` that are sorted already."""
    if not len(values):
        return np.zeros(len(hashes), bool)
    return np.asarray(values.take(np.searchsorted(values, hashes), mode="clip") == hashes)
