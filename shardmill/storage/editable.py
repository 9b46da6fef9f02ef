"""A file that we write and a user may edit. A hidden digest beside it tells whether they have."""

import hashlib
import itertools
import posixpath
from collections.abc import Iterable, Iterator

from shardmill import storage
from shardmill.messages import warn


def write(path: str, chunks: Iterable[bytes]) -> None:
    """Call `clear` first."""
    digest = hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            digest.update(chunk)
            yield chunk

    storage.write(path, hashed())
    storage.write(_digest_path(path), [digest.hexdigest().encode()])


def clear(path: str, keep: bool = False) -> None:
    """Frees the name. An edited file gets another one, as any file does with `keep`."""
    if storage.exists(path) and (keep or is_edited(path)):
        stem, suffix = posixpath.splitext(path)
        names = (f"{stem}.{number}{suffix}" for number in itertools.count(1))
        storage.rename(path, kept := next(name for name in names if not storage.exists(name)))
        warn(moved(path, kept))
    storage.delete(path)
    storage.delete(_digest_path(path))


def delete_folder_of(path: str, keep: bool = False) -> None:
    """But for what the user has edited, and with `keep` the file as it is."""
    folder, spared = posixpath.dirname(path), kept_versions(path)
    if storage.exists(path) and (keep or is_edited(path)):
        spared |= {path, _digest_path(path)}
    if not spared:
        storage.delete_folder(folder)
        return
    for other in {storage.join(folder, e.name) for e in storage.list_folder(folder)[1]} - spared:
        storage.delete(other)


def moved(path: str, kept: str) -> str:
    return f"Your earlier {path} is now {kept}. To go on applying it, give --fixes that name."


def kept_versions(path: str) -> set[str]:
    """The files that `clear` has made of it."""
    folder, name = posixpath.split(path)
    stem, suffix = posixpath.splitext(name)
    names = (e.name for e in storage.list_folder(folder)[1]) if storage.is_folder(folder) else ()
    return {
        storage.join(folder, other)
        for other in names
        if other.removeprefix(f"{stem}.").removesuffix(suffix).isdigit()
    }


def is_edited(path: str) -> bool:
    """So is a file that we never wrote."""
    if not storage.is_file(_digest_path(path)):
        return True
    digest = hashlib.sha256()
    with storage.open_file(path) as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest().encode() != storage.read(_digest_path(path))


def _digest_path(path: str) -> str:
    folder, name = posixpath.split(path)
    return storage.join(folder, f".{name}.sha256")
