"""Parquet: a column for each feature, as Hugging Face lays a data set out."""

import contextlib
import functools
import io
import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shardmill import storage, typed_json
from shardmill.errors import DataError, UsageError
from shardmill.records import binary, framing
from shardmill.records.examples import is_list
from shardmill.records.schema import Schema
from shardmill.shards import names
from shardmill.shards.containers.base import (
    Container,
    Cut,
    Index,
    ReadBytes,
    Target,
    check_count,
    chunk_of,
    joined,
)
from shardmill.shards.containers.parquet import hugging_face, values
from shardmill.shards.containers.parquet.foreign import ForeignColumns
from shardmill.shards.containers.parquet.row_groups import RowGroupReader
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Chunk, Fault, ShardFile, ShardRange
from shardmill.storage.damage import Damage, as_damage
from shardmill.storage.stream import RangeReader

# Of Examples. One record costs a whole row group to read, and each column of a group some time.
_GROUP_BYTES, _COLUMN_BYTES, _MOST_GROUP_BYTES = 2**20, 2**17, 2**24
_BATCH_ROWS, _BATCH_BYTES = 16_384, 2**21
_KEPT_BYTES = 2**27  # Of the row groups that random access read last, in each process.
_OUR_NOTE = b"shardmill"  # The schema, for a shard that is parted from its manifest.


class Parquet(Container):
    def write(self, framed: Iterable[pa.Array], target: Target) -> Iterator[bytes | memoryview]:
        layout, sink = _layout(target.schema), _Sink()
        size = min(max(_GROUP_BYTES, _COLUMN_BYTES * len(layout)), _MOST_GROUP_BYTES)
        with pq.ParquetWriter(sink, layout, write_page_checksum=True, **_codecs(layout)) as writer:
            for records in _in_groups(framed, size):
                with _refusing():
                    columns = values.to_columns(records, target.schema)
                writer.write_table(pa.table(columns).cast(layout), len(records))
                yield from sink.drain()
        yield from sink.drain()

    def check(self, schema: Schema) -> None:
        with _refusing():
            values.check_steps(schema)

    def side_files(self, manifest: Manifest) -> dict[str, bytes]:
        return {names.CARD: hugging_face.data_card(manifest)}

    def cuts(self, shard: ShardFile) -> Iterator[Cut]:
        with contextlib.suppress(Damage), _opened(shard) as file:
            offsets, groups = np.unique(file.offsets(), return_index=True)
            yield from map(Cut, offsets[1:].tolist(), file.firsts[groups[1:]].tolist())

    def read(self, shard_range: ShardRange) -> Iterator[Chunk]:
        try:
            with _opened(shard_range.shard) as file:
                for group, offset in enumerate(file.offsets()):
                    if shard_range.start <= offset < shard_range.stop:
                        yield from file.chunks(group)
        except Damage as damage:
            yield chunk_of(shard_range.shard, faults=[_unopened(shard_range.shard, damage)])

    def fetch(self, shard: ShardFile, offsets: Mapping[int, int]) -> Iterator[Chunk]:
        with contextlib.suppress(Damage), _opened(shard) as file:
            groups = np.unique(np.searchsorted(file.firsts, list(offsets), "right") - 1)
            for group in groups[groups < len(file.firsts) - 1].tolist():
                for chunk in file.chunks(group):
                    for row in np.flatnonzero(np.isin(chunk.numbers, list(offsets))):
                        payload = chunk.records[row].as_py()
                        yield chunk_of(shard, [payload], [chunk.numbers[row]], [-1])

    def index(self, shard: ShardFile, side_files: Mapping[str, str]) -> Index:
        try:
            with _opened(shard) as file:
                index = _GroupIndex(shard, file.reader.footer, file.firsts)
        except Damage as damage:
            raise DataError(
                f"{shard.path}: {_unopened(shard, damage).cause}. Copy it again."
            ) from None
        check_count(shard, len(index))
        return index

    def schema(self, shard: ShardFile) -> Schema | None:
        with contextlib.suppress(Damage), _opened(shard) as file:
            return file.schema
        return None

    def warnings(self, shard: ShardFile) -> list[str]:
        with contextlib.suppress(Damage), _opened(shard) as file:
            if file.foreign and file.reader.footer.num_row_groups:
                with as_damage():
                    return file.foreign.losses(
                        next(file.reader.batches(0, _BATCH_ROWS, _BATCH_BYTES))
                    )
        return []


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except values.Unfit as error:
        raise UsageError(
            f"Parquet can't hold this data set, since {error}. "
            "Use --container tfrecord or --container arrayrecord."
        ) from None


def _layout(schema: Schema) -> pa.Schema:
    features = {name: feature.to_json() for name, feature in schema.features.items()}
    notes = {
        hugging_face.NOTE: hugging_face.note_for(schema),
        _OUR_NOTE: json.dumps({"features": features, "labels": schema.labels}),
    }
    return pa.schema(values.column_types(schema), notes)


def _codecs(layout: pa.Schema) -> dict[str, Any]:
    """Images are left as they are. A dictionary would make all NaNs the same NaN."""
    leaves = {}
    for path, kind in zip(layout.names, layout.types, strict=True):
        while is_list(kind):
            path, kind = f"{path}.list.element", kind.value_type
        if kind != values.IMAGE:
            leaves[path] = kind
    return {
        "compression": dict.fromkeys(leaves, "snappy"),
        "use_dictionary": [path for path, kind in leaves.items() if not pa.types.is_floating(kind)],
        "write_statistics": [path for path, kind in leaves.items() if kind != pa.binary()],
    }


def _in_groups(framed: Iterable[pa.Array], size: int) -> Iterator[pa.Array]:
    """Cut by the records' sizes alone, however they were batched."""
    waiting: list[pa.Array] = []
    filled = 0
    for batch in framed:
        ends, start = np.cumsum(binary.sizes_of(batch)), 0
        base = -filled
        while (last := int(np.searchsorted(ends, base + size))) < len(batch):
            pieces = [*waiting, batch[start : last + 1]]
            yield framing.unframed(pa.concat_arrays(pieces) if waiting else pieces[0])
            waiting, start, base = [], last + 1, int(ends[last])
        filled = int(ends[-1]) - base if len(batch) else filled
        waiting += [batch[start:]] if start < len(batch) else []
    if waiting:
        yield framing.unframed(pa.concat_arrays(waiting))


class _Sink:
    """Keeps what the writer writes, until it is handed on."""

    closed = False

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._pieces.append(data)

    def drain(self) -> Iterator[bytes]:
        pieces, self._pieces = self._pieces, []
        yield b"".join(pieces)


def _unopened(shard: ShardFile, damage: Damage) -> Fault:
    lost = "so none of its records can be read"
    if storage.read(shard.path, max(0, shard.size - 4), 4).startswith(b"PAR"):
        cause = f"its Parquet footer is damaged ({damage}), {lost}"
        return Fault("damaged_record", shard.name, cause, 0)
    return Fault("truncated_shard", shard.name, f"it ends without a Parquet footer, {lost}", 0)


class _File:
    def __init__(self, shard: ShardFile, reader: RowGroupReader) -> None:
        self.shard, self.reader = shard, reader
        ours = shard.schema or _noted_schema(reader.schema)
        if ours and not _fits(ours, reader.schema):
            raise Damage("its columns aren't the manifest's features")
        self.foreign = None if ours else ForeignColumns(shard.path, reader.schema)
        self.schema: Schema = self.foreign.schema if self.foreign else ours or Schema()

    @functools.cached_property
    def firsts(self) -> NDArray[np.int64]:
        """Each row group's first record, and then the count of them all."""
        footer = self.reader.footer
        counts = [footer.row_group(n).num_rows for n in range(footer.num_row_groups)]
        if min(counts, default=0) < 0 or sum(counts) != footer.num_rows:
            raise Damage("its counts of rows disagree")
        return np.cumsum([0, *counts])

    def offsets(self) -> NDArray[np.int64]:
        """Rising, and spread over the file as the rows are. They serve only to cut ranges."""
        shares = self.firsts[:-1] / max(1, self.firsts[-1])
        return (shares * (self.shard.size - 1)).astype(np.int64)

    def chunks(self, group: int) -> Iterator[Chunk]:
        number, stop = self.firsts[group : group + 2].tolist()
        try:
            with as_damage():
                for batch in self.reader.batches(group, _BATCH_ROWS, _BATCH_BYTES):
                    if self.foreign:
                        records = self.foreign.to_examples(batch, number)
                    else:
                        records = values.to_examples(batch, self.schema)
                    numbers = np.arange(number, number := number + len(batch))
                    yield Chunk(self.shard, records, numbers, np.full(len(batch), -1))
        except Damage as damage:
            lost = f"records {number:,} to {stop - 1:,} are" if stop - number > 1 else "it is"
            cause = f"{lost} lost, since row group {group + 1} is damaged ({damage})"
            fault = Fault("damaged_record", self.shard.name, cause, number)
            yield chunk_of(self.shard, faults=[fault])


@contextlib.contextmanager
def _opened(shard: ShardFile) -> Iterator[_File]:
    with storage.open_file(shard.path) as stream:
        with as_damage():
            file = _File(shard, RowGroupReader(stream))
        yield file


def _fits(schema: Schema, layout: pa.Schema) -> bool:
    return values.column_types(schema) == dict(zip(layout.names, layout.types, strict=True))


def _noted_schema(layout: pa.Schema) -> Schema | None:
    """None too if another program has changed the columns, and kept the note."""
    with contextlib.suppress(ValueError, TypeError):
        schema = typed_json.parse((layout.metadata or {}).get(_OUR_NOTE, b""), Schema)
        return schema if _fits(schema, layout) else None
    return None


@dataclass(frozen=True)
class _GroupIndex:
    shard: ShardFile
    footer: pq.FileMetaData
    firsts: NDArray[np.int64]
    key: uuid.UUID = field(default_factory=uuid.uuid4)

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def record(self, number: int, read: ReadBytes) -> bytes | Fault:
        group = int(np.searchsorted(self.firsts, number, "right")) - 1
        chunk = _kept((self.key, group), lambda: self._group(group, read))
        row = number - self.firsts[group]
        found: bytes | Fault = chunk.records[row].as_py() if row < len(chunk) else chunk.faults[0]
        return found

    def _group(self, group: int, read: ReadBytes) -> Chunk:
        """With one request, and for no other group's bytes."""
        about = self.footer.row_group(group)
        columns = [about.column(number) for number in range(about.num_columns)]
        starts = [
            min(filter(None, (c.dictionary_page_offset, c.data_page_offset)), default=0)
            for c in columns
        ]
        ends = [start + c.total_compressed_size for start, c in zip(starts, columns, strict=True)]
        first, last = np.clip([min(starts), max(ends)], 0, self.shard.size).tolist()
        held = read(first, max(0, last - first))

        def fetch(start: int, size: int) -> bytes:
            return held[start - first : start - first + size].ljust(size, b"\0")

        with io.BufferedReader(RangeReader(self.shard.path, self.shard.size, fetch)) as stream:
            file = _File(self.shard, RowGroupReader(stream, self.footer))
            file.firsts = self.firsts
            return joined(self.shard, list(file.chunks(group)))


_recent: dict[object, Chunk] = {}


def _kept(key: object, make: Callable[[], Chunk]) -> Chunk:
    """Each step is one operation on a dict, so threads need no lock that a fork could inherit."""
    if (chunk := _recent.get(key)) is None:
        chunk = make()
        size = chunk.records.nbytes
        for old, kept in reversed(_recent.copy().items()):
            if (size := size + kept.records.nbytes) > _KEPT_BYTES:
                _recent.pop(old, None)
        _recent[key] = chunk
    return chunk


CONTAINER = Parquet()
