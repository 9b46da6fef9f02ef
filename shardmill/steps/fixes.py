"""--fixes: the step that drops, relabels and moves the records that a file names."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.convert import ConvertOptions
from shardmill.messages import counted, listed
from shardmill.records import ids
from shardmill.records.annotations import BOXES
from shardmill.records.batch import THINNED, Batch
from shardmill.records.columns import as_texts, items_of
from shardmill.records.hash_sample import is_among
from shardmill.records.hashing import Hashes
from shardmill.records.plan import Plan
from shardmill.records.schema import Labels
from shardmill.steps import stored
from shardmill.steps.class_choice import Choice
from shardmill.steps.fixes_labels import NewLabels, plan_labels
from shardmill.steps.relabel import class_features
from shardmill.steps.splits import Splitter, is_train

# Topics of a batch's notes: records by their id, and by the split that they were moved to.
MATCHED, MOVED = "named by the fixes", "moved by the fixes"
CHANGED = "changed by the fixes"  # Records by what was done, as a summary says it.


class Fix(NamedTuple):
    """With no field set, the record is kept as it is."""

    drop: str | None = None  # The reason.
    same_as: str | None = None
    label: str | None = None
    split: str | None = None
    place: str = ""  # Of the label: file and line.


@dataclass(frozen=True)
class Fixes:
    path: str
    by_id: Mapping[str, Fix]
    warnings: tuple[str, ...] = ()

    @property
    def fingerprint(self) -> object:
        return [(id_, *fix[:-1]) for id_, fix in sorted(self.by_id.items())]

    def mismatches(self, matched: Mapping[str, int]) -> Iterator[str]:
        """Warnings, from how many records each id has named."""
        if idle := [id_ for id_ in self.by_id if id_ not in matched]:
            has_rows = any(map(ids.key_in, idle))
            why = " A row's id changes with its line or its cells." if has_rows else ""
            yield (
                f"{self.path}: no record matches {len(idle):,} of its "
                f"{counted(len(self.by_id), 'id')}: {listed(idle, 3)}.{why}"
            )
        if shared := [i for i, count in matched.items() if count > 1 and any(self.by_id[i])]:
            yield f"{self.path}: several records go by {listed(shared, 3)}, and all were changed."


@dataclass(frozen=True)
class ApplyFixes:
    fixes: Fixes
    keys: Hashes  # Those that the ids end with, sorted. Only such records' ids are spelled out.
    labels: NewLabels
    choice: Choice  # What the next step makes of the classes.
    splitter: Splitter | None
    is_stratified: bool

    @property
    def fingerprint(self) -> object:
        return self.fixes.fingerprint

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        if batch.schema.labels:  # Most batches are spared the list.
            batch = replace(batch, schema=replace(batch.schema, labels=self.labels.classes))
        named = self._named(batch)
        fixes = {row: self.fixes.by_id[id_] for row, id_ in named.items()}
        drops = {row: (named[row], f.drop, f.same_as) for row, f in fixes.items() if f.drop}
        labels = {row: fix.label for row, fix in fixes.items() if fix.label}
        moves = {row: fix.split for row, fix in fixes.items() if fix.split}
        damaged = (f"{r.source}#{r.record}" for r in batch.rejections if r.record is not None)
        notes = Counter((MATCHED, id_) for id_ in named.values())
        notes.update({(MATCHED, id_) for id_ in damaged if id_ in self.fixes.by_id})
        notes.update((MOVED, split) for split in moves.values())
        notes.update((CHANGED, "relabelled") for _ in labels)
        notes.update((CHANGED, "moved") for _ in moves)
        notes.update((THINNED["class"], n) for n in self._classes_of(batch, [*drops, *labels]))
        notes.update((THINNED["split"], n) for n in self._splits_of(batch, [*drops, *moves]))
        batch = replace(batch, notes=batch.notes + notes)
        if labels:
            batch = self.labels.apply(batch, labels)
        if moves:
            moved = pa.array(map(moves.get, range(len(batch))), pa.string())
            batch = batch.with_origin(split=pc.coalesce(moved, batch.origin["split"]), moved=moved)
        if drops:
            is_kept = np.ones(len(batch), bool)
            is_kept[list(drops)] = False
            batch = batch.keep(is_kept, "fixes").with_left_out("fixes", drops.values())
        yield batch

    def _named(self, batch: Batch) -> dict[int, str]:
        """By row, the ids that the file has."""
        names, keys = ids.names_and_keys(batch.origin)
        rows = np.flatnonzero((keys == ids.NO_KEY) | is_among(keys, self.keys))
        found = zip(
            rows.tolist(), ids.as_ids(names.take(rows), keys[rows]).to_pylist(), strict=True
        )
        return {row: id_ for row, id_ in found if id_ in self.fixes.by_id}

    def _classes_of(self, batch: Batch, rows: list[int]) -> set[str]:
        """Under the names that the data set has for them."""
        if not rows:
            return set()
        columns = [batch.origin["class_name"].take(rows)]
        if BOXES in batch.fields:
            columns.append(batch.fields[BOXES].take(rows).flatten().field("box_class_name"))
        elif batch.examples is not None and batch.schema.name_of("box_class_name"):
            name = class_features(batch.schema, True).get("box_class_name")
            found = stored.columns_of(batch, [name] if name else []).values()
            columns += (as_texts(items_of(column.take(rows))) for column in found)
        names: set[Any] = {name for column in columns for name in column.to_pylist()}
        return set(filter(None, map(self.choice.new_name, names)))

    def _splits_of(self, batch: Batch, rows: list[int]) -> set[str]:
        """Those that they would have gone to."""
        if not rows:
            return set()
        some = batch.take(rows)
        if self.splitter and not self.is_stratified:
            some = self.splitter.assign(some)
        found = set(some.origin["split"].drop_null().to_pylist())
        if self.splitter and self.is_stratified and is_train(some).any():  # It may be any.
            return (found - {"train"}) | set(self.splitter.shares)
        return found


def with_fixes(plan: Plan, options: ConvertOptions, earlier: Labels, fixes: Fixes | None) -> Plan:
    if fixes is None or not plan.items:
        return plan
    wanted: dict[str, str] = {}
    for fix in fixes.by_id.values():
        if fix.label:
            wanted.setdefault(fix.label, fix.place)
    labels = plan_labels(wanted, plan, options, earlier)
    keys = np.unique(np.fromiter(filter(None, map(ids.key_in, fixes.by_id)), np.uint64))
    splitter = Splitter(options.splits, options.split_seed) if options.splits else None
    choice = Choice.of(options, labels.classes)
    return replace(
        plan,
        schema=replace(plan.schema, labels=labels.classes),
        warnings=(*plan.warnings, *fixes.warnings, *labels.warnings),
        steps=(*plan.steps, ApplyFixes(fixes, keys, labels, choice, splitter, options.stratify)),
    )


def fixes_in(plan: Plan | None) -> Fixes | None:
    steps = plan.steps if plan else ()
    return next((step.fixes for step in steps if isinstance(step, ApplyFixes)), None)


def without_fixes(plan: Plan) -> Plan:
    """For deciding the splits, so that no fix to one record moves another."""
    return replace(plan, steps=tuple(s for s in plan.steps if not isinstance(s, ApplyFixes)))
