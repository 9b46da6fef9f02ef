"""Which records go to which shard, worked out from a histogram of their ranks."""

import math
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.output.parts import INDEX, Slice, read_part
from shardmill.output.tally import SplitTally, Tally, buckets_of
from shardmill.shards import names

# A shard is merged a span at a time, which bounds the index held in memory however large it is.
SPAN_RECORDS = 2**18
# A span's numbers, a slice's, and then its part's name.
_PACKED_SLICE = struct.Struct("<IHHQIIIQ")


@dataclass(frozen=True)
class Span:
    """Of the records in buckets `first` to `last`, sorted: skip some, then take some."""

    shard: str
    number: int
    first: int
    last: int
    skip: int
    take: int


Sharding = Mapping[str, list[Span]]  # By split, in order.


def plan_spans(tally: Tally, options: ConvertOptions) -> Sharding:
    return {name: list(_spans(name, split, options)) for name, split in tally.splits.items()}


def shard_count(name: str, split: SplitTally, options: ConvertOptions) -> int:
    asked = options.shards.get(name) if isinstance(options.shards, Mapping) else options.shards
    return max(1, min(asked or math.ceil(split.bytes / options.shard_size), split.records))


def slice_part(part: bytes, sharding: Sharding) -> Iterator[tuple[str, tuple[Span, Slice]]]:
    """What one part gives to each span, keyed by the span's shard."""
    path = os.fsdecode(part)
    for split, whole, index in read_part(path) if sharding else ():
        spans, buckets = sharding[split], buckets_of(index["rank"])
        starts = np.searchsorted(buckets, [span.first for span in spans], side="left").tolist()
        stops = np.searchsorted(buckets, [span.last for span in spans], side="right").tolist()
        offsets = np.concatenate([[0], np.cumsum(index["size"], dtype=np.int64)])
        for span, start, stop in zip(spans, starts, stops, strict=True):
            if start < stop:
                index_offset = whole.index_offset + start * INDEX.itemsize
                data_offset = whole.data_offset + int(offsets[start])
                yield span.shard, (span, Slice(path, stop - start, index_offset, data_offset))


def pack_slice(span: Span, piece: Slice) -> bytes:
    """For the shuffle, which carries up to one slice for each record."""
    of_span = span.number, span.first, span.last, span.skip, span.take
    numbers = _PACKED_SLICE.pack(*of_span, piece.records, piece.index_offset, piece.data_offset)
    return numbers + piece.path.rpartition("/")[2].encode()


def unpack_slices(shard: str, packed: Iterable[bytes], staging: str) -> list[tuple[Span, Slice]]:
    """Slices share their spans and paths, since a very large shard has a great many."""
    spans: dict[int, Span] = {}
    paths: dict[bytes, str] = {}
    slices = []
    for data in packed:
        *of_span, records, index_offset, data_offset = _PACKED_SLICE.unpack_from(data)
        span = spans.setdefault(of_span[0], Span(shard, *of_span))
        name = data[_PACKED_SLICE.size :]
        path = paths.setdefault(name, storage.join(staging, name.decode()))
        slices.append((span, Slice(path, records, index_offset, data_offset)))
    return slices


def _spans(name: str, split: SplitTally, options: ConvertOptions) -> Iterator[Span]:
    count = shard_count(name, split, options)
    ends = np.cumsum(split.histogram)
    for index in range(count):
        shard = names.shard_name(name, index, count, options.compression, options.container)
        low, high = (split.records * edge // count for edge in (index, index + 1))
        for number, start in enumerate(range(low, high, SPAN_RECORDS)):
            take = min(SPAN_RECORDS, high - start)
            first, last = np.searchsorted(ends, [start, start + take - 1], side="right").tolist()
            skip = start - int(ends[first] - split.histogram[first])
            yield Span(shard, number, first, last, skip, take)
