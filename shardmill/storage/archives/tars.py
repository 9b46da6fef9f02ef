"""A plain tar's list of members, and a compressed tar as a plain one."""

import bz2
import gzip
import io
import lzma
import tarfile
from collections.abc import Callable, Iterator
from typing import Any

from shardmill.errors import DataError
from shardmill.storage.archives.packed import UNPACK, Listed, Member, Packed
from shardmill.storage.damage import Damage, as_damage

_OPENERS: dict[bytes, Callable[[Any], io.BufferedIOBase]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_BLOCK_BYTES = 4 * 2**20


def is_tar(head: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_OPENERS)) and not is_tar(head)


def members(packed: Packed) -> Iterator[Listed]:
    try:
        with as_damage(), packed.open_index() as file:
            archive: Any = tarfile.TarFile(fileobj=file, encoding="utf-8")
            while info := archive.next():
                archive.members.clear()
                yield _listed(packed, info)
    except Damage as error:
        raise packed.damaged(error) from None
    # tarfile takes a cut or a damaged header for the end.
    if packed.read(archive.offset, tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise packed.damaged(f"there is neither a header nor an end at byte {archive.offset:,}")


def decompressed(packed: Packed) -> Iterator[bytes]:
    try:
        with as_damage(), packed.open_index() as file:
            head, size = packed.read(0, 8), 0
            [opener] = (each for magic, each in _OPENERS.items() if head.startswith(magic))
            with opener(file) as plain:
                while block := plain.read(_BLOCK_BYTES):
                    if not size and any(block[: tarfile.BLOCKSIZE]) and not is_tar(block):
                        raise DataError(f"{packed.path}: what it holds isn't a tar. {UNPACK}")
                    packed.check_expansion(size := size + len(block), packed.size)
                    yield block
    except Damage as error:
        raise packed.damaged(error) from None


def _listed(packed: Packed, info: tarfile.TarInfo) -> Listed:
    if info.size < 0:
        raise packed.damaged(f"{info.name!r} has a negative size")
    if info.issparse():
        raise DataError(f"{packed.path}: {info.name!r} is stored as a sparse file. {UNPACK}")
    member = Member(info.offset_data, info.size, info.size)
    if info.issym() or info.islnk():
        return Listed(info.name, "link" if info.issym() else "hard_link", Member(), info.linkname)
    if info.isreg():
        return Listed(info.name, "file", member)
    return Listed(info.name, "folder" if info.isdir() else "special", Member())
