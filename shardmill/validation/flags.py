"""Every record that a finding names. There may be millions, so they wait in working files."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from shardmill.validation.working_files import read_batch, write_batch

FLAGS = pa.schema(
    {
        "shard": pa.string(),
        "record": pa.int64(),
        "offset": pa.int64(),
        "id": pa.string(),  # What `convert --fixes` knows it by.
        "score": pa.float32(),  # How certain the finding is, from 0 to 1.
        "detail": pa.string(),  # What is wrong with this one, as a clause.
        "action": pa.string(),  # Only where the fix is certain.
        "value": pa.string(),  # The class or the split for an action.
        # The record that it repeats or contradicts.
        "twin_shard": pa.string(),
        "twin_record": pa.int64(),
        "twin_offset": pa.int64(),
        "twin_id": pa.string(),
    }
)


def write_flags(scratch: str, count: int, **columns: Any) -> str:
    """One text or number stands for the whole column, and an omitted one is null."""

    def column(name: str, kind: pa.DataType) -> pa.Array:
        values = columns.get(name)
        if values is None or isinstance(values, str | int | float):
            return pa.repeat(pa.scalar(values, kind), count)
        return values.cast(kind) if isinstance(values, pa.Array) else pa.array(values, kind)

    rows = pa.record_batch([column(field.name, field.type) for field in FLAGS], schema=FLAGS)
    return write_batch(scratch, "flags", rows)


def read_flags(paths: Iterable[str]) -> Iterator[pa.RecordBatch]:
    for path in paths:
        yield read_batch(path, FLAGS)
