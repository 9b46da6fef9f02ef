"""A set of hashes whose memory is bounded: past a million, only the lowest are kept."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from shardmill import storage
from shardmill.records.hashing import Hashes

MOST = 2**20
_WORTH_A_FILE = 2**12


@dataclass(eq=False)
class HashSample:
    """Two samples keep the same hashes, so they can be compared. They merge in any order."""

    _pieces: list[Hashes] = field(default_factory=list)
    _size: int = 0
    _files: list[str] = field(default_factory=list)

    def add(self, hashes: Hashes) -> None:
        self._pieces.append(hashes)
        self._size += len(hashes)
        if self._size > 2 * MOST:
            self._compact()

    def spill(self, fresh_path: Callable[[str], str]) -> None:
        """Before a shuffle, since the local runner holds every bundle's sample at once."""
        if self._size >= _WORTH_A_FILE:
            self._files.append(fresh_path("hashes"))
            storage.write(
                self._files[-1], [piece.astype("<u8").tobytes() for piece in self._pieces]
            )
            self._pieces, self._size = [], 0

    def merge(self, other: "HashSample") -> "HashSample":
        for piece in other._pieces:
            self.add(piece)
        self._files += other._files
        return self

    def values(self) -> Hashes:
        """Sorted and distinct."""
        while self._files:
            self.add(np.frombuffer(storage.read(self._files.pop()), "<u8"))
        return self._compact()

    def _compact(self) -> Hashes:
        every = np.sort(np.concatenate([np.empty(0, np.uint64), *self._pieces]))
        kept: Hashes = np.delete(every, np.flatnonzero(every[1:] == every[:-1]))[:MOST].copy()
        self._pieces, self._size = [kept], len(kept)
        return kept


def is_among(hashes: Hashes, values: Hashes) -> np.ndarray:
    """Like `np.isin`, for `values` that are sorted already."""
    if not len(values):
        return np.zeros(len(hashes), bool)
    return np.asarray(values.take(np.searchsorted(values, hashes), mode="clip") == hashes)
