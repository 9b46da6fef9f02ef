"""Cutting a shard into ranges that workers can read side by side."""

import contextlib
from collections.abc import Iterator

from shardmill import storage
from shardmill.shards.containers import container
from shardmill.shards.model import Fault, ShardFile, ShardRange
from shardmill.shards.read import CHUNK_BYTES, compression_of, first_records

RANGE_BYTES = 8 * 2**20
_USUAL_FEATURES = 200
_LARGEST_SCALE = 10  # It bounds a worker's memory.


def scan_shard(shard: ShardFile) -> Iterator[ShardRange]:
    """At least one. The last carries any disagreement with the manifest's size and hash."""
    compression, start, number = compression_of(shard), 0, 0
    scale = _scale(shard)
    size = max(RANGE_BYTES, CHUNK_BYTES * scale) if scale > 1 else RANGE_BYTES
    if compression == "none" and shard.size > size:
        for end, later in container(shard.container).cuts(shard):
            if start + size <= end < shard.size:
                yield ShardRange(shard, compression, start, end, number, (), scale)
                start, number = end, later
            if start + size >= shard.size:
                break
    faults = tuple(Fault("manifest_mismatch", shard.name, cause) for cause in _differences(shard))
    yield ShardRange(shard, compression, start, shard.size, number, faults, scale)


def _scale(shard: ShardFile) -> int:
    """A chunk costs some time for each feature, so wider records must not mean fewer of them."""
    from google.protobuf.message import DecodeError

    from shardmill.shards import messages

    if shard.size < CHUNK_BYTES // _LARGEST_SCALE:  # Unlikely to fill a chunk, even if compressed.
        return 1
    for payload in first_records(shard, 1).records.to_pylist():
        with contextlib.suppress(DecodeError):
            features = len(messages.Sequence.FromString(payload).context.feature)
            return max(1, min(features // _USUAL_FEATURES, _LARGEST_SCALE))
    return 1


def _differences(shard: ShardFile) -> Iterator[str]:
    if shard.listed is None:
        return
    if shard.size != shard.listed.bytes:
        yield f"it has {shard.size:,} bytes, and the manifest says {shard.listed.bytes:,}"
    elif storage.sha256_of(shard.path) != shard.listed.sha256:
        yield "its SHA-256 isn't the manifest's"
