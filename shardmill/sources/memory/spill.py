"""Rows parked in a file, for the workers to read. Arrow's format, since a pickle can run code."""

import io
import json
from typing import Any

import numpy as np
import pyarrow as pa

from shardmill import storage
from shardmill.records.arrays import Array
from shardmill.sources.tables.rows import Column, Rows


def write_rows(path: str, rows: Rows) -> None:
    """Each Arrow array is one cell of a single row, and the notes say which is what."""
    stored: list[pa.Array] = []

    def store(values: pa.Array) -> int:
        stored.append(pa.LargeListArray.from_arrays([0, len(values)], values))
        return len(stored) - 1

    def describe(column: Column) -> dict[str, Any]:
        return vars(column) | {
            "values": store(column.values),
            "parts": list(map(describe, column.parts)),
            "single": None if column.single is None else store(pa.array(column.single)),
            "problems": [(int(row), cause) for row, cause in column.problems.items()],
        }

    notes = {
        "lines": store(pa.array(rows.lines)),
        "columns": {name: describe(column) for name, column in rows.columns.items()},
        "arrays": {
            name: store(pa.array(map(_pack, arrays), pa.large_binary()))
            for name, arrays in rows.arrays.items()
        },
        "warnings": list(rows.warnings),
    }
    names = [str(number) for number in range(len(stored))]
    batch = pa.record_batch(stored, names, metadata={"notes": json.dumps(notes)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    storage.write(path, [memoryview(sink.getvalue())])


def read_rows(path: str) -> Rows:
    batch = pa.ipc.open_stream(storage.read(path)).read_next_batch()
    notes = json.loads(batch.schema.metadata[b"notes"])
    stored = [column.flatten() for column in batch.columns]

    def rebuild(found: dict[str, Any]) -> Column:
        single = found["single"]
        restored = {
            "values": stored[found["values"]],
            "parts": tuple(map(rebuild, found["parts"])),
            "single": None if single is None else stored[single].to_numpy(zero_copy_only=False),
            "problems": dict(found["problems"]),
        }
        return Column(**found | restored)

    columns = {name: rebuild(found) for name, found in notes["columns"].items()}
    arrays = {n: list(map(_unpack, stored[at].to_pylist())) for n, at in notes["arrays"].items()}
    return Rows(columns, stored[notes["lines"]].to_numpy(), (), notes["warnings"], arrays)


def _pack(array: Array | None) -> bytes | None:
    """Not as .npy, whose header takes far longer to parse than a small array does to read."""
    if array is None:
        return None
    return json.dumps([array.dtype.str, array.shape]).encode() + b"\n" + array.tobytes()


def _unpack(packed: bytes | None) -> Array | None:
    if packed is None:
        return None
    header = io.BytesIO(packed).readline()
    dtype, shape = json.loads(header)
    return np.ndarray(shape, dtype, packed[len(header) :])
