"""Batches that wait in the staging folder for a pass over all of them, and not in memory."""

from dataclasses import dataclass, replace

import pyarrow as pa

from shardmill import storage
from shardmill.output.destination import Destination
from shardmill.records.batch import ORIGIN, Batch, origins


@dataclass(frozen=True)
class Parked:
    path: str | None  # None where there are no records.
    rest: Batch  # The schema, rejections and notes.


def park(batch: Batch, destination: Destination) -> Parked:
    if not len(batch):
        return Parked(None, batch)
    columns = [batch.examples, *batch.origin.columns, *batch.fields.values()]
    table = pa.record_batch(columns, names=["", *ORIGIN.names, *batch.fields])
    with pa.ipc.new_stream(data := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_batch(table)
    path = destination.fresh_path("batch")
    storage.write(path, [memoryview(data.getvalue()).cast("B")])
    return Parked(path, replace(batch, origin=origins(0), fields={}, examples=None))


def fetch(parked: Parked) -> Batch:
    if parked.path is None:
        return parked.rest
    table = pa.ipc.open_stream(storage.read(parked.path)).read_next_batch()
    first = 1 + len(ORIGIN)
    return replace(
        parked.rest,
        examples=table.column(0),
        origin=pa.RecordBatch.from_arrays(table.columns[1:first], schema=ORIGIN),
        fields=dict(zip(table.schema.names[first:], table.columns[first:], strict=True)),
    )
