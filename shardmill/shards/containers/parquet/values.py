"""Examples as ordinary columns, and those columns as the same Examples again."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.records import binary, examples, tensors
from shardmill.records.columns import items_of, with_leaves
from shardmill.records.kernels import lengths_of, spread
from shardmill.records.schema import STEPS, Feature, Schema
from shardmill.shards.list_names import list_key
from shardmill.shards.numbers import common_header_size, read_tensor
from shardmill.shards.parse import parse_examples
from shardmill.shards.step_columns import WIRE_TYPES, step_column
from shardmill.shards.wire import as_lists

IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_FILES = ("image", "audio")  # Hugging Face has that struct for both.

# Parquet's text must be UTF-8, so any other byte becomes a private-use character, from U+10FF80.
_STAND_INS = {0xDC00 + byte: 0x10FF00 + byte for byte in range(0x80, 0x100)}
_STAND_IN = re.compile(rb"\xf4\x8f[\xbe\xbf][\x80-\xbf]")
_OWN = re.compile("[\U0010ff80-\U0010ffff]")

Columns = Mapping[str, pa.Array]
Numbers = NDArray[np.int64]


class Unfit(ValueError):
    """A clause on what no column can hold."""


def column_types(schema: Schema) -> dict[str, pa.DataType]:
    types = {}
    for name, feature in schema.features.items():
        types[name] = _item_type(feature)
        for _ in range(_depth(feature)):
            types[name] = pa.list_(types[name])
        if shapes := _shape_column(name, schema):
            types[shapes] = pa.list_(pa.int64())
    return types


def check_steps(schema: Schema) -> None:
    for name in schema.feature_lists:
        feature = schema.features[name]
        if _is_array(feature):
            raise Unfit(f"the steps of {name!r} are arrays")
        if (key := list_key(name, feature)) != name:
            raise Unfit(f"{key!r} is both in the context and a feature list")


def to_columns(records: pa.Array, schema: Schema) -> dict[str, pa.Array]:
    check_steps(schema)
    parsed, lists = parse_examples(records), schema.feature_lists
    for name in sorted(parsed.steps.keys() - lists):
        raise Unfit(f"{name!r} is a feature list in only some records")
    if len(parsed.not_examples) or not schema.features:
        raise Unfit("some of its records have no features")
    stored = {
        name: pa.nulls(len(records), pa.large_list(WIRE_TYPES[feature.type]))
        for name, feature in schema.features.items()
    }
    for name, kinds in parsed.features.items():
        if name not in stored or set(kinds) != {schema.features[name].type}:
            raise Unfit(f"the type of {name!r} changes between records")
        (stored[name],) = kinds.values()
    columns: dict[str, pa.Array] = {}
    for name, feature in schema.features.items():
        try:
            if feature.step:
                steps = step_column(parsed, name, feature.type)
                shown = _plain_column(steps.flatten(), feature.step)
                columns[name] = as_lists(shown, lengths_of(steps))
            elif _is_array(feature):
                columns |= _array_columns(name, schema, stored)
            else:
                columns[name] = _plain_column(stored[name], feature)
        except ValueError as error:
            raise Unfit(f"{name!r} isn't {feature.describe()} in every record ({error})") from None
    return columns


def to_examples(batch: pa.RecordBatch, schema: Schema) -> pa.Array:
    fields = {}
    for name, feature in schema.features.items():
        if feature.encoding in ("tensor", "raw"):
            fields[name] = _packed_arrays(batch, name, schema)
        elif feature.encoding == "list":
            items, counts = _flattened(batch[name])
            fields[name] = as_lists(_stored_items(items, feature), counts)
        else:
            fields[name] = with_leaves(batch[name], partial(_stored_items, feature=feature))
    return examples.serialize(fields, len(batch), schema.feature_lists)


def _is_array(feature: Feature) -> bool:
    return feature.is_array and feature.encoding not in _FILES


def _is_complex(feature: Feature) -> bool:
    return (feature.dtype or "").startswith("complex")


def _has_axes(feature: Feature) -> bool:
    """Whether its arrays become nested lists. Those whose number of axes varies are flat."""
    is_stated = feature.has_one_shape or feature.shape_from or feature.encoding == "tensor"
    return feature.shape is not None and bool(is_stated)


def _depth(feature: Feature) -> int:
    """A complex number is a list of its two parts."""
    if not _is_array(feature):
        return feature.is_list + bool(feature.step)
    return len(feature.shape or ()) + _is_complex(feature) if _has_axes(feature) else 1


def _shape_column(name: str, schema: Schema) -> str | None:
    """For tensors whose lists may not show their shape: one of (0, 5) is just an empty list."""
    feature = schema.features[name]
    if feature.encoding != "tensor" or (
        feature.shape is not None and None not in feature.shape[1:]
    ):
        return None
    name = f"{name}/shape"
    while name in schema.features:
        name += "_"
    return name


def _number_type(feature: Feature) -> np.dtype[Any]:
    plain = {"int64": "int64", "float": "float32", "bytes": "float64"}[feature.type]
    return np.empty(0, feature.dtype or plain).real.dtype


def _item_type(feature: Feature) -> pa.DataType:
    if feature.encoding in _FILES:
        return IMAGE
    if feature.encoding == "text" or feature.dtype == "string":
        return pa.string()
    if feature.type == "bytes" and feature.encoding in (None, STEPS):
        return pa.binary()
    return pa.from_numpy_dtype(_number_type(feature))


def _plain_column(stored: pa.Array, feature: Feature) -> pa.Array:
    items, counts = _shown_items(stored.flatten(), feature), lengths_of(stored)
    return as_lists(items, counts) if feature.is_list else _spread(items, counts)


def _shown_items(items: pa.Array, feature: Feature) -> pa.Array:
    kind = _item_type(feature)
    if kind == IMAGE:
        parts = [items.cast(pa.binary()), pa.nulls(len(items), pa.string())]
        return pa.StructArray.from_arrays(parts, fields=list(IMAGE))
    if kind == pa.string():
        return _as_text(items)
    if feature.encoding == "float64":
        return items.cast(pa.binary(8)).view(kind)
    if kind in (pa.binary(), items.type):
        return items
    numbers = items.to_numpy()
    with np.errstate(all="ignore"):
        shown = numbers.astype(_number_type(feature))
    if not np.array_equal(shown, numbers, equal_nan=True):
        raise ValueError("a value is out of its range")
    return pa.array(shown)


def _stored_items(items: pa.Array, feature: Feature) -> pa.Array:
    if feature.encoding in _FILES:
        return items.flatten()[0]
    if items.type == pa.string():
        return _from_text(items)
    if feature.encoding == "float64":
        items = items.view(pa.binary(8))
    return items.cast(WIRE_TYPES[feature.type])


def _has_stand_ins(texts: pa.Array) -> bool:
    data = binary.contents(texts)
    return bool((np.frombuffer(data, np.uint8) == 0xF4).any() and _STAND_IN.search(data))


def _as_text(items: pa.Array) -> pa.Array:
    def escaped(text: bytes) -> str:
        decoded = text.decode("utf-8", "surrogateescape")
        # Stand-ins that it has already are spelled byte by byte, so that no two texts become one.
        spelled = _OWN.sub(lambda own: own[0].encode().decode("ascii", "surrogateescape"), decoded)
        return spelled.translate(_STAND_INS)

    try:
        if not _has_stand_ins(items):
            return items.cast(pa.string())
    except pa.ArrowInvalid:
        pass
    return pa.array(map(escaped, items.to_pylist()), pa.string())


def _from_text(items: pa.Array) -> pa.Array:
    def restored(text: bytes | None) -> bytes | None:
        return text and _STAND_IN.sub(lambda found: bytes([ord(found[0].decode()) & 0xFF]), text)

    items = items.cast(pa.large_binary())
    if _has_stand_ins(items):
        return pa.array(map(restored, items.to_pylist()), pa.large_binary())
    return items


def _array_columns(name: str, schema: Schema, stored: Columns) -> dict[str, pa.Array]:
    feature, column = schema.features[name], stored[name]
    counts, values, shapes = lengths_of(column), column.flatten(), None
    if feature.encoding == "list":  # An empty array has no values, and shows only in its shape.
        is_there = sum((lengths_of(stored[size]) for size in feature.shape_from), counts) > 0
        items, sizes = _shown_items(values, feature), counts[is_there]
        counts = is_there.astype(np.int64)
    else:
        if feature.encoding == "tensor":
            values, shapes = _opened_tensors(values, feature)
        dtype = _number_type(feature)
        items = pa.array(np.frombuffer(binary.contents(values), dtype))
        sizes, rest = np.divmod(binary.sizes_of(values), dtype.itemsize)
        if rest.any():
            raise ValueError("an array is cut short")
    if not _has_axes(feature):
        arrays = as_lists(items, sizes)
    else:
        if shapes is not None:
            axes = [shapes.flatten().to_numpy()]
        else:
            axes = [stored[size].filter(counts > 0).flatten() for size in feature.shape_from]
        rank = len(feature.shape or ())
        table = np.column_stack(axes) if axes else np.tile(np.array(feature.shape), len(sizes))
        table = table.astype(np.int64).reshape(len(sizes), rank)
        if _is_complex(feature):
            table = np.column_stack([table, np.full(len(table), 2)])
        if (table.prod(axis=1) != sizes).any():
            raise ValueError("an array doesn't fill its shape")
        arrays = _nested(items, table)
    columns = {name: _spread(arrays, counts)}
    if shape_column := _shape_column(name, schema):
        columns[shape_column] = _spread(shapes, counts)
    return columns


def _opened_tensors(values: pa.Array, feature: Feature) -> tuple[pa.Array, pa.Array | None]:
    """Their contents, and their shapes unless all have the feature's."""
    if header := common_header_size(values, feature):
        rows = np.frombuffer(binary.contents(values), np.uint8).reshape(len(values), -1)
        return binary.from_rows(rows[:, header:]), None
    arrays = [array for array in map(read_tensor, values.to_pylist()) if array is not None]
    if sum(array.dtype.name == feature.dtype for array in arrays) < len(values):
        raise ValueError("a value is no such tensor")
    contents = pa.array([array.tobytes() for array in arrays], pa.large_binary())
    return contents, pa.array([array.shape for array in arrays], pa.list_(pa.int64()))


def _packed_arrays(batch: pa.RecordBatch, name: str, schema: Schema) -> pa.Array:
    feature, is_there = schema.features[name], batch[name].is_valid()
    arrays = batch[name].drop_null()
    items, counts = _flattened(arrays)
    numbers = items.to_numpy(zero_copy_only=False)
    packed = binary.from_sizes(numbers.view(np.uint8), counts * numbers.itemsize)
    if feature.encoding == "tensor" and len(arrays):
        if shape_column := _shape_column(name, schema):
            sizes, ranks = _flattened(batch[shape_column].filter(is_there))
            shapes = binary.from_sizes(sizes.to_numpy().view(np.uint8), ranks * 8)
        else:
            table = np.tile(np.array([n or 0 for n in feature.shape or ()], int), (len(arrays), 1))
            if not feature.has_one_shape:
                table[:, 0] = lengths_of(arrays)
            shapes = binary.from_rows(table)
        packed = binary.join([_tensor_headers(shapes, np.dtype(feature.dtype)), packed])
    return _spread(packed, is_there.cast(pa.int64()).to_numpy())


def _tensor_headers(shapes: pa.Array, dtype: np.dtype[Any]) -> pa.Array:
    distinct = shapes.dictionary_encode()
    each = (np.frombuffer(shape, np.int64) for shape in distinct.dictionary.to_pylist())
    headers = [
        tensors.tensor_header(dtype, tuple(shape.tolist()), int(shape.prod()) * dtype.itemsize)
        for shape in each
    ]
    return pa.array(headers, pa.large_binary()).take(distinct.indices)


def _nested(items: pa.Array, shapes: Numbers) -> pa.Array:
    """`shapes` has a row for each array."""
    for axis in reversed(range(shapes.shape[1])):
        items = as_lists(items, np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)))
    return items


def _flattened(column: pa.Array) -> tuple[pa.Array, Numbers]:
    """The innermost items, and how many each row has."""
    if not examples.is_list(column.type):
        return column.drop_null(), column.is_valid().cast(pa.int64()).to_numpy()
    bounds = np.arange(len(column) + 1)
    while examples.is_list(column.type):
        bounds, column = (
            np.concatenate([[0], np.cumsum(lengths_of(column))])[bounds],
            items_of(column),
        )
    return column, np.diff(bounds)


def _spread(items: pa.Array, counts: Numbers) -> pa.Array:
    """Each item in its row, and null in the rows that have none."""
    if counts.max(initial=0) > 1:
        raise ValueError("a record has several values")
    return items if len(items) == len(counts) else spread(items, counts > 0)
