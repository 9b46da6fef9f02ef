"""Rows that are kept in working files, since they grow with the data set. Each has a hashed key."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill import storage
from shardmill.records.hashing import Hashes

Rows = NDArray[Any]  # Structured, with a uint64 field named `key`.
Indices = NDArray[np.intp]
# All the rows of some keys, in order, as blocks to read. One block, unless a key is very common.
Piece = list[Callable[[], Rows]]
PIECE_BYTES = 8 << 20  # Of rows in memory at once. Working on them takes a few times as much.


class SpilledRange(NamedTuple):
    file: str
    start: int
    size: int
    id_bytes: int = 0  # The width of the rows' last field, `id`, if they have it.


def with_ids(dtype: np.dtype[Any], width: int) -> np.dtype[Any]:
    return np.dtype([*dtype.descr, ("id", f"S{width}")]) if width else dtype


def write_spans(scratch: str, parts: Sequence[Rows]) -> list[SpilledRange]:
    """One file, under a fresh name so that a retry never touches what an earlier try reported."""
    file = f"{uuid.uuid4().hex}.rows"
    storage.write(storage.join(scratch, file), (part.tobytes() for part in parts))
    starts = np.cumsum([0, *(part.nbytes for part in parts)]).tolist()
    widths = [p.dtype["id"].itemsize if "id" in (p.dtype.names or ()) else 0 for p in parts]
    return [
        SpilledRange(file, start, part.nbytes, width)
        for start, part, width in zip(starts, parts, widths, strict=False)
    ]


def read_spans(scratch: str, spans: Sequence[SpilledRange], dtype: np.dtype[Any]) -> Iterator[Rows]:
    """The rows of each, all with ids of one width."""
    widest = with_ids(dtype, max((span.id_bytes for span in spans), default=0))

    def read(span: SpilledRange) -> Rows:
        data = storage.read(storage.join(scratch, span.file), span.start, span.size)
        rows = np.frombuffer(bytearray(data), with_ids(dtype, span.id_bytes))
        return rows.astype(widest, copy=False)

    return storage.overlapped(scratch, read, spans)


def piece_count(spans: Sequence[SpilledRange], dtype: np.dtype[Any]) -> int:
    rows = sum(span.size // (dtype.itemsize + span.id_bytes) for span in spans)
    width = dtype.itemsize + max((span.id_bytes for span in spans), default=0)
    return -(-rows * width // PIECE_BYTES)


def in_pieces(
    parts: Iterable[Rows], count: int, regroup: Callable[[Hashes], Hashes] = np.asarray
) -> Iterator[Piece]:
    """Divide the rows by key, or by what `regroup` makes of it, through this worker's own disk.

    Each part is taken once, since reading it may be a request to a store.
    """
    if count <= 1:
        if count:
            yield [partial(np.asarray, joined(list(parts)))]
        return
    with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
        for rows in parts:
            dtype, piece_of = rows.dtype, regroup(rows["key"]) % count
            for piece in np.unique(piece_of):
                with storage.naming(folder), open(f"{folder}/{piece}", "ab") as file:
                    file.write(rows.compress(piece_of == piece).tobytes())
        most = max(1, 2 * PIECE_BYTES // dtype.itemsize)
        for path in (f"{folder}/{name}" for name in sorted(os.listdir(folder))):
            starts = range(0, os.path.getsize(path), most * dtype.itemsize)
            yield [partial(np.fromfile, path, dtype, most, offset=start) for start in starts]


def read_pieces(
    scratch: str, spans: Sequence[SpilledRange], dtype: np.dtype[Any]
) -> Iterator[Rows]:
    """For rows that have no very common key: each piece whole."""
    for piece in in_pieces(read_spans(scratch, spans, dtype), piece_count(spans, dtype)):
        yield joined([read() for read in piece])


def joined(parts: Sequence[Rows]) -> Rows:
    """Several times as fast as `np.concatenate`, which copies field by field."""
    return np.frombuffer(b"".join(part.data for part in parts), parts[0].dtype)


def run_starts(*columns: NDArray[Any]) -> Indices:
    """For each row, where its run of rows that are equal in all the columns starts."""
    is_first = np.zeros(len(columns[0]), bool)
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    return np.maximum.accumulate(np.where(is_first, np.arange(len(is_first)), 0))


def first_alike(*columns: NDArray[Any]) -> Indices:
    """For each row, the first that equals it in all the columns."""
    order = np.lexsort(columns[::-1])
    firsts = np.empty(len(order), np.intp)
    firsts[order] = order[run_starts(*(column[order] for column in columns))]
    return firsts
