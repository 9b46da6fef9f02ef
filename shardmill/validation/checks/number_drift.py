"""How a feature's numbers have moved. Each yardstick is the baseline's, which no outlier widens."""

import math
from collections.abc import Iterator
from itertools import pairwise

from shardmill.validation.checks.differences import (
    LEAST_SHARE,
    Mean,
    Shares,
    beyond_chance,
    deciles_moved,
    mean_moved,
    moved_share,
)
from shardmill.validation.figures import FeatureFigures

_LEAST_STDS = 0.2  # That a mean must move.
_LEAST_STRAYS = 0.005  # The share of values, where the baseline had none at all.
_FAR = 10  # Times the baseline's largest value.
_ODDS = 1000  # Against a mean beyond the baseline's range, even with a tail as heavy as 1/x.

_Bins = list[tuple[float, float, int]]


def of_numbers(old: FeatureFigures, new: FeatureFigures) -> Iterator[str]:
    if not all(key in side for side in (old, new) for key in ("mean", "std", "quantiles")):
        return
    # Sample sizes are records, not values: the values of one list aren't independent.
    before, after = (Mean(side["mean"], side["std"], side["present"]) for side in (old, new))
    if mean_moved(before, after, _LEAST_STDS * before.std) or _mean_is_out_of_range(old, new):
        yield f"mean {old['mean']:.6g} → {new['mean']:.6g}"
    if deciles_moved(old["quantiles"], new["quantiles"], (old["present"], new["present"])):
        yield f"middle 80% {_middle(old)} → {_middle(new)}"
    zeros = (Shares({0: s.get("zeros", 0) / max(_finite(s), 1)}, s["present"]) for s in (old, new))
    if move := moved_share(*zeros):
        yield f"zeros {move[1]:.1%} → {move[2]:.1%}"
    yield from _of_strays(old, new)
    yield from _of_nonzero(old, new)


def _mean_is_out_of_range(old: FeatureFigures, new: FeatureFigures) -> bool:
    """However few values cause it, which is when they widen their own standard error most."""
    if not _nonzero(old) or not _nonzero(new):
        return False
    mean = abs(new["mean"]) * (_finite(new) / _nonzero(new))
    return mean > _largest(old) * max(2, _ODDS / _nonzero(old))


def _of_strays(old: FeatureFigures, new: FeatureFigures) -> Iterator[str]:
    far, bins = _FAR * _largest(old), _bins(new)
    strays = {
        "negative": sum(n for _, high, n in bins if high <= 0 <= old["quantiles"][0]),
        f"beyond ±{far:.6g}": sum(n for low, high, n in bins if max(low, -high) >= far > 0),
    }
    for what, count in strays.items():
        share = count / max(_finite(new), count, 1)
        if share >= _LEAST_STRAYS and beyond_chance((0, old["present"]), (share, new["present"])):
            yield f"{what} 0% → {share:.1%}"


def _of_nonzero(old: FeatureFigures, new: FeatureFigures) -> Iterator[str]:
    """Deciles see nothing of a column that is mostly zero."""
    sides = _bins(old), _bins(new)
    totals = [sum(n for *_, n in bins) for bins in sides]
    if not all(totals):
        return
    sizes = min(totals[0], old["present"]), min(totals[1], new["present"])
    cuts, moves = sorted({low for bins in sides for low, *_ in bins}), []
    for cut in cuts:
        # A bin that straddles the cut counts in whichever way makes the change smaller.
        (old_least, old_most), (new_least, new_most) = (
            (
                sum(n for low, _, n in bins if low >= cut) / total,
                sum(n for _, high, n in bins if high > cut) / total,
            )
            for bins, total in zip(sides, totals, strict=True)
        )
        before = min(max(new_least, old_least), old_most)
        after = min(max(before, new_least), new_most)
        samples = zip((before, after), sizes, strict=True)
        if abs(after - before) >= LEAST_SHARE and beyond_chance(*samples, tries=len(cuts)):
            moves.append((abs(after - before), cut, before, after))
    if moves:
        _, cut, before, after = max(moves)
        yield f"nonzero values from {cut:.6g} up {before:.0%} → {after:.0%}"


def _bins(feature: FeatureFigures) -> _Bins:
    """The values other than zero. An older report has only its histogram to tell them by."""
    if "magnitudes" in feature or "histogram" not in feature:
        return feature.get("magnitudes", [])
    edges, counts = feature["histogram"]["edges"], feature["histogram"]["counts"]
    ends = [*edges[:-1], *(math.nextafter(edge, math.inf) for edge in edges[-1:])]
    return [
        (low, high, max(count - feature.get("zeros", 0) * (low <= 0 < high), 0))
        for (low, high), count in zip(pairwise(ends), counts, strict=False)
    ]


def _finite(feature: FeatureFigures) -> int:
    return max(feature.get("values", 0) - feature.get("nan", 0) - feature.get("infinite", 0), 0)


def _nonzero(feature: FeatureFigures) -> int:
    return max(_finite(feature) - feature.get("zeros", 0), 0)


def _largest(feature: FeatureFigures) -> float:
    return max(map(abs, feature["quantiles"]))


def _middle(feature: FeatureFigures) -> str:
    inner = feature["quantiles"][1:-1] or feature["quantiles"]
    return f"{inner[0]:.6g} to {inner[-1]:.6g}"
