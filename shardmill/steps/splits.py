"""Which split a record goes to: a seeded hash, set against cut-points."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.records.batch import Batch, rows_by_value
from shardmill.records.hash_sample import is_among
from shardmill.records.hashing import Hashes, reseed
from shardmill.steps.ranks import Ranked

# A point is a hash's first 53 bits, so that those in a manifest survive any JSON reader.
_POINTS = 2**53
_SPARE_BITS = 64 - 53


@dataclass(frozen=True)
class Strata:
    """How --stratify departs from the even cuts. The manifest keeps it, for reruns."""

    # By class: the first point of each split after the first.
    cut_points: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # By split: the sorted points of the groups that it takes from other splits.
    moved_groups: Mapping[str, Sequence[int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Splitter:
    """Divides the records that their source calls `train`."""

    shares: Mapping[str, float]
    seed: int

    def assign(self, batch: Batch, strata: Strata | None = None) -> Batch:
        points, strata = self.points(batch), strata or Strata()
        chosen = self.evenly(points)
        for name, rows in _rows_by_class(batch) if strata.cut_points else ():
            if name in strata.cut_points:
                cuts = np.array(strata.cut_points[name], np.uint64)
                chosen[rows] = np.searchsorted(cuts, points[rows], side="right")
        for number, name in enumerate(self.shares):
            if name in strata.moved_groups:
                chosen[is_among(points, np.asarray(strata.moved_groups[name], np.uint64))] = number
        own = batch.origin["split"]
        names = pa.array(list(self.shares)).take(chosen)
        divided = pc.if_else(pc.equal(own, "train"), names, own)
        return batch.with_origin(split=pc.coalesce(batch.origin["moved"], divided))

    def points(self, batch: Batch) -> Hashes:
        return self._hashes(batch) >> np.uint64(_SPARE_BITS)

    def evenly(self, points: Hashes) -> NDArray[np.intp]:
        """Each point's split, by number, without --stratify."""
        return np.searchsorted(self._even_cuts(), points, side="right")

    def hashes_by_class(self, batch: Batch) -> Iterator[tuple[str, Hashes]]:
        hashes, divided = self._hashes(batch), is_train(batch)
        for name, rows in _rows_by_class(batch):
            if divided[rows].any():
                yield name, hashes[rows[divided[rows]]]

    def ranks_beside_cuts(self, total: int) -> list[int]:
        return [rank for below in self._counts_below(total) for rank in (below - 1, below)]

    def stratified_cuts(self, ranked: Ranked) -> list[int]:
        """Cut-points that give one class its shares exactly, from its `ranks_beside_cuts`.

        Each stays as near to the even cut as it can, so that files added later divide fairly.
        """
        fences = {rank: found >> _SPARE_BITS for rank, found in ranked.hashes.items()}
        fences |= {-1: -1, ranked.total: _POINTS}
        cuts = [
            min(max(int(even), fences[below - 1] + 1), fences[below])
            for below, even in zip(self._counts_below(ranked.total), self._even_cuts(), strict=True)
        ]
        return list(itertools.accumulate(cuts, max))

    def _counts_below(self, total: int) -> list[int]:
        return [int(share * total + 0.5) for share in self._running_shares()]

    def _hashes(self, batch: Batch) -> Hashes:
        return reseed(batch.origin["group"].to_numpy(), b"split", self.seed)

    def _running_shares(self) -> list[float]:
        total = sum(self.shares.values())
        return [share / total for share in itertools.accumulate(self.shares.values())][:-1]

    def _even_cuts(self) -> Hashes:
        return np.array([round(share * _POINTS) for share in self._running_shares()], np.uint64)


def is_train(batch: Batch) -> NDArray[np.bool_]:
    found = pc.equal(batch.origin["split"], "train").fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def _rows_by_class(batch: Batch) -> Iterator[tuple[str, NDArray[np.intp]]]:
    return rows_by_value(pc.coalesce(batch.origin["stratum"], batch.origin["class_name"]))
