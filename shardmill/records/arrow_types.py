"""Arrow's many types, reduced to the few that an Example can hold."""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.records.kernels import Indices, filled, lengths_of, lists_of, mask, present

_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


def leaves(name: str, values: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from leaves(name, _without_extension(values))
    elif pa.types.is_dictionary(kind):
        for leaf, entries in leaves(name, values.dictionary):
            yield leaf, entries.take(values.indices)
    elif pa.types.is_run_end_encoded(kind):
        yield from leaves(name, pc.run_end_decode(values))
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, values.flatten(), strict=True):
            yield from leaves(f"{name}/{field.name}", child)
    elif isinstance(kind, _LISTS) and not pa.types.is_map(kind):
        for leaf, items in leaves(name, values.flatten()):
            yield leaf, lists_of(items, lengths_of(values), present(values))
    else:
        yield name, plain_scalars(values)


def _without_extension(values: pa.Array) -> pa.Array:
    name = values.type.extension_name
    if name == "arrow.uuid":
        return pa.array([item and str(item) for item in values.to_pylist()], pa.string())
    return values.storage.cast(pa.bool_()) if name == "arrow.bool8" else values.storage


def plain_scalars(values: pa.Array) -> pa.Array:
    kind, types = values.type, pa.types
    if types.is_large_string(kind) or types.is_string_view(kind):
        return values.cast(pa.string())
    if types.is_large_binary(kind) or types.is_binary_view(kind):
        return values.cast(pa.binary())
    if types.is_fixed_size_binary(kind):
        return values.cast(pa.binary())
    if types.is_float16(kind):
        return values.cast(pa.float32())
    if types.is_integer(kind) and kind != pa.uint64():
        return values.cast(pa.int64())
    return values


def is_temporal(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind))


def ticks_of(values: pa.Array) -> tuple[Indices, int]:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    return filled(values.cast(pa.int64())), ticks_per_second(values.type)


def ticks_per_second(kind: pa.DataType) -> int:
    return {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[kind.unit]


def as_texts(values: pa.Array) -> pa.Array:
    """Null for bytes that aren't UTF-8."""
    kind = values.type
    if pa.types.is_binary(kind):
        return _decoded(values)
    if pa.types.is_floating(kind):
        return _float_texts(values)
    if pa.types.is_duration(kind):
        ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        return _float_texts(pc.divide(ticks, float(ticks_per_second(kind))))
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        zone = "Z" if getattr(kind, "tz", None) else ""
        texts = (values.cast(pa.timestamp(kind.unit)) if zone else values).cast(pa.string())
        texts = pc.replace_substring_regex(texts, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
        return pc.binary_join_element_wise(texts, zone, "")
    texts = values.cast(pa.string())
    if pa.types.is_decimal(kind) and mask(pc.match_substring(texts, "E")).any():
        return pa.array([t and format(Decimal(t), "f") for t in texts.to_pylist()], pa.string())
    return texts


def _float_texts(values: pa.Array) -> pa.Array:
    """An id that a spreadsheet holds as a float is written in full, not as 1.2e+10."""
    numbers = filled(values, 0.5)
    is_whole = (np.abs(numbers) <= 2**53) & (numbers == np.floor(numbers))
    whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64))
    return pc.if_else(is_whole, whole.cast(pa.string()), values.cast(pa.string()))


def _decoded(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array(map(_utf8, values.to_pylist()), pa.string())


def _utf8(value: bytes | None) -> str | None:
    try:
        return None if value is None else value.decode()
    except UnicodeError:
        return None
