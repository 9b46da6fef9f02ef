"""Reading a shard, a range of it or a few of its records, with every checksum checked."""

from collections.abc import Iterator, Mapping

from shardmill.messages import counted
from shardmill.shards.content import open_content, sniff
from shardmill.shards.model import Chunk, Fault, ShardFile, ShardRange
from shardmill.shards.recovery import payload_at
from shardmill.shards.walk import checked, chunk_of, joined, walk

CHUNK_BYTES = 4 * 2**20


def read_shard(shard: ShardFile) -> Iterator[Chunk]:
    return read_range(ShardRange(shard, sniff(shard), 0, shard.size, 0))


def read_range(shard_range: ShardRange) -> Iterator[Chunk]:
    """At least one chunk, so that faults and empty splits arrive."""
    shard, is_last = shard_range.shard, shard_range.stop >= shard_range.shard.size
    pieces: list[Chunk] = []
    number, end, given = shard_range.first_record, shard_range.start, shard_range.start
    latest: Fault | None = None
    with open_content(shard, shard_range.compression) as content:
        for run in walk(content, shard_range.start, number, -1 if is_last else shard_range.stop):
            if end - given >= CHUNK_BYTES * shard_range.scale:
                yield joined(shard, pieces)
                pieces, given = [], end
            pieces.append(checked(shard, run))
            latest = pieces[-1].faults[-1] if pieces[-1].faults else latest
            number, end = run.next_number, run.bounds[-1]
    # One cause gets one fault: damage explains a wrong trailer, hash or count.
    faults = []
    if content.flaw and not (latest and (content.lost_nothing or latest.record == number - 1)):
        place = (None, None) if content.lost_nothing else (number, end)
        faults = [Fault(content.flaw[0], shard.name, content.flaw[1], *place)]
    elif is_last and not latest:
        faults = _faults_of_whole(shard_range, number, end)
    yield joined(shard, [*pieces, chunk_of(shard, faults=faults)])


def _faults_of_whole(shard_range: ShardRange, records: int, end: int) -> list[Fault]:
    shard, listed = shard_range.shard, shard_range.shard.listed
    if not shard.size:
        return [Fault("truncated_shard", shard.name, "the file is empty", 0, 0)]
    if listed is None or records == listed.records:
        return list(shard_range.faults)
    count = f"{counted(records, 'record')}, and the manifest says {listed.records:,}"
    if records < listed.records and shard.size < listed.bytes:
        return [Fault("truncated_shard", shard.name, f"the file ends after {count}", records, end)]
    return [Fault("manifest_mismatch", shard.name, f"it has {count}")]


def fetch_records(shard: ShardFile, offsets: Mapping[int, int]) -> Iterator[Chunk]:
    """A chunk for each record. `offsets` are by record number. Damaged records are left out."""
    with open_content(shard, sniff(shard)) as content:
        for number, offset in sorted(offsets.items()):
            if (payload := payload_at(content, offset)) is not None:
                yield chunk_of(shard, [payload], [number], [offset])


def first_records(shard: ShardFile, count: int) -> Chunk:
    """The first whole records, and the damage before the last of them."""
    pieces, found = [], 0
    with open_content(shard, sniff(shard)) as content:
        runs = walk(content)
        while found < count and (run := next(runs, None)):
            pieces.append(checked(shard, run))
            found += len(pieces[-1])
    chunk = joined(shard, pieces)
    numbers, offsets = chunk.numbers[:count], chunk.offsets[:count]
    faults = [f for f in chunk.faults if found < count or (f.record or 0) < numbers[-1]]
    return chunk_of(shard, chunk.records[:count].to_pylist(), numbers, offsets, faults)
