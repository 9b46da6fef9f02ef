"""The k-th smallest of many hashes, in two passes: count them by bucket, then gather a few."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from shardmill.records.hashing import Hashes

_BUCKET_SHIFT = np.uint64(64 - 12)


def count_buckets(hashes: Hashes) -> Counter[int]:
    buckets, counts = np.unique(hashes >> _BUCKET_SHIFT, return_counts=True)
    return Counter(dict(zip(buckets.tolist(), counts.tolist(), strict=True)))


@dataclass(frozen=True)
class Ranked:
    total: int
    hashes: Mapping[int, int]  # By rank, from 0.


@dataclass(frozen=True)
class Borders:
    """The few buckets in which the wanted ranks fall. Only their hashes need ever be gathered."""

    total: int
    buckets: tuple[int, ...]
    places: Mapping[int, int]  # A hash's rank among all → its rank in those buckets.

    @classmethod
    def of(cls, counts: Mapping[int, int], wanted: Callable[[int], Iterable[int]]) -> "Borders":
        """`wanted` gives the ranks for a total. Those that no hash has are passed over."""
        buckets = sorted(counts)
        ends = np.cumsum([counts[bucket] for bucket in buckets])
        total = int(ends[-1])
        ranks = sorted({rank for rank in wanted(total) if 0 <= rank < total}) or [0]
        found = np.searchsorted(ends, ranks, side="right").tolist()
        chosen = sorted(set(found))
        kept = itertools.accumulate(counts[buckets[index]] for index in chosen)
        left_out = {index: int(ends[index]) - n for index, n in zip(chosen, kept, strict=True)}
        places = {rank: rank - left_out[index] for rank, index in zip(ranks, found, strict=True)}
        return cls(total, tuple(buckets[index] for index in chosen), places)

    def keep(self, hashes: Hashes) -> Hashes:
        return hashes[np.isin(hashes >> _BUCKET_SHIFT, np.array(self.buckets, np.uint64))]

    def ranked(self, kept: Iterable[Hashes]) -> Ranked:
        hashes = np.sort(np.concatenate(list(kept)))
        return Ranked(self.total, {rank: int(hashes[at]) for rank, at in self.places.items()})
