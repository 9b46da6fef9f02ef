"""Tables in any of their formats: a record for each row."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from shardmill.config.convert import ConvertOptions
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.messages import as_text
from shardmill.records.batch import Batch, Rejection, origins
from shardmill.records.examples import serialize
from shardmill.records.hashing import hash_each
from shardmill.records.plan import Plan
from shardmill.records.schema import IMAGE_FILE
from shardmill.sources import units
from shardmill.sources.base import Source, Survey, Unit
from shardmill.sources.labels import Numbering
from shardmill.sources.tables import formats, split_column
from shardmill.sources.tables.class_labels import ClassLabels, NamedIds
from shardmill.sources.tables.image_column import Home, ImageFinder
from shardmill.sources.tables.label_column import LabelColumn, LabelValues
from shardmill.sources.tables.rows import Rows
from shardmill.sources.tables.split_column import SplitFiles
from shardmill.sources.tables.table_columns import TableProfile, TableTypes, texts_of
from shardmill.sources.tables.width import Width
from shardmill.storage.tree import File, Folder, Tree


@dataclass
class Table(Source):
    tree: Tree
    options: ConvertOptions
    numbering: Numbering
    images: ImageFinder | None

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "Table":
        images = ImageFinder.open(tree, options) if options.image_column else None
        source = cls(tree, options, numbering, images)
        source.has_images = bool(images)
        source.names_many_images = bool(images) and not source._holds_images()
        return source

    def _holds_images(self) -> bool:
        """Whether the image column has the images themselves, to judge by the first rows."""
        name = self.options.image_column or ""
        for unit in self.cut(self.tree.walk(Folder(""))):
            for _, rows in self._rows(unit):
                found = [rows.columns[n] for n in (name, f"{name}/bytes") if n in rows.columns]
                return any("binary" in str(column.values.type) for column in found)
        return False

    def describe(self) -> str:
        return f"table; images from {self.images.root}" if self.images else "table"

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        skipped = Counter[str]()
        for file in files:
            if self._is_data(file):
                for number, piece in enumerate(
                    self._pieces(file)
                ):  # A file's size is counted once.
                    yield Unit((replace(file, size=0) if number else file,), piece=piece)
            elif not (self.images and file.extension in IMAGE_EXTENSIONS):
                skipped[units.skipped_as(file)] += 1
        if skipped:
            yield Unit((), skipped)

    def survey(self, unit: Unit) -> Survey:
        survey = Survey(bytes=sum(file.size for file in unit.files), skipped=Counter(unit.skipped))
        for file, rows in self._rows(unit):
            name, split = self._name(file), split_column.split_of(file, self.tree, self.options)
            splits = SplitFiles.of(rows, as_text(name), split, self.options)
            splits.of_images.update(self._image_splits(file, rows))
            profile = TableProfile.of(rows, as_text(name), self.options)
            details = {
                "columns": profile,
                "width": Width.of(rows, profile.columns, as_text(name)),
                "labels": LabelValues.of(rows, self.options),
                "classes": NamedIds.of(rows, as_text(name)),
                "splits": splits,
            }
            survey.merge(Survey(items=len(rows) + len(rows.bad), details=details))
            survey.details["width"].check()
        for file in () if survey.items else unit.files:
            if split := split_column.split_of(file, self.tree, self.options):
                empty = SplitFiles(empty={split: as_text(self._name(file))})
                survey.merge(Survey(details={"splits": empty}))
        survey.sizes[unit.place] = survey.items
        return survey

    def splits(self, survey: Survey) -> set[str]:
        found = survey.details.get("splits", SplitFiles())
        return {*filter(None, found.files), *found.in_column, *found.image_splits} or {"train"}

    def among(self, survey: Survey, merged: Sequence[Survey]) -> Survey:
        """--column may name a column that only another source has."""
        profiles = (each.details.get("columns", TableProfile()) for each in merged)
        declared = {n for each in profiles for n in each.names if n in (self.options.column or ())}
        own = survey.details.get("columns", TableProfile())
        own = replace(own, names=own.names and own.names | declared)
        return replace(survey, details=survey.details | {"columns": own})

    def plan(self, survey: Survey) -> Plan:
        survey.details.get("width", Width()).check()
        splits = survey.details.get("splits", SplitFiles())
        splits.check(self.options)
        types = survey.details.get("columns", TableProfile()).choose_types(self.options)
        values = survey.details.get("labels", LabelValues())
        named = survey.details.get("classes", NamedIds())
        classes = named.plan(types.schema, self.options.label_column, self.numbering)
        label = LabelColumn.plan(values, types, self.options, self.numbering, classes.labels)
        schema = classes.schema(types.schema)
        schema = label.schema(schema) if label else schema
        schema = self.images.schema(schema, types) if self.images else schema
        warnings = [*types.warnings, *splits.warnings(), *(label.warnings if label else ())]
        plan = survey.to_plan(
            "row", schema, [*warnings, *classes.warnings], (types, label, classes)
        )
        return replace(plan, image_splits=splits.image_splits)

    def read(self, unit: Unit, plan: Plan) -> Iterator[Batch]:
        done = 0
        for file, rows in self._rows(unit):
            yield self._batch(file, rows, plan, plan.positions(unit.place, len(rows), done))
            done += len(rows) + len(rows.bad)

    def _batch(self, file: File, rows: Rows, plan: Plan, positions: pa.Array) -> Batch:
        types: TableTypes
        label: LabelColumn | None
        classes: ClassLabels
        types, label, classes = plan.details
        name, home = self._name(file), self._home(file)
        fields, problems = types.convert(rows)
        splits, unnamed = split_column.split_of_rows(rows, home.split, self.options)
        if plan.image_splits and (of_images := self._image_splits(file, rows)):
            splits = pa.array([split or "train" for split in of_images])
        origin = origins(
            len(rows),
            source=os.fsencode(name),
            line=rows.lines,
            identity=positions,  # Not a hash of the values: equal rows must not end up together.
            position=positions,
            split=splits,
        )
        bad = tuple(Rejection(as_text(name), r.reason, r.message, r.line) for r in rows.bad)
        batch = Batch(origin, fields, plan.schema, bad)
        batch, unknown = classes.apply(batch, rows)
        problems = unknown | problems
        if label:
            batch = label.apply(batch)
        if self.images:
            batch, unfound = self.images.attach(batch, rows, home, types)
            problems = unfound | problems
        if self.options.splits:
            if self.options.list_gaps == "fill":  # Choosing it must move no row.
                fields, _ = types.unfilled().convert(rows)
            batch = batch.with_origin(group=hash_each(self._groups(rows, fields, batch, home)))
        return batch.reject(unnamed | problems)

    def _groups(
        self, rows: Rows, fields: dict[str, pa.Array], batch: Batch, home: Home
    ) -> list[bytes]:
        """What decides each row's split. Never a class id, which a new class could change."""
        values: list[bytes] = serialize(fields, len(rows)).to_pylist()
        # All the rows of one image stay together, so that it can't leak between splits.
        if column := self.options.group_by or self.options.image_column:
            cells = texts_of(rows, column, self.options)
            is_path = batch.schema.features.get("image") == IMAGE_FILE
            if self.images and is_path and not self.options.group_by:
                cells = self.images.distinct(cells, batch.fields["path"], home)
            keys = cells.cast(pa.large_binary()).to_pylist()
            return [key or value for key, value in zip(keys, values, strict=True)]
        return values

    def _home(self, file: File) -> Home:
        folder = posixpath.dirname(self.tree.locate(file.key))
        return Home(split_column.split_of(file, self.tree, self.options), folder)

    def _image_splits(self, file: File, rows: Rows) -> list[str | None]:
        """Nothing where the file's name or a column gives the rows their split."""
        home = self._home(file)
        if not self.images or home.split or self.options.split_column:
            return []
        return self.images.splits(rows, home)

    def _is_data(self, file: File) -> bool:
        return file.key in self.tree.roots or (file.kind != "ignored" and self._is_named(file))

    def _is_named(self, file: File) -> bool:
        return formats.format_of(file.key) is not None

    def _pieces(self, file: File) -> Iterator[Any]:
        return formats.pieces(self.tree.locate(file.key), self.options.table)

    def _rows(self, unit: Unit) -> Iterator[tuple[File, Rows]]:
        for file in unit.files:
            for rows in formats.read(self.tree.locate(file.key), unit.piece, self.options.table):
                yield file, rows

    def _name(self, file: File) -> str:
        is_root = file.key in self.tree.roots
        return posixpath.basename(self.tree.roots[file.key]) if is_root else file.key
