"""Class ids in a pipeline of one's own, where they follow from the names."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.elements.examples import serialized_again
from shardmill.errors import UsageError, did_you_mean
from shardmill.output.tally import Tally
from shardmill.records.batch import Batch
from shardmill.records.columns import as_texts, leaves_of, values_of, warned, with_leaves
from shardmill.records.examples import is_list
from shardmill.records.schema import INT, TEXT, Labels, Schema
from shardmill.shards.compare import new_ids
from shardmill.sources.labels import Numbering, class_name, read_classes
from shardmill.sources.tables.columns import ColumnType
from shardmill.sources.tables.label_column import LabelColumn, LabelValues
from shardmill.sources.tables.table_columns import TableTypes
from shardmill.steps.relabel import Relabel

_IDS = {"class_name": "label", "box_class_name": "box_label"}
_STALE = (
    "The labels no longer agree with the class list that they were read with, so the data set "
    "has none. To make one, drop the label and pass label_column='class_name'."
)


def first_id(layout: str) -> int:
    """Some layouts keep 0 for the background."""
    return int(layout in ("imagenet", "object-detection"))


def given(classes: Sequence[str] | str | os.PathLike[str], first: int) -> Labels:
    if isinstance(classes, str | os.PathLike):
        return read_classes(storage.resolve(classes), first)
    names = [class_name(str(name)) for name in classes]
    if not names or len(set(names)) < len(names):
        raise UsageError("classes must name each class once.")
    return (*[None] * first, *names)


def joined(lists: Iterable[Labels]) -> Labels:
    """Each list keeps its ids where it can. Otherwise its new names come last, sorted."""
    total: Labels = ()
    for labels in lists:
        pairs = list(zip_longest(total, labels))
        merged = tuple(new if old is None else old for old, new in pairs)
        names = [name for name in merged if name is not None]
        agree = all(None in pair or pair[0] == pair[1] for pair in pairs)
        is_whole = agree and len(set(names)) == len(names)
        total = merged if is_whole else extended(total, set(labels) - {None})
    return total


def extended(labels: Labels, names: Collection[str | None]) -> Labels:
    return (*labels, *sorted({name for name in names if name is not None} - set(labels)))


def names_in(batch: Batch) -> set[str]:
    found = (leaves_of(names).unique().drop_null().to_pylist() for _, names in _names(batch))
    return {name for names in found for name in names}


def numbered(batch: Batch, labels: Labels) -> Batch:
    """Gives each name its id. A name that `labels` lacks rejects its record."""
    known = pa.array(labels, pa.string())
    if unknown := names_in(batch) - set(labels):
        problems = {
            row: (
                "unknown_class",
                f"classes lacks {name!r}.{did_you_mean(name, filter(None, labels))}",
            )
            for _, names in _names(batch)
            for row in range(len(names))
            for name in unknown.intersection(leaves_of(names[row : row + 1]).to_pylist())
        }
        batch = batch.reject(problems)
    for key, names in _names(batch):
        ids = with_leaves(names, lambda items: pc.index_in(items, known).cast(pa.int64()))
        own = batch.schema.features[key]
        form: dict[str, Any] = {"is_list": is_list(names.type)}
        if own.step:
            form = {"is_list": own.is_list, "optional": own.optional, "has_steps": True}
        batch = batch.with_fields(
            {
                key: (replace(TEXT, **form), names),
                _IDS[key]: (replace(INT, **form), ids),
            }
        )
    return batch


def _names(batch: Batch) -> Iterator[tuple[str, pa.Array]]:
    """A `label` of the user's own is left alone."""
    features = batch.schema.features if len(batch) else {}
    for key in _IDS:
        if key in features and not (key == "class_name" and "label" in features):
            yield key, with_leaves(values_of(batch, key), _normalized)


def _normalized(names: pa.Array) -> pa.Array:
    distinct = as_texts(names).dictionary_encode()
    spelled = pa.array(map(class_name, distinct.dictionary.to_pylist()), pa.string())
    return spelled.take(distinct.indices)


def renumbered(batch: Batch, before: Labels, after: Labels) -> Batch:
    """Built records, whose ids are `before`'s, with the data set's ids and their classes noted."""
    if not len(batch):
        return batch
    schema = batch.schema
    if names := schema.name_of("box_class_name"):  # The tally counts these as text.
        texts = with_leaves(batch.fields[names], as_texts)
        batch = replace(batch, fields={**batch.fields, names: texts})
    if not before:
        return batch
    if not _agrees(batch, before):
        return warned(batch, _STALE)
    if new_ids(before, after):
        (batch,) = Relabel(before, after)(batch)
    batch = replace(batch, schema=replace(batch.schema, labels=after))
    label = values_of(batch, schema.name_of("label"))
    if label.type != pa.int64():
        return batch
    return batch.with_origin(class_name=pa.array(after, pa.string()).take(label))


def _agrees(batch: Batch, labels: Labels) -> bool:
    for name_field, id_field in _IDS.items():
        ids = leaves_of(values_of(batch, batch.schema.name_of(id_field))).to_pylist()
        if not all(n is None or (type(n) is int and 0 <= n < len(labels)) for n in ids):
            return False
        names = as_texts(leaves_of(values_of(batch, batch.schema.name_of(name_field))))
        for number, name in set(zip(ids, names.to_pylist(), strict=False)):
            # An id that is its own name says nothing about a column called class_name.
            if None not in (number, name) and labels[number] not in (name, str(number)):
                return False
    return True


def without_stale_classes(tally: Tally) -> Tally:
    if not tally.notes["warning", _STALE]:
        return tally
    splits = {name: replace(split, classes=Counter()) for name, split in tally.splits.items()}
    return replace(tally, schema=replace(tally.schema, labels=()), splits=splits)


@dataclass(frozen=True)
class LabelSurvey:
    values: LabelValues = field(default_factory=LabelValues)
    schema: Schema = field(default_factory=Schema)

    @classmethod
    def of(cls, batch: Batch, name: str) -> "LabelSurvey":
        cells = leaves_of(values_of(batch, name))
        is_float64 = batch.schema.features.get(name, INT).encoding == "float64"
        texts = () if is_float64 else as_texts(cells).unique().drop_null().to_pylist()
        return cls(LabelValues(set(texts), cells.null_count), Schema(batch.schema.features))

    def merge(self, other: "LabelSurvey") -> "LabelSurvey":
        return LabelSurvey(self.values.merge(other.values), self.schema.merge(other.schema))


def plan_label(found: LabelSurvey, options: ConvertOptions, earlier: Labels) -> LabelColumn | None:
    """What `convert` makes of a table's label column."""
    name, schema = options.label_column or "", found.schema
    feature = schema.features.get(name)
    if schema.features and feature is None:
        raise UsageError(
            f"label_column: there is no feature {name!r}.{did_you_mean(name, schema.features)}"
        )
    if feature and feature.step:
        raise UsageError(f"label_column: {name!r} is a feature list. Name one of the context.")
    kinds = {}
    if feature and feature.type != "bytes":
        kinds[name] = ColumnType("int" if feature.type == "int64" else "float", feature.is_list)
    types = TableTypes(kinds, {}, schema, [], options)
    return LabelColumn.plan(found.values, types, options, Numbering.open(options.classes, earlier))


def labelled(batch: Batch, label: LabelColumn | None) -> Batch:
    if label is None or not len(batch):
        return batch
    if label.name == "class_name" and _labels_are_ids(batch):  # They are made anew.
        batch = batch.without(["label"])
    fields = {**batch.fields, label.name: values_of(batch, label.name)}
    batch = replace(batch, fields=fields, schema=label.schema(batch.schema))
    return serialized_again(label.apply(warned(batch, *label.warnings)))


def _labels_are_ids(batch: Batch) -> bool:
    """Whether `label` says only what `class_name` does, unlike a column of the user's own."""
    names = values_of(batch, "class_name").to_pylist()
    return "label" in batch.fields and names == batch.origin["class_name"].to_pylist()
