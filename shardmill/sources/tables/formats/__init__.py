"""The formats of table files. Each is a module or a folder here that defines `FORMAT`."""

import contextlib
import functools
import importlib
import pkgutil
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from shardmill import limits
from shardmill.config.tables import TableSettings
from shardmill.errors import DataError, UsageError
from shardmill.storage import text

if TYPE_CHECKING:
    from shardmill.sources.tables.rows import Rows


@dataclass(frozen=True)
class TableFormat:
    name: str
    extensions: Mapping[str, str]  # Each with its usual spelling, as .ndjson is "jsonl".
    signature: bytes | None  # A pattern for the first bytes. None takes whatever no other does.
    pieces: Callable[[str, TableSettings], Iterator[Any]]
    read: Callable[[str, Any, TableSettings], Iterator["Rows"]]
    is_text: bool = False  # Text may be gzipped, and needn't start with its signature.
    refused: Mapping[bytes, str] = field(default_factory=dict)  # Advice, by a relative's signature.
    refused_extensions: Mapping[str, str] = field(default_factory=dict)


class Piece(NamedTuple):
    format: str
    part: Any


def format_of(name: str) -> str | None:
    """The format that a file's name promises, or None if it isn't named like a table."""
    table_format, extension = _named(name)
    return table_format.extensions[extension] if table_format else None


def pieces(path: str, settings: TableSettings) -> Iterator[Piece]:
    """Parts of the file that can be read independently: at least one, and always the same."""
    table_format = _identify(path)
    with _naming(path):
        yield from (Piece(table_format.name, part) for part in table_format.pieces(path, settings))


def read(path: str, piece: Piece, settings: TableSettings) -> Iterator["Rows"]:
    with _naming(path):
        yield from _formats()[piece.format].read(path, piece.part, settings)


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except limits.TooManyColumns as error:
        raise DataError(f"{path}: {error}") from None
    except UsageError as error:
        if not path.lower().endswith((".txt", ".txt.gz")):
            raise
        raise UsageError(f"{error} For a record a line, pass --format lines.") from None


@functools.cache
def _formats() -> dict[str, TableFormat]:
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    modules = map(importlib.import_module, names)
    return {module.FORMAT.name: module.FORMAT for module in modules if hasattr(module, "FORMAT")}


def _named(name: str) -> tuple[TableFormat | None, str]:
    name = posixpath.basename(name).lower()
    extension = posixpath.splitext(name.removesuffix(".gz"))[1]
    # Office keeps a lock file beside a workbook that is open.
    for each in _formats().values() if extension and not name.startswith("~$") else ():
        if extension in each.extensions and (each.is_text or name.endswith(extension)):
            return each, extension
    return None, extension


def _identify(path: str) -> TableFormat:
    """A file's first bytes decide, and then its name."""
    head, known = text.head(path, 4096), _formats().values()
    for signature, advice in (pair for each in known for pair in each.refused.items()):
        if re.match(signature, head, re.DOTALL):
            raise UsageError(f"{path}: {advice}")
    for each in known:
        if each.signature and re.match(each.signature, head):
            if not each.is_text and text.is_gzip(path):
                raise UsageError(f"{path}: this is {each.name} inside gzip. Unpack it first.")
            return each
    if head.startswith(b"version https://git-lfs"):
        raise DataError(f"{path}: this is a Git LFS pointer, not the data. Run `git lfs pull`.")
    named, extension = _named(path)
    if named and extension in named.refused_extensions:
        raise UsageError(f"{path}: {named.refused_extensions[extension]}")
    if named and not named.is_text:
        cause = "doesn't start like one" if head else "is empty"
        raise DataError(
            f"{path}: it is named like a file in {named.name} format, but {cause}. "
            "Copy it again, or give it the extension of its real format."
        )
    return named or next(each for each in known if not each.signature)
