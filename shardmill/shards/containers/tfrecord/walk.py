"""Stepping from record to record. Each step depends only on where it starts, so a walk that
begins at any record meets the same records as one from the top."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import google_crc32c
import numpy as np

from shardmill.records.framing import mask
from shardmill.shards.containers.base import chunk_of
from shardmill.shards.containers.tfrecord.content import Content
from shardmill.shards.containers.tfrecord.headers import FOOTER, FRAME, HEADER, length_in
from shardmill.shards.containers.tfrecord.recovery import WRONG_DATA, Damage, diagnose, payload_at
from shardmill.shards.model import Chunk, Fault, ShardFile

# Blocks start small, and again after damage, so that little is read twice or for nothing.
_FIRST_BLOCK = 2**14
_LARGEST_BLOCK = 2**20


@dataclass(frozen=True)
class Run:
    """Neighbouring records with sound headers, or one record that stands alone."""

    first: int  # Its number.
    bounds: Sequence[int]  # Where each starts, and the last one ends.
    block: bytes = b""  # From the first one's start. Their data is not yet checked.
    alone: bytes | Damage | None = None  # Its checked data, or what is wrong.

    @property
    def next_number(self) -> int:
        return self.first + len(self.bounds) - 1


def walk(content: Content, start: int = 0, number: int = 0, stop: int = -1) -> Iterator[Run]:
    size = _FIRST_BLOCK
    while start != stop and (block := content.read(start, size)):
        bounds = _bounds(block, start, stop)
        if len(bounds) > 1:
            run = Run(number, bounds, block)
        elif (payload := payload_at(content, start)) is not None:
            run = Run(number, (start, start + FRAME + len(payload)), alone=payload)
        else:
            damage = diagnose(content, start)
            run, size = Run(number, (start, max(damage.end, start + 1)), alone=damage), 0
        yield run
        start, number = run.bounds[-1], run.next_number
        size = min(max(2 * size, _FIRST_BLOCK), _LARGEST_BLOCK)


def _bounds(block: bytes, start: int, stop: int) -> list[int]:
    """Where sound headers follow each other. This is the one loop that every record costs."""
    steps: dict[bytes, int] = {}
    bounds, place = [], 0
    last = stop - start if stop > start else len(block)
    while place <= last:
        header = block[place : place + HEADER]
        step = steps.get(header)
        if step is None:
            if (length := length_in(header)) is None:
                break
            step = steps[header] = length + FRAME
        bounds.append(start + place)
        place += step
    return bounds


def checked(shard: ShardFile, run: Run) -> Chunk:
    if isinstance(run.alone, Damage):
        fault = Fault(run.alone.code, shard.name, run.alone.cause, run.first, run.bounds[0])
        return chunk_of(shard, faults=[fault])
    if run.alone is not None:
        return chunk_of(shard, [run.alone], [run.first], run.bounds[:1])
    bounds = np.array(run.bounds, np.int64)
    offsets, block = bounds[:-1], run.block
    starts, ends = offsets - bounds[0] + HEADER, bounds[1:] - bounds[0] - FOOTER
    payloads = [block[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
    found = mask(np.fromiter(map(google_crc32c.value, payloads), np.uint32, len(payloads)))
    is_sound = found == np.ndarray(len(block) - 3, "<u4", block, strides=(1,))[ends]
    numbers = np.arange(run.first, run.next_number)
    faults = [
        Fault("damaged_record", shard.name, WRONG_DATA, int(numbers[row]), int(offsets[row]))
        for row in np.flatnonzero(~is_sound)
    ]
    if faults:
        payloads = [payloads[row] for row in np.flatnonzero(is_sound)]
    return chunk_of(shard, payloads, numbers[is_sound], offsets[is_sound], faults)
