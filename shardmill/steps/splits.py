"""Which split a record goes to: a seeded hash, set against cut-points."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.records.batch import Batch, rows_by_value
from shardmill.records.hashing import Hashes, reseed

# Points have 53 bits, so that a manifest's cut-points survive any JSON reader.
_POINTS = 2**53
_BUCKET_SHIFT = np.uint64(53 - 12)

CutPoints = Mapping[str, Sequence[int]]  # By class: the first point of each split after the first.


def count_buckets(points: Hashes) -> Counter[int]:
    buckets, counts = np.unique(points >> _BUCKET_SHIFT, return_counts=True)
    return Counter(dict(zip(buckets.tolist(), counts.tolist(), strict=True)))


@dataclass(frozen=True)
class Borders:
    """The few buckets in which a class's cuts fall. Only their points need ever be gathered."""

    total: int
    buckets: tuple[int, ...]
    places: Mapping[int, int]  # A point's rank in its class → its rank in those buckets.

    def keep(self, points: Hashes) -> Hashes:
        return points[np.isin(points >> _BUCKET_SHIFT, np.array(self.buckets, np.uint64))]


@dataclass(frozen=True)
class Splitter:
    """Divides the records that their source calls `train`."""

    shares: Mapping[str, float]
    seed: int

    def assign(self, batch: Batch, by_class: CutPoints | None = None) -> Batch:
        points = self._points(batch)
        chosen = np.searchsorted(self._even_cuts(), points, side="right")
        for name, rows in _rows_by_class(batch) if by_class else ():
            if by_class and name in by_class:
                cuts = np.array(by_class[name], np.uint64)
                chosen[rows] = np.searchsorted(cuts, points[rows], side="right")
        own = batch.origin["split"]
        names = pa.array(list(self.shares)).take(chosen)
        return batch.with_origin(split=pc.if_else(pc.equal(own, "train"), names, own))

    def points_by_class(self, batch: Batch) -> Iterator[tuple[str, Hashes]]:
        points = self._points(batch)
        divided = pc.equal(batch.origin["split"], "train").to_numpy(zero_copy_only=False)
        for name, rows in _rows_by_class(batch):
            if divided[rows].any():
                yield name, points[rows[divided[rows]]]

    def borders(self, counts: Mapping[int, int]) -> Borders:
        """`counts` are the `count_buckets` of all of one class's points."""
        buckets = sorted(counts)
        ends = np.cumsum([counts[bucket] for bucket in buckets])
        total = int(ends[-1])
        beside = {rank for below in self._counts_below(total) for rank in (below - 1, below)}
        ranks = sorted(beside - {-1, total}) or [0]
        found = np.searchsorted(ends, ranks, side="right").tolist()
        chosen = sorted(set(found))
        kept = itertools.accumulate(counts[buckets[index]] for index in chosen)
        left_out = {index: int(ends[index]) - n for index, n in zip(chosen, kept, strict=True)}
        places = {rank: rank - left_out[index] for rank, index in zip(ranks, found, strict=True)}
        return Borders(total, tuple(buckets[index] for index in chosen), places)

    def stratified_cuts(self, borders: Borders, kept: Iterable[Hashes]) -> list[int]:
        """Cut-points that give one class its shares exactly, from the points that `borders` kept.

        Each stays as near to the even cut as it can, so that files added later divide fairly.
        """
        points = np.sort(np.concatenate(list(kept)))
        fences = {rank: int(points[place]) for rank, place in borders.places.items()}
        fences |= {-1: -1, borders.total: _POINTS}
        cuts = [
            min(max(int(even), fences[below - 1] + 1), fences[below])
            for below, even in zip(
                self._counts_below(borders.total), self._even_cuts(), strict=True
            )
        ]
        return list(itertools.accumulate(cuts, max))

    def _counts_below(self, total: int) -> list[int]:
        return [int(share * total + 0.5) for share in self._running_shares()]

    def _points(self, batch: Batch) -> Hashes:
        return reseed(batch.origin["group"].to_numpy(), b"split", self.seed) >> np.uint64(11)

    def _running_shares(self) -> list[float]:
        total = sum(self.shares.values())
        return [share / total for share in itertools.accumulate(self.shares.values())][:-1]

    def _even_cuts(self) -> Hashes:
        return np.array([round(share * _POINTS) for share in self._running_shares()], np.uint64)


def _rows_by_class(batch: Batch) -> Iterator[tuple[str, NDArray[np.intp]]]:
    return rows_by_value(batch.origin["class_name"])
