"""A table's objects as the box columns that every annotation format gives."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from shardmill.errors import Problems, UsageError
from shardmill.records.annotations import BOX_TYPES, BOXES, AnnotatedImage, LabelledBox, box_columns
from shardmill.records.batch import Batch
from shardmill.records.schema import IMAGE_FILE, TEXT, WORKING, Labels, Schema, class_ids
from shardmill.sources.annotated.source import source_id_of
from shardmill.sources.labels import MAX_ID, Numbering
from shardmill.sources.tables.objects import box_format
from shardmill.sources.tables.objects.box_format import Extents
from shardmill.sources.tables.objects.cells import OBJECTS, ObjectColumns, RowObjects, misfit
from shardmill.sources.tables.rows import Rows
from shardmill.steps.layouts import PRESETS

_KNOWN = {"area": "area", "iscrowd": "is_crowd", "is_crowd": "is_crowd"}
_KNOWN |= {name: name for name in ("difficult", "truncated")}
_TYPES = {"int64": pa.int64(), "float": pa.float64(), "bytes": pa.large_binary()}
_RESERVED = {*PRESETS["object-detection"].values(), "pixels", "boxes"}
_RESERVED -= {"image", "path", "caption", "source_id"}
_IMAGES_TO_MEASURE = 32


@dataclass
class FoundObjects:
    classes: set[str | int] = field(default_factory=set)
    named: set[tuple[str, ...]] = field(default_factory=set)  # Each file's ClassLabel.
    extents: Extents = field(default_factory=Extents)

    @classmethod
    def of(cls, rows: Rows, columns: ObjectColumns) -> "FoundObjects":
        found = cls(named={columns.class_names(rows)} - {()})
        for row in columns.read(rows):
            found.classes.update(row.classes)
            found.extents.add(row.boxes)
        return found

    def merge(self, other: "FoundObjects") -> "FoundObjects":
        extents = self.extents.merge(other.extents)
        return FoundObjects(self.classes | other.classes, self.named | other.named, extents)

    def plan(
        self, columns: ObjectColumns, schema: Schema, numbering: Numbering, format: str | None
    ) -> "TableBoxes":
        warnings = [] if format else self.extents.doubts()
        numbers = {each for each in self.classes if isinstance(each, int)}
        names = {number: str(number) for number in numbers}
        if numbering.file and not set(names.values()) <= set(numbering.fixed):
            names = _listed_names(numbers, numbering)
        elif self.named:
            usual = min(self.named, key=lambda each: (-len(each), each))
            numbering = numbering.adopting((None, *usual))
        elif numbers == self.classes and not any(numbering.earlier):  # A later 0 moves no class.
            highest = max(numbers, default=MAX_ID)
            ids = range(-1 if 0 in numbers else 0, highest + 1 if highest < MAX_ID else 0)
            numbering = numbering.adopting(tuple(map(names.get, ids)) or (None,))
        found = {each if isinstance(each, str) else names[each] for each in self.classes}
        labels = numbering.labels(found) or numbering.earlier
        fields = {
            name: _field_for(name.partition("/")[2], feature.type)
            for name, feature in schema.features.items()
            if name.startswith(f"{OBJECTS}/") and feature.is_list
        }
        for name in sorted(fields.keys() & schema.feature_lists):
            raise UsageError(
                f"{name} holds a list for each box, which can't follow its box. "
                f"Leave it out with --column {shlex.quote(f'{name}:skip')}."
            )
        for name in (name for name in fields if schema.features[name].encoding == "float64"):
            raise UsageError(f"{name} has a value for each box, which can't be float64. Use float.")
        for name in sorted(schema.features.keys() & {*_RESERVED, *fields.values()}):
            raise UsageError(
                f"The table's column {name} would clash with a field of the images and their "
                f"boxes. Rename the column, or pass --column {name}:skip."
            )
        return TableBoxes(columns, labels, names, fields, self.extents, format, warnings)


def _field_for(name: str, wire: str) -> str:
    """What starts with box_ has a value for each box, here and for --map."""
    if name in _KNOWN and wire != "bytes":
        return _KNOWN[name]
    return f"box_{name}_as_given" if f"box_{name}" in BOX_TYPES else f"box_{name}"


def _source_ids(batch: Batch) -> pa.Array:
    """Evaluation tells images apart by this number, so editing other lines mustn't change it."""
    given = batch.fields.get("image_id", pa.nulls(len(batch))).to_pylist()
    if batch.schema.features["image"] == IMAGE_FILE:
        names = batch.fields["path"].to_pylist()
    else:  # An image that the table holds has no name but its row.
        places = zip(*(batch.origin[name].to_pylist() for name in ("source", "line")), strict=True)
        names = [b"%b:%d" % place for place in places]
    ids = (
        str(own) if isinstance(own, int) else source_id_of(name)
        for own, name in zip(given, names, strict=True)
    )
    return pa.array(ids, pa.string())


def _listed_names(numbers: set[int], numbering: Numbering) -> dict[int, str]:
    """The table counts from 0 and the stored ids from 1, unless only those fit its numbers."""
    fixed = dict(enumerate(numbering.fixed))
    for shift in (1, 0):
        if all(fixed.get(number + shift) for number in numbers):
            return {number: fixed[number + shift] or "" for number in numbers}
    lacked = min(number for number in numbers if not fixed.get(number + 1))
    raise UsageError(f"{OBJECTS} holds the class id {lacked}, which {numbering.file} lacks.")


@dataclass(frozen=True)
class TableBoxes:
    columns: ObjectColumns
    labels: Labels
    names: Mapping[int, str]  # Of the ids that no file names.
    fields: Mapping[str, str]  # By column: the other values that each box has.
    extents: Extents
    format: str | None
    warnings: Sequence[str]

    def schema(self, schema: Schema) -> Schema:
        features = {name: f for name, f in schema.features.items() if name not in self.fields}
        return Schema({"source_id": TEXT} | features, self.labels)

    def attach(
        self, batch: Batch, rows: Rows, converted: Mapping[str, pa.Array], schema: Schema, file: str
    ) -> tuple[Batch, Problems]:
        """`converted` are the table's own columns, of `schema`."""
        found = list(self.columns.read(rows))
        if not self.format and self.extents.may_be_corners:
            self._check_format(batch, found, file)
        values = {name: converted[name].to_pylist() for name in self.fields}
        problems: Problems = {}
        for row, objects in enumerate(found):
            counts = ((name, len(cells[row] or ())) for name, cells in values.items())
            wrong = (misfit(n, c, len(objects.boxes)) for n, c in counts if c != len(objects.boxes))
            if cause := objects.problem or next(wrong, None):
                problems[row], found[row] = ("bad_annotation", cause), RowObjects()
        lines = rows.lines.tolist()
        images = [self._image(each, f"row {n}") for each, n in zip(found, lines, strict=True)]
        added = box_columns(images, class_ids(self.labels), ())
        boxes = added[BOXES][1]
        per_box = dict(zip(boxes.type.value_type.names, boxes.values.flatten(), strict=True))
        for name, own in self.fields.items():
            feature = schema.features[name]
            kind = pa.string() if feature.encoding == "text" else _TYPES[feature.type]
            kept = (cell or () for row, cell in enumerate(values[name]) if row not in problems)
            items = pa.array([item for cell in kept for item in cell])
            per_box[own] = items.cast(BOX_TYPES.get(own, kind), safe=False)
        structs = pa.StructArray.from_arrays(per_box.values(), list(per_box))
        added[BOXES] = WORKING, pa.ListArray.from_arrays(boxes.offsets, structs)
        if "source_id" not in converted:
            added["source_id"] = TEXT, _source_ids(batch)
        return batch.with_fields(added), problems

    def _image(self, objects: RowObjects, place: str) -> AnnotatedImage:
        names = (
            each if isinstance(each, str) else self.names.get(each, "") for each in objects.classes
        )
        boxes = (box_format.box_of(numbers, self.format) for numbers in objects.boxes)
        labelled = tuple(map(LabelledBox, names, boxes))
        return AnnotatedImage("", "", "", place, labelled, self.extents.are_fractions, objects.size)

    def _check_format(self, batch: Batch, found: Sequence[RowObjects], file: str) -> None:
        images, are_paths = batch.fields["image"], batch.schema.features["image"] == IMAGE_FILE
        sized = []
        for row in [row for row, each in enumerate(found) if each.boxes][:_IMAGES_TO_MEASURE]:
            image = images[row].as_py()
            if size := found[row].size or (image and box_format.size_in_header(image, are_paths)):
                sized += [(box, size) for box in found[row].boxes]
        box_format.check_are_no_corners(file, sized)
