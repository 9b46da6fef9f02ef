"""Rows that wait between the steps of a validation, as one Arrow batch in each file."""

import uuid

import pyarrow as pa

from shardmill import storage


def write_batch(scratch: str, kind: str, rows: pa.RecordBatch) -> str:
    """Gives the file's path. It is new each time, so a retry never touches another's file."""
    path = storage.join(scratch, f"{kind}-{uuid.uuid4().hex}")
    storage.write(path, [memoryview(rows.serialize())])
    return path


def read_batch(path: str, schema: pa.Schema) -> pa.RecordBatch:
    return pa.ipc.read_record_batch(pa.py_buffer(storage.read(path)), schema)
