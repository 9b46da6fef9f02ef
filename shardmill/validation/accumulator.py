"""How the state of statistics and checks is merged, so that none of them need spell it out."""

from collections import Counter
from itertools import zip_longest
from typing import Any, Self


class Accumulator:
    """Starts empty when built with no arguments, and merges field by field, in any order.

    Sets and flags are united, dicts and lists merge item by item, and the rest adds up, by its own
    `merge` if it has one. None stands for nothing yet.
    """

    def merge(self, other: Self) -> Self:
        """Leaves `other` as it is, as Beam requires."""
        for name, its in vars(other).items():
            setattr(self, name, _merged(getattr(self, name), its))
        return self


def _merged(mine: Any, its: Any) -> Any:
    if its is None:
        return mine
    if mine is None:
        mine = type(its)()
    if hasattr(mine, "merge"):
        mine.merge(its)
    elif isinstance(mine, set | Counter):
        mine.update(its)
    elif isinstance(mine, dict):
        for key, value in its.items():
            mine[key] = _merged(mine.get(key), value)
    elif isinstance(mine, list):
        return [_merged(*pair) for pair in zip_longest(mine, its)]
    else:
        return mine or its if isinstance(mine, bool) else mine + its
    return mine
