"""Rows as they wait in files, divided by a hash of their key."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.limits import MB
from shardmill.records import binary
from shardmill.records.batch import Batch, Rejection
from shardmill.records.examples import is_list, map_entries
from shardmill.records.hashing import hash_each, reseed
from shardmill.records.kernels import filled
from shardmill.records.plan import Plan
from shardmill.records.schema import Feature, Schema
from shardmill.records.sequence_keys import KEY, ORDER
from shardmill.validation.duplicates.spill import SpilledRange, write_spans

PIECE_BYTES = 16 * MB  # Of rows in memory at once. Sorting them takes a few times as much.
_MOST_PARTITIONS = 1024  # Beyond it, each is divided again on its worker's disk.
_CELL_BYTES, _OWN_BYTES = 8, 80  # A row's least cost for each value, and for all else.

_ORDER_TYPES = {"whole": pa.int64(), "fraction": pa.float64(), "text": pa.binary()}
_OF_ORIGIN = ("source", "position", "group", "split", "class_name")
SORTED_BY = ("hash", "key", *_ORDER_TYPES, "position")


@dataclass(frozen=True)
class Waiting:
    """A batch to be: where its sorted rows and its rejections lie."""

    rows: SpilledRange | None = None
    rejections: SpilledRange | None = None
    notes: Counter[tuple[str, str]] = field(default_factory=Counter)


def count_partitions(plan: Plan) -> int:
    size = plan.bytes + plan.items * (_OWN_BYTES + _CELL_BYTES * len(plan.schema.features))
    return min(1 + size // PIECE_BYTES, _MOST_PARTITIONS)


def columns_of(schema: Schema) -> dict[str, str]:
    """Each feature's column among parked rows. A number, which can't clash with our own."""
    return {name: str(number) for number, name in enumerate(sorted(schema.features))}


def as_rows(batch: Batch, schema: Schema) -> pa.Table:
    """With the same types for every batch."""
    if KEY not in batch.fields:
        raise UsageError("--sequence-by groups the rows of tables, so every source must be one.")
    absent, keys = pa.nulls(len(batch)), batch.fields[KEY]
    values = {
        column: batch.fields.get(name, absent).cast(_arrow_type(schema.features[name]))
        for name, column in columns_of(schema).items()
    }
    distinct = keys.dictionary_encode()
    own = {
        "key": keys,
        "hash": hash_each(distinct.dictionary.to_pylist())[distinct.indices.to_numpy()],
        "size": sum(map(_sizes, values.values()), np.zeros(len(batch), np.int64)),
    }
    for name, (column, kind) in zip(ORDER, _ORDER_TYPES.items(), strict=True):
        own[column] = batch.fields.get(name, absent).cast(kind)
    return pa.table(own | {name: batch.origin[name] for name in _OF_ORIGIN} | values)


def _arrow_type(feature: Feature) -> pa.DataType:
    item = {"int64": pa.int64(), "float": pa.float32(), "bytes": pa.binary()}[feature.type]
    item = pa.string() if feature.encoding == "text" else item
    return pa.list_(item) if feature.is_list or feature.encoding == "list" else item


def _sizes(column: pa.Array) -> Any:
    if is_list(column.type):
        return sum(map(binary.sizes_of, map_entries("", column)), _CELL_BYTES)
    if pa.types.is_primitive(column.type):
        return _CELL_BYTES
    return filled(pc.binary_length(column)) + _CELL_BYTES


def park(
    rows: pa.Table, scratch: str, count: int, salt: bytes = b"partition"
) -> Iterator[tuple[int, SpilledRange]]:
    """One file, with a span for each partition."""
    partitions = reseed(rows["hash"].to_numpy(), salt) % np.uint64(count)
    order = np.argsort(partitions, kind="stable")
    numbers, starts = np.unique(partitions[order], return_index=True)
    spans = write(scratch, cut(rows.take(order), starts))
    return zip(numbers.tolist(), spans, strict=True)


def cut(rows: pa.Table, starts: Iterable[int]) -> list[pa.Table]:
    starts = list(starts)
    return [rows[start:end] for start, end in zip(starts, [*starts[1:], len(rows)], strict=True)]


def write(scratch: str, tables: Iterable[pa.Table]) -> list[SpilledRange]:
    def packed(table: pa.Table) -> np.ndarray:
        with pa.ipc.new_stream(data := pa.BufferOutputStream(), table.schema) as writer:
            writer.write_table(table)
        return np.frombuffer(data.getvalue(), np.uint8)

    return write_spans(scratch, list(map(packed, tables)))


def read(scratch: str, spans: Sequence[SpilledRange]) -> Iterator[pa.Table]:
    """About a piece at a time."""
    held, size = [], 0
    for data in storage.overlapped(scratch, lambda span: _bytes_of(scratch, span), spans):
        held.append(pa.ipc.open_stream(data).read_all())
        if (size := size + len(data)) >= PIECE_BYTES:
            yield pa.concat_tables(held).combine_chunks()
            held, size = [], 0
    if held:
        yield pa.concat_tables(held).combine_chunks()


def write_rejections(scratch: str, rejections: Sequence[Rejection]) -> SpilledRange | None:
    if not rejections:
        return None
    found = json.dumps([r.to_json() | {"rows": r.rows} for r in rejections])
    return write_spans(scratch, [np.frombuffer(found.encode(), np.uint8)])[0]


def read_rejections(scratch: str, span: SpilledRange | None) -> tuple[Rejection, ...]:
    return tuple(Rejection(**r) for r in json.loads(_bytes_of(scratch, span))) if span else ()


def _bytes_of(scratch: str, span: SpilledRange) -> bytes:
    return storage.read(storage.join(scratch, span.file), span.start, span.size)
