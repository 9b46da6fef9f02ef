"""One version of one archive, as a process holds it open."""

import functools
import os
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Callable

from shardmill.storage.archives import tars, zips
from shardmill.storage.archives.index import Index
from shardmill.storage.archives.packed import Member, Packed

_SMALL_BYTES = 2**20
_LARGE_MEMBERS_KEPT = 32

Fetch = Callable[[int, int], bytes]


class Archive:
    def __init__(self, packed: Packed, version: str) -> None:
        self.packed, self._version = packed, version
        head = packed.read(0, 512)
        self._is_zip = not tars.is_tar(head) and (
            head.startswith(b"PK") or packed.path.lower().endswith(".zip")
        )
        self.index = Index(packed, self._read_link)
        for listed in (zips if self._is_zip else tars).members(packed):
            self.index.add(listed)
        self._lock = threading.Lock()
        self._large = functools.lru_cache(_LARGE_MEMBERS_KEPT)(
            functools.partial(_LargeMember, packed)
        )

    def stamp(self, member: Member) -> str:
        """A tar has no checksums, and its times may all be alike."""
        return f"crc-{member.crc}" if self._is_zip else f"{self._version}-{member.offset}"

    def read(self, member: Member, path: str, start: int, size: int) -> bytes:
        end = member.size if size < 0 else min(start + size, member.size)
        if end <= start:
            return b""
        if self._is_zip and end - start == member.size:
            return b"".join(zips.blocks(self.packed, member, path))
        if self._is_zip and end <= _SMALL_BYTES:
            return next(zips.blocks(self.packed, member, path))[start:end]
        return self.ranges(member, path)(start, end - start)

    def ranges(self, member: Member, path: str) -> Fetch:
        """What reads any range that lies within the member."""
        if not self._is_zip:
            return lambda start, size: self.packed.read(member.offset + start, size)
        if member.size <= _SMALL_BYTES:
            data = self.read(member, path, 0, -1)
            return lambda start, size: data[start : start + size]
        with self._lock:
            return self._large(member, path).read

    def _read_link(self, member: Member) -> str:
        return os.fsdecode(self.read(member, self.packed.path, 0, -1))


class _LargeMember:
    """Checked in one pass. Deflate can't be entered midway, so that pass also keeps a copy."""

    def __init__(self, packed: Packed, member: Member, path: str) -> None:
        self._packed, self._member, self._path = packed, member, path
        self._lock = threading.Lock()
        self._fetch: Fetch | None = None

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._fetch = self._fetch or self._prepare()
        starts = range(start, start + size, 2**30)  # One call gives less than 2 GB.
        return b"".join(self._fetch(at, min(2**30, start + size - at)) for at in starts)

    def _prepare(self) -> Fetch:
        packed, blocks = self._packed, zips.blocks(self._packed, self._member, self._path)
        if self._member.method == zipfile.ZIP_STORED:
            for _ in blocks:
                pass
            offset = zips.data_offset(packed, self._member, self._path)
            return lambda start, size: packed.read(offset + start, size)
        copy = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as this object
        weakref.finalize(self, copy.close)
        copy.writelines(blocks)
        copy.flush()
        return lambda start, size: os.pread(copy.fileno(), size, start)
