"""Every touch of a file system or an object store: list, read a range, write, rename, delete.

Paths are always literal, never globs. A failure is an OSError that names its path.
"""

import hashlib
import os
import posixpath
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import BinaryIO, Protocol, TypeVar

from shardmill.storage import local, remote, threads, urls
from shardmill.storage.archives import inside
from shardmill.storage.entry import Entry as Entry
from shardmill.storage.local import naming as naming
from shardmill.storage.urls import is_remote as is_remote

T = TypeVar("T")
R = TypeVar("R")


class _Reader(Protocol):
    def exists(self, path: str, /) -> bool: ...
    def is_file(self, path: str, /) -> bool: ...
    def is_folder(self, path: str, /) -> bool: ...
    def list_folder(self, path: str, /) -> tuple[list[str], Iterator[Entry]]: ...
    def describe(self, folder: str, name: str, /) -> Entry: ...
    def read(self, path: str, start: int, size: int, /) -> bytes: ...
    def open_file(self, path: str, /) -> BinaryIO: ...


def _reader(path: str) -> _Reader:
    if inside.holds(path):
        return inside
    if is_remote(path):
        return remote
    return local


def resolve(path: str | os.PathLike[str]) -> str:
    """The path as a worker in another working directory must spell it."""
    text = os.fsdecode(path)
    if "://" in text or text.startswith(("s3:/", "gs:/")):
        return urls.checked(text)
    return os.path.abspath(os.path.expanduser(text))


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *filter(None, names)]) or "/"


def overlapped(
    place: str, function: Callable[[T], R], items: Iterable[T]
) -> Generator[R, None, None]:
    """Like `map`, for a function that waits on `place`. On a store, many calls wait at once."""
    return threads.in_order(function, items) if is_remote(place) else (function(i) for i in items)


def identity(path: str) -> str:
    """The same text for every path that leads to one folder."""
    if inside.holds(path):
        return inside.identity(path)
    return path.rstrip("/") if is_remote(path) else local.identity(path)


def exists(path: str) -> bool:
    return _reader(path).exists(path)


def is_file(path: str) -> bool:
    return _reader(path).is_file(path)


def is_folder(path: str) -> bool:
    return _reader(path).is_folder(path)


def list_folder(path: str) -> tuple[list[str], Iterator[Entry]]:
    """A folder's subfolders and its files, each sorted. Links are followed."""
    return _reader(path).list_folder(path)


def describe(folder: str, name: str) -> Entry:
    """A file that isn't there is a broken link."""
    return _reader(f"{folder}/{name}").describe(folder, name)


def describe_all(paths: Iterable[str]) -> Iterator[tuple[str, Entry]]:
    """In no fixed order. On a store, neighbours share a request."""
    by_folder: dict[str, list[str]] = {}
    for path in paths:
        folder, _, name = path.rpartition("/")
        by_folder.setdefault(folder, []).append(name)
    for folder, names in by_folder.items():
        if _reader(folder) is remote:
            entries = remote.describe_all(folder, sorted(names))
        else:
            entries = (describe(folder, name) for name in names)
        yield from ((f"{folder}/{entry.name}", entry) for entry in entries)


def read(path: str, start: int = 0, size: int = -1) -> bytes:
    threads.on_open.get()(path)
    return _reader(path).read(path, start, size)


def read_if_small(path: str, most: int) -> bytes | None:
    """On a store, any file counts as small, since asking for its size would double the requests."""
    threads.on_open.get()(path)
    reader = _reader(path)
    if reader is local:
        return local.read_if_small(path, most)
    is_small = reader is remote or describe(*posixpath.split(path)).size <= most
    return reader.read(path, 0, -1) if is_small else None


def open_file(path: str) -> BinaryIO:
    """A seekable stream, for libraries that read a file piece by piece."""
    threads.on_open.get()(path)
    return _reader(path).open_file(path)


def sha256_of(path: str) -> str:
    digest = hashlib.sha256()
    with naming(path), open_file(path) as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def write(path: str, chunks: Iterable[bytes | memoryview], *, durable: bool = False) -> None:
    """Write a file that appears whole or not at all."""
    if is_remote(path):
        remote.write(path, chunks)
    else:
        local.write(path, chunks, durable=durable)


def create(path: str, data: bytes) -> bool:
    """Write a new file. False if the name is taken, even by a broken link."""
    return (remote.create if is_remote(path) else local.create)(path, data)


def claim_folder(path: str) -> bool:
    """Make a folder, or find it there. False if a file or a link has the name."""
    return not remote.is_file(path) if is_remote(path) else local.claim_folder(path)


def flush(path: str) -> None:
    """Make a file's content, or a folder's list of names, survive a power cut."""
    if not is_remote(path):
        local.flush(path)


def make_folder(path: str) -> None:
    if not is_remote(path):
        local.make_folder(path)


def rename(source: str, target: str) -> None:
    """Within one disk or one store. A store copies and then deletes, so both names may be left."""
    (remote.rename if is_remote(source) else local.rename)(source, target)


def delete(path: str) -> None:
    (remote.delete if is_remote(path) else local.delete)(path)


def delete_folder(path: str) -> None:
    (remote.delete_folder if is_remote(path) else local.delete_folder)(path)


def delete_if_empty(path: str) -> None:
    if not is_remote(path):
        local.delete_if_empty(path)


def abort_uploads(folder: str, is_abandoned: Callable[[str], bool]) -> None:
    """Drop a store's unfinished uploads, chosen by their paths below the folder."""
    if is_remote(folder):
        remote.abort_uploads(folder, is_abandoned)
