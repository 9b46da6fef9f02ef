"""JSON in any layout. The content tells which, since .json and .jsonl are used for both."""

import codecs
import contextlib
import gzip
import io
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from shardmill import storage
from shardmill.config.tables import TableSettings
from shardmill.sources.tables.formats import batches, format_of, json_array, json_lines
from shardmill.sources.tables.formats.signatures import GZIP
from shardmill.sources.tables.rows import Rows
from shardmill.storage.text import detect_encoding


class Part(NamedTuple):
    encoding: str
    place: json_lines.Lines | json_array.Document
    warnings: tuple[str, ...]


def pieces(path: str, settings: TableSettings) -> Iterator[Part]:
    encoding, warning = detect_encoding(path, settings.encoding)
    warnings: tuple[str, ...] = (warning,) if warning else ()
    with _open(path, encoding) as text:
        has_lines = json_lines.fits(text, format_of(path) == "jsonl")
        text.seek(0)
        if has_lines and json_lines.wraps_rows(text):
            warnings += (
                f"{path}: its one line gives one record. If the rows are inside that object, "
                "name the file .json.",
            )
    if not has_lines:
        with _open(path, encoding, newline=None) as text:
            document = json_array.survey(path, text, settings.worksheet)
        yield Part(encoding, document, tuple(filter(None, (warning, document.warning))))
    elif _can_cut(path, encoding):
        with storage.open_file(path) as file:
            for lines in json_lines.cut(file):
                yield Part(encoding, lines, () if lines.offset else warnings)
    else:
        yield Part(encoding, json_lines.Lines(), warnings)


def read(path: str, piece: Part, settings: TableSettings) -> Iterator[Rows]:
    def records() -> Iterator[Any]:
        if isinstance(piece.place, json_lines.Lines):
            with _open(path, piece.encoding, piece.place.offset) as text:
                yield from json_lines.records(text, piece.place)
        else:
            with _open(path, piece.encoding, newline=None) as text:
                yield from json_array.records(path, text, piece.place)

    return batches.from_records(records(), piece.warnings)


def _can_cut(path: str, encoding: str) -> bool:
    """Whether reading can start after any newline byte."""
    name = codecs.lookup(encoding).name
    is_plain = not name.startswith(("utf-16", "utf-32", "iso2022"))
    return is_plain and b"\n".decode(name) == "\n" and storage.read(path, 0, 2) != GZIP


@contextlib.contextmanager
def _open(
    path: str, encoding: str, offset: int = 0, newline: str | None = "\n"
) -> Iterator[TextIO]:
    with storage.open_file(path) as file, batches.damage_in(path, "the file"):
        is_gzip = file.read(2) == GZIP
        file.seek(offset)
        data: Any = gzip.GzipFile(fileobj=file) if is_gzip else file
        # A byte that doesn't decode is kept, so that only its own row is rejected.
        with io.TextIOWrapper(data, encoding, "surrogateescape", newline) as text:
            yield text
