"""JSON Lines: an object on each line, so a bad line costs only itself."""

import json
from collections.abc import Iterator
from typing import TextIO

from shardmill.sources.json_scanner import SPACE, TOO_MANY_DIGITS, describe
from shardmill.sources.tables.formats import batches, text_lines
from shardmill.sources.tables.formats.json import values
from shardmill.sources.tables.rows import BadRow

_SAMPLE_LINES = 20


def fits(text: TextIO, is_named_so: bool) -> bool:
    """Whether the text has a value a line, and not values that span lines."""
    start = text.read(1 << 16)
    is_array = start.lstrip(SPACE).startswith("[")
    if not is_array:
        start += text.readline(values.MAX_ROW_SIZE)
    lines = [line for line in start.split("\n") if line.strip(SPACE)][:_SAMPLE_LINES]
    parser = values.RowParser()
    # In an array, all rows but the last end in a comma.
    is_row = [
        isinstance(_row(parser, line, 0), batches.Record) and line.rstrip()[-1] != ","
        for line in lines
    ]
    if is_array:
        return sum(is_row) > 1 or (is_row == [False, True] and lines[0].rstrip()[-1] == "]")
    if len(lines) == 1:
        if "\r" in lines[0].strip():  # Old Mac line ends, which the other reader takes.
            return False
        has_more = bool(text.read(1 << 16).strip(SPACE))
        return is_row[0] and (is_named_so or has_more)
    return bool(lines) and (is_row[0] or 2 * sum(is_row) >= len(lines))


def wraps_rows(text: TextIO) -> bool:
    """Whether the only line looks like a whole table: rows under a key, or pandas' columns."""
    line = text.readline(values.MAX_ROW_SIZE)
    if text.read(1 << 16).strip(SPACE):
        return False
    row = _row(values.RowParser(), line, 1)
    cells = list(row.values.values()) if isinstance(row, batches.Record) else []
    has_rows = any(isinstance(c, list) and any(isinstance(v, dict) for v in c) for c in cells)
    return has_rows or (bool(cells) and all(isinstance(cell, dict) for cell in cells))


def records(text: TextIO, lines: text_lines.Lines) -> Iterator[batches.Record | BadRow]:
    parser = values.RowParser()
    for number, line in text_lines.numbered(text, lines):
        if line is None:
            yield values.bad_row(number, "too_large", values.TOO_LARGE)
        elif line.strip(SPACE):
            yield _row(parser, line, number)


def _row(parser: values.RowParser, line: str, number: int) -> batches.Record | BadRow:
    text = line.strip(SPACE)
    try:
        value, end = parser.parse(text)
    except json.JSONDecodeError as error:
        column = line.index(text) + error.pos + 1
        return values.bad_row(number, "invalid_json", f"{describe(error)} at column {column}")
    except RecursionError:
        return values.bad_row(number, "too_deep", values.TOO_DEEP)
    except ValueError:
        return values.bad_row(number, "bad_value", TOO_MANY_DIGITS)
    if text[end:] not in ("", ","):
        return values.bad_row(
            number, "invalid_json", "invalid JSON: more follows the line's first value"
        )
    return parser.row(value, text, number)
