"""Anyone's Parquet columns, as the features that `convert` stores for such a table."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill import limits
from shardmill.errors import DataError
from shardmill.messages import listed
from shardmill.records import examples
from shardmill.records.arrow_types import as_texts, is_temporal, leaves, ticks_of
from shardmill.records.columns import (
    items_of,
    leaves_of,
    rows_of_items,
    widened,
    with_items,
    with_leaves,
)
from shardmill.records.kernels import Indices, filled, lengths_of, only, present
from shardmill.records.schema import BYTES, FLOAT, INT, TEXT, Feature, Schema
from shardmill.shards.containers.parquet import hugging_face
from shardmill.shards.wire import as_lists

_IMAGE = Feature("bytes", "image", "uint8", (None, None, None))
_NO_LABEL = -1
_SAMPLE_ITEMS = 10_000


class ForeignColumns:
    def __init__(self, path: str, layout: pa.Schema) -> None:
        limits.check_columns(len(layout))
        note = (layout.metadata or {}).get(hugging_face.NOTE, b"")
        self._path = path
        self._images = {f"{name}/bytes": name for name in hugging_face.image_columns(note)}
        features: dict[str, Feature] = {}
        empty = pa.record_batch([pa.nulls(0, kind) for kind in layout.types], schema=layout)
        for name, column in self._leaves(empty):
            if name in features:
                raise DataError(f"{path}: two columns are named {name!r}. Rename one of them.")
            feature = _feature_of(items_of(items_of(column)).type)
            if feature is None:
                raise self._refusal(name, "a map, or lists three or more levels deep")
            feature = _IMAGE if name in self._images.values() and feature == BYTES else feature
            is_list, has_steps = (examples.is_list(c.type) for c in (column, items_of(column)))
            features[name] = replace(feature, is_list=is_list, has_steps=has_steps)

        # A data set has one list of classes. Any other column's names are stored beside its ids.
        self._named = {
            name: names
            for name, names in hugging_face.class_names(note).items()
            if names and name in features and features[name].type == "int64"
            if not features[name].has_steps
        }
        is_lone = len(self._named) == 1 and "label" not in features
        self._label = next(iter(self._named)) if is_lone else "label"
        labels = hugging_face.with_gaps(self._named.pop(self._label, ()))
        if is_lone:
            features[self._label] = replace(features[self._label], field="label")
        self._named = {n: names for n, names in self._named.items() if f"{n}/name" not in features}
        features |= {f"{n}/name": replace(TEXT, is_list=features[n].is_list) for n in self._named}
        self.schema = Schema(features, labels)

    def to_examples(self, batch: pa.RecordBatch, first_record: int) -> pa.Array:
        fields, records = {}, first_record + np.arange(len(batch))
        for name, column in self._leaves(batch):
            convert = partial(_stored, feature=self.schema.features[name])
            try:
                fields[name] = with_leaves(self._whole(name, column, records), convert)
            except pa.ArrowInvalid:
                raise self._refusal(name, "a number too large for int64 or float32") from None
        if self.schema.labels and not self.schema.features[self._label].is_list:
            fields[self._label] = only(ids := fields[self._label], filled(ids) != _NO_LABEL)
        for name, names in self._named.items():
            fields[f"{name}/name"] = with_items(fields[name], partial(_named, names=names))
        return examples.serialize(fields, len(batch))

    def losses(self, sample: pa.RecordBatch) -> list[str]:
        lossy = [
            name
            for name, column in self._leaves(sample)
            if self.schema.features[name].type == "float" and _loses_digits(leaves_of(column))
        ]
        if not lossy:
            return []
        flag = shlex.quote(f"{lossy[0]}:float64")
        return [
            f"{self._path}: float32 drops digits of {listed(map(repr, lossy), 8)}. To keep them "
            f"all, run `shardmill convert` with flags such as --column {flag}, and open the result."
        ]

    def _leaves(self, batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
        for top, array in zip(batch.schema.names, batch.columns, strict=True):
            for name, column in leaves(top, array):
                yield self._images.get(name, name), column

    def _whole(self, name: str, column: pa.Array, records: Indices) -> pa.Array:
        """A list of nothing but nulls is absent. Closing any other gap would move its items."""
        if examples.is_list(items_of(column).type):
            of_steps = records[rows_of_items(column)]
            return with_items(column, lambda steps: self._whole(name, steps, of_steps))
        if not examples.is_list(column.type) or not (items := column.flatten()).null_count:
            return column
        counts = np.bincount(rows_of_items(column)[present(items)], minlength=len(column))
        for row in np.flatnonzero((counts > 0) & (counts < lengths_of(column))):
            what = f"a list with an absent item, in record {records[row]:,}"
            raise self._refusal(name, what, "Choose what becomes of it, with --list-gaps")
        return as_lists(items.drop_null(), counts)

    def _refusal(self, name: str, what: str, advice: str = "") -> DataError:
        advice = advice or f"Leave it out, with --column {shlex.quote(f'{name}:skip')}"
        return DataError(
            f"{self._path}: {name!r} holds {what}, which a feature can't. {advice}, in "
            "`shardmill convert`, and open the result."
        )


def _feature_of(kind: pa.DataType) -> Feature | None:
    types = pa.types
    if types.is_decimal(kind):
        return FLOAT if kind.scale > 0 else INT
    if types.is_integer(kind) or types.is_boolean(kind) or is_temporal(kind):
        return INT
    if types.is_floating(kind):
        return FLOAT
    if types.is_string(kind) or types.is_time(kind) or types.is_null(kind):
        return TEXT
    return BYTES if types.is_binary(kind) else None


def _stored(items: pa.Array, feature: Feature) -> pa.Array:
    if is_temporal(items.type):
        ticks, per_second = ticks_of(items)
        return pa.array(ticks // per_second, mask=~present(items))
    if feature.type == "int64":
        return items.cast(pa.int64())
    if feature.type == "float":
        wide = _as_doubles(items)
        narrow = wide.cast(pa.float32())
        if pc.is_inf(narrow).true_count > pc.is_inf(wide).true_count:
            raise pa.ArrowInvalid
        return narrow
    return as_texts(items) if feature.encoding == "text" else items


def _as_doubles(items: pa.Array) -> pa.Array:
    return (as_texts(items) if pa.types.is_decimal(items.type) else items).cast(pa.float64())


def _loses_digits(items: pa.Array) -> bool:
    """0.1 doesn't, since that is still how its float32 is written."""
    wide = _as_doubles(items[:_SAMPLE_ITEMS])
    narrow = wide.cast(pa.float32())
    is_changed = pc.and_(pc.not_equal(wide, widened(narrow)), pc.not_equal(wide, narrow))
    return bool(pc.and_not(is_changed, pc.is_nan(wide)).true_count)


def _named(ids: pa.Array, names: tuple[str, ...]) -> pa.Array:
    """An id that names no class, such as -100 for padding, has the empty name."""
    numbers = filled(ids)
    known = np.where((numbers >= 0) & (numbers < len(names)), numbers, len(names))
    return pa.array([*names, ""]).take(pa.array(known, mask=~present(ids)))
