"""A catalog lists cache entries, each with the place of its image in a shard or a staged part.

It is gzip, so damage shows and catalogs can be joined end to end. One that can't be read is empty.
"""

import gzip
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import deflate
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill import storage
from shardmill.records import binary
from shardmill.shards.model import ShardFile

_ENTRY = struct.Struct("<QI")  # Where the image ends among framed Examples; the entry's size.
_FOOTER = struct.Struct("<Q")  # The size of the catalog with which a part ends.
_MARK = np.dtype("<u4")  # How many bytes of its record follow the image.


class Holder(NamedTuple):
    """A file of stored images. Its catalog is at `catalog`, or else at its own end."""

    path: str
    catalog: str | None = None
    shard: ShardFile | None = None  # Where the file isn't the framed Examples that places count in.


def marked(cache_entries: pa.Array, bytes_after: NDArray[np.int64]) -> pa.Array:
    """Cache entries as they travel beside their records, whose own places aren't known yet."""
    marks = binary.from_rows(bytes_after.astype(_MARK))
    return binary.join([marks, cache_entries.cast(pa.large_binary())])


def pack_marked(ends: NDArray[np.int64], marks: pa.Array) -> bytes:
    """For the records that end at `ends`. One with an empty mark has no entry."""
    marks = marks.cast(pa.large_binary()).fill_null(b"")
    rows = np.flatnonzero(binary.sizes_of(marks))
    marks = marks.take(rows)
    entries = pc.binary_replace_slice(marks, 0, _MARK.itemsize, b"")
    after = np.frombuffer(binary.contents(pc.binary_slice(marks, 0, _MARK.itemsize)), _MARK)
    places, sizes = (ends[rows] - after).astype("<u8"), binary.sizes_of(entries).astype("<u4")
    lines = binary.join([binary.from_rows(places), binary.from_rows(sizes), entries])
    return _compressed(binary.contents(lines))


def pack(entries: Iterable[tuple[int, bytes]]) -> bytes:
    return _compressed(b"".join(_ENTRY.pack(end, len(entry)) + entry for end, entry in entries))


def _compressed(data: bytes | memoryview) -> bytes:
    return bytes(deflate.gzip_compress(data, 1)) if data else b""


def unpack(packed: bytes) -> Iterator[tuple[int, bytes]]:
    data, at = gzip.decompress(packed), 0
    while at < len(data):
        end, size = _ENTRY.unpack_from(data, at)
        at += _ENTRY.size + size
        yield end, data[at - size : at]


def as_tail(packed: bytes) -> bytes:
    return packed + _FOOTER.pack(len(packed))


def read(holder: Holder) -> Iterator[tuple[int, bytes]]:
    try:
        yield from unpack(storage.read(holder.catalog) if holder.catalog else _tail(holder.path))
    except (OSError, EOFError, zlib.error, struct.error):
        return


def _tail(path: str) -> bytes:
    folder, _, name = path.rpartition("/")
    stop = storage.describe(folder, name).size - _FOOTER.size
    if stop <= 0:
        return b""
    (size,) = _FOOTER.unpack(storage.read(path, stop, _FOOTER.size))
    return storage.read(path, stop - size, size) if size <= stop else b""
