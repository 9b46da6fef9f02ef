"""Reading text a line at a time, in pieces that are independent. Only LF ends a line."""

import codecs
import contextlib
import gzip
import io
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

from shardmill import limits, storage
from shardmill.sources.tables.formats import batches
from shardmill.storage.text import is_gzip


class Lines(NamedTuple):
    offset: int = 0
    first: int = 1
    length: int | None = None  # None reads to the end.


def pieces(path: str, encoding: str) -> Iterator[Lines]:
    if not _can_cut(path, encoding):
        yield Lines()
        return
    offset, first = 0, 1
    with storage.open_file(path) as file:
        while True:
            block = file.read(batches.PIECE_BYTES)
            length = block.count(b"\n")
            while block and not block.endswith(b"\n"):
                block = file.readline(batches.PIECE_BYTES)
                length += block.endswith(b"\n")
            stop = file.tell()
            if not file.read(1):
                yield Lines(offset, first)
                return
            yield Lines(offset, first, length)
            offset, first = file.seek(stop), first + length


def numbered(text: TextIO, lines: Lines) -> Iterator[tuple[int, str | None]]:
    """Each line with its end, or None for one that is over the limit."""
    for number in itertools.islice(itertools.count(lines.first), lines.length):
        line = text.readline(limits.ROW_BYTES + 1)
        if not line:
            return
        if len(line) > limits.ROW_BYTES and not line.endswith("\n"):
            while line and not line.endswith("\n"):
                line = text.readline(batches.PIECE_BYTES)
            yield number, None
        else:
            yield number, line


@contextlib.contextmanager
def opened(
    path: str, encoding: str, offset: int = 0, newline: str | None = "\n"
) -> Iterator[TextIO]:
    if offset:  # U+FEFF is a byte order mark only at the start.
        encoding = encoding.removesuffix("-sig")
    with storage.open_file(path) as file, batches.damage_in(path, "the file"):
        file.seek(offset)
        data: Any = gzip.GzipFile(fileobj=file) if is_gzip(path) else file
        # A byte that doesn't decode is kept, so that only its own row is rejected.
        with io.TextIOWrapper(data, encoding, "surrogateescape", newline) as text:
            yield text


def _can_cut(path: str, encoding: str) -> bool:
    """Whether reading can start after any newline byte."""
    name = codecs.lookup(encoding).name
    is_plain = not name.startswith(("utf-16", "utf-32", "iso2022"))
    return is_plain and b"\n".decode(name) == "\n" and not is_gzip(path)
