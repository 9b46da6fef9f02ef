"""Cutting a shard into ranges that workers can read side by side."""

from collections.abc import Iterator

from shardmill.shards.content import open_content, sha256_of, sniff
from shardmill.shards.model import Fault, ShardFile, ShardRange
from shardmill.shards.walk import walk

RANGE_BYTES = 8 * 2**20


def scan_shard(shard: ShardFile) -> Iterator[ShardRange]:
    """At least one. The last carries any disagreement with the manifest's size and hash."""
    compression, start, number = sniff(shard), 0, 0
    if compression == "none" and shard.size > RANGE_BYTES:
        with open_content(shard, compression) as content:
            for run in walk(content):
                end = run.bounds[-1]
                if start + RANGE_BYTES <= end < shard.size:
                    yield ShardRange(shard, compression, start, end, number)
                    start, number = end, run.next_number
                if start + RANGE_BYTES >= shard.size:
                    break
    faults = tuple(Fault("manifest_mismatch", shard.name, cause) for cause in _differences(shard))
    yield ShardRange(shard, compression, start, shard.size, number, faults)


def _differences(shard: ShardFile) -> Iterator[str]:
    if shard.listed is None:
        return
    if shard.size != shard.listed.bytes:
        yield f"it has {shard.size:,} bytes, and the manifest says {shard.listed.bytes:,}"
    elif sha256_of(shard.path) != shard.listed.sha256:
        yield "its SHA-256 isn't the manifest's"
