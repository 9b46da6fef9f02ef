"""The files under a source, each known by a key: its path below the source, with `/`."""

import contextlib
import contextvars
import copy
import itertools
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import xxhash

from shardmill import storage
from shardmill.storage.entry import is_hidden
from shardmill.storage.globs import filter_matcher, filter_matchers, shell_matcher

_Listing = tuple[list[str], Iterator[storage.Entry]]
_listings = contextvars.ContextVar[dict[str, _Listing] | None]("listings", default=None)


@dataclass(slots=True, unsafe_hash=True)  # Never changed, but a frozen one is slow to make.
class File:
    key: str
    size: int
    # Or "broken_link", "special", "loop", or "ignored" for what the user or the system hid.
    kind: str = "file"
    stamp: int = field(default=0, compare=False)  # Changes whenever the content may have.

    @property
    def extension(self) -> str:
        _, dot, ending = self.key.rpartition(".")
        return dot + ending.lower() if dot and "/" not in ending else ""


@dataclass(frozen=True)
class Folder:
    key: str
    ancestors: tuple[str, ...] = ()  # Where they really are, to notice a link that loops.
    recursive: bool = True


@dataclass(frozen=True)
class Tree:
    roots: Mapping[str, str]  # Key → path. SOURCE has the key "", and `--from val=…` has "val".
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    output: str | None = None  # Never read as source.
    pattern: str | None = None  # Where SOURCE is a glob: what isn't matched is no part of it.
    exact: frozenset[str] = frozenset()  # The patterns that are exactly a file's path.
    # Each flag and pattern that has matched, in this copy of the tree. The survey gathers them.
    matched: set[tuple[str, str]] = field(default_factory=set, compare=False, repr=False)

    def locate(self, key: str) -> str:
        top, _, rest = key.partition("/")
        if top in self.roots:
            return storage.join(self.roots[top], rest)
        return storage.join(self.roots[""], key)

    def name_of(self, key: str) -> str:
        """A root that is one file has no path below it, so it goes by its name."""
        return posixpath.basename(self.roots[key]) if key in self.roots else key

    def walk(self, folder: Folder) -> Iterator[File]:
        """A folder's files by name, and then each subfolder's."""
        waiting = [folder]
        while waiting:
            children, files = self.look_in(waiting.pop())
            yield from files
            waiting += reversed(children) if folder.recursive else ()

    def walk_all(self, folders: tuple[Folder, ...]) -> Iterator[File]:
        """Like `walk` for each in turn. On a store, it lists a folder's neighbours ahead."""
        levels = [self._look_in_each(folders)]
        while levels:
            if (found := next(levels[-1], None)) is None:
                levels.pop()
                continue
            children, files = found
            yield from files
            if children:
                levels.append(self._look_in_each(children))

    def _look_in_each(
        self, folders: tuple[Folder, ...]
    ) -> Iterator[tuple[tuple[Folder, ...], Iterator[File]]]:
        first, *others = folders
        yield self.look_in(first)  # Alone, since it may hold all that the caller wants.
        yield from storage.overlapped(self.locate(first.key), self.look_in, others)

    def is_ignored(self, key: str) -> bool:
        """Hidden, left by an operating system, or excluded: itself or by a folder above it."""
        if self._filters("--exclude", self.exclude, key):
            return True
        return is_hidden(key)

    def _filters(self, flag: str, patterns: tuple[str, ...], key: str) -> bool:
        if not patterns or not filter_matcher(patterns, self.exact)(key):
            return False
        for pattern, matches in filter_matchers(patterns, self.exact).items():
            if (flag, pattern) not in self.matched and matches(key):
                self.matched.add((flag, pattern))
        return True

    def wants(self, key: str) -> bool:
        """Whether a file would be read, if it were there."""
        entry = storage.Entry(key, 0, "file")
        return self._is_matched(key, False) and self._file(key, entry).kind != "ignored"

    def look_in(self, folder: Folder) -> tuple[tuple[Folder, ...], Iterator[File]]:
        path = self.locate(folder.key)
        if folder.key in self.roots and not storage.is_folder(path):
            entry = storage.describe(*posixpath.split(path))
            return (), iter([File(folder.key, entry.size, entry.kind, stamp_of(entry))])
        real = storage.identity(path)
        others = [root for key, root in self.roots.items() if key != folder.key]
        is_read_elsewhere = folder.key not in self.roots and real in map(storage.identity, others)
        # A link to any folder above loops, and one above SOURCE would bring in its neighbours.
        if any(is_within(ancestor, real) for ancestor in folder.ancestors):
            return (), iter([File(folder.key, 0, "loop")])
        if real == self.output or is_read_elsewhere:
            return (), iter(())
        try:
            names, entries = _list_folder(path)
        except PermissionError:
            if not self.is_ignored(folder.key):
                raise
            return (), iter([File(folder.key, 0, "ignored")])
        prefix = f"{folder.key}/" if folder.key else ""
        ancestors = (*folder.ancestors, real)
        keys = (prefix + name for name in names if self._is_matched(prefix + name, True))
        entries = (entry for entry in entries if self._is_matched(prefix + entry.name, False))
        children = tuple(Folder(key, ancestors) for key in keys if key not in self.roots)
        return children, (self._file(prefix + entry.name, entry) for entry in entries)

    def _is_matched(self, key: str, is_folder: bool) -> bool:
        if self.pattern is None or key.partition("/")[0] in self.roots:
            return True
        return shell_matcher(self.pattern, is_folder)(key)

    def _file(self, key: str, entry: storage.Entry) -> File:
        is_included = not self.include or self._filters("--include", self.include, key)
        kind = entry.kind if not self.is_ignored(key) and is_included else "ignored"
        return File(key, entry.size, kind, stamp_of(entry))


def stamp_of(entry: storage.Entry) -> int:
    return xxhash.xxh3_64_intdigest(f"{entry.size}-{entry.stamp}".encode())


@contextlib.contextmanager
def listing_once() -> Iterator[None]:
    """Remember listings within the block. Detection looks in the top folders again and again."""
    token = _listings.set({})
    try:
        yield
    finally:
        _listings.reset(token)


def _list_folder(path: str) -> _Listing:
    known = _listings.get()
    if known is None:
        return storage.list_folder(path)
    if path not in known:
        names, entries = storage.list_folder(path)
        known[path] = names, itertools.tee(entries, 1)[0]
    names, entries = known[path]
    return names, copy.copy(entries)


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
