"""Whether two samples differ by enough to matter, and by more than chance would make them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_SIGMAS = 4.0  # Chance gets this far about once in 16,000 comparisons.
_TRIES = 20  # About how many means and shares of one table could move by chance.
_KS_FACTOR = 2.28  # The same odds, for the Kolmogorov–Smirnov distance.
LEAST_SHARE = 0.1  # Of the records, that must have moved.
_LEAST_LOST = 0.01  # The same, where only one value is left.


@dataclass(frozen=True)
class Mean:
    value: float
    std: float
    records: int


@dataclass(frozen=True)
class Shares:
    of: Mapping[Any, float]
    records: int
    unlisted: float = 0.0  # The most that a value which isn't listed can have.


def mean_moved(old: Mean, new: Mean, least: float) -> bool:
    freedom = old.records + new.records - 2
    if min(old.records, new.records) < 2:
        return False
    sigmas = math.sqrt(_threshold(_TRIES))
    sigmas *= 1 + (sigmas**2 + 1) / (4 * freedom) + (10 / freedom) ** 2  # Student's t.
    # For chance alone, the larger spread stands for both: a small sample may have missed the tail.
    error = max(old.std, new.std) * math.sqrt(1 / old.records + 1 / new.records)
    return abs(new.value - old.value) > max(least, sigmas * error)


def deciles_moved(old: Sequence[float], new: Sequence[float], records: tuple[int, int]) -> bool:
    """If one's 7th decile is below the other's 4th, then at least 30% of the values moved."""
    tenths = (
        i - j
        for first, second in ((old, new), (new, old))
        for i, low in enumerate(first)
        for j, high in enumerate(second)
        if low < high
    )
    chance = _KS_FACTOR * math.sqrt(sum(1 / count for count in records))
    return max(tenths, default=0) / 10 >= max(LEAST_SHARE, chance)


def moved_share(old: Shares, new: Shares) -> tuple[Any, float, float] | None:
    """The value whose share changed most, with both shares, if enough changed in all."""
    moves = []
    for value in {**old.of, **new.of}:
        before = old.of.get(value, min(old.unlisted, new.of.get(value, 0)))
        after = new.of.get(value, min(new.unlisted, before))
        samples = (before, old.records), (after, new.records)
        if after == 1 and after - before >= _LEAST_LOST and beyond_chance(*samples):
            return value, before, after
        if beyond_chance(*samples, tries=_TRIES):
            moves.append((value, before, after))
    gained = sum(max(after - before, 0) for _, before, after in moves)
    lost = sum(max(before - after, 0) for _, before, after in moves)
    if max(gained, lost) < LEAST_SHARE:
        return None
    return max(moves, key=lambda move: (abs(move[2] - move[1]), move[2]))


def beyond_chance(*samples: tuple[float, int], tries: int = 1) -> bool:
    """For shares of so many records."""
    return _g_statistic(*samples) > _threshold(tries)


def _threshold(tries: int) -> float:
    """In squared standard errors. The best of many tries must differ by more."""
    return _SIGMAS**2 + 2 * math.log(tries)


def _g_statistic(*samples: tuple[float, int]) -> float:
    """Unlike chi-squared, it isn't fooled by one rare value."""
    pooled = sum(share * n for share, n in samples) / max(sum(n for _, n in samples), 1)
    return 2 * sum(
        n * seen * math.log(seen / expected)
        for share, n in samples
        for seen, expected in ((share, pooled), (1 - share, 1 - pooled))
        if seen > 0 and expected > 0
    )
