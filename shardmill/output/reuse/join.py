"""Matching a source's rows with the catalogs' entries, one partition of the keys at a time.

rows ────── by key ─┐
                    ├─ match ─ by holder ─ recall
catalogs ── by key ─┘
"""

import itertools
import math
import pickle
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shardmill.output.reuse import embedded
from shardmill.records.batch import Batch, concatenate
from shardmill.records.schema import IMAGE_DATA
from shardmill.steps import catalog
from shardmill.steps.cache import KEY_BYTES, CacheEntry
from shardmill.steps.catalog import Holder
from shardmill.steps.media import MediaStep

ROWS_PER_PARTITION = 2**15
STRETCH_BYTES = 16 * 2**20  # How much of a plain holder one worker takes.
_NEW, _NO_ROWS = -1, -2  # In place of a holder's number.

# The rows that one worker recalls or decodes together: a holder's number, and which of its lots.
Lot = tuple[int, int]
_END = struct.Struct("<Q")
_FEWEST_NEW, _MOST_NEW, _LOTS_OF_NEW = 4, 256, 32


def count_partitions(rows: int) -> int:
    return max(1, math.ceil(rows / ROWS_PER_PARTITION))


def partition_rows(
    batches: Iterable[Batch], step: MediaStep, partitions: int
) -> Iterator[tuple[int, bytes]]:
    for batch in concatenate(batches):
        keys = _keys(batch, step)
        for partition, rows in _rows_by(_partition_of(key, partitions) for key in keys):
            yield partition, _squeeze(batch.take(rows))


def pass_through(batch: Batch, partitions: int) -> tuple[int, bytes]:
    """All of a batch but its rows: what was rejected or dropped, the notes and the classes."""
    rest = replace(batch.take([]), rejections=batch.rejections, notes=batch.notes)
    piece = _squeeze(replace(rest, dropped=batch.dropped))
    return zlib.crc32(piece) % partitions, piece


def partition_catalog(number: int, holder: Holder, partitions: int) -> Iterator[tuple[int, bytes]]:
    entries = catalog.read(holder)
    while some := list(itertools.islice(entries, ROWS_PER_PARTITION)):
        for partition, rows in _rows_by(_partition_of(entry, partitions) for _, entry in some):
            yield partition, _squeeze((number, [some[row] for row in rows]))


def match(
    partition: int, pieces: Iterable[bytes], holders: Sequence[Holder], step: MediaStep
) -> Iterator[tuple[Lot, bytes]]:
    """The partition's rows, each with its latest entry if it has one."""
    batches = []
    latest: dict[bytes, tuple[int, int, bytes]] = {}
    for data in pieces:
        piece = _expand(data)
        if not isinstance(piece, Batch):
            number, entries = piece
            for end, cache_entry in entries:
                key, entry = cache_entry[:KEY_BYTES], (number, end, cache_entry[KEY_BYTES:])
                latest[key] = max(latest.get(key, entry), entry)
        elif len(piece):
            batches.append(piece)
        else:
            yield (_NO_ROWS, partition), data
    for batch in concatenate(batches):
        found = [latest.get(key) for key in _keys(batch, step)]
        size = min(max(found.count(None) // _LOTS_OF_NEW, _FEWEST_NEW), _MOST_NEW)
        new = ((partition << 32) + count // size for count in range(len(found)))
        lots = (_lot(e[0], e[1], holders) if e else (_NEW, next(new)) for e in found)
        matched = batch.with_origin(cache_entry=[e and _END.pack(e[1]) + e[2] for e in found])
        for lot, rows in _rows_by(lots):
            yield lot, _squeeze(matched.take(rows))


def open_lot(
    lot: Lot, pieces: Iterable[bytes], holders: Sequence[Holder]
) -> Iterator[tuple[Batch, Holder | None]]:
    number, batches = lot[0], map(_expand, pieces)
    for batch in batches if number == _NO_ROWS else concatenate(batches):
        yield batch, holders[number] if number >= 0 else None


def entries_of(batch: Batch) -> list[tuple[int, CacheEntry]]:
    """Where each matched row's image ends in its holder, and its cache entry without the key."""
    no_key = bytes(KEY_BYTES)
    packed = batch.origin["cache_entry"].to_pylist()
    return [
        (_END.unpack_from(data)[0], CacheEntry.unpack(no_key + data[_END.size :]))
        for data in packed
    ]


def _keys(batch: Batch, step: MediaStep) -> list[bytes]:
    """Worked out on each side of a shuffle, since hashes don't compress."""
    if batch.schema.features["image"] == IMAGE_DATA:
        return step.keys_of(embedded.hashes_of(batch))
    return step.keys_of(batch.fields["path"].to_pylist())


def _lot(number: int, end: int, holders: Sequence[Holder]) -> Lot:
    """A holder that has to be unpacked is read once, from its start."""
    return number, 0 if holders[number].shard else end // STRETCH_BYTES


def _partition_of(key: bytes, partitions: int) -> int:
    return int.from_bytes(key[:4], "little") % partitions


def _rows_by(values: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    rows = defaultdict(list)
    for row, value in enumerate(values):
        rows[value].append(row)
    return ((value, np.array(found)) for value, found in rows.items())


def _squeeze(value: object) -> bytes:
    """The local runner holds a whole shuffle in memory, and paths repeat a great deal."""
    return zlib.compress(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), 1)


def _expand(data: bytes) -> Any:
    return pickle.loads(zlib.decompress(data))
