"""Cuts delimited text between rows, in bounded memory."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.sources.tables.formats.csv.syntax import LINE, MAX_ROW_BYTES, Syntax, line_ends

BLOCK_BYTES = 4 << 20
BLOCK_LINES = 1 << 17  # However short a row is, its rejection takes about 500 bytes.

Opener = Callable[[int], Iterator[bytes]]  # The text's chunks, from an offset on.

_QUOTED = re.compile(rb'(?:[^"]++|"")*+')


class Block(NamedTuple):
    start: int
    line: int
    data: bytes | None  # Whole rows. None stands for one row that is over the size limit.


def blocks(open_at: Opener, syntax: Syntax, start: int, line: int) -> Iterator[Block]:
    source, buffer, has_ended = open_at(start), b"", False
    wanted = BLOCK_BYTES
    while True:
        parts, size = [buffer], len(buffer)
        while size < wanted and not has_ended:
            chunk = next(source, None)
            has_ended = chunk is None
            parts.append(chunk or b"")
            size += len(parts[-1])
        buffer = b"".join(parts)
        if not buffer:
            return
        ends = line_ends(buffer)
        end = _end_of_first_lines(buffer, ends, syntax)
        end = end or (size if has_ended else end_of_rows(buffer, syntax))
        if not end and size <= MAX_ROW_BYTES:
            wanted = min(2 * size, MAX_ROW_BYTES + 1)
            continue
        wanted = BLOCK_BYTES
        if not end:
            closing = _closing_quote(open_at, start, buffer, syntax)
            end, lines = _pass_row(itertools.chain([buffer], source), closing)
            if end > MAX_ROW_BYTES:
                yield Block(start, line, None)
            else:  # Just a line with a quote that never closes.
                yield Block(start, line, buffer[:end])
            start, line = start + end, line + lines
            source, buffer = open_at(start), b""
            continue
        data, buffer = buffer[:end], buffer[end:]
        yield Block(start, line, data)
        start, line = start + end, line + int(np.searchsorted(ends, end))


def _end_of_first_lines(buffer: bytes, ends: NDArray[np.intp], syntax: Syntax) -> int:
    """Where to cut a buffer that has too many lines, or else 0."""
    if len(ends) <= BLOCK_LINES:
        return 0
    return end_of_rows(buffer[: ends[BLOCK_LINES - 1] + 1], syntax)


def _whole_lines(data: bytes) -> bytes:
    """A CR at the very end may be half of a CRLF."""
    return data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]


def end_of_rows(buffer: bytes, syntax: Syntax) -> int:
    """The end of the last row that no later text can change."""
    data = _whole_lines(buffer)
    quotes = syntax.strict_quotes(data)
    if quotes is not None:
        if len(quotes) % 2 == 0:
            return len(data)
        ends = line_ends(data)
        ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
        return int(ends[-1]) + 1 if len(ends) else 0
    end = 0
    while True:
        end = _match_end(syntax.rows, data, end)
        if end == len(data) or syntax.open_row.match(data, end):
            return end
        end = _match_end(LINE, data, end)


def _match_end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    match = pattern.match(data, start)
    return match.end() if match else start


def _closing_quote(open_at: Opener, start: int, buffer: bytes, syntax: Syntax) -> int:
    """How far after `start` the row's open cell closes, or 0 if it has none that does."""
    data = _whole_lines(buffer)
    if not syntax.open_row.match(data or buffer.rstrip(b'"')):
        return 0
    offset, rest = len(data or buffer.rstrip(b'"')), b""
    for chunk in itertools.chain(open_at(start + offset), [b"\n"]):
        rest += chunk
        end = _match_end(_QUOTED, rest, 0)
        offset, rest = offset + end, rest[end:]
        if len(rest) > 1:  # A last quote may yet be doubled.
            return offset if syntax.closing.match(rest) else 0
    return 0


def _pass_row(source: Iterator[bytes], beyond: int) -> tuple[int, int]:
    """The bytes and the lines up to the first line end that lies `beyond`."""
    offset, lines, held = 0, 0, b""
    for chunk in source:
        data = held + chunk
        data, held = (data[:-1], b"\r") if data.endswith(b"\r") else (data, b"")
        ends = line_ends(data) + offset
        passed = int(np.searchsorted(ends, beyond))
        if passed < len(ends):
            return int(ends[passed]) + 1, lines + passed + 1
        offset, lines = offset + len(data), lines + passed
    return offset + len(held), lines
