"""ArrayRecord: Riegeli's chunks of records, and a footer that says where each one starts."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

from shardmill.records import framing
from shardmill.shards.containers.base import Container, Cut, Index, ReadBytes, Target, chunk_of
from shardmill.shards.model import Chunk, Fault, ShardFile, ShardRange

_WRITING = "group_size:1,uncompressed,max_parallelism:1"


@dataclass(frozen=True)
class _Index:
    path: str
    count: int

    def __len__(self) -> int:
        return self.count

    def record(self, number: int, read: ReadBytes) -> bytes | Fault:
        with contextlib.closing(ArrayRecordReader(self.path)) as reader:
            return bytes(reader.read([number])[0])


class ArrayRecord(Container):
    def write(self, framed: Iterable[pa.Array], target: Target) -> Iterator[bytes]:
        with tempfile.NamedTemporaryFile(prefix="shardmill-") as file:
            with contextlib.closing(ArrayRecordWriter(file.name, _WRITING)) as writer:
                for records in framed:
                    for record in framing.unframed(records).to_pylist():
                        writer.write(record)
            yield from iter(lambda: file.read(2**22), b"")

    def cuts(self, shard: ShardFile) -> Iterator[Cut]:
        yield from ()

    def read(self, shard_range: ShardRange) -> Iterator[Chunk]:
        shard = shard_range.shard
        with contextlib.closing(ArrayRecordReader(shard.path)) as reader:
            for start in range(0, count := reader.num_records(), 64):
                numbers = range(start, min(start + 64, count))
                yield chunk_of(shard, reader.read(list(numbers)), numbers, [-1] * len(numbers))

    def fetch(self, shard: ShardFile, offsets: Mapping[int, int]) -> Iterator[Chunk]:
        with contextlib.closing(ArrayRecordReader(shard.path)) as reader:
            for number in sorted(offsets):
                yield chunk_of(shard, reader.read([number]), [number], [-1])

    def index(self, shard: ShardFile, side_files: Mapping[str, str]) -> Index:
        with contextlib.closing(ArrayRecordReader(shard.path)) as reader:
            return _Index(shard.path, reader.num_records())


CONTAINER = ArrayRecord()
