"""One shard's records by number. No file stays open, so it survives a fork and a pickle."""

from dataclasses import dataclass
from typing import Self

from shardmill import storage
from shardmill.errors import DataError
from shardmill.readers.dataset import OpenSplit, Version
from shardmill.shards.containers import container
from shardmill.shards.containers.base import Index
from shardmill.shards.dicts import describe_fault
from shardmill.shards.model import ShardFile
from shardmill.storage import Entry, remote, sha256_of


@dataclass
class IndexedShard:
    file: ShardFile
    stamp: str  # Of the file that `index` describes.
    index: Index
    version: Version | None

    @classmethod
    def open(cls, split: OpenSplit, file: ShardFile) -> Self:
        stamp = _describe(file.path).stamp
        origin = split.origins.get(file.path)
        side_files = (origin.manifest.side_files if origin else None) or {}
        index = container(file.container).index(file, side_files)
        return cls(file, stamp, index, origin.version if origin else None)

    def __len__(self) -> int:
        return len(self.index)

    def payload(self, number: int) -> bytes:
        """The record's Example, with its checksums checked."""
        if isinstance(found := self.index.record(number, self._read), bytes):
            return found
        self._was_touched()  # Not every store heeds the stamp, and a change would look like damage.
        raise DataError(
            f"{describe_fault(found, self.file.path)}. `shardmill validate` lists all the damage."
        )

    def _read(self, start: int, size: int) -> bytes:
        path = self.file.path
        try:
            if storage.is_remote(path):  # The store compares the stamp, which saves a request.
                return remote.read(path, start, size, self.stamp)
            data = storage.read(path, start, size)
        except OSError:
            if not self._was_touched():
                raise
            return self._read(start, size)
        return self._read(start, size) if self._was_touched() else data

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
