"""The items of the lists in one large JSON object, read in bounded memory.

Python's own decoder parses each item. Unlike a strict parser, it takes the NaN that Python writes.
"""

import codecs
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from shardmill.errors import DataError
from shardmill.storage.text import streams

_SPACE = re.compile(r"[ \t\r\n]*")
_LONGEST_TOKEN = 32  # So near the end of the text in hand, a number or a word may go on.
_decode = json.JSONDecoder(strict=False).raw_decode


def marked_encoding(path: str) -> str:
    """UTF-8, unless the first bytes show a wider encoding."""
    return json.detect_encoding(streams.head(path, 4))


def list_items(
    path: str,
    encoding: str,
    errors: str = "strict",
    chunk_bytes: int = streams.CHUNK_BYTES,
    most_chunks: int | None = None,
) -> Iterator[tuple[str, Any]]:
    """Each item of each top-level list, with that list's key."""
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    chunks = itertools.islice(streams.chunks(path, size=chunk_bytes), most_chunks)
    text = _Text(path, map(decoder.decode, chunks))
    if text.peek() == "[":
        raise DataError(f"{path} is a list, as of predictions, and not a COCO data set.")
    text.take("{")
    for _ in text.members("}"):
        if text.peek() != '"':
            raise text.error("expecting a name in double quotes")
        key = text.value()
        text.take(":")
        if text.peek() == "[":
            text.take("[")
            for _ in text.members("]"):
                yield key, text.value()
        elif text.value() and key in ("images", "annotations", "categories"):
            raise DataError(f'{path}: "{key}" must be a list.')
    if text.peek():
        raise text.error("more text follows the end")


class _Text:
    """A window that slides over the file."""

    def __init__(self, path: str, chunks: Iterator[str]) -> None:
        self._path = path
        self._chunks = chunks
        self._text = ""
        self._at = 0
        self._lines = self._columns = 0  # Before the window.

    def peek(self) -> str:
        """The next character that isn't a space, or nothing at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, *expected: str) -> str:
        found = self.peek()
        if found not in expected:
            raise self.error(f"expecting {' or '.join(map(repr, expected))}")
        self._at += 1
        return found

    def members(self, closing: str) -> Iterator[None]:
        """Stops before each member of a list or an object, for the caller to read it."""
        if self.peek() == closing:
            self.take(closing)
            return
        yield
        while self.take(",", closing) == ",":
            yield

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_open = error.msg.startswith("Unterminated string")
                if (is_open or self._is_near_end(error.pos)) and self._read_more():
                    continue
                self._at = len(self._text) if is_open else error.pos
                raise self.error(error.msg[0].lower() + error.msg[1:]) from None
            except (RecursionError, ValueError):
                raise self.error("a value is nested too deeply, or is too long") from None
            if not (self._is_near_end(end) and self._read_more()):
                self._at = end
                return value

    def error(self, cause: str) -> DataError:
        lines, columns = self._place()
        place = f"{self._path}, line {lines + 1:,}, column {columns + 1:,}"
        if re.fullmatch(r"[\w.+\\-]*", self._text[self._at :]) and not self._read_more():
            return DataError(f"{place}: the JSON is cut short. Copy or export it again.")
        return DataError(f"{place}: this isn't valid JSON ({cause}).")

    def _is_near_end(self, position: int) -> bool:
        return position > len(self._text) - _LONGEST_TOKEN

    def _place(self) -> tuple[int, int]:
        lines = self._text.count("\n", 0, self._at)
        start = self._text.rfind("\n", 0, self._at) + 1
        return self._lines + lines, self._at - start + (0 if lines else self._columns)

    def _read_more(self) -> bool:
        """At least doubles what is unread, so that a huge item is parsed only a few times."""
        more: list[str] = []
        wanted = len(self._text) - self._at
        while wanted >= 0 and (chunk := next(self._chunks, None)) is not None:
            more.append(chunk)
            wanted -= len(chunk)
        if not any(more):
            return False
        self._lines, self._columns = self._place()
        self._text, self._at = "".join([self._text[self._at :], *more]), 0
        return True
