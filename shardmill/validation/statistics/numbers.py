"""The figures of a feature's numbers."""

import math
import sys
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.validation.statistics.distribution import Counted, Distribution, bounded, merged
from shardmill.validation.statistics.moments import Moments

_BINS = 20
_MOST_UNIT_BINS = 32  # Integers that span no more than this get a bin each.
_ROUND = [float(f"{digit}e{power}") for power in range(-45, 308) for digit in (1, 2, 5)]
_ROUND.append(sys.float_info.max)
_MAGNITUDES = np.array([*(-edge for edge in reversed(_ROUND)), 0, *_ROUND])


@dataclass
class Numbers:
    nan: int = 0
    infinite: int = 0
    # The rest is of the finite values. Integers stay Python's, so that none is rounded.
    zeros: int = 0
    least: float = math.inf
    most: float = -math.inf
    moments: Moments = field(default_factory=Moments)
    distribution: Distribution | None = None
    magnitudes: Counter[int] = field(default_factory=Counter)  # By place in _MAGNITUDES.

    @classmethod
    def of(cls, numbers: NDArray[Any]) -> "Numbers":
        found = cls()
        if numbers.dtype.kind == "f" and not (is_finite := np.isfinite(numbers)).all():
            found.nan = int(np.isnan(numbers).sum())
            found.infinite = int(np.isinf(numbers).sum())
            numbers = numbers[is_finite]
        if len(numbers):
            values, counts = _value_counts(numbers)
            found.zeros = int(counts[values == 0].sum())
            found.least, found.most = values[0].item(), values[-1].item()
            found.moments = Moments.of(values, counts)
            found.magnitudes = _magnitudes(values, counts)
            found.distribution = bounded(Counted(values, counts))
        return found

    def merge(self, other: "Numbers") -> None:
        self.nan += other.nan
        self.infinite += other.infinite
        self.zeros += other.zeros
        self.least, self.most = min(self.least, other.least), max(self.most, other.most)
        self.moments += other.moments
        self.magnitudes.update(other.magnitudes)
        if other.distribution:
            self.distribution = merged(self.distribution, other.distribution)

    def figures(self, edges: list[float]) -> dict[str, Any]:
        count = self.moments.count
        found = {
            "values": count + self.nan + self.infinite,
            "zeros": self.zeros,
            "nan": self.nan,
            "infinite": self.infinite,
        }
        if not self.distribution:
            return found
        inner = self.distribution.quantiles()[1:-1]
        quantiles = [self.least, *(min(max(q, self.least), self.most) for q in inner), self.most]
        below = [0, *map(self.distribution.count_below, edges[1:-1]), count]
        return {
            "min": self.least,
            "max": self.most,
            "mean": self.moments.mean,
            "std": self.moments.std,
            "median": quantiles[5],
            **found,
            "quantiles": quantiles,
            "histogram": {"edges": list(edges), "counts": np.diff(below).tolist()},
            "magnitudes": [
                (*_MAGNITUDES[at : at + 2].tolist(), n) for at, n in sorted(self.magnitudes.items())
            ],
            **self.distribution.figures(count),
        }


def shared_edges(splits: Collection[Numbers]) -> list[float]:
    """Bins of one width, each from its edge to just under the next. The last includes its end."""
    ends = [
        end for numbers in splits if numbers.distribution for end in (numbers.least, numbers.most)
    ]
    if not ends:
        return []
    low, high = min(ends), max(ends)
    if all(isinstance(end, int) for end in ends):
        span = int(high - low) + 1
        width = 1 if span <= _MOST_UNIT_BINS else -(-span // _BINS)
        return list(range(int(low), int(high) + width + 1, width))
    step = (Fraction(high) - Fraction(low)) / _BINS
    edges = sorted({float(Fraction(low) + step * at) for at in range(_BINS + 1)})
    return edges if len(edges) > 1 else edges * 2


def _magnitudes(values: NDArray[Any], counts: NDArray[np.int64]) -> Counter[int]:
    places = np.searchsorted(_MAGNITUDES[:-1], values.astype(np.float64), side="right") - 1
    starts = np.flatnonzero(np.diff(places, prepend=-1))
    totals = np.add.reduceat(counts * (values != 0), starts)
    return +Counter(dict(zip(places[starts].tolist(), totals.tolist(), strict=True)))


def _value_counts(numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if numbers.dtype.kind in "bu" and numbers.dtype.itemsize <= 2:  # Pixels, mostly.
        counts = np.bincount(numbers)
        return np.flatnonzero(counts), counts[counts > 0]
    values, counts = np.unique(numbers, return_counts=True)
    if values.dtype.kind == "f":  # Adding 0 turns -0.0 into 0.0, whichever of them came first.
        return values.astype(np.promote_types(values.dtype, np.float32)) + 0, counts
    return values if values.dtype == np.uint64 else values.astype(np.int64), counts
