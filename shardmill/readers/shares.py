"""Which records of which shards a host reads."""

from dataclasses import dataclass, replace

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.messages import counted
from shardmill.readers.dataset import OpenSplit
from shardmill.shards.model import ShardFile, ShardRange


@dataclass(frozen=True)
class Piece:
    """Records that follow one another in a shard, and a range of the file that holds them all."""

    within: ShardRange
    skipped: int = 0  # The range's records before the piece.
    records: int | None = None  # None for all the rest.

    @property
    def shard(self) -> ShardFile:
        return self.within.shard


@dataclass(frozen=True)
class Share:
    pieces: tuple[Piece, ...]
    held: int | None  # The records in the pieces. None where they weren't counted.
    records: int | None  # In an epoch: as many, or one fewer.


def everything(split: OpenSplit) -> Share:
    pieces = (
        Piece(ShardRange(shard, compression, 0, shard.size, 0))
        for shard, compression in zip(split.shards, split.compressions, strict=True)
    )
    return Share(tuple(pieces), split.records, split.records)


def share_of(split: OpenSplit, rank: int, world_size: int, shuffle: bool) -> Share:
    """One stretch of the split, the same in every epoch, so hosts need not agree on a seed.

    Where it is a record longer than another host's, the shuffle chooses which to leave out.
    """
    counts = list(storage.overlapped(next(iter(split.paths), ""), count_records, split.shards))
    total = sum(counts)
    if total < world_size:
        raise UsageError(
            f"{split.name} has {counted(total, 'record')}, too few for {world_size:,} hosts."
        )
    records = total // world_size
    first = total * rank // world_size
    stop = total * (rank + 1) // world_size if shuffle else first + records
    pieces, before = [], 0
    for whole, count in zip(everything(split).pieces, counts, strict=True):
        own = range(max(first - before, 0), min(stop - before, count))
        if own:
            pieces.append(whole if len(own) == count else _part(split, whole.within, own))
        before += count
    return Share(tuple(pieces), stop - first, records)


def count_records(shard: ShardFile) -> int:
    if shard.listed:
        return shard.listed.records
    # Late, as these load Arrow, which shards with a manifest can do without.
    from shardmill.shards.containers import container
    from shardmill.shards.dicts import refuse_damage
    from shardmill.shards.read import compression_of, read_shard

    if not shard.size:
        return 0
    if compression_of(shard) == "none":
        return len(container(shard.container).index(shard, {}))
    count = 0
    for chunk in read_shard(shard):
        refuse_damage(chunk)
        count += len(chunk)
    return count


def _part(split: OpenSplit, whole: ShardRange, own: range) -> Piece:
    within = _narrowed(split, whole, own) if whole.compression == "none" else whole
    return Piece(within, own.start - within.first_record, len(own))


def _narrowed(split: OpenSplit, whole: ShardRange, own: range) -> ShardRange:
    from shardmill.shards.containers import container
    from shardmill.shards.containers.tfrecord.index import find_bounds

    shard, found = whole.shard, whole
    if shard.container == "tfrecord":  # Its cuts take a reading of the shard, and an index doesn't.
        origin = split.origins.get(shard.path)
        bounds = find_bounds(shard, (origin.manifest.side_files if origin else None) or {})
        return ShardRange(shard, "none", int(bounds[own.start]), int(bounds[own.stop]), own.start)
    for offset, record in container(shard.container).cuts(shard):
        if record <= own.start:
            found = replace(found, start=offset, first_record=record)
        elif record >= own.stop and offset < shard.size:
            return replace(found, stop=offset)
    return found
