"""Groups that lie in two splits, which --group-by can't mend where the source gave the splits."""

import numpy as np

from shardmill.messages import counted, listed
from shardmill.output.tally import Tally
from shardmill.records.hash_sample import MOST, is_among


def shared_groups(tally: Tally) -> str | None:
    groups = {name: split.groups.values() for name, split in tally.sorted_splits().items()}
    every = np.sort(np.concatenate([np.empty(0, np.uint64), *groups.values()]))
    shared = np.unique(every[1:][every[1:] == every[:-1]])
    if not len(shared):
        return None
    splits = listed(name for name, hashes in groups.items() if is_among(shared, hashes).any())
    least = "at least " if MOST in map(len, groups.values()) else ""
    return (
        f"leakage: --group-by finds {least}{counted(len(shared), 'group')} in more than one split "
        f"({splits}). It divides only train, and keeps the source's other splits as they are. "
        "Move each group into one split in the source."
    )
