"""Files and folders, made of a store's objects. A folder is there if some key lies below it."""

import contextlib
import errno
import io
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO, TypeVar

from shardmill.storage import store, threads
from shardmill.storage.entry import Entry
from shardmill.storage.store import Page, Store
from shardmill.storage.stream import RangeReader
from shardmill.storage.urls import split

T = TypeVar("T")

PAGE_SIZE = 1000
_FEW_NAMES = 4  # So few are quicker to ask for than a page.
# A notebook may set one of these after a first attempt, and then needs a new client.
_SETTINGS = (
    *("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION", "AWS_CA_BUNDLE"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "STORAGE_EMULATOR_HOST"),
)

_lock = threading.Lock()
_stores: dict[tuple[object, ...], Store] = {}


def exists(url: str) -> bool:
    return is_folder(url) or is_file(url)


def is_file(url: str) -> bool:
    return bool(split(url)[1]) and _describe(url) is not None


def is_folder(url: str) -> bool:
    return _first_key(_as_prefix(url)) is not None or not split(url)[1]


def list_folder(url: str) -> tuple[list[str], Iterator[Entry]]:
    folders, files = _children(_as_prefix(url))
    # Consoles, Hadoop and some mounts each mark a folder with an empty object.
    files = [f for f in files if f.size or not (f.name in folders or f.name.endswith("_$folder$"))]
    return sorted(folders), iter(sorted(files, key=lambda file: file.name))


def describe(folder: str, name: str) -> Entry:
    found = _describe(f"{folder}/{name}")
    return replace(found, name=name) if found else Entry(name, 0, "broken_link")


def describe_all(folder: str, names: list[str]) -> Iterator[Entry]:
    """A page of what starts like all the sorted names, and then likewise for those it missed."""
    if len(names) <= _FEW_NAMES:
        yield from threads.in_order(partial(describe, folder), names)
        return
    start = os.path.commonprefix(names)  # noqa: RUF071 (a store's prefix is any characters)
    skip = len(split(f"{folder}/")[1])
    page = next(_pages(f"{folder}/{start}", nested=False))
    found = {file.name[skip:]: file for file in page.objects}
    yield from (replace(found[name], name=name) for name in names if name in found)
    missed = (name for name in names if name not in found)
    for _, group in itertools.groupby(missed, lambda name: name[: len(start) + 1]):
        yield from describe_all(folder, list(group))


def read(url: str, start: int = 0, size: int = -1, stamp: str | None = None) -> bytes:
    found = _store(url)
    return _fetch(url, lambda: found.get(url, start, size, stamp)) if size else b""


def open_file(url: str) -> BinaryIO:
    found = _store(url)
    entry = _fetch(url, lambda: found.describe(url))
    return io.BufferedReader(RangeReader(url, entry.size, partial(read, url, stamp=entry.stamp)))


def write(url: str, chunks: Iterable[bytes | memoryview]) -> None:
    found, blocks = _store(url), _blocks(chunks)
    first = next(blocks, b"")
    if len(first) < store.BLOCK_BYTES:
        found.attempt(url, lambda: found.put(url, first, None))
    else:
        every = itertools.chain([first], blocks)
        found.attempt(url, lambda: found.put_blocks(url, every), retry=False)


def create(url: str, data: bytes) -> bool:
    # Not every store honours the condition.
    return not is_file(url) and write_over(url, store.ABSENT, data)


def read_version(url: str) -> tuple[str, bytes]:
    """An object's stamp, for `write_over`, and its content, which is no older."""
    with contextlib.suppress(FileNotFoundError):
        if entry := _describe(url):
            return entry.stamp, read(url)
    return store.ABSENT, b""


def write_over(url: str, stamp: str, data: bytes) -> bool:
    """False if the object is no longer that version. A store with no conditions always writes."""
    found = _store(url)
    try:
        found.attempt(url, lambda: found.put(url, data, stamp))
    except (store.Conflict, FileNotFoundError):
        now, content = read_version(url)
        if not stamp or now != stamp:
            return content == data  # Our own, if the answer to an earlier attempt was lost.
        write(url, [data])  # The condition held, so this store refuses every one.
    return True


def rename(source: str, target: str) -> None:
    found = _store(source)
    found.attempt(target, lambda: found.copy(source, target))
    delete(source)


def delete(url: str) -> None:
    found = _store(url)
    with contextlib.suppress(FileNotFoundError):
        found.attempt(url, lambda: found.delete(url))


def delete_folder(url: str) -> None:
    top = _as_prefix(url).removesuffix(split(_as_prefix(url))[1])
    pages = _pages(_as_prefix(url), nested=True)
    list(threads.in_order(delete, [top + file.name for page in pages for file in page.objects]))


def abort_uploads(url: str, is_abandoned: Callable[[str], bool]) -> None:
    found, prefix = _store(url), _as_prefix(url)
    # It takes permissions of its own, and nobody can read such an upload in any case.
    with contextlib.suppress(OSError):
        found.attempt(url, lambda: found.abort_uploads(prefix, is_abandoned), retry=False)


def _store(url: str) -> Store:
    """One client for each process: making one takes as long as a hundred requests."""
    key = (url[:2], os.getpid(), *map(os.environ.get, _SETTINGS))
    with _lock:
        if key not in _stores:
            if url.startswith("s3:"):
                from shardmill.storage.s3 import S3

                _stores[key] = S3(url)
            else:
                from shardmill.storage.gcs import GCS

                _stores[key] = GCS(url)
        return _stores[key]


def _as_prefix(url: str) -> str:
    return url if url.endswith("/") else f"{url}/"


def _pages(prefix: str, nested: bool, size: int | None = None) -> Iterator[Page]:
    found, token = _store(prefix), None
    named = prefix.rstrip("/")  # In an error, as the user wrote it.
    while True:
        page = found.attempt(named, partial(found.page, prefix, nested, size or PAGE_SIZE, token))
        yield page
        if not (token := page.token):
            return


def _first_key(prefix: str) -> str | None:
    return next((file.name for page in _pages(prefix, True, 1) for file in page.objects), None)


def _describe(url: str) -> Entry | None:
    try:
        return _fetch(url, lambda: _store(url).describe(url))
    except FileNotFoundError:
        return None


def _fetch(url: str, request: Callable[[], T]) -> T:
    """Credentials limited to one folder can be denied an object merely because it isn't there."""
    try:
        return _store(url).attempt(url, request)
    except store.Denied:
        with contextlib.suppress(store.Denied):
            if not _is_listed(url):
                raise FileNotFoundError(errno.ENOENT, "No such object", url) from None
        raise


def _is_listed(url: str) -> bool:
    try:
        return _first_key(url) == split(url)[1]
    except store.Denied:
        _first_key(_as_prefix(url))  # If this is allowed, the URL is that very folder.
        return False


def _children(prefix: str) -> tuple[set[str], list[Entry]]:
    """Between the slashes of `a//b` is a folder with no name, so `a` holds `/b` itself."""
    skip = len(split(prefix)[1])
    folders: set[str] = set()
    files: list[Entry] = []
    for page in _pages(prefix, nested=False):
        folders.update(name[skip:-1] for name in page.prefixes)
        files += (Entry(f.name[skip:], f.size, "file", f.stamp) for f in page.objects)
    unmeasured = [file.name for file in files if file.name and file.size == store.UNMEASURED]
    files = [file for file in files if file.name and file.size != store.UNMEASURED]
    if unmeasured:
        files += threads.in_order(partial(describe, prefix[:-1]), unmeasured)
    if "" in folders:
        more_folders, more_files = _children(f"{prefix}/")
        folders = (folders - {""}) | {f"/{name}" for name in more_folders}
        files += (replace(file, name=f"/{file.name}") for file in more_files)
    return folders, files


def _blocks(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    """All but the last have the full size."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= store.BLOCK_BYTES:
            yield bytes(memoryview(held)[: store.BLOCK_BYTES])
            del held[: store.BLOCK_BYTES]
    if held:
        yield bytes(held)
