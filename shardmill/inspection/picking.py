"""The records at some positions of a split, read without the rest where that is possible."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shardmill.shards.dicts import describe_fault
from shardmill.shards.model import Chunk, ShardFile
from shardmill.shards.read import read_shard
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.roles import Roles


@dataclass(frozen=True)
class Picked:
    chunk: DecodedChunk
    indices: list[int]  # Of each row, in its split.


def pick(
    shards: Sequence[ShardFile], start: int, count: int | None, roles: Roles, warnings: list[str]
) -> Iterator[Picked]:
    """A damaged record keeps its position, and is told of in `warnings`."""
    stop = np.iinfo(np.int64).max if count is None else start + count
    before = 0
    for shard in shards if start < stop else ():
        if shard.listed and before + shard.listed.records <= start:
            before += shard.listed.records
            continue
        seen = 0
        for chunk in read_shard(shard):
            for fault in chunk.faults:
                if fault.record is None or start <= before + fault.record < stop:
                    warnings.append(f"{describe_fault(fault)}.")
                if fault.code == "damaged_record" and fault.record is not None:
                    seen = max(seen, fault.record + 1)
            indices = before + chunk.numbers
            if (wanted := (indices >= start) & (indices < stop)).any():
                part = _rows(chunk, int(wanted.argmax()), int(wanted.sum()))
                yield Picked(DecodedChunk.of(part, roles), indices[wanted].tolist())
            seen = max(seen, int(chunk.numbers.max(initial=-1)) + 1)
            if before + seen >= stop:
                return
        before += shard.listed.records if shard.listed else seen


def _rows(chunk: Chunk, first: int, count: int) -> Chunk:
    rows = slice(first, first + count)
    return replace(
        chunk, records=chunk.records[rows], numbers=chunk.numbers[rows], offsets=chunk.offsets[rows]
    )
