"""The formats of table files. Each module has `pieces` and `read`, and is imported when needed."""

import importlib
import posixpath
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from shardmill.config.tables import TableSettings
from shardmill.sources.tables.formats.signatures import reader_of

if TYPE_CHECKING:
    from shardmill.sources.tables.rows import Rows

_TEXT_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
}
_BINARY_FORMATS = {
    ".parquet": "parquet",
    ".avro": "avro",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xls": "xls",
    ".ods": "ods",
    ".arrow": "arrow",
    ".feather": "arrow",
}


class Piece(NamedTuple):
    reader: str  # The module that cut it.
    part: Any


def format_of(name: str) -> str | None:
    """The format that a file's name promises, or None if it isn't named like a table."""
    name = posixpath.basename(name).lower()
    if name.startswith("~$"):  # Office's lock file, beside a workbook that is open.
        return None
    text_format = _TEXT_FORMATS.get(posixpath.splitext(name.removesuffix(".gz"))[1])
    return text_format or _BINARY_FORMATS.get(posixpath.splitext(name)[1])


def pieces(path: str, settings: TableSettings) -> Iterator[Piece]:
    """Parts of the file that can be read independently: at least one, and always the same."""
    reader = reader_of(path, format_of(path))
    for part in _module(reader).pieces(path, settings):
        yield Piece(reader, part)


def read(path: str, piece: Piece, settings: TableSettings) -> Iterator["Rows"]:
    yield from _module(piece.reader).read(path, piece.part, settings)


def _module(reader: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{reader}")
