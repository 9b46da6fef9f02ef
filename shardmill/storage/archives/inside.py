"""The back end for paths like `/data/photos.zip!1f0c9a2e/photos/cat/1.jpg`.

The mark is the archive's version, so every process reads the same one or fails. After it comes the
folder that unpacking would give: the archive's one top folder, or else one with the archive's name.
"""

import errno
import functools
import io
import os
import posixpath
import re
import threading
from collections.abc import Iterator
from typing import BinaryIO

from shardmill.storage import local
from shardmill.storage.archives.archive import Archive
from shardmill.storage.archives.index import Link, Node, member_of
from shardmill.storage.archives.packed import Member, Packed
from shardmill.storage.entry import Entry, is_hidden
from shardmill.storage.stream import RangeReader
from shardmill.storage.urls import is_remote

EXTENSION = r"(?i:\.(?:zip|tar|tgz|tbz2?|txz|tar\.(?:gz|bz2|xz)))"
COPY = "-copy"  # Ends the version of a compressed tar, in the path of its plain copy.

_PATH = re.compile(rf"(.*?{EXTENSION})!([0-9a-f]{{8}}(?:{COPY})?)(?:/(.*))?", re.DOTALL)
_ARCHIVES_KEPT = 64
_lock = threading.Lock()


def holds(path: str) -> bool:
    return "!" in path and _PATH.fullmatch(path) is not None


def opened(path: str, version: str) -> tuple[Archive, str]:
    """Also the name of the folder that is put around its members, if they need one."""
    with _lock:
        return _open(path, version)


def archive_of(path: str) -> Archive:
    return opened(*split(path)[:2])[0]


def forget() -> None:
    """Free the indexes, and the copies of large members."""
    _open.cache_clear()


def top_folder(archive: Archive) -> str | None:
    visible = [name for name in archive.index.root if not is_hidden(name)]
    is_one = len(visible) == 1 and isinstance(archive.index.root[visible[0]], dict)
    return visible[0] if is_one else None


def identity(path: str) -> str:
    file, version, below = split(path)
    try:
        _, names, _ = _find(path)
    except FileNotFoundError:
        names = [below]
    real = file if is_remote(file) else local.identity(file)
    return "/".join([f"{real}!{version}", *names])


def exists(path: str) -> bool:
    return is_folder(path) or is_file(path)


def is_file(path: str) -> bool:
    try:
        return not isinstance(_find(path)[2], dict)
    except FileNotFoundError:
        return False


def is_folder(path: str) -> bool:
    try:
        return isinstance(_find(path)[2], dict)
    except FileNotFoundError:
        return False


def list_folder(path: str) -> tuple[list[str], Iterator[Entry]]:
    archive, _, node = _find(path)
    if not isinstance(node, dict):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
    folders = {
        name
        for name, child in node.items()
        if isinstance(child, dict) or (isinstance(child, Link) and is_folder(f"{path}/{name}"))
    }
    return sorted(folders), (
        describe(path, name) if isinstance(node[name], Link) else _entry(archive, name, node[name])
        for name in sorted(node.keys() - folders)
    )


def describe(folder: str, name: str) -> Entry:
    try:
        archive, _, node = _find(f"{folder}/{name}")
    except FileNotFoundError:
        return Entry(name, 0, "broken_link")
    if not is_remote(folder):  # A store checks with each read.
        archive.packed.check_unchanged()
    return _entry(archive, name, node)


def read(path: str, start: int = 0, size: int = -1) -> bytes:
    archive, member = _member(path)
    return archive.read(member, path, start, size)


def open_file(path: str) -> BinaryIO:
    archive, member = _member(path)
    ranges = functools.cache(lambda: archive.ranges(member, path))

    def fetch(start: int, size: int) -> bytes:
        # A look at the head of a large member mustn't cost a pass over all of it.
        return ranges()(start, size) if start else archive.read(member, path, 0, size)

    return io.BufferedReader(RangeReader(path, member.size, fetch))


@functools.lru_cache(_ARCHIVES_KEPT)
def _open(path: str, version: str) -> tuple[Archive, str]:
    packed = Packed(path)
    if version != packed.version and not (version.endswith(COPY) and packed.size):
        raise packed.changed()
    archive = Archive(packed, version)
    stem = re.sub(f"{EXTENSION}$", "", posixpath.basename(path)).lstrip(".") or "archive"
    return archive, "" if top_folder(archive) else stem


def split(path: str) -> tuple[str, str, str]:
    found = _PATH.fullmatch(path)
    assert found
    return found[1], found[2], found[3] or ""


def _find(path: str) -> tuple[Archive, list[str], Node]:
    file, version, below = split(path)
    archive, around = opened(file, version)
    try:
        if is_remote(file) and "//" in below:  # On a store that is another name, which none has.
            raise KeyError(path)
        if not around:
            return archive, *archive.index.find(below)
        if not below:
            return archive, [], {around: archive.index.root}
        first, _, below = below.partition("/")
        if first == around:
            names, node = archive.index.find(below)
            return archive, [around, *names], node
    except KeyError:
        pass
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def _member(path: str) -> tuple[Archive, Member]:
    archive, _, node = _find(path)
    if isinstance(node, dict):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    return archive, member_of(node) if isinstance(node, bytes) else Member()


def _entry(archive: Archive, name: str, node: Node) -> Entry:
    if not isinstance(node, bytes):
        return Entry(name, 0, "special")
    member = member_of(node)
    return Entry(name, member.size, "file", archive.stamp(member))
