"""Writing one shard, by merging its slices a bounded window at a time."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from shardmill import storage
from shardmill.output.parts import Slice, in_order, pieces_of, read_exactly
from shardmill.output.sharding import Span
from shardmill.output.sidecars import Sidecar, Window
from shardmill.records import binary
from shardmill.records.schema import Schema
from shardmill.shards import names
from shardmill.shards.containers import container
from shardmill.shards.containers.base import Target
from shardmill.shards.manifest import Shard
from shardmill.shards.origins import Origins

WINDOW_BYTES = 4 * 2**20


@dataclass(frozen=True)
class ShardPlan:
    name: str
    slices: Sequence[tuple[Span, Slice]]
    schema: Schema = field(default_factory=Schema)


def write_shard(
    plan: ShardPlan,
    write: Callable[[bytes | memoryview], object],
    sidecars: Collection[Sidecar] = (),
) -> Shard:
    """Hands the shard's bytes to `write`, and gives its entry in the manifest."""
    digest, count, size = hashlib.sha256(), 0, 0

    def framed() -> Iterator[pa.Array]:
        nonlocal count
        by_span: dict[Span, list[Slice]] = {}
        for span, piece in plan.slices:
            by_span.setdefault(span, []).append(piece)
        offset = 0
        for span in sorted(by_span, key=lambda span: span.number):
            for records, about in _windows(span, by_span[span]):
                ends = offset + np.cumsum(binary.sizes_of(records))
                for sidecar in sidecars:
                    sidecar.add(ends, about)
                count += len(records)
                offset += len(binary.contents(records))
                yield records

    writer = container(names.container_of(plan.name))
    for chunk in writer.write(framed(), Target(plan.name, plan.schema)):
        digest.update(chunk)
        size += len(chunk)
        write(chunk)
    return Shard(plan.name, count, size, digest.hexdigest())


def _windows(span: Span, slices: list[Slice]) -> Iterator[tuple[pa.Array, Window]]:
    """The span's framed records in order, a window at a time, with what is known of them."""
    place = slices[0].path
    index = np.concatenate(list(storage.overlapped(place, Slice.read_index, slices)))
    sizes = index["size"].astype(np.int64)
    starts = np.cumsum(sizes) - sizes
    firsts = np.cumsum([0] + [piece.records for piece in slices])
    order = in_order(index)[span.skip : span.skip + span.take]
    window_of = (np.cumsum(sizes[order]) - sizes[order]) // WINDOW_BYTES
    # Every window is read into the same memory, and is copied out of it in its new order.
    buffer = np.empty(WINDOW_BYTES + sizes.max(), np.uint8).data
    for rows in np.split(order, np.flatnonzero(np.diff(window_of)) + 1):
        # Parts are sorted too, so a window takes one run of bytes from each.
        as_stored = np.argsort(rows)
        stored = rows[as_stored]
        edges = np.searchsorted(stored, firsts)
        ranges = []
        for number in np.flatnonzero(np.diff(edges)):
            first, last = stored[edges[number]], stored[edges[number + 1] - 1]
            offset = slices[number].data_offset + starts[first] - starts[firsts[number]]
            size = starts[last] + sizes[last] - starts[first]
            ranges.append((slices[number].path, int(offset), int(size)))
        data, at = buffer[: sizes[rows].sum()], 0
        for run in storage.overlapped(place, lambda where: read_exactly(*where), ranges):
            data[at : at + len(run)] = run
            at += len(run)
        places = np.empty_like(as_stored)
        places[as_stored] = np.arange(len(rows))
        pieces, entries = pieces_of(data, index.take(stored)), index.take(rows)
        cache_entries = pieces.take(3 * places + 1) if entries["cache_entry"].any() else None
        origins = Origins(entries["key"], pieces.take(3 * places + 2))
        yield pieces.take(3 * places), Window(entries["checksum"], origins, cache_entries)
