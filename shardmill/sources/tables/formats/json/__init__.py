"""JSON in any layout. The content tells which, since .json and .jsonl are used for both."""

import codecs
import contextlib
import gzip
import io
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from shardmill import storage
from shardmill.config.tables import TableSettings
from shardmill.sources.tables.formats import TableFormat, batches, format_of
from shardmill.sources.tables.formats.json import document, lines
from shardmill.sources.tables.rows import Rows
from shardmill.storage.text import detect_encoding, is_gzip


class Part(NamedTuple):
    encoding: str
    place: lines.Lines | document.Document
    warnings: tuple[str, ...]


def pieces(path: str, settings: TableSettings) -> Iterator[Part]:
    encoding, warning = detect_encoding(path, settings.encoding)
    warnings: tuple[str, ...] = (warning,) if warning else ()
    with _open(path, encoding) as text:
        has_lines = lines.fits(text, format_of(path) == "jsonl")
        text.seek(0)
        if has_lines and lines.wraps_rows(text):
            warnings += (
                f"{path}: its one line gives one record. If the rows are inside that object, "
                "name the file .json.",
            )
    if not has_lines:
        with _open(path, encoding, newline=None) as text:
            found = document.survey(path, text, settings.worksheet)
        yield Part(encoding, found, tuple(filter(None, (warning, found.warning))))
    elif _can_cut(path, encoding):
        with storage.open_file(path) as file:
            for part in lines.cut(file):
                yield Part(encoding, part, () if part.offset else warnings)
    else:
        yield Part(encoding, lines.Lines(), warnings)


def read(path: str, piece: Part, settings: TableSettings) -> Iterator[Rows]:
    def records() -> Iterator[Any]:
        if isinstance(piece.place, lines.Lines):
            with _open(path, piece.encoding, piece.place.offset) as text:
                yield from lines.records(text, piece.place)
        else:
            with _open(path, piece.encoding, newline=None) as text:
                yield from document.records(path, text, piece.place)

    return batches.from_records(records(), piece.warnings)


def _can_cut(path: str, encoding: str) -> bool:
    """Whether reading can start after any newline byte."""
    name = codecs.lookup(encoding).name
    is_plain = not name.startswith(("utf-16", "utf-32", "iso2022"))
    return is_plain and b"\n".decode(name) == "\n" and not is_gzip(path)


@contextlib.contextmanager
def _open(
    path: str, encoding: str, offset: int = 0, newline: str | None = "\n"
) -> Iterator[TextIO]:
    with storage.open_file(path) as file, batches.damage_in(path, "the file"):
        file.seek(offset)
        data: Any = gzip.GzipFile(fileobj=file) if is_gzip(path) else file
        # A byte that doesn't decode is kept, so that only its own row is rejected.
        with io.TextIOWrapper(data, encoding, "surrogateescape", newline) as text:
            yield text


FORMAT = TableFormat(
    "JSON",
    {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"},
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:',
    pieces,
    read,
    is_text=True,
)
