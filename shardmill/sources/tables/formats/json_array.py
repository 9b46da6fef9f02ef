"""JSON whose rows span lines, streamed: an array, an object that wraps one, or a run of objects."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn, TextIO

from shardmill.errors import DataError, UsageError
from shardmill.messages import listed
from shardmill.sources.tables.formats import json_values as values
from shardmill.sources.tables.formats.batches import Record
from shardmill.sources.tables.rows import BadRow

_CHUNK = 1 << 18
_SPACE = re.compile(f"[{values.SPACE}]*")


class Document(NamedTuple):
    key: str | None = None  # Where the rows are, if an object wraps them.
    warning: str | None = None


class Scanner:
    """Steps through JSON text, holding little more than one row of it."""

    def __init__(self, path: str, text: TextIO) -> None:
        self.parser = values.RowParser()
        self.line = 1
        self._path, self._text = path, text
        self._buffer, self._at = "", 0

    def peek(self) -> str:
        """The next character that isn't space, or "" at the end."""
        while True:
            if space := _SPACE.match(self._buffer, self._at):
                self._advance(space.end())
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self) -> tuple[Any, str]:
        """The next value, and its text."""
        self.peek()
        while True:
            try:
                value, end = self.parser.parse(self._buffer, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(self._buffer) - 16 or "Unterminated" in error.msg
                if is_cut and len(self._buffer) - self._at > values.MAX_ROW_SIZE:
                    self.fail(values.TOO_LARGE)
                if is_cut and self._read_more():
                    continue
                self._advance(error.pos)
                self.fail(values.describe(error))
            except RecursionError:
                self.fail(values.TOO_DEEP)
            except ValueError:
                self.fail(values.TOO_MANY_DIGITS)
            # A number at the end of the buffer may go on.
            if end + 2 < len(self._buffer) or not self._read_more():
                text = self._buffer[self._at : end]
                self._advance(end)
                return value, text

    def row(self) -> Record | BadRow:
        self.peek()
        line = self.line
        return self.parser.row(*self.value(), line)

    def items(self, brackets: str) -> Iterator[None]:
        """Stops before each item of an array or object, which the caller then reads."""
        self.take(brackets[0])
        while not self.take(brackets[1]):
            yield
            if not self.take(",") and self.peek() != brackets[1]:
                self.fail(f"invalid JSON: expecting ',' or '{brackets[1]}'")

    def members(self) -> Iterator[str]:
        """Gives each key of an object. The caller reads its value."""
        for _ in self.items("{}"):
            if self.peek() != '"':
                self.fail("invalid JSON: expecting a key in double quotes")
            key, _ = self.value()
            if not self.take(":"):
                self.fail("invalid JSON: expecting ':'")
            yield key

    def skip(self) -> bool:
        """Passes a value, and tells whether it was an array with objects in it."""
        if self.peek() != "[":
            self.value()
            return False
        return sum(isinstance(self.value()[0], dict) for _ in self.items("[]")) > 0

    def fail(self, cause: str) -> NoReturn:
        line = self.line
        if not self.peek():
            cause = "the JSON stops before its end, so the file is cut short"
        raise DataError(f"{self._path}, line {line}: {cause}. Mend it, or export the file again.")

    def _advance(self, end: int) -> None:
        self.line += self._buffer.count("\n", self._at, end)
        self._at = end

    def _read_more(self) -> bool:
        more = self._text.read(max(_CHUNK, len(self._buffer) - self._at))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)


def survey(path: str, text: TextIO, wanted: str | None) -> Document:
    """Finds where the rows are. Only a file that is one object is read to its end."""
    scanner = Scanner(path, text)
    if scanner.peek() != "{":
        return Document()
    members = [(key, scanner.peek(), scanner.skip()) for key in scanner.members()]
    if scanner.peek():
        return Document()
    tables = [key for key, _, has_objects in members if has_objects]
    if len(set(tables)) < len(tables):
        raise DataError(f"{path}: the top object has a key twice: {listed(tables)}. Rename one.")
    if wanted in tables:
        return Document(wanted)
    if len(tables) > 1 or (tables and wanted):
        raise UsageError(
            f"{path}: the rows could be under {listed(map(repr, tables))}. "
            "Name the key with --worksheet."
        )
    if tables:
        others = listed(repr(key) for key, _, _ in members if key != tables[0])
        warning = f"{path}: the rows are those under {tables[0]!r}. Not read: {others}."
        return Document(tables[0], warning if others else None)
    if all(opening in "[{" for _, opening, _ in members):
        raise UsageError(
            f"{path}: this is one JSON object with no array of rows in it. Save an object for "
            'each row (in pandas, orient="records"). If it is one row, save it on one line as '
            ".jsonl."
        )
    return Document(warning=f"{path}: the file is one JSON object, so it gives one record.")


def records(path: str, text: TextIO, document: Document) -> Iterator[Record | BadRow]:
    scanner = Scanner(path, text)
    if document.key is not None:
        for key in scanner.members():
            if key == document.key and scanner.peek() == "[":
                yield from (scanner.row() for _ in scanner.items("[]"))
            else:
                scanner.skip()
    while opening := scanner.peek():
        if opening == "[":
            yield from (scanner.row() for _ in scanner.items("[]"))
        else:
            yield scanner.row()
        scanner.take(",")
