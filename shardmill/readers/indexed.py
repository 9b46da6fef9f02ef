"""One shard's records by number. No file stays open, so it survives a fork and a pickle."""

import hashlib
import io
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shardmill import storage
from shardmill.errors import DataError
from shardmill.readers.dataset import OpenSplit, Version
from shardmill.shards import names
from shardmill.shards.content import Content, open_content, sha256_of
from shardmill.shards.dicts import describe_fault, refuse_damage
from shardmill.shards.headers import FRAME, HEADER, length_in
from shardmill.shards.model import Fault, ShardFile
from shardmill.shards.recovery import WRONG_DATA, Damage, payload_at
from shardmill.shards.walk import checked, chunk_of, walk
from shardmill.storage import Entry, remote

Bounds = NDArray[np.int64]


def find_bounds(shard: ShardFile, side_files: Mapping[str, str]) -> Bounds:
    """An index counts only if it has the manifest's hash.

    A wrong one can lead to sound records under the wrong numbers, which no checksum would show.
    """
    folder, _, file = shard.path.rpartition("/")
    name = names.index_of(file)
    if name not in side_files:
        return _scan(shard)
    path = storage.join(folder, name)
    try:
        index = storage.read(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return _scan(shard)
    if hashlib.sha256(index).hexdigest() == side_files[name]:
        offsets = np.fromstring(index, np.int64, sep=" ")[::2]
        return np.append(offsets, shard.size)
    warnings.warn(
        f"{path} isn't the index that the manifest lists, so its shard is scanned instead. "
        "Copy it again, or run convert again.",
        stacklevel=2,
    )
    return _scan(shard)


def _scan(shard: ShardFile) -> Bounds:
    """Damage to a record's data waits until it is read. Damaged framing hides records' numbers."""
    pieces = [np.zeros(1, np.int64)]
    with open_content(shard, "none") as content:
        for run in walk(content):
            if isinstance(run.alone, Damage) and run.alone.cause != WRONG_DATA:
                refuse_damage(checked(shard, run))
            pieces.append(np.array(run.bounds[1:], np.int64))
    bounds = np.concatenate(pieces)
    if shard.listed and shard.listed.records != (count := len(bounds) - 1):
        cause = f"it has {count:,} records, but the manifest says {shard.listed.records:,}"
        refuse_damage(chunk_of(shard, faults=[Fault("manifest_mismatch", shard.name, cause)]))
    return bounds


@dataclass
class IndexedShard:
    file: ShardFile
    stamp: str  # Of the file that `bounds` describes.
    bounds: Bounds
    version: Version | None

    @classmethod
    def open(cls, split: OpenSplit, file: ShardFile) -> Self:
        stamp = _describe(file.path).stamp
        origin = split.origins.get(file.path)
        side_files = (origin.manifest.side_files if origin else None) or {}
        return cls(file, stamp, find_bounds(file, side_files), origin.version if origin else None)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def payload(self, number: int) -> bytes:
        """The record's data, with both of its checksums checked."""
        frame = self._frame(number)
        if length_in(frame[:HEADER]) != len(frame) - FRAME:
            cause = "the record's header is damaged, or isn't where the index says"
        elif (payload := payload_at(Content(io.BytesIO(frame), len(frame)), 0)) is None:
            cause = WRONG_DATA
        else:
            return payload
        self._was_touched()  # Not every store heeds the stamp, and a change would look like damage.
        fault = Fault("damaged_record", self.file.name, cause, number, int(self.bounds[number]))
        raise DataError(
            f"{describe_fault(fault, self.file.path)}. `shardmill validate` lists all the damage."
        )

    def _frame(self, number: int) -> bytes:
        path, (start, end) = self.file.path, self.bounds[number : number + 2].tolist()
        try:
            if storage.is_remote(path):  # The store compares the stamp, which saves a request.
                return remote.read(path, start, end - start, self.stamp)
            frame = storage.read(path, start, end - start)
        except OSError:
            if not self._was_touched():
                raise
            return self._frame(number)
        return self._frame(number) if self._was_touched() else frame

    def _was_touched(self) -> bool:
        """Raises unless the content is still the same, as after a `chmod` or an idle rerun."""
        found = _describe(self.file.path)
        if found.stamp == self.stamp:
            return False
        if self.version:
            self.version.check()
        listed = self.file.listed
        if not listed or found.size != listed.bytes or sha256_of(self.file.path) != listed.sha256:
            state = "has changed" if found.kind == "file" else "has gone"
            raise DataError(
                f"{self.file.path} {state} since it was opened. Call shardmill.read again, or "
                "read a copy that nothing else writes to."
            )
        self.stamp = found.stamp
        return True


def _describe(path: str) -> Entry:
    folder, _, name = path.rpartition("/")
    return storage.describe(folder, name)
