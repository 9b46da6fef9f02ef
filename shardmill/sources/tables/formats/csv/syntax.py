"""What a row of delimited text is. Cutting and parsing share this, so that they agree.

A quote opens a cell only at the cell's start, after any padding, and elsewhere is a character
like any other. A line whose quote doesn't close at the end of a cell is malformed, and the next
row starts on the next line.
"""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill import limits
from shardmill.storage.text import count_line_ends

MAX_ROW_BYTES = limits.ROW_BYTES
LINE = re.compile(rb"([^\r\n]*+)(?:\r\n?|\n|\Z)")
_QUOTE, _CR, _LF = b'"\r\n'


class TextRow(NamedTuple):
    line: int
    text: bytes
    end: int  # Where the next record starts.
    cells: list[bytes] | None  # None where its quotes are malformed.


class Syntax:
    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter.encode()
        mark = re.escape(self.delimiter)
        pad = b"[%s]*+" % b" \t".replace(self.delimiter, b"")
        inside = rb'(?:[^"]++|"")*+'
        ends = rb"(?![^%s\r\n])" % mark
        plain = rb'(?!%s")[^%s\r\n]*+' % (pad, mark)
        # As in `"Big" Joe`, from writers that never quote. It is kept as written.
        word = rb'[^"%s\r\n]*+' % mark
        literal = rb'(?:%s(?<!\\)"%s(?<!\\)")++%s%s' % (word, word, word, ends)
        cell = rb'(?>%s|%s"%s"%s%s|%s)' % (plain, pad, inside, pad, ends, literal)
        row = rb"%s(?:%s%s)*+" % (cell, mark, cell)
        self.row = re.compile(rb"(%s)(?:\r\n?|\n|\Z)" % row)
        self.rows = re.compile(rb'(?:(?:[^"\r\n]*+|%s)(?:\r\n?|\n))*+' % row)
        self.open_row = re.compile(rb'(?:%s%s)*+%s"%s\Z' % (cell, mark, pad, inside))
        self.closing = re.compile(rb'"%s%s' % (pad, ends))
        self._cell = re.compile(
            rb'(?:%s"(%s)"%s|([^%s]*+))%s' % (pad, inside, pad, mark, mark), re.DOTALL
        )
        self._opening = re.compile(rb'[%s\r\n]%s"' % (mark, pad))
        self._borders = np.zeros(256, bool)
        self._borders[list(self.delimiter + b'"\r\n')] = True

    def records(self, data: bytes, line: int) -> Iterator[TextRow]:
        start = 0
        while start < len(data):
            match = LINE.match(data, start)
            assert match
            text, lines, cells = match[1], 1, None
            if b'"' not in text:
                cells = text.split(self.delimiter)
            elif row := self.row.match(data, start):
                match, text = row, row[1]
                lines += count_line_ends(text)
                found = self._cell.findall(text + self.delimiter)
                cells = [plain or quoted.replace(b'""', b'"') for quoted, plain in found]
            start = match.end()
            yield TextRow(line, text, start, cells)
            line += lines

    def strict_quotes(self, data: bytes) -> NDArray[np.intp] | None:
        """Where the quotes are, if each opens a cell, closes one or is doubled, as in RFC 4180.

        A place is then inside a cell exactly if an odd number of quotes precede it. If no
        quote opens a cell, all are ordinary characters, and none is returned.
        """
        if b'"' not in data:
            return np.empty(0, np.intp)
        view = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(view == _QUOTE)
        # At either end of the data, clipping gives the quote itself, which is a border.
        before = view.take(quotes[::2] - 1, mode="clip")
        after = view.take(quotes[1::2] + 1, mode="clip")
        if self._borders[before].all() and self._borders[after].all():
            return quotes
        return None if self._opening.search(b"\n" + data) else quotes[:0]


@functools.cache
def syntax_of(delimiter: str) -> Syntax:
    return Syntax(delimiter)


def line_ends(data: bytes) -> NDArray[np.intp]:
    """The place of each line's last byte, for the lines that have an end."""
    view = np.frombuffer(data, np.uint8)
    is_end = view == _LF
    if b"\r" in data:
        is_bare = view == _CR
        is_bare[:-1] &= ~is_end[1:]
        is_end |= is_bare
    return np.flatnonzero(is_end)
