"""Batches that wait in the staging folder for a pass over all of them, and not in memory."""

from dataclasses import dataclass, replace

import pyarrow as pa

from shardmill import storage
from shardmill.output.destination import Destination
from shardmill.output.reuse import copies
from shardmill.records.batch import ORIGIN, Batch, origins
from shardmill.steps import catalog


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
    content = data.getvalue()
    tail = _catalog(batch, content)
    # With a catalog it serves as a part does, so the next run resumes one that is cut short.
    path = destination.fresh_path("part" if tail else "batch")
    storage.write(path, [memoryview(content).cast("B"), tail])
    return Parked(path, replace(batch, origin=origins(0), fields={}, examples=None))


def _catalog(batch: Batch, content: pa.Buffer) -> bytes:
    if batch.examples is None:
        return b""
    examples = pa.ipc.open_stream(content).read_next_batch().column(0)  # It points into `content`.
    entries = copies.catalog_of(batch, examples.buffers()[2].address - content.address)
    entries += catalog.pack((0, r.cache_entry) for r in batch.rejections if r.cache_entry)
    return entries and catalog.as_tail(entries)


def read(path: str) -> pa.RecordBatch:
    """The Examples are its first column."""
    return pa.ipc.open_stream(storage.read(path)).read_next_batch()


def fetch(parked: Parked) -> Batch:
    if parked.path is None:
        return parked.rest
    table = read(parked.path)
    first = 1 + len(ORIGIN)
    return replace(
        parked.rest,
        examples=table.column(0),
        origin=pa.RecordBatch.from_arrays(table.columns[1:first], schema=ORIGIN),
        fields=dict(zip(table.schema.names[first:], table.columns[first:], strict=True)),
    )
