"""A zip's list of members, and one member's bytes."""

import contextlib
import io
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator

import deflate

from shardmill.errors import DataError
from shardmill.storage.archives.packed import UNPACK, Listed, Member, Packed
from shardmill.storage.damage import Damage, DamagedFile, as_damage
from shardmill.storage.stream import RangeReader

_HEADER = struct.Struct("<4s22xHH")
_USUAL_HEADER_BYTES = 1024
_BLOCK_BYTES = 2**20
_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNICODE_PATH = 0x7075
# zipfile puts no bound on what one block of bzip2 or LZMA expands to.
_READABLE = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_OTHERS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "xz", 98: "PPMd"}


def members(packed: Packed) -> Iterator[Listed]:
    try:
        with as_damage(), packed.open_index() as file, zipfile.ZipFile(file) as archive:
            infos = archive.infolist()[::-1]
    except Damage as error:
        raise packed.damaged(error) from None
    del archive  # So that each entry is freed as the index takes it.
    packed.check_expansion(sum(info.file_size for info in infos), packed.size)
    while infos:
        info = infos.pop()
        name = _name(info).replace("\\", "/")
        _check(packed, info, name)
        member = Member(
            info.header_offset, info.file_size, info.compress_size, info.CRC, info.compress_type
        )
        mode = info.external_attr >> 16
        if name.endswith("/") or stat.S_ISDIR(mode):
            yield Listed(name, "folder", member)
        else:
            yield Listed(name, "link" if stat.S_ISLNK(mode) else "file", member)


def blocks(packed: Packed, member: Member, path: str) -> Iterator[bytes]:
    """The checksum is compared before the last one is given."""
    info = zipfile.ZipInfo("it")
    info.file_size, info.compress_size = member.size, member.stored
    info.CRC, info.compress_type = member.crc, member.method
    # One request, for most members.
    first = packed.read(member.offset, _USUAL_HEADER_BYTES + min(member.stored, _BLOCK_BYTES))
    skip = _header_size(first, path)

    def fetch(start: int, size: int) -> bytes:
        held = first[skip + start : skip + start + size]
        return held + packed.read(member.offset + skip + start + len(held), size - len(held))

    if member.offset + skip + member.stored > packed.size:
        raise DamagedFile(path)
    is_held = skip + member.stored <= len(first)
    if is_held and member.method == zipfile.ZIP_DEFLATED and 0 < member.size <= _BLOCK_BYTES:
        yield _inflated(memoryview(first)[skip : skip + member.stored], member, path)
        return
    stored = (
        io.BytesIO(first[skip:])
        if is_held
        else io.BufferedReader(RangeReader(packed.path, member.stored, fetch))
    )
    left = member.size
    with (
        contextlib.suppress(zipfile.BadZipFile, zlib.error, EOFError),
        zipfile.ZipExtFile(stored, "r", info) as file,
    ):
        while block := file.read(_BLOCK_BYTES):
            left -= len(block)
            yield block
    if left:
        raise DamagedFile(path)


def data_offset(packed: Packed, member: Member, path: str) -> int:
    return member.offset + _header_size(packed.read(member.offset, _HEADER.size), path)


def _inflated(stored: memoryview, member: Member, path: str) -> bytes:
    """libdeflate can't stream, but takes a third less time than zipfile for a photo."""
    with contextlib.suppress(deflate.DeflateError):
        data = deflate.deflate_decompress(stored, member.size)
        if len(data) == member.size and deflate.crc32(data) == member.crc:
            return bytes(data)
    raise DamagedFile(path)


def _header_size(header: bytes, path: str) -> int:
    signature, name, extra = _HEADER.unpack_from(header.ljust(_HEADER.size))
    if signature != b"PK\3\4":
        raise DamagedFile(path)
    return int(_HEADER.size + name + extra)


def _check(packed: Packed, info: zipfile.ZipInfo, name: str) -> None:
    if info.flag_bits & _ENCRYPTED:
        raise DataError(f"{packed.path}: it is encrypted. {UNPACK}")
    if info.compress_type not in _READABLE and info.file_size:
        method = _OTHERS.get(info.compress_type, f"method {info.compress_type}")
        raise DataError(
            f"{packed.path}: {name!r} is compressed with {method}, and only Deflate is read. "
            + UNPACK
        )
    if info.volume:
        raise DataError(f"{packed.path}: it is one part of a split archive. {UNPACK}")
    if not 0 <= info.header_offset <= packed.size - info.compress_size:
        raise packed.damaged(f"{name!r} lies outside it")


def _name(info: zipfile.ZipInfo) -> str:
    """macOS and others write UTF-8 without saying so. Windows tools may add it in a field."""
    name = info.orig_filename
    if info.flag_bits & _UTF8:
        return name
    raw, extra = name.encode("cp437"), info.extra
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH and field[1:5] == struct.pack("<I", zlib.crc32(raw)):
            raw = field[5:] or raw
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return name
