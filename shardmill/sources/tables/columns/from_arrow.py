"""Arrow's many types, reduced to the few that the rest of this package reads."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.errors import UsageError
from shardmill.shards.containers.parquet.hugging_face import class_names
from shardmill.sources.tables.columns.kernels import lengths_of, lists_of, present
from shardmill.sources.tables.rows import Column

_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


def columns_from_arrow(record_batch: pa.RecordBatch) -> dict[str, Column]:
    columns = {}
    classes = class_names((record_batch.schema.metadata or {}).get(b"huggingface", b""))
    for top, array in zip(record_batch.schema.names, record_batch.columns, strict=True):
        for name, values in _leaves(top, array):
            if name in columns:
                raise UsageError(f"Two columns are named {name!r}. Rename one of them.")
            length = _fixed_length(array.type, name.removeprefix(top))
            columns[name] = Column(values, class_names=classes.get(name, ()), length=length)
    return columns


def _fixed_length(kind: pa.DataType, below: str) -> int | None:
    """Of the list on the way to a field, such as `/a/b`, if its type fixes one."""
    if isinstance(kind, pa.BaseExtensionType):
        return _fixed_length(kind.storage_type, below)
    for field in kind if pa.types.is_struct(kind) else ():
        if f"{below}/".startswith(f"/{field.name}/"):
            return _fixed_length(field.type, below.removeprefix(f"/{field.name}"))
    return kind.list_size if pa.types.is_fixed_size_list(kind) else None


def _leaves(name: str, values: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        yield from _leaves(name, _without_extension(values))
    elif pa.types.is_dictionary(kind):
        for leaf, entries in _leaves(name, values.dictionary):
            yield leaf, entries.take(values.indices)
    elif pa.types.is_run_end_encoded(kind):
        yield from _leaves(name, pc.run_end_decode(values))
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, values.flatten(), strict=True):
            yield from _leaves(f"{name}/{field.name}", child)
    elif isinstance(kind, _LISTS) and not pa.types.is_map(kind):
        for leaf, items in _leaves(name, values.flatten()):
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
