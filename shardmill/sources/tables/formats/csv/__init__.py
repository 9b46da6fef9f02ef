"""CSV, TSV and their like, in pieces that can be read independently."""

import codecs
import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from shardmill import storage
from shardmill.config.tables import TableSettings
from shardmill.sources.tables.formats import TableFormat
from shardmill.sources.tables.formats.csv import cutting
from shardmill.sources.tables.formats.csv.cutting import Block, Opener
from shardmill.sources.tables.formats.csv.dialect import (
    Dialect,
    detect_dialect,
    refuse_other_formats,
)
from shardmill.sources.tables.formats.csv.parsing import parse, too_large
from shardmill.sources.tables.formats.csv.syntax import line_ends, syntax_of
from shardmill.sources.tables.rows import Rows
from shardmill.storage import text

# Encodings that can be cut as bytes, since a byte of CSV's syntax is never part of a character.
_TRANSPARENT = ("utf-8", "ascii", "cp125", "iso8859", "mac-", "koi8", "euc_")
_TRANSPARENT_BELOW_AT_SIGN = ("gb18030", "gbk", "gb2312", "big5", "cp932", "cp949", "shift_jis")


@dataclass(frozen=True)
class TextPiece:
    encoding: str
    dialect: Dialect
    line: int
    start: int = 0
    # None for the one piece of a file that can't be entered midway. Its `start` counts UTF-8.
    size: int | None = None
    is_too_large: bool = False
    warnings: tuple[str, ...] = ()


def pieces(path: str, settings: TableSettings) -> Iterator[TextPiece]:
    refuse_other_formats(path, text.head(path, 1024))
    encoding, warning = text.detect_encoding(path, settings.encoding)
    utf8 = _opener(path, encoding)
    dialect, line = detect_dialect(path, utf8(0), settings)
    warnings = (*filter(None, [warning]), *dialect.header.warnings)
    if text.is_gzip(path) or not _can_cut_bytes(encoding, dialect.delimiter):
        yield TextPiece(encoding, dialect, line, _start_of_line(utf8(0), line), warnings=warnings)
        return
    raw = functools.partial(text.chunks, path)
    start = _start_of_line(raw(0), line)
    if encoding == "utf-8-sig":
        encoding, start = "utf-8", max(start, len(codecs.BOM_UTF8))
    blocks = cutting.blocks(raw, syntax_of(dialect.delimiter), start, line)
    for start, line, data in _at_least_one(blocks):
        yield TextPiece(encoding, dialect, line, start, len(data or b""), data is None, warnings)
        warnings = ()


def read(path: str, piece: TextPiece, settings: TableSettings) -> Iterator[Rows]:
    warnings = piece.warnings
    for _, line, data in _at_least_one(_blocks(path, piece)):
        rows = parse(path, data or b"", line, piece.dialect)
        bad = [too_large(line)] if data is None else rows.bad
        yield replace(rows, bad=bad, warnings=(*warnings, *rows.warnings))
        warnings = ()


def _blocks(path: str, piece: TextPiece) -> Iterator[Block]:
    if piece.size is None:
        utf8, syntax = _opener(path, piece.encoding), syntax_of(piece.dialect.delimiter)
        yield from cutting.blocks(utf8, syntax, piece.start, piece.line)
    elif piece.is_too_large:
        yield Block(piece.start, piece.line, None)
    else:
        data = storage.read(path, piece.start, piece.size)
        yield Block(piece.start, piece.line, b"".join(text.as_utf8([data], piece.encoding)))


def _at_least_one(blocks: Iterator[Block]) -> Iterator[Block]:
    """A table with no rows still has its columns."""
    return itertools.chain([next(blocks, Block(0, 1, b""))], blocks)


def _can_cut_bytes(encoding: str, delimiter: str) -> bool:
    if encoding in _TRANSPARENT_BELOW_AT_SIGN:
        return delimiter < "@"
    return encoding.startswith(_TRANSPARENT)


def _opener(path: str, encoding: str) -> Opener:
    def open_at(start: int) -> Iterator[bytes]:
        for chunk in text.as_utf8(text.chunks(path), encoding):
            if start < len(chunk):
                yield chunk[start:]
            start = max(0, start - len(chunk))

    return open_at


def _start_of_line(source: Iterator[bytes], line: int) -> int:
    data = b""
    for chunk in source:
        data += chunk
        if len(line_ends(data)) >= line:  # One more than needed, so that no CRLF is halved.
            break
    starts = [0, *(line_ends(data)[:line] + 1).tolist()]
    return int(starts[line - 1]) if line <= len(starts) else len(data)


FORMAT = TableFormat("CSV", {".csv": "csv", ".tsv": "tsv"}, None, pieces, read, is_text=True)
