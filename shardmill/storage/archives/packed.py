"""An archive's own file, held to one version, and the limits on what it may hold."""

import io
import posixpath
from typing import BinaryIO, Literal, NamedTuple

import xxhash

from shardmill import limits
from shardmill.errors import DataError, SurroundingsError
from shardmill.storage import local, remote
from shardmill.storage.entry import Entry
from shardmill.storage.store import Conflict
from shardmill.storage.stream import RangeReader
from shardmill.storage.urls import is_remote

UNPACK = "Unpack it yourself, and name the folder."
_LONG_READ_BYTES = 16 * limits.MB
_INDEX_BYTES = 256 * limits.ARCHIVE_MEMBERS


class Member(NamedTuple):
    offset: int = 0
    size: int = 0
    stored: int = 0  # Its size in the archive.
    crc: int = 0
    method: int = 0


class Listed(NamedTuple):
    name: str
    kind: Literal["file", "folder", "link", "hard_link", "special"]
    member: Member
    target: str | None = None  # A link's, unless that is its content.


class Packed:
    def __init__(self, path: str) -> None:
        self.path, self._entry = path, self._describe(path)
        self.size = self._entry.size
        self.version = xxhash.xxh32_hexdigest(f"{self.size}-{self._entry.stamp}".encode())

    def read(self, start: int, size: int) -> bytes:
        size = max(0, min(size, self.size - start))
        try:
            if is_remote(self.path):
                return remote.read(self.path, start, size, self._entry.stamp)
            data = local.read(self.path, start, size)
        except (Conflict, FileNotFoundError):  # A missing member would be only a reject.
            raise self.changed() from None
        self.check_unchanged()
        return data

    def open_index(self) -> BinaryIO:
        """For a library that reads whole whatever a header says is there."""

        def fetch(start: int, size: int) -> bytes:
            if size > _INDEX_BYTES:
                raise self.too_many()
            data = self.read(start, size)
            # zipfile would spend a minute and gigabytes before it gave a count.
            if size > _LONG_READ_BYTES and data.count(b"PK\1\2") > limits.ARCHIVE_MEMBERS:
                raise self.too_many()
            return data

        # A tar's headers lie all through it, and on a store a request costs as much as megabytes.
        least = 4 * limits.MB if is_remote(self.path) else 0
        return io.BufferedReader(RangeReader(self.path, self.size, fetch, least))

    def check_unchanged(self) -> None:
        if self._describe(self.path) != self._entry:
            raise self.changed()

    def check_expansion(self, unpacked: int, stored: int) -> None:
        if unpacked > max(limits.ARCHIVE_FREE_BYTES, limits.ARCHIVE_EXPANSION * stored):
            raise DataError(
                f"{self.path}: it expands over {limits.ARCHIVE_EXPANSION} times, which is the "
                f"limit beyond {limits.ARCHIVE_FREE_BYTES // limits.MB} MB. If you trust it, "
                "unpack it yourself, and name the folder."
            )

    def too_many(self) -> DataError:
        limit = f"{limits.ARCHIVE_MEMBERS:,} members"
        return DataError(f"{self.path}: it is over the limit of {limit}. {UNPACK}")

    def damaged(self, cause: object) -> DataError:
        return DataError(
            f"{self.path}: the archive is cut short or damaged ({cause}). Download or copy it "
            "again. If it is one of several parts, join them first."
        )

    def changed(self) -> SurroundingsError:
        return SurroundingsError(
            f"{self.path}: it changed during the run, so the records could mix two versions of "
            "the source. Run again once nothing is writing to it."
        )

    @staticmethod
    def _describe(path: str) -> Entry:
        return (remote.describe if is_remote(path) else local.describe)(*posixpath.split(path))
