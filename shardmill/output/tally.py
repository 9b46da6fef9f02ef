"""The running count of a run's records. Tallies merge, in any order, to the same total."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.config.values import split_order
from shardmill.output.members import hashes_of
from shardmill.output.sample_rates import note_rates
from shardmill.records.batch import THINNED, Batch, Rejection, rows_by_value
from shardmill.records.examples import count_present
from shardmill.records.hash_sample import HashSample
from shardmill.records.hashing import Hashes
from shardmill.records.schema import Schema

BUCKET_BITS = 16
_DROPPED_TO_SHOW = 5


def buckets_of(ranks: Hashes) -> NDArray[np.int64]:
    return (ranks >> np.uint64(64 - BUCKET_BITS)).astype(np.int64)


def _count_valid(column: pa.Array) -> int:
    return int(len(column) - column.null_count)


@dataclass
class SplitTally:
    records: int = 0
    bytes: int = 0
    classes: Counter[str] = field(default_factory=Counter)
    present: Counter[str] = field(default_factory=Counter)  # Records that have each feature.
    histogram: NDArray[np.int64] = field(default_factory=lambda: np.zeros(2**BUCKET_BITS, np.int64))
    members: HashSample = field(default_factory=HashSample)
    groups: HashSample = field(default_factory=HashSample)  # Those of --group-by.

    def merge(self, other: "SplitTally") -> None:
        self.records += other.records
        self.bytes += other.bytes
        self.classes.update(other.classes)
        self.present.update(other.present)
        self.histogram += other.histogram
        self.members.merge(other.members)
        self.groups.merge(other.groups)

    def __getstate__(self) -> dict[str, Any]:
        """Only the buckets in use: one process merges every bundle's tally, and most are small."""
        buckets = np.flatnonzero(self.histogram)
        counts = self.histogram[buckets]
        small = (v.astype(np.min_scalar_type(v.max(initial=0))) for v in (buckets, counts))
        return vars(self) | {"histogram": tuple(small)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, histogram=np.zeros(2**BUCKET_BITS, np.int64))
        buckets, counts = state["histogram"]
        self.histogram[buckets] = counts


@dataclass
class Tally:
    schema: Schema = field(default_factory=Schema)
    splits: dict[str, SplitTally] = field(default_factory=dict)
    rejected: Counter[str] = field(default_factory=Counter)  # By reason.
    first_rejections: dict[str, Rejection] = field(default_factory=dict)  # One for each reason.
    lists: dict[str, list[str]] = field(default_factory=dict)  # The staged pieces of each.
    reject_catalogs: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)  # Files of the images that --dedupe left out.
    dropped: Counter[str] = field(default_factory=Counter)  # Boxes, by reason.
    first_dropped: list[Rejection] = field(default_factory=list)  # For the summary.
    notes: Counter[tuple[str, str]] = field(default_factory=Counter)

    @property
    def records(self) -> int:
        return sum(split.records for split in self.splits.values())

    def noted(self, topic: str) -> dict[str, int]:
        return dict(sorted((text, n) for (about, text), n in self.notes.items() if about == topic))

    def emptied(self) -> dict[str, set[str]]:
        """The splits, and the classes, of which --fixes or --dedupe left no record."""
        classes = {name for split in self.splits.values() for name in split.classes}
        present = {"split": set(self.splits), "class": classes}
        return {kind: set(self.noted(THINNED[kind])) - present[kind] for kind in present}

    def split(self, name: str) -> SplitTally:
        if name not in self.splits:
            self.splits[name] = SplitTally()
        return self.splits[name]

    def sorted_splits(self) -> dict[str, SplitTally]:
        return {name: self.splits[name] for name in sorted(self.splits, key=split_order)}

    def members(self) -> dict[str, Hashes]:
        return {name: split.members.values() for name, split in self.sorted_splits().items()}

    def add(self, batch: Batch, is_grouped: bool = False) -> "Tally":
        self.schema = self.schema.merge(batch.schema)
        self.notes.update(batch.notes)
        self.notes.update(note_rates(batch))
        self.dropped.update(box.reason for box in batch.dropped_boxes())
        self._keep_first_dropped(batch.faulty_boxes())
        for rejection in batch.rejections:
            self.rejected[rejection.reason] += rejection.rows
            self._keep_if_first(rejection)
        hashes = hashes_of(batch)
        for name, rows in rows_by_value(batch.origin["split"]):
            split = self.split(name)
            if hashes is not None:
                split.members.add(hashes[rows])
            if is_grouped:
                split.groups.add(np.unique(batch.origin["group"].take(rows).drop_null().to_numpy()))
            split.records += len(rows)
            classes = pc.value_counts(batch.origin["class_name"].take(rows).drop_null())
            split.classes.update({row["values"]: row["counts"] for row in classes.to_pylist()})
            if boxes := batch.schema.name_of("box_class_name"):  # A record counts once a class.
                each = batch.fields[boxes].take(rows).to_pylist()
                split.classes.update(name for names in each for name in set(names))
            for feature, column in batch.fields.items():
                # An empty array is there, although it has no values, unlike an empty list.
                kind = batch.schema.features.get(feature)
                count = _count_valid if kind and kind.is_array else count_present
                has_all = count(column) == len(batch)
                split.present[feature] += len(rows) if has_all else count(column.take(rows))
        return self

    def merge(self, other: "Tally") -> "Tally":
        self.schema = self.schema.merge(other.schema)
        self.notes.update(other.notes)
        self.rejected.update(other.rejected)
        self.dropped.update(other.dropped)
        self._keep_first_dropped(other.first_dropped)
        for name, paths in other.lists.items():
            self.lists.setdefault(name, []).extend(paths)
        self.reject_catalogs += other.reject_catalogs
        self.copies += other.copies
        for rejection in other.first_rejections.values():
            self._keep_if_first(rejection)
        for name, split in other.splits.items():
            self.split(name).merge(split)
        return self

    def _keep_first_dropped(self, boxes: list[Rejection]) -> None:
        boxes = self.first_dropped + boxes
        self.first_dropped = sorted(boxes, key=Rejection.sort_key)[:_DROPPED_TO_SHOW]

    def final_schema(self) -> Schema:
        """The schema, now that it is known which features some records lack."""
        features = {}
        for name in sorted(self.schema.features):
            counts = [(split.present[name], split.records) for split in self.splits.values()]
            partly = any(0 < present < records for present, records in counts)
            never = not any(present for present, _ in counts)
            feature = self.schema.features[name]
            if feature.has_steps:  # What it says is of its steps, which aren't counted here.
                features[name] = feature
                continue
            if feature.length and any(present < records for present, records in counts):
                feature = replace(feature, shape=None)
            features[name] = replace(feature, optional=(partly or never) and not feature.is_list)
        return replace(self.schema, features=features)

    def _keep_if_first(self, rejection: Rejection) -> None:
        kept = self.first_rejections.get(rejection.reason, rejection)
        self.first_rejections[rejection.reason] = min(kept, rejection, key=Rejection.sort_key)
