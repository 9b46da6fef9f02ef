"""Lines as a table with the one column `text`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TextIO

from shardmill.config.convert import ConvertOptions
from shardmill.config.tables import Declared
from shardmill.sources.base import Unit
from shardmill.sources.labels import Numbering
from shardmill.sources.tables import split_column
from shardmill.sources.tables.formats import batches, text_lines
from shardmill.sources.tables.formats.json import values
from shardmill.sources.tables.rows import BadRow, Rows
from shardmill.sources.tables.source import Table
from shardmill.sources.unread.kinds import is_note
from shardmill.storage import text
from shardmill.storage.tree import File, Tree


class _Part(NamedTuple):
    encoding: str
    lines: text_lines.Lines
    warnings: tuple[str, ...]


@dataclass
class TextLines(Table):
    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> Table:
        # A line is text whatever it says, so nothing is inferred, or warned about.
        column = {"text": Declared("text"), **(options.column or {})}
        return super().open(tree, replace(options, column=column), numbering)

    def describe(self) -> str:
        return "lines"

    def _is_named(self, file: File) -> bool:
        is_text = file.key.lower().endswith((".txt", ".txt.gz")) and not is_note(file.key)
        return is_text or bool(self.tree.include or self.tree.pattern)

    def _split_of(self, file: File) -> str | None:
        return split_column.split_of(file, self.tree, self.options, dotted=True)

    def _pieces(self, file: File) -> Iterator[_Part]:
        path = self.tree.locate(file.key)
        encoding, warning = text.detect_encoding(path, self.options.encoding)
        warnings = [warning] if warning else []
        if b"\r" in (head := text.head(path, text.CHUNK_BYTES)) and b"\n" not in head:
            warnings.append(f"{path}: a lone CR ends no line. If it should, save the file with LF.")
        for lines in text_lines.pieces(path, encoding):
            yield _Part(encoding, lines, () if lines.offset else tuple(warnings))

    def _rows(self, unit: Unit) -> Iterator[tuple[File, Rows]]:
        for file in unit.files:
            encoding, lines, warnings = unit.piece
            with text_lines.opened(self.tree.locate(file.key), encoding, lines.offset) as stream:
                for rows in batches.from_records(_records(stream, lines), warnings):
                    yield file, rows


def _records(stream: TextIO, lines: text_lines.Lines) -> Iterator[batches.Record | BadRow]:
    for number, line in text_lines.numbered(stream, lines):
        if line is None:
            yield values.bad_row(number, "too_large", values.TOO_LARGE)
        elif not values.is_unicode(line):
            yield values.bad_row(number, "undecodable", values.UNDECODABLE)
        else:
            kept = line[:-2] if line.endswith("\r\n") else line.removesuffix("\n")
            yield batches.Record(number, {"text": kept}, len(line))
