"""Tables in any of their formats: a record for each row."""

import itertools
import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa

from shardmill.config.convert import ConvertOptions
from shardmill.errors import Problems
from shardmill.messages import as_text
from shardmill.records.batch import FILTERED, Batch, Rejection, origins
from shardmill.records.hashing import Hashes, hash_each
from shardmill.records.ids import row_keys
from shardmill.records.plan import Plan
from shardmill.sources import units
from shardmill.sources.base import Source, Survey, Unit
from shardmill.sources.labels import Numbering
from shardmill.sources.tables import formats, sequence_columns, split_column, split_groups
from shardmill.sources.tables.class_labels import ClassLabels, NamedIds
from shardmill.sources.tables.image_column import Home, ImageFinder
from shardmill.sources.tables.label_column import LabelColumn, LabelValues
from shardmill.sources.tables.lakes.lake import Lake
from shardmill.sources.tables.lakes.partition_columns import PartitionColumns, with_partition
from shardmill.sources.tables.lakes.pruning import Pruning
from shardmill.sources.tables.objects.boxes import FoundObjects, TableBoxes
from shardmill.sources.tables.objects.cells import (
    OBJECTS,
    ObjectColumns,
    may_have_boxes,
    unpacked,
)
from shardmill.sources.tables.objects.choice import choose_objects
from shardmill.sources.tables.rows import Column, Rows, renumbered
from shardmill.sources.tables.split_column import SplitFiles
from shardmill.sources.tables.sql_columns import SqlColumns, SqlProfile
from shardmill.sources.tables.table_columns import (
    TableProfile,
    TableTypes,
    groups_by_path,
)
from shardmill.sources.tables.width import Width
from shardmill.sql.query import Query
from shardmill.steps.class_choice import Choice, chosen_by
from shardmill.storage.tree import File, Folder, Tree


class _Decisions(NamedTuple):
    types: TableTypes
    label: LabelColumn | None
    classes: ClassLabels
    sql: SqlColumns | None
    as_written: TableTypes  # Of the source's own columns, whose values decide a row's split.
    boxes: TableBoxes | None


@dataclass
class Table(Source):
    tree: Tree
    options: ConvertOptions
    numbering: Numbering
    images: ImageFinder | None
    query: Query | None = None
    lake: Lake = field(default_factory=Lake, kw_only=True)
    pruning: Pruning = field(default_factory=Pruning, kw_only=True)
    objects: ObjectColumns | None = field(default=None, kw_only=True)
    unread_boxes: str = field(default="", kw_only=True)  # A warning.

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "Table":
        images = ImageFinder.open(tree, options) if options.image_column else None
        source = cls(tree, options, numbering, images, Query.parse(options.derive, options.where))
        source.lake = Lake.find(tree, source._is_data, bool(images))
        source.pruning = Pruning.of(source.lake, source.query, options)
        source.has_images, source.media = bool(images), images.media if images else "image"
        source.names_many_images = bool(images) and not source._holds_images()
        if images and options.format == "table" and not options.audio_column:
            chosen = choose_objects(source._object_columns(), options, numbering)
            source.objects, source.options, source.numbering, source.unread_boxes = chosen
        return source

    @property
    def own_layout(self) -> str | None:
        return "object-detection" if self.objects else None

    def _object_columns(self) -> ObjectColumns | None:
        """To judge by the first rows. A test set's, which may have no boxes, don't settle it."""
        has_tried_test = False
        files = filter(self._is_data, self.tree.walk_all(tuple(map(Folder, self.tree.roots))))
        for file in files:
            is_test = self._home(file).split == "test"
            if is_test and has_tried_test:
                continue
            has_tried_test |= is_test
            pieces = (rows for unit in self.cut(iter([file])) for _, rows in self._rows(unit))
            for rows in itertools.islice(pieces, 1):
                found = ObjectColumns.find(rows, self.options)
                if found or not (is_test or may_have_boxes(rows, self.options)):
                    return found
        return None

    def _holds_images(self) -> bool:
        """Whether the image column has the images themselves, to judge by the first rows."""
        name = self.options.image_column or ""
        for unit in self.cut(self.tree.walk(Folder(""))):
            for _, rows in self._rows(unit):
                found = [rows.columns[n] for n in (name, f"{name}/bytes") if n in rows.columns]
                return any("binary" in str(column.values.type) for column in found)
        return False

    def describe(self) -> str:
        kind = "Delta table" if self.lake.deltas else "table"
        files = "audio" if self.options.audio_column else "images"
        return f"{kind}; {files} from {self.images.root}" if self.images else kind

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        skipped = Counter[str]()
        for file in files:
            self.lake.check_was_seen(file, self.tree)
            if self.lake.hides(file):
                skipped[units.skipped_as(replace(file, kind="ignored"))] += 1
            elif self._is_data(file) and self.lake.is_outdated(file):
                skipped[f"{file.extension} (not in the Delta table's current version)"] += 1
            elif self._is_data(file) and self._is_pruned(file):
                skipped[f"{file.extension} (in partitions that --where rules out)"] += 1
            elif self._is_data(file):
                for number, piece in enumerate(
                    self._pieces(file)
                ):  # A file's size is counted once.
                    yield Unit((replace(file, size=0) if number else file,), piece=piece)
            elif not (self.images and file.extension in self.images.extensions):
                skipped[units.skipped_as(file)] += 1
        if skipped:
            yield Unit((), skipped)

    def survey(self, unit: Unit) -> Survey:
        survey = Survey(bytes=sum(file.size for file in unit.files), skipped=Counter(unit.skipped))
        for file, rows in self._whole_rows(unit):
            name, partition = as_text(self.tree.name_of(file.key)), self._partition(file, 1)
            names = set(rows.columns)
            if self.objects:
                survey.merge(Survey(details={"objects": FoundObjects.of(rows, self.objects)}))
                rows = self.objects.others(rows)
            profile = TableProfile.of(rows, name, self.options)
            profile.names |= names if self.objects else set()
            details = {
                "columns": profile,
                "width": Width.of(rows, profile.columns, name),
                "labels": LabelValues.of(rows, self.options),
                "classes": NamedIds.of(rows, name),
                "partitions": PartitionColumns.of(rows, partition, name, self.options.table),
            }
            if self.query:
                details["sql"] = SqlProfile.of(rows, profile, name, self.query, self.options)
            if not self._derives:
                details["splits"] = self._split_files(file, rows)
            survey.merge(Survey(items=len(rows) + len(rows.bad), details=details))
            survey.details["width"].check()
        for file in () if survey.items else unit.files:
            if split := self._split_of(file):
                empty = SplitFiles(empty={split: as_text(self.tree.name_of(file.key))})
                survey.merge(Survey(details={"splits": empty}))
        survey.sizes[unit.place] = survey.items
        return survey

    def splits(self, survey: Survey) -> set[str]:
        found = _all_splits(survey)
        return {*filter(None, found.files), *found.in_column, *found.image_splits} or {"train"}

    def among(self, survey: Survey, merged: Sequence[Survey]) -> Survey:
        """--column and SQL may name a column that only another source has."""
        profiles = (each.details.get("columns", TableProfile()) for each in merged)
        names = {name for each in profiles for name in each.names}
        declared = names & {*(self.options.column or ())}
        declared |= set(filter(self.query.may_use, names)) if self.query else set()
        own = survey.details.get("columns", TableProfile())
        own = replace(own, names=own.names and own.names | declared)
        return replace(survey, details=survey.details | {"columns": own})

    @property
    def _derives(self) -> bool:
        return bool(self.query and self.query.derive)

    @property
    def is_surveyed_twice(self) -> bool:
        return bool(self._derives or (self.query and self.options.label_column))

    def sql_columns(self, survey: Survey) -> SqlColumns | None:
        profile = survey.details.get("columns", TableProfile())
        if not (self.query and profile.names):
            return None
        found: SqlProfile = survey.details["sql"].merge(
            SqlProfile(moments=dict(self.pruning.moments))
        )
        renames = Choice.of(self.options, survey.details["labels"].names).renames
        sql = found.plan(profile, self.query, renames, self.options)
        self.pruning.check(
            survey.details.get("partitions", PartitionColumns()).differing, sql.types
        )
        return sql

    def survey_again(self, unit: Unit, sql: SqlColumns) -> Survey:
        """The rows as SQL leaves them."""
        survey, label = Survey(), self.options.label_column
        for file, rows in self._whole_rows(unit):
            found = sql.apply(rows)
            needed = {n: c for n, c in found.rows.columns.items() if n == label or sql.is_new(n)}
            kept = Rows(needed, rows.lines).filter(found.is_good)
            derived = replace(
                kept, columns={n: c for n, c in kept.columns.items() if sql.is_new(n)}
            )
            details = {
                "derived": TableProfile.of(
                    derived, as_text(self.tree.name_of(file.key)), self.options
                ),
                "kept labels": LabelValues.of(kept, self.options),
            }
            if self._derives:
                details["derived splits"] = self._split_files(file, found.rows)
            survey.merge(Survey(details=details))
        return survey

    def _split_files(self, file: File, rows: Rows) -> SplitFiles:
        split = self._split_of(file)
        splits = SplitFiles.of(rows, as_text(self.tree.name_of(file.key)), split, self.options)
        splits.of_images.update(self._image_splits(file, rows))
        return splits

    def plan(self, survey: Survey) -> Plan:
        found, options = survey.details, self.options
        found.get("width", Width()).check()
        sql = self.sql_columns(survey)
        splits = _all_splits(survey)
        splits.check(options)
        profile, derived = (found.get(name, TableProfile()) for name in ("columns", "derived"))
        whole = profile.with_derived(derived)
        types = whole.choose_types(options, OBJECTS if self.objects else None)
        types = sequence_columns.planned(types, whole)
        as_written = profile.types(options) if derived.names and options.splits else types
        values = kept = found.get("kept labels", found.get("labels", LabelValues()))
        if chosen_by(options) and options.label_column not in derived.names:
            # Those options may name a class that --where removes. It loses its id after them.
            values = found.get("labels", LabelValues())
        named = found.get("classes", NamedIds()).without(derived.names)
        classes = named.plan(types.schema, options.label_column, self.numbering)
        label = LabelColumn.plan(values, types, self.options, self.numbering, classes.labels)
        schema = classes.schema(types.schema)
        schema = label.schema(schema) if label else schema
        boxes = None
        if self.objects:
            objects = found.get("objects", FoundObjects())
            boxes = objects.plan(self.objects, types.schema, self.numbering, options.box_format)
            schema = boxes.schema(schema)
        schema = self.images.schema(schema, types) if self.images else schema
        partitions = found.get("partitions", PartitionColumns())
        warnings = [*types.warnings, *splits.warnings(), *(label.warnings if label else ())]
        warnings += boxes.warnings if boxes else ()
        warnings += filter(None, [self.unread_boxes])
        plan = survey.to_plan(
            "row",
            partitions.marked(schema),
            [*warnings, *classes.warnings, *partitions.warnings()],
            _Decisions(types, label, classes, sql, as_written, boxes),
        )
        plan = replace(plan, has_boxes=bool(boxes))
        if values is not kept and label and label.feature.encoding == "text":
            renames = Choice.of(options, schema.labels).renames
            plan = replace(plan, kept_classes=frozenset(renames.get(n, n) for n in kept.names))
        return replace(plan, image_splits=splits.image_splits, has_run_sql=bool(self.query))

    def read(self, unit: Unit, plan: Plan) -> Iterator[Batch]:
        done = 0
        for file, rows in self._whole_rows(unit):
            yield self._batch(file, rows, plan, plan.positions(unit.place, len(rows), done))
            done += len(rows) + len(rows.bad)

    def _batch(self, file: File, rows: Rows, plan: Plan, positions: Hashes) -> Batch:
        decided: _Decisions = plan.details
        types, label, classes, sql, as_written, boxes = decided
        written, failed, notes = rows, Problems(), Counter[tuple[str, str]]()
        if sql:  # First, so that a row that is left out is neither converted nor rejected.
            derived, is_wanted, failed = sql.apply(rows)
            rows, failed = derived.filter(is_wanted), renumbered(failed, is_wanted)
            notes += Counter({(FILTERED, "where"): len(derived) - len(rows)})
            written = written.filter(is_wanted) if self._derives else rows
            positions = positions[is_wanted]
        name, home = self.tree.name_of(file.key), self._home(file)
        fields, problems = types.convert(rows)
        splits, unnamed = split_column.split_of_rows(rows, home.split, self.options)
        if plan.image_splits and (of_images := self._image_splits(file, rows)):
            splits = pa.array([split or "train" for split in of_images])
        origin = origins(
            len(rows),
            source=os.fsencode(name),
            line=rows.lines,
            key=row_keys(rows.lines, written.cells()),
            identity=positions,  # Not a hash of the values: equal rows must not end up together.
            position=positions,
            split=splits,
        )
        bad = tuple(Rejection(as_text(name), r.reason, r.message, r.line) for r in rows.bad)
        batch = Batch(origin, fields, plan.schema, bad, notes)
        batch, unknown = classes.apply(batch, rows)
        problems = unknown | problems
        if label:
            batch = label.apply(batch)
        if self.images:
            batch, unfound = self.images.attach(batch, rows, home, types)
            problems = unfound | problems
        if boxes:
            batch, misfits = boxes.attach(batch, rows, fields, types.schema, as_text(name))
            problems = misfits | problems
        if self.options.sequence_by:
            if len(rows):
                batch, unplaced = sequence_columns.with_keys(batch, rows, fields, types)
                problems = unplaced | problems
        elif self.options.splits:
            # Neither filling gaps nor deriving a column may move a row.
            if self.options.list_gaps == "fill":
                fields, _ = as_written.unfilled().convert(written)
            elif self._derives:
                fields, _ = as_written.convert(written)
            # Nor may its folder: data sets from before these were columns must keep their splits.
            fields = {
                name: cells for name, cells in fields.items() if name not in rows.from_folders
            }
            if groups_by_path(self.options) and self.options.group_by not in types.columns:
                groups = split_groups.by_path(batch, unnamed | problems | failed, self.options)
            else:
                groups = split_groups.by_cells(rows, fields, batch, home, self.images, self.options)
            batch = batch.with_origin(group=hash_each(groups))
        return batch.reject(unnamed | problems | failed)

    def _home(self, file: File) -> Home:
        folder = posixpath.dirname(self.tree.locate(file.key))
        return Home(self._split_of(file), folder)

    def _image_splits(self, file: File, rows: Rows) -> list[str | None]:
        """Nothing where the file's name or a column gives the rows their split."""
        home = self._home(file)
        if not self.images or home.split or self.options.split_column:
            return []
        return self.images.splits(rows, home)

    def _split_of(self, file: File) -> str | None:
        return split_column.split_of(file, self.tree, self.options)

    def _is_data(self, file: File) -> bool:
        is_table = file.key in self.lake.current or self._is_named(file)
        return file.key in self.tree.roots or (file.kind != "ignored" and is_table)

    def _is_pruned(self, file: File) -> bool:
        return bool(self.query) and self.lake.place_of(file) in self.pruning.places

    def _partition(self, file: File, count: int) -> dict[str, Column]:
        return self.lake.columns(self.lake.place_of(file), count, self.options)

    def _whole_rows(self, unit: Unit) -> Iterator[tuple[File, Rows]]:
        for file, rows in self._rows(unit):
            rows = unpacked(rows) if self.objects else rows
            yield file, with_partition(rows, self._partition(file, len(rows)))

    def _is_named(self, file: File) -> bool:
        return formats.format_of(file.key) is not None

    def _pieces(self, file: File) -> Iterator[Any]:
        return formats.pieces(self.tree.locate(file.key), self.options.table)

    def _rows(self, unit: Unit) -> Iterator[tuple[File, Rows]]:
        for file in unit.files:
            for rows in formats.read(self.tree.locate(file.key), unit.piece, self.options.table):
                yield file, rows


def keeps_no_label(survey: Survey) -> bool:
    """Whether it is of a table in which --where leaves no row with a label."""
    return "kept labels" in survey.details and not survey.details["kept labels"].texts


def _all_splits(survey: Survey) -> SplitFiles:
    first, second = (survey.details.get(n, SplitFiles()) for n in ("splits", "derived splits"))
    return SplitFiles().merge(first).merge(second)
