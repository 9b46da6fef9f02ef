"""JSON in any layout. The content tells which, since .json and .jsonl are used for both."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from shardmill.config.tables import TableSettings
from shardmill.sources.tables.formats import TableFormat, batches, format_of, text_lines
from shardmill.sources.tables.formats.json import document, lines
from shardmill.sources.tables.rows import Rows
from shardmill.storage.text import detect_encoding


class Part(NamedTuple):
    encoding: str
    place: text_lines.Lines | document.Document
    warnings: tuple[str, ...]


def pieces(path: str, settings: TableSettings) -> Iterator[Part]:
    encoding, warning = detect_encoding(path, settings.encoding)
    warnings: tuple[str, ...] = (warning,) if warning else ()
    with text_lines.opened(path, encoding) as text:
        has_lines = lines.fits(text, format_of(path) == "jsonl")
        text.seek(0)
        if has_lines and lines.wraps_rows(text):
            warnings += (
                f"{path}: its one line gives one record. If the rows are inside that object, "
                "name the file .json.",
            )
    if not has_lines:
        with text_lines.opened(path, encoding, newline=None) as text:
            found = document.survey(path, text, settings.worksheet)
        yield Part(encoding, found, tuple(filter(None, (warning, found.warning))))
    else:
        for part in text_lines.pieces(path, encoding):
            yield Part(encoding, part, () if part.offset else warnings)


def read(path: str, piece: Part, settings: TableSettings) -> Iterator[Rows]:
    def records() -> Iterator[Any]:
        if isinstance(piece.place, text_lines.Lines):
            with text_lines.opened(path, piece.encoding, piece.place.offset) as text:
                yield from lines.records(text, piece.place)
        else:
            with text_lines.opened(path, piece.encoding, newline=None) as text:
                yield from document.records(path, text, piece.place)

    return batches.from_records(records(), piece.warnings)


FORMAT = TableFormat(
    "JSON",
    {".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"},
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:',
    pieces,
    read,
    is_text=True,
)
