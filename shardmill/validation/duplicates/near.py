"""Which of one piece's NEAR rows show the same photo."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.validation.duplicates.looks import group_alike
from shardmill.validation.duplicates.spill import Rows, run_starts


class NearGroups(NamedTuple):
    """For each row. A record has rows under several keys, and a group stays within one key."""

    groups: NDArray[np.intp]
    scores: NDArray[np.float32]  # Up to 1: how like the row's best match is. 0 if it has none.


def near_groups(rows: Rows) -> NearGroups:
    """Exact copies are compared once, lest they crowd out each other's neighbours."""
    order = np.lexsort((rows["digest"], rows["key"]))
    starts = run_starts(rows["key"][order], rows["digest"][order])
    firsts, which = np.unique(starts, return_inverse=True)
    groups, scores = group_alike(rows["key"][order[firsts]], rows["look"][order[firsts]])
    scores[np.bincount(which) > 1] = 1
    back = which[np.argsort(order)]
    return NearGroups(groups[back], scores[back])
