"""A catalog lists cache entries, each with the place of its image in a shard or a staged part.

It is gzip, so damage shows and catalogs can be joined end to end. One that can't be read is empty.
"""

import gzip
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import deflate

from shardmill import storage
from shardmill.shards.model import ShardFile

_ENTRY = struct.Struct("<QI")  # Where the image ends among framed Examples; the entry's size.
_FOOTER = struct.Struct("<Q")  # The size of the catalog with which a part ends.
_MARK = struct.Struct("<I")  # How many bytes of its record follow the image.


class Holder(NamedTuple):
    """A file of stored images. Its catalog is at `catalog`, or else at its own end."""

    path: str
    catalog: str | None = None
    shard: ShardFile | None = None  # Where the file isn't the framed Examples that places count in.


def marked(cache_entry: bytes, bytes_after: int) -> bytes:
    """A cache entry as it travels beside its record, whose own place isn't known yet."""
    return _MARK.pack(bytes_after) + cache_entry


def placed(ends: Iterable[int], marks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Entries for the records that end at `ends`."""
    for end, mark in zip(ends, marks, strict=True):
        if mark:
            yield end - _MARK.unpack_from(mark)[0], mark[_MARK.size :]


def pack(entries: Iterable[tuple[int, bytes]]) -> bytes:
    data = b"".join(_ENTRY.pack(end, len(entry)) + entry for end, entry in entries)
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
