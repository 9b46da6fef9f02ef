"""Paths with wildcards."""

import functools
import re
from collections.abc import Callable

from wcmatch import fnmatch, glob

from shardmill import storage
from shardmill.errors import UsageError

_NAMES = fnmatch.DOTMATCH | fnmatch.CASE | fnmatch.FORCEUNIX
_PATHS = glob.DOTGLOB | glob.CASE | glob.FORCEUNIX | glob.GLOBSTAR

Matcher = Callable[[str], bool]


def split_glob(path: str) -> tuple[str, str | None]:
    """The folder before the first wildcard, and the pattern below it, unless the path exists."""
    folder, pattern = _split_glob(path)
    if storage.is_remote(folder) and storage.is_folder(f"{folder}//"):
        raise UsageError(
            f"{folder}: some keys start with {folder}//, and can't be told from those with one "
            "slash there. Name a folder above or below it."
        )
    return folder, pattern


def _split_glob(path: str) -> tuple[str, str | None]:
    wildcard = re.search(r"[*?[]", path)
    if wildcard is None or storage.exists(path):
        return path, None
    folder = path[: path.rindex("/", 0, wildcard.start())] or "/"
    # A folder named like `a[1]` is meant as it is written.
    while storage.is_folder(deeper := storage.join(folder, path[len(folder) :].split("/")[1])):
        folder = deeper
    return folder, path[len(folder) :].lstrip("/")


@functools.lru_cache
def shell_matcher(pattern: str, is_folder: bool) -> Matcher:
    """For a SOURCE with wildcards. A folder counts if something below it could match."""
    names = _unescaped(pattern).split("/")
    depths = range(1, len(names) + 1) if is_folder else [len(names)]
    patterns = ["/".join(names[:depth]) for depth in depths]
    return glob.compile([*patterns, f"{patterns[-1]}/**/*"], flags=_PATHS, limit=0).match


@functools.lru_cache
def filter_matcher(patterns: tuple[str, ...], files: frozenset[str] = frozenset()) -> Matcher:
    """For --include and --exclude, in which `*` goes on past a `/`.

    As in .gitignore, a pattern with no slash matches any name, and a folder takes its files.
    Those that are among `files` are exactly a file's path, and mean it alone.
    """
    exact = {as_key(pattern) for pattern in patterns if pattern in files}
    patterns = tuple(pattern for pattern in patterns if pattern not in files)
    paths: list[str] = []
    names: list[str] = []
    for given in (pattern.removeprefix("./").rstrip("/") for pattern in patterns):
        below = given.removeprefix("/")
        for text in filter(None, {below, below.replace("**/", "")}):
            spellings = {_unescaped(text), fnmatch.escape(text)}  # A name can hold brackets.
            paths += [*spellings, *(f"{spelling}/*" for spelling in spellings)]
            names += () if "/" in given else spellings
    by_path, by_name = _any_of(paths).match, _any_of(names).match
    return lambda key: key in exact or bool(by_path(key)) or any(map(by_name, key.split("/")))


@functools.lru_cache
def filter_matchers(patterns: tuple[str, ...], files: frozenset[str]) -> dict[str, Matcher]:
    """One for each pattern."""
    return {pattern: filter_matcher((pattern,), files) for pattern in patterns}


def as_key(pattern: str) -> str:
    return pattern.removeprefix("./").removeprefix("/")


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    """One expression, since it is tried on every name of every file."""
    return re.compile("|".join(fnmatch.translate(patterns, flags=_NAMES, limit=0)[0]) or "(?!)")


def _unescaped(pattern: str) -> str:
    """A backslash is a character like any other, and never an escape."""
    return pattern.replace("\\", "\\\\")
