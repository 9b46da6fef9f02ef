"""Which of a set of copies to keep. No answer depends on the order of the records."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shardmill.validation.duplicates.digests import NO_LABEL
from shardmill.validation.duplicates.members import Mask, Match, Members
from shardmill.validation.duplicates.spill import Indices, first_alike

# By how a word in a split's name starts. A name that has none of these counts as 2.
_HELD_OUT = {"test": 0, "hold": 0, "held": 0, "val": 1, "dev": 1, "eval": 1, "train": 3}
_SPLIT_WORD = re.compile(f"(?<![a-z])({'|'.join(_HELD_OUT)})")


class Decision(NamedTuple):
    """For each member."""

    is_dropped: Mask
    # What is kept in its place, or else what contradicts it. For a kept one, a dropped copy.
    twins: Indices
    is_disputed: Mask  # Its set's labels differ.


def preference(members: Members) -> Indices:
    """The members, best first: held out, then from the largest source, then by id.

    The shorter id wins, so `a.jpg` comes before `a (1).jpg`, and row 9 before row 10.
    """
    rows, words = members.rows, (_SPLIT_WORD.search(name.lower()) for name in members.split_names)
    held_out = np.array([_HELD_OUT[word[0]] if word else 2 for word in words])[members.splits]
    keys = held_out, -rows["pixels"], -rows["bytes"], np.char.str_len(rows["id"]), rows["id"]
    return np.lexsort((*keys, members.splits, rows["rest"], rows["key"])[::-1])


def decide(members: Members, matches: Sequence[Match]) -> Decision:
    """Keeps each set's best record, with the others made from its file. If labels differ, none."""
    order = preference(members)
    ranked, back = members.take(order), np.argsort(order)
    splits, labels = ranked.splits, ranked.rows["label"]
    best = first_alike(ranked.sets)
    is_kept = best == np.arange(len(best))
    is_kept |= ranked.is_kin(best) & (splits == splits[best]) & ranked.is_novel()
    is_leaked = splits != splits[best]
    copies = np.where(
        np.isin(best, best[is_leaked]),
        ranked.first_where(is_leaked, best),
        ranked.first_where(~is_kept, best),
    )
    twins = np.where(is_kept, copies, best)

    (conflict,) = (match for match in matches if match.code == "label_conflict")
    is_disputed = np.isin(best, best[conflict.is_counted[order]])
    one = ranked.first_where(labels != NO_LABEL, best)
    other = ranked.first_where((labels != NO_LABEL) & (labels != labels[one]), best)
    twins = np.where(is_disputed, np.where(labels == labels[one], other, one), twins)
    return Decision((is_disputed | ~is_kept)[back], order[twins][back], is_disputed[back])
