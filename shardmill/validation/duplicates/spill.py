"""Rows that are kept in working files, since they grow with the data set. Each has a hashed key."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill import storage

Rows = NDArray[Any]  # Structured, with a uint64 field named `key`.
PIECE_BYTES = 8 << 20  # Of rows in memory at once. Working on them takes a few times as much.


class SpilledRange(NamedTuple):
    file: str
    start: int
    size: int


def write_spans(scratch: str, parts: Sequence[Rows]) -> list[SpilledRange]:
    """One file, under a fresh name so that a retry never touches what an earlier try reported."""
    file = f"{uuid.uuid4().hex}.rows"
    storage.write(storage.join(scratch, file), (part.tobytes() for part in parts))
    starts = np.cumsum([0, *(part.nbytes for part in parts)]).tolist()
    return [
        SpilledRange(file, start, part.nbytes) for start, part in zip(starts, parts, strict=False)
    ]


def read_pieces(
    scratch: str, spans: Sequence[SpilledRange], dtype: np.dtype[Any]
) -> Iterator[tuple[Rows, NDArray[np.intp]]]:
    """Pieces of bounded size, each with all the rows of some keys, and each row's span.

    Rows keep their order. Each span is read once, since a read may be a request to a store.
    """

    def read(span: SpilledRange) -> Rows:
        data = storage.read(storage.join(scratch, span.file), span.start, span.size)
        return np.frombuffer(data, dtype, span.size // dtype.itemsize)

    pieces = -(-sum(span.size for span in spans) // PIECE_BYTES)
    parts = storage.overlapped(scratch, read, spans)
    if pieces > 1:
        yield from _dealt_out(parts, pieces, dtype)
    elif pieces:
        counts = [span.size // dtype.itemsize for span in spans]
        joined = b"".join(part.data for part in parts)
        yield np.frombuffer(joined, dtype), np.repeat(np.arange(len(spans)), counts)


def _dealt_out(
    parts: Iterable[Rows], pieces: int, dtype: np.dtype[Any]
) -> Iterator[tuple[Rows, NDArray[np.intp]]]:
    """Divide the rows by key, through files on this worker's own disk."""
    numbered = np.dtype([("row", dtype), ("span", np.intp)])
    with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
        for number, rows in enumerate(parts):
            entries = np.empty(len(rows), numbered)
            entries["row"], entries["span"] = rows, number
            piece_of = rows["key"] % pieces
            for piece in np.unique(piece_of):
                with storage.naming(folder), open(f"{folder}/{piece}", "ab") as file:
                    file.write(entries[piece_of == piece].tobytes())
        for name in sorted(os.listdir(folder)):
            entries = np.fromfile(f"{folder}/{name}", numbered)
            yield np.ascontiguousarray(entries["row"]), np.ascontiguousarray(entries["span"])


def run_starts(*columns: NDArray[Any]) -> NDArray[np.intp]:
    """For each row, where its run of rows that are equal in all the columns starts."""
    is_first = np.zeros(len(columns[0]), bool)
    for column in columns:
        is_first[1:] |= column[1:] != column[:-1]
    return np.maximum.accumulate(np.where(is_first, np.arange(len(is_first)), 0))
