"""TFRecord: each record between its length and its checksum, with gzip or zlib around them all."""

import zlib
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from shardmill.records import binary
from shardmill.shards.containers.base import Container, Cut, Index, Target, chunk_of
from shardmill.shards.containers.tfrecord.content import open_content, sniff
from shardmill.shards.containers.tfrecord.index import FrameIndex, find_bounds
from shardmill.shards.containers.tfrecord.recovery import payload_at
from shardmill.shards.containers.tfrecord.walk import checked, walk
from shardmill.shards.model import Chunk, Compression, Fault, ShardFile, ShardRange

_GZIP = 31  # zlib's window bits for a gzip wrapper, whose header holds no name or time.


class TFRecord(Container):
    def write(self, framed: Iterable[pa.Array], target: Target) -> Iterator[bytes | memoryview]:
        chunks = map(binary.contents, framed)
        if target.name.endswith(".gz"):
            compressor = zlib.compressobj(6, zlib.DEFLATED, _GZIP)
            yield from map(compressor.compress, chunks)
            yield compressor.flush()
        else:
            yield from chunks

    def compression(self, shard: ShardFile) -> Compression:
        return sniff(shard)

    def cuts(self, shard: ShardFile) -> Iterator[Cut]:
        with open_content(shard, "none") as content:
            yield from (Cut(run.bounds[-1], run.next_number) for run in walk(content))

    def read(self, shard_range: ShardRange) -> Iterator[Chunk]:
        shard, number, end = shard_range.shard, shard_range.first_record, shard_range.start
        latest: Fault | None = None
        with open_content(shard, shard_range.compression) as content:
            for run in walk(content, end, number, -1 if shard_range.is_last else shard_range.stop):
                yield (chunk := checked(shard, run))
                latest = chunk.faults[-1] if chunk.faults else latest
                number, end = run.next_number, run.bounds[-1]
        # One cause gets one fault: damage explains a wrong trailer.
        if content.flaw and not (latest and (content.lost_nothing or latest.record == number - 1)):
            code, cause = content.flaw
            place = (None, None) if content.lost_nothing else (number, end)
            yield chunk_of(shard, faults=[Fault(code, shard.name, cause, *place)])

    def fetch(self, shard: ShardFile, offsets: Mapping[int, int]) -> Iterator[Chunk]:
        with open_content(shard, sniff(shard)) as content:
            for number, offset in sorted(offsets.items()):
                if (payload := payload_at(content, offset)) is not None:
                    yield chunk_of(shard, [payload], [number], [offset])

    def index(self, shard: ShardFile, side_files: Mapping[str, str]) -> Index:
        return FrameIndex(shard.name, find_bounds(shard, side_files))


CONTAINER = TFRecord()
