"""What depends on all of --map's results: the features, the class ids and the layout."""

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.elements import classes
from shardmill.elements.map_call import BOX_NAMES, FORMAT, reworded
from shardmill.elements.map_results import Mapped
from shardmill.elements.records import build_with_added_keys
from shardmill.errors import DataError, SurroundingsError, UsageError
from shardmill.output.destination import Destination
from shardmill.output.reuse import results
from shardmill.records.batch import Batch
from shardmill.records.columns import as_texts, leaves_of, values_of, with_leaves
from shardmill.records.schema import INT, TEXT, WORKING, Feature, Labels, Schema
from shardmill.steps.class_choice import Choice, renamed_in_place
from shardmill.steps.layouts import wanted_fields
from shardmill.steps.small_boxes import box_features

_NEEDS = {"imagenet": "class_name", "object-detection": "xmin", "deeplab": "mask"}


@dataclass
class Found:
    """A survey of results. Surveys merge in any order."""

    schema: Schema = field(default_factory=Schema)
    absent: dict[str, Feature] = field(default_factory=dict)  # Columns with no value.
    names: set[str] = field(default_factory=set)  # Of classes.
    given: set[str] = field(default_factory=set)  # The classes that the function was shown.
    has_other_ids: bool = False  # Whether a `label` isn't one of the source's classes.

    def merge(self, other: "Found") -> "Found":
        try:
            self.schema = self.schema.merge(other.schema)
        except DataError as error:
            raise DataError(f"--map: {reworded(str(error))}") from None
        self.absent |= other.absent
        self.names |= other.names
        self.given |= other.given
        self.has_other_ids |= other.has_other_ids
        return self


@dataclass(frozen=True)
class Waiting:
    path: str | None
    rest: Batch


@dataclass(frozen=True)
class Decided:
    schema: Schema
    layout: str
    numbers_names: bool


def set_aside(mapped: Mapped, destination: Destination, source: Schema) -> tuple[Waiting, Found]:
    found = Found(given=set(mapped.given))
    for batch in mapped.results.batches:
        features = {n: f for n, f in batch.schema.features.items() if f != WORKING}
        absent = {n: f for n, f in features.items() if batch.fields[n].null_count == len(batch)}
        if BOX_NAMES in batch.fields:
            found.names.update(batch.fields[BOX_NAMES].flatten().unique().to_pylist())
        batch = batch.without([*absent, *batch.fields.keys() - features.keys()])
        names = classes.names_in(batch) if _names_classes(source) else set()
        found.merge(Found(batch.schema, absent, names))
        if label := batch.schema.name_of("label"):
            ids = leaves_of(values_of(batch, label)).unique().drop_null().to_pylist()
            known = {n for n, name in enumerate(source.labels) if name and mapped.shows_ids}
            found.has_other_ids |= not known.issuperset(ids)
    path = results.write(destination, mapped.results) if mapped.results.keys else None
    return Waiting(path, replace(mapped.rest, schema=Schema())), found


def _names_classes(source: Schema) -> bool:
    """A table's own column of that name is a feature like any other."""
    return bool(source.labels) or "class_name" not in source.features


def decide(found: Found, destination: Destination, layout: str, source: Schema) -> Decided:
    """`layout` and `source` are those that the records would have without the function."""
    features = {**found.absent, **found.schema.features}
    options = destination.options
    fitting = _layout(layout, found.schema)
    if features and options.layout not in ("default", fitting):
        raise UsageError(
            f"--layout {options.layout} doesn't fit the records that --map gives. Leave it out."
        )
    has_boxes = "box_class_name" in features or box_features(Schema(features))
    if features and options.min_box and not has_boxes:
        raise UsageError("--min-box comes after --map, which gives no boxes. Leave it out.")
    labels = _labels(found, destination, source.labels, classes.first_id(layout), fitting)
    return Decided(Schema(features, labels), fitting, bool(labels) and _names_classes(source))


def _layout(before: str, schema: Schema) -> str:
    features = schema.features
    if "image" not in features or "height" not in features:
        return "default"
    if _NEEDS.get(before) in features and not (before == "imagenet" and _is_multi_label(schema)):
        return before
    has_boxes = {"xmin", "box_class_name"} <= features.keys()
    return "object-detection" if has_boxes and "class_name" not in features else "default"


def _is_multi_label(schema: Schema) -> bool:
    return schema.features["class_name"].is_list


def _labels(
    found: Found, destination: Destination, source: Labels, first_before: int, layout: str
) -> Labels:
    """The source's ids stay, unless the function has done away with classes or with the layout."""
    earlier = destination.kept_labels
    choice = Choice.of(destination.options, earlier)
    earlier = renamed_in_place(earlier, {*source, *found.names}, choice)
    first, stored = classes.first_id(layout), found.schema.name_of
    if found.has_other_ids:
        return ()
    has_ids = source and any(map(stored, ("label", "mask", "box_label")))
    if not (has_ids or found.names):
        return (earlier or source) if "box_class_name" in found.absent or stored("xmin") else ()
    if destination.options.classes and source and first == first_before:
        labels = source
    elif has_ids:
        labels = classes.extended(classes.joined([source, earlier]), found.names)
    elif earlier:
        labels = classes.extended(earlier, found.names)
    elif source and first == first_before and found.given and found.given <= found.names:
        labels = classes.extended(source, found.names)
    else:
        kept = [name for name in source if name in found.names]
        labels = classes.extended((*[None] * first, *kept), found.names)
    ids = {name: number for number, name in enumerate(labels)}
    moved = [name for n, name in enumerate(earlier) if name and ids.get(name, n) != n]
    if moved := moved or list(filter(None, earlier[:first])):
        raise UsageError(
            f"OUTPUT has {moved[0]!r} as id {earlier.index(moved[0])}, which these records can't "
            "keep. Pass --overwrite to renumber the classes."
        )
    return labels


def build(waiting: Waiting, decided: Decided, destination: Destination) -> Iterator[Batch]:
    """Batches of Examples."""
    yield waiting.rest
    if waiting.path is None:
        return
    if (found := results.read(waiting.path)) is None:
        raise SurroundingsError(f"{waiting.path} was changed or deleted during the run.")
    stored = destination.options.features
    for batch in found.batches:
        batch = _numbered(_with_every_feature(batch, decided.schema), decided)
        batch = _with_descriptions(batch, wanted_fields(decided.layout, stored))
        yield build_with_added_keys(batch, decided.layout, stored)


def _with_every_feature(batch: Batch, whole: Schema) -> Batch:
    """So that nothing depends on which records share a batch."""
    columns = {}
    for name, feature in whole.features.items():
        column = batch.fields.get(name)
        if column is None or column.null_count == len(batch):
            columns[name] = feature, pa.nulls(len(batch))
        else:
            columns[name] = replace(batch.schema.features[name], is_list=feature.is_list), column
    return batch.with_fields(columns)


def _numbered(batch: Batch, decided: Decided) -> Batch:
    labels = decided.schema.labels
    batch = replace(batch, schema=replace(batch.schema, labels=labels))
    if decided.numbers_names:
        batch = classes.numbered(batch, labels)
    if names := batch.schema.name_of("box_class_name"):  # The tally counts these as text.
        texts = with_leaves(batch.fields[names], as_texts)
        batch = replace(batch, fields={**batch.fields, names: texts})
    label = values_of(batch, batch.schema.name_of("label"))
    if not labels or label.type != pa.int64():
        return batch
    return batch.with_origin(class_name=pa.array(labels, pa.string()).take(label))


def _with_descriptions(batch: Batch, wanted: Collection[str]) -> Batch:
    """The fields that are stored only on request."""
    if not wanted:
        return batch
    if FORMAT not in batch.fields:
        kinds = {"format": TEXT, "sha256": TEXT, "pixels": INT}
        lacked = kinds.keys() - batch.fields.keys()
        return batch.with_fields({name: (kinds[name], pa.nulls(len(batch))) for name in lacked})
    fields = batch.fields
    digests = [hashlib.sha256(image.as_buffer()).hexdigest() for image in fields["image"]]
    return batch.with_fields(
        {
            "format": (TEXT, fields[FORMAT]),
            "sha256": (TEXT, pa.array(digests)),
            "pixels": (INT, pc.multiply(fields["height"], fields["width"])),
        }
    )
