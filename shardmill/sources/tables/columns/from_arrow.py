"""An Arrow batch as flat columns, with their class names."""

import pyarrow as pa

from shardmill.errors import UsageError
from shardmill.records.arrow_types import leaves
from shardmill.shards.containers.parquet.hugging_face import class_names
from shardmill.sources.tables.rows import Column


def columns_from_arrow(record_batch: pa.RecordBatch) -> dict[str, Column]:
    columns = {}
    classes = class_names((record_batch.schema.metadata or {}).get(b"huggingface", b""))
    for top, array in zip(record_batch.schema.names, record_batch.columns, strict=True):
        for name, values in leaves(top, array):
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
