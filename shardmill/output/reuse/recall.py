"""Taking the images of unchanged files out of an old shard or part, in place of decoding them."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import replace

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.imaging.files import READ_FAULTS
from shardmill.media.files import hash_stream
from shardmill.output.reuse import embedded, join
from shardmill.records import binary, framing
from shardmill.records.batch import Batch
from shardmill.records.schema import IMAGE_DATA
from shardmill.shards.model import ShardFile
from shardmill.shards.read import read_shard
from shardmill.steps.cache import CacheEntry, Prepared
from shardmill.steps.catalog import Holder
from shardmill.steps.media import REUSED, MediaStep

_BATCH_BYTES = 4 * 2**20
_ROWS_PER_BATCH = 512


def recall(batch: Batch, holder: Holder | None, step: MediaStep) -> Iterator[Batch]:
    """Batches that hold their images, and for the other rows, batches for the image step."""
    if holder is None:
        yield from _to_decode(batch)
        return
    entries = join.entries_of(batch)
    with contextlib.closing(_Reader(holder)) as reader:
        for rows in _runs(entries):
            piece, places = batch.take(rows), [entries[row] for row in rows]
            same = _unchanged(piece, [entry for _, entry in places])
            stored = reader.read({(end, e.size) for n, (end, e) in enumerate(places) if same[n]})
            found = {
                row: _as_prepared(entry, data, step)
                for row, (end, entry) in enumerate(places)
                if same[row] and entry.vouches_for(data := stored.get((end, entry.size), b""))
            }
            if found:
                done = step.fill(piece.take(list(found)), list(found.values()))
                yield replace(done, notes=done.notes + Counter({REUSED: len(done)}))
            if others := [row for row in range(len(piece)) if row not in found]:
                yield from _to_decode(piece.take(others))


def _to_decode(batch: Batch) -> Iterator[Batch]:
    is_embedded = len(batch) and batch.schema.features["image"] == IMAGE_DATA
    return embedded.take_back(batch) if is_embedded else iter([batch])


def _runs(entries: Sequence[tuple[int, CacheEntry]]) -> Iterator[list[int]]:
    """The rows in the holder's order, a few MB at a time."""
    run: list[int] = []
    size = 0
    for row in sorted(range(len(entries)), key=lambda row: entries[row][0]):
        end, entry = entries[row]
        size += entry.size
        if run and (
            max(size, end - entries[run[0]][0]) > _BATCH_BYTES or len(run) >= _ROWS_PER_BATCH
        ):
            yield run
            run, size = [], entry.size
        run.append(row)
    yield run


def _unchanged(batch: Batch, entries: Sequence[CacheEntry]) -> list[bool]:
    """A file whose stamp has changed is read, to see whether its content has."""
    if batch.schema.features["image"] == IMAGE_DATA:  # Its content is its key.
        return [True] * len(entries)
    stamps = batch.origin["stamp"].to_pylist()
    same = [stamp == entry.stamp for stamp, entry in zip(stamps, entries, strict=True)]
    if doubtful := [row for row, is_same in enumerate(same) if not is_same]:
        paths = [os.fsdecode(batch.fields["image"][row].as_py()) for row in doubtful]
        for row, content in zip(doubtful, storage.overlapped(paths[0], _hash, paths), strict=True):
            same[row] = content == entries[row].content
    return same


def _hash(path: str) -> bytes | None:
    try:
        with storage.naming(path), storage.open_file(path) as file:
            return hash_stream(file)
    except READ_FAULTS:  # The media step will report it.
        return None


def _as_prepared(entry: CacheEntry, data: bytes, step: MediaStep) -> Prepared:
    details = json.loads(entry.details)
    if not entry.size:
        reason, message = details
        return reason, message, entry.content
    return *step.restore(data, details), entry.content


class _Reader:
    """Reads forwards through a holder. Whatever can't be read is left out, and decoded again."""

    def __init__(self, holder: Holder) -> None:
        self._path = holder.path
        self._stream = _framed(holder.shard) if holder.shard else None
        self._start, self._held = 0, bytearray()  # Rows that share an image can lie in two runs.
        self._has_failed = False

    def read(self, places: Collection[tuple[int, int]]) -> dict[tuple[int, int], bytes]:
        """The bytes at each (end, size)."""
        places = [(end, size) for end, size in places if size]
        if not places or self._has_failed:
            return {}
        start = min(end - size for end, size in places)
        try:
            data = self._range(start, max(end for end, _ in places) - start)
        except (OSError, UsageError):  # The old container's extra may not be installed here.
            self._has_failed = True
            return {}
        return {(end, size): data[end - size - start : end - start] for end, size in places}

    def _range(self, start: int, size: int) -> bytes:
        if self._stream is None:
            return storage.read(self._path, start, size)
        while True:
            passed = min(max(start - self._start, 0), len(self._held))
            del self._held[:passed]
            self._start += passed
            if self._start + len(self._held) >= start + size:
                return bytes(self._held[:size])
            if (piece := next(self._stream, None)) is None:
                return bytes(self._held)
            self._held += piece

    def close(self) -> None:
        if self._stream:
            with contextlib.suppress(OSError):  # A store's stream repeats its failure.
                self._stream.close()


def _framed(shard: ShardFile) -> Generator[memoryview, None, None]:
    """The shard as a plain TFRecord file. After damage places shift, and no entry vouches."""
    for chunk in read_shard(shard):
        if len(chunk):
            yield memoryview(binary.contents(framing.frame(chunk.records)[0]))
