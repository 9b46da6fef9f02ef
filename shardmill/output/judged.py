"""What earlier runs compared with a baseline and published, so that a gate knows what is new.

It is known by the content of its records: a table file by one hash, and an image by its own.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill import storage
from shardmill.output import members
from shardmill.output.destination import Destination
from shardmill.records.batch import Batch, rows_by_value
from shardmill.records.hash_sample import MOST, HashSample, is_among
from shardmill.records.hashing import Hashes, hash_each
from shardmill.records.partitions import Piece
from shardmill.shards import names

_CHECKSUM = 8  # Bytes, after the hashes.


@dataclass(frozen=True)
class Judged:
    hashes: Hashes | None = None  # Sorted. None where no run has left any.
    paths: Hashes | None = None  # Failing those, the images that the data set has, by their paths.

    @classmethod
    def recall(cls, destination: Destination) -> "Judged":
        if not (manifest := destination.continues):
            return cls()
        if (hashes := _read(destination.folder)) is not None:
            return cls(hashes)
        splits, paths = members.recall(destination.folder, manifest)[0], HashSample()
        for each in (splits or {}).values():
            paths.add(each)
        return cls(paths=paths.values() if splits else None)

    def is_new(self, digest: int) -> bool:
        return self.hashes is None or bool(_lacks(self.hashes, np.array([digest], np.uint64))[0])

    def set_aside(
        self, batch: Batch, destination: Destination, has_several_files: bool
    ) -> Iterator[Piece | HashSample]:
        """Stages the records that may be new. Where all are, the whole data set's check will do."""
        assert batch.examples is not None
        hashes = hash_each(batch.examples.to_pylist())
        if batch.origin["line"].null_count < len(batch):
            for name, rows in rows_by_value(batch.origin["source"].fill_null(b"")):
                path = _stage(batch, rows, destination) if has_several_files else None
                yield _piece(batch, rows, path, os.fsdecode(name), int(hashes[rows].sum()))
            return
        seen = HashSample()
        seen.add(hashes)
        yield seen
        if self.hashes is not None:
            rows = np.flatnonzero(_lacks(self.hashes, hashes))
        elif self.paths is not None and (paths := members.hashes_of(batch)) is not None:
            rows = np.flatnonzero(_lacks(self.paths, paths))
        else:
            return
        if len(rows):
            yield _piece(batch, rows, _stage(batch, rows, destination), None, 0)


def save(folder: str, seen: HashSample) -> None:
    content = seen.values().astype("<u8").tobytes()
    storage.write(storage.join(folder, names.JUDGED), [content, _checksum(content)])


def _read(folder: str) -> Hashes | None:
    try:
        stored = storage.read(storage.join(folder, names.JUDGED))
    except FileNotFoundError:
        return None
    content = stored[:-_CHECKSUM]
    return np.frombuffer(content, "<u8") if stored[-_CHECKSUM:] == _checksum(content) else None


def _checksum(content: bytes) -> bytes:
    return hash_each([content]).astype("<u8").tobytes()


def _lacks(known: Hashes, hashes: Hashes) -> NDArray[np.bool_]:
    """A full sample says nothing of the hashes above its last, so a sample of the new is found."""
    is_absent = ~is_among(hashes, known)
    return is_absent & (hashes < known[-1]) if len(known) == MOST else is_absent


def _stage(batch: Batch, rows: NDArray[np.intp], destination: Destination) -> str:
    assert batch.examples is not None
    path = destination.fresh_path("new")
    Piece.write(path, batch.origin["split"].take(rows), batch.examples.take(rows))
    return path


def _piece(
    batch: Batch, rows: NDArray[np.intp], path: str | None, file: str | None, digest: int
) -> Piece:
    origin: pa.RecordBatch = batch.origin.take(rows)
    sources = origin["source"].drop_null().unique().to_pylist()
    return Piece(
        path,
        file,
        len(rows),
        digest,
        first=origin["position"][0].as_py() or 0,
        splits=frozenset(origin["split"].unique().to_pylist()),
        folders=frozenset(os.fsdecode(name.rpartition(b"/")[0]) for name in sources),
    )
