"""From a path as a user writes it, such as `data.zip/train`, to one that every worker can open."""

import contextlib
import contextvars
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from shardmill import storage
from shardmill.errors import DataError, ShardmillError, UsageError
from shardmill.messages import as_text, listed, warn
from shardmill.storage.archives import inside, tars
from shardmill.storage.archives.archive import Archive
from shardmill.storage.archives.packed import UNPACK, Packed

_ARCHIVE = re.compile(rf"{inside.EXTENSION}(?=/|$)")
_PART = re.compile(rf"(?:{inside.EXTENSION}\.(?:\d{{2,}}|a[a-z]|part\w+)|\.z\d\d)$")
_UNREAD = re.compile(r"\.(7z|rar|tar\.zst|tzst)$", re.IGNORECASE)


@dataclass
class Mounts:
    """The archives that one run has opened."""

    scratch: Callable[[], str] | None = None  # Gives a new folder that the workers can read.
    roots: dict[str, str] = field(default_factory=dict)  # Where each one's members lie.
    warnings: list[str] = field(default_factory=list)

    def shown(self, text: str) -> str:
        """With paths as the user would write them."""
        for archive, root in self.roots.items():
            file, version, _ = inside.split(root)
            for spelling in (root, f"{file}!{version}", file):
                text = text.replace(spelling, archive)
        return text


_current = contextvars.ContextVar[Mounts | None]("mounts", default=None)


@contextlib.contextmanager
def mounting(scratch: Callable[[], str]) -> Iterator[Mounts]:
    token = _current.set(mounts := Mounts(scratch))
    try:
        yield mounts
    except ShardmillError as error:
        error.args = tuple(mounts.shown(a) if isinstance(a, str) else a for a in error.args)
        for warning in mounts.warnings:  # What was left out may be the cause.
            warn(warning)
        raise
    finally:
        _current.reset(token)
        if mounts.roots:
            inside.forget()


def archive_in(path: str) -> str | None:
    """The archive that a resolved path names, or leads through."""
    files = () if inside.holds(path) else (path[: m.end()] for m in _ARCHIVE.finditer(path))
    return next(filter(storage.is_file, files), None)


def is_compressed(archive: str) -> bool:
    return tars.is_compressed(storage.read(archive, 0, 512))


def resolve(given: str | os.PathLike[str]) -> str:
    """Like `storage.resolve`, for what is only read. An archive is the folder that it holds."""
    path = storage.resolve(given)
    if (file := archive_in(path)) is None:
        if _PART.search(path) and storage.is_file(path):
            raise DataError(f"{path}: it is one part of a split archive. Join the parts first.")
        if _UNREAD.search(path) and storage.is_file(path):
            raise UsageError(f"{path}: only zip and tar (gzip, bzip2, xz) are read. {UNPACK}")
        return path
    root = _mount(file, _current.get() or Mounts())
    top = inside.top_folder(inside.archive_of(root)) or ""
    below = path.removeprefix(file).strip("/")
    is_from_root = below and storage.exists(storage.join(root, below.partition("/")[0]))
    return storage.join(root, "" if is_from_root else top, below)


def as_unpacked(given: str) -> str:
    """For naming it: a path that ends as the unpacked folder's would, whatever the version."""
    archive = archive_in(storage.resolve(given))
    return storage.join(archive, inside.split(resolve(given))[2]) if archive else given


def _mount(file: str, mounts: Mounts) -> str:
    if file in mounts.roots:
        return mounts.roots[file]
    packed = Packed(file)
    plain, version = file, packed.version
    if is_compressed(file):
        if mounts.scratch is None:
            raise UsageError(
                f"{file}: a compressed tar needs an OUTPUT to be decompressed in. Decompress it to "
                "a plain .tar, or use a zip."
            )
        plain, version = (
            storage.join(mounts.scratch(), posixpath.basename(file)),
            version + inside.COPY,
        )
        storage.write(plain, tars.decompressed(packed))
    mounts.roots[file] = f"{plain}!{version}"  # For the message, if it can't be opened.
    archive, around = inside.opened(plain, version)
    mounts.roots[file] = storage.join(mounts.roots[file], around)
    for warning in _warnings(file, archive):
        (mounts.warnings.append if mounts.scratch else warn)(as_text(warning))
    return mounts.roots[file]


def _warnings(file: str, archive: Archive) -> Iterator[str]:
    if names := archive.index.outside:
        yield (
            f"{file}: left out {len(names):,} of its members, whose paths are absolute, hold "
            f"`..`, or clash with a link or a file: {listed(map(repr, names), 3)}."
        )
    if names := archive.index.repeated:
        yield (
            f"{file}: {len(names):,} of its members replace an earlier one of the same name, as "
            f"they would when unpacked: {listed(map(repr, names), 3)}."
        )
