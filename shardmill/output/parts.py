"""Parts: the sorted, staged files that shards are merged from.

Records reach their shard through parts, and never through Beam's shuffle, which the local runner
holds in memory. A part is a header (its splits and their sizes), an index entry for each record,
and then the framed records, all sorted by split and rank. A record is followed by an image's
cache entry, and by its origin's file. Last comes a catalog, by which a later run can use an
unpublished part.
"""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill import storage
from shardmill.output import lists
from shardmill.output.destination import Destination
from shardmill.output.image_formats import note_formats
from shardmill.output.sample_rates import check_rates
from shardmill.output.tally import BUCKET_BITS, Tally, buckets_of
from shardmill.records import binary, framing
from shardmill.records.batch import Batch, rows_by_value
from shardmill.records.hashing import Hashes, reseed
from shardmill.shards.origins import Origins
from shardmill.steps import catalog

PART_BYTES = 16 * 2**20
_ENTRY_BYTES = 400  # Of a line of a list, roughly, in memory.

INDEX = np.dtype(
    [
        ("rank", "<u8"),
        ("key", "<u8"),  # Of its id.
        ("checksum", "<u4"),
        ("size", "<u4"),  # With the two that follow.
        ("cache_entry", "<u4"),
        ("file", "<u4"),
    ]
)
Index = NDArray[Any]


def in_order(index: Index) -> NDArray[np.intp]:
    """By rank. The checksum settles a tie, so the order never depends on who staged what."""
    order = np.argsort(index["rank"])
    ranks = index["rank"][order]
    is_tied = (ranks[1:] == ranks[:-1]).any()
    return np.lexsort((index["checksum"], index["rank"])) if is_tied else order


@dataclass(frozen=True)
class Slice:
    """Neighbouring records of one part."""

    path: str
    records: int
    index_offset: int
    data_offset: int

    def read_index(self) -> Index:
        size = self.records * INDEX.itemsize
        return np.frombuffer(read_exactly(self.path, self.index_offset, size), INDEX)


class PartBuffer:
    """Collects batches until they are worth a file."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._records: dict[str, list[pa.Array]] = {}
        self._indexes: dict[str, list[Index]] = {}
        self._lists: dict[str, list[lists.Entry]] = {}
        self._unfit: list[bytes] = []  # The cache entries of rejected images.
        self._tally = Tally()
        self._size = 0

    @property
    def is_full(self) -> bool:
        return self._size >= PART_BYTES

    def add(self, batch: Batch) -> None:
        self._tally.add(batch, bool(self._destination.options.group_by))
        check_rates(self._tally.notes)  # Publishing would refuse too, but only after all the work.
        self._unfit += (r.cache_entry for r in batch.rejections if r.cache_entry)
        for name, entries in lists.entries_of(batch).items():
            self._lists.setdefault(name, []).extend(entries)
            self._size += _ENTRY_BYTES * len(entries)
        if not len(batch):
            return
        self._tally.notes.update(note_formats(batch))
        index, origins = np.zeros(len(batch), INDEX), Origins.of(batch.origin)
        after = [origins.files]
        if batch.origin["cache_entry"].null_count < len(batch):
            after.insert(0, batch.origin["cache_entry"].cast(pa.large_binary()))
            index["cache_entry"] = binary.sizes_of(after[0])
        records, index["checksum"] = framing.frame(batch.examples, *after)
        index["rank"], index["key"] = self._ranks(batch), origins.keys
        index["file"] = binary.sizes_of(origins.files)
        index["size"] = binary.sizes_of(records)
        self._size += records.nbytes + index.nbytes
        for split, rows in rows_by_value(batch.origin["split"]):
            chosen = records if len(rows) == len(batch) else records.take(rows)
            self._records.setdefault(split, []).append(chosen)
            self._indexes.setdefault(split, []).append(index.take(rows))

    def write(self) -> tuple[str | None, Tally]:
        """Stage what was collected. Gives the part's path, if there were records, and its tally."""
        for name, entries in self._lists.items():
            if entries:
                self._tally.lists[name] = [self._destination.fresh_path("list")]
                lists.write(self._tally.lists[name][0], entries)
        if unfit := catalog.pack((0, entry) for entry in self._unfit):
            self._tally.reject_catalogs.append(self._destination.fresh_path("catalog"))
            storage.write(self._tally.reject_catalogs[-1], [unfit])
        for split in self._tally.splits.values():
            split.members.spill(self._destination.fresh_path)
            split.groups.spill(self._destination.fresh_path)
        if not self._records:
            return None, self._tally
        path = self._destination.fresh_path("part")
        storage.write(path, self._chunks(unfit))
        return path, self._tally

    def _ranks(self, batch: Batch) -> Hashes:
        options = self._destination.options
        if options.shuffle:
            return reseed(batch.origin["identity"].to_numpy(), b"order", options.seed)
        ranks: Hashes = batch.origin["position"].to_numpy()
        return ranks

    def _chunks(self, unfit: bytes) -> Iterator[bytes | memoryview]:
        indexes = {split: np.concatenate(pieces) for split, pieces in self._indexes.items()}
        orders = {split: in_order(index) for split, index in indexes.items()}
        header = json.dumps({split: len(index) for split, index in indexes.items()}).encode()
        yield struct.pack("<I", len(header)) + header
        for split, index in indexes.items():
            tally = self._tally.split(split)
            tally.bytes = int(_framed_sizes(index).sum())
            tally.histogram += np.bincount(buckets_of(index["rank"]), minlength=2**BUCKET_BITS)
            yield index.take(orders[split]).tobytes()
        offset = 4 + len(header) + sum(index.nbytes for index in indexes.values())
        catalogs = []
        for split, order in orders.items():
            records = self._records.pop(split)
            # A piece at a time, so that the sorted copy never doubles the buffer.
            for rows in np.array_split(order, 8):
                data, index = binary.contents(binary.take(records, rows)), indexes[split].take(rows)
                if index["cache_entry"].any():
                    starts = offset + np.cumsum(index["size"], dtype=np.int64) - index["size"]
                    ends = starts + _framed_sizes(index)
                    marks = pieces_of(data, index).take(3 * np.arange(len(rows)) + 1)
                    catalogs.append(catalog.pack_marked(ends, marks))
                offset += len(data)
                yield data
        yield catalog.as_tail(b"".join([*catalogs, unfit]))


def _framed_sizes(index: Index) -> NDArray[np.uint32]:
    return np.asarray(index["size"] - index["cache_entry"] - index["file"])


def pieces_of(data: Any, index: Index) -> pa.Array:
    """Three for each record: itself as framed, its cache entry, and its origin's file."""
    sizes = np.column_stack([_framed_sizes(index), index["cache_entry"], index["file"]])
    return binary.from_sizes(data, sizes.reshape(-1))


def read_part(path: str) -> Iterator[tuple[str, Slice, Index]]:
    """Each split of a part: where its records are, and their index."""
    (header_size,) = struct.unpack("<I", read_exactly(path, 0, 4))
    counts: dict[str, int] = json.loads(read_exactly(path, 4, header_size))
    index_offset = 4 + header_size
    data_offset = index_offset + sum(counts.values()) * INDEX.itemsize
    for split, records in counts.items():
        whole = Slice(path, records, index_offset, data_offset)
        index = whole.read_index()
        yield split, whole, index
        index_offset += index.nbytes
        data_offset += int(index["size"].sum())


def read_exactly(path: str, start: int, size: int) -> bytes:
    data = storage.read(path, start, size)
    if len(data) != size:
        raise OSError(0, "this staged file is shorter than when it was written", path)
    return data
