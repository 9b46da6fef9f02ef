"""JSON whose rows span lines, streamed: an array, an object that wraps one, or a run of objects."""

from collections.abc import Iterator
from typing import NamedTuple, TextIO

from shardmill.errors import DataError, UsageError
from shardmill.messages import listed
from shardmill.sources.json_scanner import JsonScanner
from shardmill.sources.tables.formats.batches import Record
from shardmill.sources.tables.formats.json import values
from shardmill.sources.tables.rows import BadRow

_CHUNK = 1 << 18


class Document(NamedTuple):
    key: str | None = None  # Where the rows are, if an object wraps them.
    warning: str | None = None


def survey(path: str, text: TextIO, wanted: str | None) -> Document:
    """Finds where the rows are. Only a file that is one object is read to its end."""
    scanner = _scanner(path, text, values.RowParser())
    if scanner.peek() != "{":
        return Document()
    members = [(key, scanner.peek(), _skip(scanner)) for key in scanner.members()]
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
    parser = values.RowParser()
    scanner = _scanner(path, text, parser)
    for key in scanner.members() if document.key is not None else ():
        if key == document.key and scanner.peek() == "[":
            yield from (parser.row(scanner.value(), *scanner.written()) for _ in scanner.items())
        else:
            _skip(scanner)
    while opening := scanner.peek():
        for _ in scanner.items() if opening == "[" else [None]:
            yield parser.row(scanner.value(), *scanner.written())
        scanner.take(",")


def _scanner(path: str, text: TextIO, parser: values.RowParser) -> JsonScanner:
    chunks = iter(lambda: text.read(_CHUNK), "")
    return JsonScanner(path, chunks, parser.parse, values.MAX_ROW_SIZE, values.TOO_DEEP)


def _skip(scanner: JsonScanner) -> bool:
    """Passes a value, and tells whether it was an array with objects in it."""
    if scanner.peek() != "[":
        scanner.value()
        return False
    return sum(isinstance(scanner.value(), dict) for _ in scanner.items()) > 0
