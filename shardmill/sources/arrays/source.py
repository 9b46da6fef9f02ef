"""NumPy files: a record for each row of their arrays, or for each file."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.messages import as_text, counted
from shardmill.records import binary
from shardmill.records.arrays import Array, Records, encode_arrays, widened
from shardmill.records.batch import Batch, Rejection, origins
from shardmill.records.hashing import Hashes, hash_each
from shardmill.records.ids import row_keys
from shardmill.records.plan import Plan
from shardmill.records.schema import INT, TEXT, Schema
from shardmill.sources import digests, units
from shardmill.sources.arrays.arrangement import Arrangement, is_array, is_data
from shardmill.sources.arrays.classes import ArrayClasses
from shardmill.sources.arrays.files import BadArrayFile, SavedArray
from shardmill.sources.arrays.groups import by_contents, by_rule
from shardmill.sources.arrays.rows import LARGEST_RECORD, ArrayRows
from shardmill.sources.arrays.survey import ArrayProfiles
from shardmill.sources.base import Source, Survey, Unit
from shardmill.sources.labels import Numbering, lookalike_warnings
from shardmill.sources.split_names import check_splits
from shardmill.steps.class_choice import chosen_by
from shardmill.storage.tree import File, Folder, Tree


class _Decisions(NamedTuple):
    profiles: ArrayProfiles
    ids: Mapping[str | None, int]
    labelled: set[str]  # The splits that have classes.
    stratify_by: str | None  # An array, where no folders give the classes.


@dataclass
class Arrays(Source):
    tree: Tree
    options: ConvertOptions
    numbering: Numbering
    arrangement: Arrangement

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "Arrays":
        return cls(tree, options, numbering, Arrangement.find(tree, options))

    def describe(self) -> str:
        return f"arrays; a record for each {'row' if self.arrangement.by_rows else 'file'}"

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        """A unit's piece is some rows, a bad file's rejection, or nothing for whole files."""
        for unit in units.pack(files, partial(is_data, self.tree)):
            if not self.arrangement.by_rows:
                yield unit
                continue
            if unit.skipped:
                yield Unit((), unit.skipped)
            for file in unit.files:
                try:
                    found = self.arrangement.rows_in(file)
                except BadArrayFile as error:
                    yield Unit((file,), piece=self._rejection(file, error))
                    continue
                yield from (Unit((file,), piece=p) for rows in found for p in rows.divided())

    def survey(self, unit: Unit) -> Survey:
        survey, profiles = Survey(skipped=Counter(unit.skipped)), ArrayProfiles()
        encoding = self.options.array_encoding
        rows = unit.piece if isinstance(unit.piece, ArrayRows) else None
        for file in unit.files:
            count = len(rows.rows) if rows else 1
            survey.items += count
            survey.bytes += rows.size if rows else file.size
            split, label = self.arrangement.split_and_class(file.key, rows.split if rows else None)
            if split is None or isinstance(unit.piece, Rejection):
                continue
            try:
                name = as_text(self.arrangement.name(file.key))
                profiles.merge(
                    ArrayProfiles.of_rows(rows, encoding)
                    if rows
                    else ArrayProfiles.of_file(self._arrays_of_record(file), name, encoding)
                )
                if label is None and chosen_by(self.options):
                    arrays = rows.arrays if rows else self._arrays_of_record(file)
                    survey.merge(Survey(details={"classes": ArrayClasses.of(arrays, rows)}))
            except BadArrayFile:
                if rows or not self.arrangement.can_reject(file):
                    raise
            if is_array(file) or label is None:  # A broken link is no sign of a class.
                survey.classes[split, label] += count
        survey.details["arrays"] = profiles
        survey.sizes[unit.place] = survey.items
        return survey

    def plan(self, survey: Survey) -> Plan:
        options, profiles = self.options, survey.details.get("arrays", ArrayProfiles())
        profiles = replace(profiles, by_feature=widened(profiles.by_feature, options.usual_shapes))
        own = {split for split, _ in survey.classes} - set(options.from_ or ())
        check_splits(own or {"train"}, options)
        labelled = {split for split, name in survey.classes if name is not None}
        if survey.classes and not labelled:
            if options.label_from not in (None, "none"):
                raise UsageError(f"--label-from {options.label_from} finds no class in any path.")
            if options.classes:
                raise UsageError("--classes needs class folders, and these arrays have none.")
        needs_array = options.by_class and survey.classes and not labelled
        stratify_by = profiles.label_array(options.by_class) if needs_array else None
        labels = self.numbering.labels({name for _, name in survey.classes if name is not None})
        added = {"label": INT, "class_name": TEXT} if labelled else {}
        added |= {} if self.arrangement.by_rows else {"path": TEXT}
        schema = Schema(profiles.features(options.array_encoding, added), labels)
        if (flags := chosen_by(options)) and survey.classes and not labelled:
            stratify_by = profiles.label_array(flags[0])
            schema = survey.details["classes"].named(schema, stratify_by, flags[0])
        noun = "row" if self.arrangement.by_rows else "file"
        warnings = [
            f"No class was found in {split}: no label for its {counted(count, noun)}."
            for (split, _), count in sorted(survey.classes.items(), key=lambda item: item[0][0])
            if labelled and split not in labelled
        ]
        ids: dict[str | None, int] = {name: id_ for id_, name in enumerate(labels) if name}
        decisions = _Decisions(profiles, ids, labelled, stratify_by)
        warnings += lookalike_warnings(labels)
        return survey.to_plan(noun, schema, warnings, decisions)

    def digest_beside_units(self) -> int:
        """Rows can be drawn from several files, and their unit lists only one of them."""
        roots = self.tree.roots if self.arrangement.by_rows else ()
        files = (file for key in roots for file in self.tree.walk(Folder(key)))
        paired = digests.of_files(file for file in files if is_data(self.tree, file))
        return super().digest_beside_units() + paired

    def read(self, unit: Unit, plan: Plan) -> Iterator[Batch]:
        if isinstance(unit.piece, Rejection):
            yield Batch(origins(0), {}, plan.schema, (unit.piece,))
        elif isinstance(unit.piece, ArrayRows):
            yield from self._read_rows(unit, unit.piece, plan)
        elif unit.files:
            yield self._read_files(unit, plan)

    def _read_rows(self, unit: Unit, rows: ArrayRows, plan: Plan) -> Iterator[Batch]:
        key, done = unit.files[0].key, 0
        place = self.arrangement.split_and_class(key, rows.split)
        for stacks in rows.read():
            count = len(next(iter(stacks.values())))
            positions = plan.positions(unit.place, count, done)
            lines = np.asarray(rows.rows[done : done + count])
            splits = pa.repeat(pa.scalar(rows.split or ""), count)  # Each counts its own rows.
            batch = self._batch(stacks, [place[1]] * count, plan).with_origin(
                source=os.fsencode(self.arrangement.name(key)),
                line=lines,
                key=row_keys(lines, [splits, *map(binary.from_rows, stacks.values())]),
                identity=positions,  # Not a hash of the values: equal rows must not stay together.
                position=positions,
                group=self._row_groups(key, stacks, place[0], positions),
                split=place[0],
            )
            problem = self._misplaced(*place, plan)
            yield batch.reject(dict.fromkeys(range(count), problem) if problem else {})
            done += count

    def _read_files(self, unit: Unit, plan: Plan) -> Batch:
        places = [self.arrangement.split_and_class(file.key) for file in unit.files]
        paths = [os.fsencode(self.arrangement.name(file.key)) for file in unit.files]
        records: list[dict[str, Array]] = [{} for _ in paths]
        problems, groups = {}, list(paths)
        for row, file in enumerate(unit.files):
            try:
                saved = self._arrays_of_record(file)
                if problem := self._misplaced(*places[row], plan):
                    problems[row] = problem
                    continue
                records[row] = {name: array.read() for name, array in saved.items()}
            except BadArrayFile as error:
                rejection = self._rejection(file, error)
                problems[row] = rejection.reason, rejection.message
                continue
            if self.options.group_by:
                stacks = {name: array[None] for name, array in records[row].items()}
                groups[row] = (
                    self._named_groups(file.key, stacks, places[row][0]) or [paths[row]]
                )[0]
        features = plan.details.profiles.by_feature
        columns = {name: [record.get(name) for record in records] for name in features}
        batch = self._batch(columns, [label for _, label in places], plan).with_origin(
            source=paths,
            identity=hash_each(paths),
            position=plan.positions(unit.place, len(paths)),
            group=hash_each(groups),
            split=[split for split, _ in places],
        )
        return batch.with_fields({"path": (TEXT, batch.origin["source"])}).reject(problems)

    def _batch(self, arrays: Mapping[str, Records], classes: list[str | None], plan: Plan) -> Batch:
        decided: _Decisions = plan.details
        fields = {name: pa.nulls(len(classes)) for name in plan.schema.features}
        for name, records in arrays.items():
            if profile := decided.profiles.by_feature.get(name):
                fields |= encode_arrays(name, records, profile, self.options.array_encoding)
        if decided.labelled:
            fields["label"] = pa.array(map(decided.ids.get, classes), pa.int64())
            fields["class_name"] = pa.array(classes, pa.string())
        elif decided.stratify_by and decided.stratify_by in arrays:
            labels = arrays[decided.stratify_by]
            if isinstance(labels, list):
                classes = [None if label is None else str(label.item()) for label in labels]
            else:
                classes = [str(label) for label in np.ravel(np.asarray(labels)).tolist()]
        return Batch(origins(len(classes), class_name=classes), fields, plan.schema)

    def _arrays_of_record(self, file: File) -> dict[str, SavedArray]:
        arrays = self.arrangement.arrays_in(file)
        if sum(array.size for array in arrays.values()) > LARGEST_RECORD:
            cause = "it is larger than the 2 GB that a record can hold; try --records rows"
            raise BadArrayFile(self.tree.locate(file.key), "too_large", cause)
        return arrays

    def _rejection(self, file: File, error: BadArrayFile) -> Rejection:
        if not self.arrangement.can_reject(file):
            raise error
        return Rejection(as_text(file.key), error.reason, error.cause)

    def _misplaced(
        self, split: str | None, label: str | None, plan: Plan
    ) -> tuple[str, str] | None:
        if split is None:
            return "no_split", "neither its folder nor its name gives a split, as the others' do"
        if label is None and split in plan.details.labelled:
            return "no_label", "its path gives no class; move it, or pass --label-from none"
        return None

    def _divides(self, split: str | None) -> bool:
        return bool(self.options.splits) and split == "train"

    def _row_groups(
        self, key: str, stacks: Mapping[str, Array], split: str | None, positions: Hashes
    ) -> Hashes:
        if self.options.group_by and (groups := self._named_groups(key, stacks, split)):
            return hash_each(groups)
        return hash_each(by_contents(stacks)) if self._divides(split) else positions

    def _named_groups(
        self, key: str, stacks: Mapping[str, Array], split: str | None
    ) -> list[bytes]:
        """Only what --splits divides must have a group. The others' are compared with them."""
        try:
            return by_rule(stacks, self.options.group_by or "", key, self.arrangement)
        except UsageError:
            if self._divides(split):
                raise
            return []
