"""A batch's features as the columns that SQL sees, and SQL's results as features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.errors import Problems, UsageError
from shardmill.records.annotations import BOXES
from shardmill.records.batch import Batch
from shardmill.records.columns import as_texts, in_lists, items_of, widened
from shardmill.records.examples import is_list
from shardmill.records.schema import BYTES, FLOAT, INT, TEXT, Feature, Schema, Shape
from shardmill.shards.dicts import restore
from shardmill.steps import stored

_WIRE_TYPES = {"int64": pa.int64(), "float": pa.float64(), "bytes": pa.binary()}
_STORED_AS = {"int64": pa.int64(), "float": pa.float32(), "bytes": pa.binary()}
_WHOLE = (
    pa.types.is_integer,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_date,
    pa.types.is_timestamp,
)
_UNSEEN = ("file", "unchecked", "working", "image")


def array_type(name: str, dtype: str, shape: Shape | None) -> pa.DataType:
    if shape is None or dtype.startswith("complex"):
        raise UsageError(f"SQL can't use {name!r}: it is complex, or its number of axes varies.")
    kind = pa.float64() if "float" in dtype else pa.int64()
    others = {"bool": pa.bool_(), "uint64": pa.uint64(), "bytes": pa.binary()}
    kind = pa.string() if dtype in ("text", "string") else others.get(dtype, kind)
    for _ in shape:
        kind = pa.list_(kind)
    return kind


def array_values(arrays: Sequence[Any], kind: pa.DataType) -> pa.Array:
    def plain(array: Any) -> Any:
        is_narrow = array.dtype.name in ("float16", "float32")
        return (array.astype(str).astype(float) if is_narrow else array).tolist()  # As `widened`.

    return pa.array([None if a is None else plain(np.asarray(a)) for a in arrays], kind)


def offered(schema: Schema, has_boxes: bool) -> dict[str, str | None]:
    """The columns by name, each with its feature if it is one. A layout's names are both."""
    seen = {name: f for name, f in schema.features.items() if f.encoding not in _UNSEEN}
    names: dict[str, str | None] = {"split": None}
    names |= {"box_class_name": None} if has_boxes else {}
    return names | {f.field: n for n, f in seen.items() if f.field} | {n: n for n in seen}


def column_type(name: str, feature: Feature | None) -> pa.DataType:
    if feature is None:
        return pa.string() if name == "split" else pa.list_(pa.string())
    if feature.has_steps:
        raise UsageError(f"SQL can't use {name!r}, which is a feature list. --map can.")
    if feature.is_array:
        kind = array_type(name, feature.dtype or "", feature.shape)
    elif feature.dtype == "bool":
        kind = pa.bool_()
    else:
        encoded = {"text": pa.string(), "float64": pa.float64()}
        kind = encoded.get(feature.encoding or "", _WIRE_TYPES[feature.type])
    return pa.list_(kind) if feature.is_list or feature.encoding == "steps" else kind


def column(
    batch: Batch, name: str, feature_name: str | None, parsed: dict[str, pa.Array]
) -> tuple[pa.Array, Problems]:
    """`parsed` has the feature, and those that give its shape."""
    if feature_name is None and name == "split":
        return batch.origin["split"], {}
    if feature_name is None:
        boxes = batch.fields[BOXES]
        return _in_place(boxes, pc.struct_field(boxes.flatten(), "box_class_name")), {}
    feature, values = batch.schema.features[feature_name], parsed.get(feature_name)
    kind = column_type(name, feature)
    if values is None:
        return pa.nulls(len(batch), kind), {}
    if feature.is_array or feature.encoding == "float64":
        return _restored(batch, feature_name, parsed, kind)
    items = items_of(values)
    items = as_texts(items) if feature.encoding == "text" else widened(items)
    if is_list(kind) or not is_list(values.type):
        return _in_place(values, items).cast(kind), {}
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    several = np.flatnonzero(lengths > 1).tolist()
    return (
        items.take(pa.array(np.cumsum(lengths) - 1, mask=lengths != 1)).cast(kind),
        dict.fromkeys(several, ("bad_value", f"{name!r} holds a list, not one value")),
    )


def _restored(
    batch: Batch, name: str, parsed: dict[str, pa.Array], kind: pa.DataType
) -> tuple[pa.Array, Problems]:
    features = batch.schema.features
    cells: dict[str, list[Any]] = {
        each: [c if c is None or isinstance(c, list) else [c] for c in parsed[each].to_pylist()]
        for each in parsed.keys() & {name, *features[name].shape_from}
    }
    arrays: list[Any] = [None] * len(batch)
    problems = {}
    for row in range(len(batch)):
        record = {n: (features[n].type, c[row]) for n, c in cells.items() if c[row] is not None}
        try:
            arrays[row] = restore(name, features[name], record)
        except ValueError as error:
            problems[row] = "bad_value", f"{name!r} {error}"
    return array_values(arrays, kind), problems


def _in_place(column: pa.Array, items: pa.Array) -> pa.Array:
    return in_lists(column, items, np.ones(len(items), bool))


def feature_for(name: str, kind: pa.DataType) -> Feature:
    item, types = kind.value_type if is_list(kind) else kind, pa.types
    if types.is_floating(item) or (types.is_decimal(item) and item.scale):
        feature = FLOAT
    elif any(is_so(item) for is_so in _WHOLE):
        feature = INT
    elif item in (pa.string(), pa.binary()):
        feature = TEXT if item == pa.string() else BYTES
    else:
        raise UsageError(
            f"--derive {name} gives {kind}, which an Example can't store. Cast it to a number, "
            "text or a list of them."
        )
    return replace(feature, is_list=is_list(kind))


def as_stored(name: str, values: pa.Array, feature: Feature) -> tuple[pa.Array, Problems]:
    """Dates become Unix seconds, as a table's do."""
    items = items_of(values)
    if pa.types.is_temporal(items.type):
        ticks = items.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        is_absent = ticks.is_null().to_numpy(zero_copy_only=False)
        items = pa.array(ticks.fill_null(0).to_numpy() // 10**6, mask=is_absent)
    narrow = items if feature.encoding else items.cast(_STORED_AS[feature.type], safe=False)
    is_unfit = narrow.is_null() if is_list(values.type) else pa.repeat(False, len(items))
    if feature.type == "int64":
        is_changed = pc.not_equal(narrow.cast(items.type, safe=False), items)
        is_changed = pc.less(narrow, 0) if items.type == pa.uint64() else is_changed
        is_unfit = pc.or_(is_unfit, is_changed.fill_null(False))
    places = pc.indices_nonzero(is_unfit)
    rows = pc.list_parent_indices(values).take(places) if is_list(values.type) else places
    problem = "bad_value", f"--derive {name} gives a list with NULL in it, or a number beyond int64"
    return _in_place(values, narrow), dict.fromkeys(rows.to_pylist(), problem)


def with_derived(batch: Batch, added: dict[str, tuple[Feature, pa.Array]]) -> Batch:
    if batch.examples is None:
        return batch.with_fields(added)
    before = stored.columns_of(batch, added.keys() & batch.schema.features.keys())
    batch = batch.with_fields(added)
    return stored.with_columns(batch, before, {n: _as_parsed(v) for n, (_, v) in added.items()})


def _as_parsed(values: pa.Array) -> pa.Array:
    if not is_list(values.type):
        starts = np.concatenate([[0], np.cumsum(values.is_valid().to_numpy(zero_copy_only=False))])
        values = pa.LargeListArray.from_arrays(starts, values.drop_null(), mask=values.is_null())
    is_text = values.type.value_type == pa.string()
    return values.cast(pa.large_list(pa.large_binary())) if is_text else values
