"""ArrayRecord: each Example in a chunk of its own, and a footer that says where each one starts."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from shardmill import storage
from shardmill.records import framing
from shardmill.shards.containers.arrayrecord.excerpt import written
from shardmill.shards.containers.arrayrecord.index import LocalIndex
from shardmill.shards.containers.arrayrecord.layout import Layout, find_layout
from shardmill.shards.containers.base import (
    Container,
    Cut,
    Index,
    ReadBytes,
    Target,
    check_count,
    chunk_of,
)
from shardmill.shards.dicts import refuse_damage
from shardmill.shards.model import Chunk, ShardFile, ShardRange

_RUN_BYTES = 2**20


class ArrayRecord(Container):
    def write(self, framed: Iterable[pa.Array], target: Target) -> Iterator[bytes]:
        batches = (framing.unframed(batch).to_numpy(zero_copy_only=False) for batch in framed)
        with written(itertools.chain.from_iterable(batches), group_size=1) as file:
            yield from iter(lambda: file.read(_RUN_BYTES), b"")

    def cuts(self, shard: ShardFile) -> Iterator[Cut]:
        layout = _layout(shard)
        return map(Cut, map(int, layout.bounds[1:-1]), map(int, layout.firsts[1:-1]))

    def read(self, shard_range: ShardRange) -> Iterator[Chunk]:
        shard, layout = shard_range.shard, _layout(shard_range.shard)
        chunk, end = layout.bounds[:-1].searchsorted([shard_range.start, shard_range.stop]).tolist()
        size = 1
        with _opened(shard) as read:
            while chunk < end:
                stop = min(layout.run_end(chunk, size), end)
                records, first = layout.records(chunk, stop, read), int(layout.firsts[chunk])
                yield _chunk(shard, layout, records, range(first, first + len(records)))
                chunk, size = layout.chunk_with(first + len(records)), min(64 * size, _RUN_BYTES)
                if chunk < stop:  # Runs start small again, so that little is copied for nothing.
                    yield chunk_of(shard, faults=[layout.damage(chunk)])
                    chunk, size = chunk + 1, 1
        if layout.fault and shard_range.is_last and shard.size:
            yield chunk_of(shard, faults=[layout.fault])

    def fetch(self, shard: ShardFile, offsets: Mapping[int, int]) -> Iterator[Chunk]:
        layout = _layout(shard)
        numbers = sorted(number for number in offsets if number < len(layout))
        with _opened(shard) as read:
            for chunk, wanted in itertools.groupby(numbers, layout.chunk_with):
                records = layout.records(chunk, chunk + 1, read)
                for number in wanted if records else ():
                    record = records[number - layout.firsts[chunk]]
                    yield _chunk(shard, layout, [record], range(number, number + 1))

    def index(self, shard: ShardFile, side_files: Mapping[str, str]) -> Index:
        layout = _layout(shard)
        if layout.fault:
            refuse_damage(chunk_of(shard, faults=[layout.fault]))
        check_count(shard, len(layout))
        return layout if storage.is_remote(shard.path) else LocalIndex(shard.path, layout)


def _chunk(shard: ShardFile, layout: Layout, records: list[bytes], rows: range) -> Chunk:
    """Records that share a chunk have no place of their own."""
    numbers = np.arange(rows.start, rows.stop)
    is_grouped = len(layout.firsts) <= len(layout)
    offsets = np.full(len(numbers), -1) if is_grouped else layout.bounds[numbers]
    return chunk_of(shard, records, numbers, offsets)


def _layout(shard: ShardFile) -> Layout:
    folder, _, name = shard.path.rpartition("/")
    return _layout_at(shard, storage.describe(folder, name).stamp)


@functools.lru_cache(maxsize=8)  # Or each of a shard's ranges would decode the whole footer.
def _layout_at(shard: ShardFile, stamp: str) -> Layout:
    with _opened(shard) as read:
        return find_layout(shard.name, shard.size, read)


@contextlib.contextmanager
def _opened(shard: ShardFile) -> Iterator[ReadBytes]:
    with storage.open_file(shard.path) as file:

        def read(start: int, size: int) -> bytes:
            with storage.naming(shard.path):
                file.seek(start)
                return file.read(size)

        yield read


CONTAINER = ArrayRecord()
