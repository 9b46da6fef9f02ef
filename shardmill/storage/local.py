"""The local file system."""

import contextlib
import errno
import os
import shutil
import stat
import threading
import uuid
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from shardmill.storage.entry import Entry, Kind

_turn = threading.Lock()
_LOOK_UPS_IN_A_TURN, _SECONDS_FOR_A_TURN = 256, 0.02


def identity(path: str) -> str:
    return os.path.realpath(path)


def exists(path: str) -> bool:
    return os.path.exists(path)


def is_file(path: str) -> bool:
    return os.path.exists(path) and not os.path.isdir(path)


def is_folder(path: str) -> bool:
    return os.path.isdir(path)


def list_folder(path: str) -> tuple[list[str], Iterator[Entry]]:
    """Sizes are looked up as the files are iterated, which keeps a huge folder cheap."""
    folders: list[str] = []
    files: list[str] = []
    with _in_turn(), os.scandir(path) as entries:
        for entry in entries:
            try:
                (folders if entry.is_dir() else files).append(entry.name)
            except OSError:  # A link that leads to itself. describe() tells which failure it is.
                files.append(entry.name)
    return sorted(folders), _describe_each(path, sorted(files))


def _describe_each(folder: str, names: list[str]) -> Iterator[Entry]:
    for start in range(0, len(names), _LOOK_UPS_IN_A_TURN):
        with _in_turn():
            entries = [describe(folder, n) for n in names[start : start + _LOOK_UPS_IN_A_TURN]]
        yield from entries


@contextlib.contextmanager
def _in_turn() -> Iterator[None]:
    """Or threads would pass the GIL back and forth at every file.

    On a slow mount, where it pays to wait together, they soon stop waiting for each other.
    """
    has_turn = _turn.acquire(timeout=_SECONDS_FOR_A_TURN)
    try:
        yield
    finally:
        if has_turn:
            _turn.release()


def describe(folder: str, name: str) -> Entry:
    try:
        status = os.stat(f"{folder}/{name}")
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ELOOP, errno.ENOTDIR):
            raise
        return Entry(name, 0, "broken_link")
    kind: Kind = "file" if stat.S_ISREG(status.st_mode) else "special"
    stamp = f"{status.st_mtime_ns}-{status.st_ctime_ns}-{status.st_ino}"
    return Entry(name, status.st_size, kind, stamp)


def read(path: str, start: int = 0, size: int = -1) -> bytes:
    with naming(path), open(path, "rb", buffering=0 if size < 0 else -1) as file:
        if start:
            file.seek(start)
        return file.read(size)


def read_if_small(path: str, most: int) -> bytes | None:
    """With no file object, which takes as long to make as a tiny image takes to read."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if (size := os.fstat(descriptor).st_size) > most:
            return None
        data = os.read(descriptor, size + 1)
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)
    return data if len(data) == size else read(path)


def open_file(path: str) -> BinaryIO:
    return open(path, "rb")


def write(path: str, chunks: Iterable[bytes | memoryview], *, durable: bool = False) -> None:
    make_folder(os.path.dirname(path))
    unfinished = f"{path}.{uuid.uuid4().hex}.tmp"
    try:
        with naming(path), open(unfinished, "wb") as file:
            file.writelines(chunks)
        if durable:
            flush(unfinished)
        os.replace(unfinished, path)
    finally:
        delete(unfinished)
    if durable:
        flush(os.path.dirname(path))


def create(path: str, data: bytes) -> bool:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        return False
    try:
        with naming(path), open(descriptor, "wb") as file:
            file.write(data)
    except BaseException:
        delete(path)  # A cut file would pass for a whole one.
        raise
    return True


def claim_folder(path: str) -> bool:
    with contextlib.suppress(FileExistsError):
        os.mkdir(path)
    return stat.S_ISDIR(os.lstat(path).st_mode)


def flush(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with naming(path):
            os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network mounts can't.
            raise
    finally:
        os.close(descriptor)


def write_behind(file: BinaryIO) -> None:
    """Start sending what is written to the disk, and give back the memory of what has arrived."""
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError):  # It is only advice.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def make_folder(path: str) -> None:
    os.makedirs(path, exist_ok=True)


def rename(source: str, target: str) -> None:
    make_folder(os.path.dirname(target))
    os.replace(source, target)


def delete(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)


def delete_folder(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(path)


def delete_if_empty(path: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(path)


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    """Errors from read() and write(), such as a full disk, come without a file name."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or path
        raise
