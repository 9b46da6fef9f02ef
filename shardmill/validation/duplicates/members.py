"""Records that have a copy, and which of them each finding counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shardmill.records.hashing import Hashes
from shardmill.validation.criteria import Criteria
from shardmill.validation.duplicates.digests import NO_LABEL
from shardmill.validation.duplicates.links import NearSets
from shardmill.validation.duplicates.spill import Indices, Rows, first_alike

Mask = NDArray[np.bool_]
_LARGEST_ID = 2**31  # A label beyond it is a hash.


class Match(NamedTuple):
    """For each member, under one code."""

    code: str
    is_counted: Mask
    earlier: Indices  # The member that shows it.
    scope: Indices  # The first of those among which it was compared.


@dataclass(frozen=True)
class Members:
    """Whole sets of copies, as EXACT or NAMED rows."""

    rows: Rows
    shards: Sequence[tuple[str, str]]  # The split and the name, for each value of `shard`.
    near: NearSets
    criteria: Criteria

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Indices) -> Self:
        return replace(self, rows=self.rows.take(indices))

    @cached_property
    def sets(self) -> Hashes:
        return self.near.set_of(np.ascontiguousarray(self.rows["key"]))

    @cached_property
    def split_names(self) -> list[str]:
        return list(dict.fromkeys(split for split, _ in self.shards))

    @cached_property
    def splits(self) -> Indices:
        numbers = {name: number for number, name in enumerate(self.split_names)}
        return np.take([numbers[split] for split, _ in self.shards], self.rows["shard"])

    @cached_property
    def positions(self) -> NDArray[np.int64]:
        return np.asarray(self.rows["shard"].astype(np.int64) << 40 | self.rows["number"])

    def is_kin(self, others: Indices) -> Mask:
        """Whether each was made from the same file as another, as captions and --map's are."""
        files, digests = self.rows["file"], self.rows["key"]
        if not files.any():
            return np.zeros(len(self), bool)
        manifest = self.criteria.manifest
        # Otherwise two images under one name are two files.
        is_mapped = bool(manifest and manifest.options.get("map"))
        is_same_file: Mask = (files > 0) & (files == files[others])
        return is_same_file if is_mapped else is_same_file & (digests == digests[others])

    def is_novel(self) -> Mask:
        """Whether no earlier record of its split is the same throughout."""
        if not self.rows["file"].any():
            return np.zeros(len(self), bool)
        firsts = first_alike(self.rows["key"], self.splits, self.rows["rest"])
        return np.asarray(firsts == np.arange(len(self)))

    def first_where(self, is_wanted: Mask, groups: Indices) -> Indices:
        """For each member, the first wanted one of its group, or else itself."""
        if not is_wanted.any():
            return np.arange(len(self))
        firsts = np.full(len(self), len(self))
        np.minimum.at(firsts, groups[is_wanted], np.flatnonzero(is_wanted))
        return np.where(firsts[groups] < len(self), firsts[groups], np.arange(len(self)))

    def matches(self) -> Iterator[Match]:
        """Each set is in the order of the shards, which is what "earlier" means."""
        each, digests, labels = np.arange(len(self)), self.rows["key"], self.rows["label"]
        in_set = first_alike(self.sets)
        in_split = same = first_alike(in_set, self.splits) if len(self.split_names) > 1 else in_set
        if (digests != digests[in_split]).any():
            same = first_alike(in_split, digests)
        repeats = (same != each) & ~(self.is_kin(same) & self.is_novel())
        yield Match("duplicate", repeats, same, same)
        # An exact copy is a `duplicate`, and not this as well.
        resembles = (same == each) & (in_split != each) & ~self.is_kin(in_split)
        yield Match("near_duplicate", resembles, in_split, in_split)
        yield Match("leakage", in_split != in_set, in_set, in_set)
        labelled = self.first_where(labels != NO_LABEL, in_set)
        differs = (labels != NO_LABEL) & (labels != labels[labelled])
        # A label may say what --map did to the image, such as how far it was turned.
        differs &= ~(self.is_kin(labelled) & (digests != digests[labelled]))
        yield Match("label_conflict", differs, labelled, in_set)

    def detail(self, code: str, row: Any, twin: Any) -> str | None:
        if code == "leakage" and self.splits[row] != self.splits[twin]:
            return f"it is in {self.split_names[self.splits[twin]]} too"
        if code == "label_conflict" and self.rows["label"][row] != self.rows["label"][twin]:
            mine, its = self._label(row), self._label(twin)
            return f"it is {mine} here, and {its} there" if mine and its else "its label differs"
        return None

    def _label(self, row: int) -> str | None:
        label, names = int(self.rows["label"][row]), self.criteria.labels
        if label == NO_LABEL:
            return "unlabelled"
        if 0 <= label < len(names) and names[label]:
            return repr(names[label])
        return f"class {label}" if abs(label) < _LARGEST_ID else None
