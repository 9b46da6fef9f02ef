"""Where a set's usual images end. Every measure here is one of which too little is bad."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

FEWEST = 20  # Images, before anything is usual.
_BINS_PER_DOUBLING = 32
_LEAST = 2.0**-32


class Rule(NamedTuple):
    code: str
    measure: str
    share: float  # Of the set's lower quartile, under which an image is unusual.
    ceiling: float = np.inf  # An image above this is sound in any set.
    floor: float = 0  # And one under this is at fault in any.
    share_if_uniform: float = 0  # Where nine tenths of the set measure the same.


BLANK = Rule("blank", "contrast", 1 / 4, ceiling=2.5, floor=0.75)
SMALL = Rule("odd_size", "shorter_side", 1 / 3, share_if_uniform=0.6)
LARGE = Rule("odd_size", "inverse_longer_side", 1 / 6, share_if_uniform=0.6)
DARK = Rule("dark", "highlights", 0.55, ceiling=0.45)
OVEREXPOSED = Rule("overexposed", "headroom", 1 / 3, ceiling=0.15)
BLURRY = Rule("blurry", "sharpness", 0.45, ceiling=0.45)
# An image gets only the first notice that fits: a tiny one is blurry too, once it is enlarged.
RULES = (BLANK, SMALL, DARK, OVEREXPOSED, BLURRY, LARGE)


def histogram(values: NDArray[Any]) -> Counter[int]:
    """Counts in fixed bins add up to the same in any order, which a sketch's don't."""
    known = np.maximum(values[~np.isnan(values)], _LEAST, dtype=np.float64)
    return Counter(np.rint(np.log2(known) * _BINS_PER_DOUBLING).astype(int).tolist())


def quantile(counts: Mapping[int, int], share: float) -> float:
    bins = sorted(counts)
    totals = np.cumsum([counts[number] for number in bins])
    return float(2 ** (bins[np.searchsorted(totals, share * totals[-1])] / _BINS_PER_DOUBLING))


def limit(rule: Rule, counts: Mapping[int, int]) -> float:
    if sum(counts.values()) < FEWEST:
        return rule.floor
    least, lower, upper, most = (quantile(counts, share) for share in (0.05, 0.25, 0.75, 0.95))
    share = max(rule.share, rule.share_if_uniform) if least == most else rule.share
    # Tukey's fence, on a log scale, leaves more room in a set that varies widely.
    share = min(share, (lower / upper) ** 1.5)
    return max(rule.floor, min(rule.ceiling, share * lower))
