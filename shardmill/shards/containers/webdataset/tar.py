"""Samples in a tar file: the members that lie together and share a key.

Tar has no checksum of data, so ours put each sample's in its headers' link name, which means
nothing for a regular file. Nor has it an index, so ours end with a second archive that holds one.
Readers of tar stop before it.
"""

import re
import struct
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from shardmill.shards.containers.base import ReadBytes
from shardmill.shards.model import FaultCode

Members = Mapping[str, bytes]  # By extension.
Flaw = tuple[FaultCode, str]

BLOCK = tarfile.BLOCKSIZE
END = bytes(2 * BLOCK)
_ZEROS = bytes(BLOCK)
_BLANK = tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT)  # Owned by root, and from 1970.
_BLANK_SUM = sum(_BLANK[100:124] + _BLANK[136:148] + b" " * 8 + _BLANK[156:])
_MARK = re.compile(r"members=(\d+) crc32c=([0-9a-f]{8})")
_FOOTER = struct.Struct("<QI4s")  # The count of bounds, their checksum, and a signature.
_SIGNATURE = b"smix"
_METADATA = re.compile(r"__[^/]*__(/|$)")
_BAD_HEADER = "a tar header is damaged (its checksum is wrong, or this is no tar file)"


@dataclass
class Sample:
    key: str | None  # None where damage hides it.
    start: int
    members: dict[str, bytes] = field(default_factory=dict)
    mark: re.Match[str] | None = None
    flaw: Flaw | None = None

    @property
    def has_all_marked(self) -> bool:
        return self.mark is not None and len(self.members) >= int(self.mark[1])

    @property
    def has_changed(self) -> bool:
        return self.mark is not None and _checksum(self.members) != int(self.mark[2], 16)


class _Entry(NamedTuple):
    start: int
    name: str  # Only a guess, if there is a flaw.
    info: tarfile.TarInfo | None = None
    data: bytes = b""
    flaw: Flaw | None = None


def pack(key: str, members: Members) -> list[bytes]:
    """A sample's bytes, in pieces. Names must fit a plain header, the only kind that wids reads."""
    mark = b"members=%d crc32c=%08x" % (len(members), _checksum(members))
    pieces: list[bytes] = []
    for extension, data in members.items():
        header = _header(f"{key}.{extension}".encode(), len(data), mark)
        pieces += header, data, _ZEROS[: -len(data) % BLOCK]
    return pieces


def ending(bounds: Sequence[int]) -> bytes:
    """All that follows the last sample. `bounds` are each one's start, and the last one's end."""
    data = np.array(bounds, "<i8").tobytes()
    data += _FOOTER.pack(len(bounds), google_crc32c.value(data), _SIGNATURE)
    data = bytes(-len(data) % BLOCK) + data
    return END + _header(b"__index__", len(data), b"") + data + END


def stored_bounds(read: ReadBytes, size: int) -> NDArray[np.int64] | None:
    """What `ending` was given, if the file still ends with that."""
    if (end := size - len(END) - _FOOTER.size) < 0:
        return None
    count, checksum, signature = _FOOTER.unpack(read(end, _FOOTER.size))
    if signature != _SIGNATURE or not 0 < 8 * count <= end:
        return None
    if google_crc32c.value(data := read(end - 8 * count, 8 * count)) != checksum:
        return None
    bounds = np.frombuffer(data, "<i8")
    before = end - 8 * count - BLOCK - len(END)
    return bounds if bounds[-1] == before - before % BLOCK else None


def _header(name: bytes, size: int, link: bytes) -> bytes:
    """Filling in a blank is ten times as fast as `TarInfo.tobuf`."""
    length = b"%011o\0" % size
    checksum = b"%06o\0 0" % (_BLANK_SUM + sum(name + length + link))
    fields = name, _BLANK[100:124], length, _BLANK[136:148], checksum, link, _BLANK[257:]
    return struct.pack("100s24s12s12s9s100s255s", *fields)


def _checksum(members: Members) -> int:
    checksum = 0
    for extension in sorted(members):
        checksum = google_crc32c.extend(checksum, members[extension])
    return checksum


def samples(
    read: ReadBytes,
    start: int = 0,
    stop: int | None = None,
    wanted: Callable[[str], bool] = lambda name: True,
) -> Iterator[Sample]:
    """Those before `stop`, or the file's end. A member that isn't `wanted` is given as empty."""
    sample: Sample | None = None
    usual: set[str] = set()  # The members of the latest sound sample.
    for entry in _entries(read, start, stop, wanted):
        folder, slash, file = entry.name.rpartition("/")
        stem, _, extension = file.partition(".")
        key, extension = folder + slash + stem, extension.lower()
        if not entry.flaw and (not stem or not extension or _METADATA.match(entry.name)):
            continue  # As webdataset does. macOS's `._` files have no stem.
        if sample is None:
            is_same = False
        elif entry.flaw:  # It is this sample's, unless this one looks whole.
            is_whole = sample.has_all_marked if sample.mark else usual <= sample.members.keys()
            is_same = key == sample.key or not (is_whole or sample.flaw)
            is_same &= not sample.has_all_marked
        elif sample.key is None:  # Its first header was lost. This may be its second.
            count = int(mark[1]) if entry.info and (mark := _mark_of(entry.info)) else len(usual)
            is_same = count != 1
        else:
            is_same = key == sample.key
        if sample is None or not is_same:
            if sample:
                usual = usual if sample.flaw else set(sample.members)
                yield sample
            sample = Sample(None, entry.start)
        if entry.info is None:
            sample.flaw = sample.flaw or entry.flaw
            continue
        sample.key, sample.mark = key, _mark_of(entry.info)
        if not entry.info.isreg() or entry.info.issparse():
            sample.flaw = "damaged_record", f"{entry.name} is a link, or not a plain file"
        elif extension in sample.members:
            sample.flaw = "damaged_record", f"{entry.name} is there twice"
        sample.members[extension] = entry.data
    if sample:
        yield sample


def _mark_of(info: tarfile.TarInfo) -> re.Match[str] | None:
    return _MARK.fullmatch(info.linkname)


class _File:
    """What tarfile needs of a file."""

    def __init__(self, read: ReadBytes, position: int) -> None:
        self._read, self._position = read, position

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self._position = position

    def read(self, size: int) -> bytes:
        data = self._read(self._position, max(size, 0))
        self._position += len(data)
        return data


def _entries(
    read: ReadBytes, at: int, stop: int | None, wanted: Callable[[str], bool]
) -> Iterator[_Entry]:
    """tarfile takes damage for the end, so wherever it stops, this looks at why and goes on."""
    has_ended = is_lost = False
    while stop is None or at < stop:
        block, before = read(at, BLOCK), at
        if block == _ZEROS:  # More may follow: archives can be joined.
            at, has_ended = at + BLOCK, True
            continue
        if len(block) < BLOCK:
            if any(block) or (at and not has_ended):
                place = "inside a tar header" if any(block) else "without tar's end blocks"
                flaw: Flaw = "truncated_shard", f"the file ends {place}"
                yield _Entry(at, _name_in(block), flaw=flaw)
            return
        has_ended = False
        for info, end in _headers(read, at) if not is_lost or b"ustar" in block else ():
            data = read(info.offset_data, info.size) if info.isreg() and wanted(info.name) else b""
            if not read(end - 1, 1):
                cause = f"the file ends inside {info.name}"
                yield _Entry(at, info.name, flaw=("truncated_shard", cause))
                return
            if not info.isdir():
                yield _Entry(at, info.name, info, data)
            at, is_lost = end, False
            if stop is not None and at >= stop:
                return
        if at == before:
            if not is_lost:
                yield _Entry(at, _name_in(block), flaw=("damaged_record", _BAD_HEADER))
            at, is_lost, has_ended = at + BLOCK, True, True


def _headers(read: ReadBytes, at: int) -> Iterator[tuple[tarfile.TarInfo, int]]:
    """Each member and its end, for as long as they are sound."""
    file: Any = _File(read, at)
    try:
        archive: Any = tarfile.TarFile(fileobj=file, encoding="utf-8")
        while (info := archive.next()) and info.size >= 0:
            archive.members.clear()
            yield info, archive.offset
    except (tarfile.TarError, ValueError):
        return


def _name_in(block: bytes) -> str:
    return block[:100].partition(b"\0")[0].decode(errors="surrogateescape")
