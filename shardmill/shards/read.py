"""Reading a shard, a range of it or a few of its records, in any container."""

from collections.abc import Iterator, Mapping

from shardmill.messages import counted
from shardmill.shards.containers import container
from shardmill.shards.containers.base import chunk_of, joined
from shardmill.shards.model import Chunk, Compression, Fault, ShardFile, ShardRange

CHUNK_BYTES = 4 * 2**20


def compression_of(shard: ShardFile) -> Compression:
    return container(shard.container).compression(shard)


def read_shard(shard: ShardFile) -> Iterator[Chunk]:
    return read_range(_whole(shard))


def _whole(shard: ShardFile) -> ShardRange:
    return ShardRange(shard, compression_of(shard), 0, shard.size, 0)


def read_range(shard_range: ShardRange) -> Iterator[Chunk]:
    """At least one chunk, so that faults and empty splits arrive."""
    shard, records = shard_range.shard, shard_range.first_record
    pieces: list[Chunk] = []
    size, is_damaged = 0, False
    for piece in container(shard.container).read(shard_range):
        if size >= CHUNK_BYTES * shard_range.scale and len(piece):
            yield joined(shard, pieces)
            pieces, size = [], 0
        pieces.append(piece)
        size += piece.records.nbytes + piece.offsets.nbytes
        records, is_damaged = records + len(piece), is_damaged or bool(piece.faults)
    # One cause gets one fault: damage explains a wrong hash or count.
    if shard_range.is_last and not is_damaged:
        pieces.append(chunk_of(shard, faults=_faults_of_whole(shard_range, records)))
    yield joined(shard, pieces)


def _faults_of_whole(shard_range: ShardRange, records: int) -> list[Fault]:
    shard, listed = shard_range.shard, shard_range.shard.listed
    if not shard.size:
        return [Fault("truncated_shard", shard.name, "the file is empty", 0, 0)]
    if listed is None or records == listed.records:
        return list(shard_range.faults)
    count = f"{counted(records, 'record')}, and the manifest says {listed.records:,}"
    if records < listed.records and shard.size < listed.bytes:
        end = shard.size if shard_range.compression == "none" else None
        return [Fault("truncated_shard", shard.name, f"the file ends after {count}", records, end)]
    return [Fault("manifest_mismatch", shard.name, f"it has {count}")]


def fetch_records(shard: ShardFile, offsets: Mapping[int, int]) -> Iterator[Chunk]:
    """A chunk for each record. `offsets` are by record number. Damaged records are left out."""
    return container(shard.container).fetch(shard, offsets)


def first_records(shard: ShardFile, count: int) -> Chunk:
    """The first whole records, and the damage before the last of them."""
    pieces, found = [], 0
    for piece in container(shard.container).read(_whole(shard)) if count else ():
        pieces.append(piece)
        if (found := found + len(piece)) >= count:
            break
    chunk = joined(shard, pieces)
    numbers, offsets = chunk.numbers[:count], chunk.offsets[:count]
    faults = [f for f in chunk.faults if found < count or (f.record or 0) < numbers[-1]]
    return chunk_of(shard, chunk.records[:count].to_pylist(), numbers, offsets, faults)
