"""Steps through JSON of any size, holding little more than one value of it.

Python's own decoder parses each value. ijson can't stand in for it: it refuses the NaN and
Infinity that Python writes, turns half a surrogate pair into "?", and tells no value's line.
"""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from shardmill.errors import DataError

# Beside JSON's own: a BOM where files were joined, the mark of a JSON sequence, and DOS's end mark.
SPACE = " \t\r\n\ufeff\x1e\x1a"
TOO_MANY_DIGITS = "a number has thousands of digits"

_DECODER = json.JSONDecoder(strict=False)
_NOT_SPACE = re.compile(f"[^{SPACE}]")
_LONGEST_TOKEN = 32  # So near the end of the text in hand, a number or a word may go on.


class JsonScanner:
    """A window that slides over the text. Each error names the file, line and column."""

    def __init__(
        self,
        path: str,
        chunks: Iterator[str],
        parse: Callable[[str, int], tuple[Any, int]] = _DECODER.raw_decode,
        longest_value: float = math.inf,
        too_deep: str = "a value is nested too deeply",
    ) -> None:
        self._path, self._chunks, self._parse = path, chunks, parse
        self._longest_value, self._too_deep = longest_value, too_deep
        self._text, self._start, self._at = "", 0, 0
        self._line, self._counted = 1, 0  # The line of a place in the window, and that place.
        self._columns = 0  # Of the window's first line, that lie before the window.

    def peek(self) -> str:
        """The next character that isn't space, or "" at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._parse(self._text, self._at)
            except json.JSONDecodeError as error:
                is_open = error.msg.startswith("Unterminated string")
                if is_open or error.pos > len(self._text) - _LONGEST_TOKEN:
                    if len(self._text) - self._at > self._longest_value:
                        self.fail(
                            f"the row is over the limit of {self._longest_value / 2**20:g} MB"
                        )
                    if self._read_more():
                        continue
                self._at = len(self._text) if is_open else error.pos
                self.fail(describe(error))
            except RecursionError:
                self.fail(self._too_deep)
            except ValueError:
                self.fail(TOO_MANY_DIGITS)
            if end <= len(self._text) - _LONGEST_TOKEN or not self._read_more():
                self._start, self._at = self._at, end
                return value

    def written(self) -> tuple[str, int]:
        """The text of the value that was just read, and the line it starts on."""
        return self._text[self._start : self._at], self._line_at(self._start)

    def items(self, brackets: str = "[]") -> Iterator[None]:
        """Stops before each item of an array or object, which the caller then reads."""
        if not self.take(brackets[0]):
            self.fail(f"invalid JSON: expecting '{brackets[0]}'")
        while not self.take(brackets[1]):
            yield
            if not self.take(",") and self.peek() != brackets[1]:
                self.fail(f"invalid JSON: expecting ',' or '{brackets[1]}'")

    def members(self) -> Iterator[str]:
        """Gives each key of an object. The caller reads its value."""
        for _ in self.items("{}"):
            if self.peek() != '"':
                self.fail("invalid JSON: expecting a key in double quotes")
            key = self.value()
            if not self.take(":"):
                self.fail("invalid JSON: expecting ':'")
            yield key

    def fail(self, cause: str) -> NoReturn:
        place = f"{self._path}, line {self._line_at(self._at):,}, column {self._column() + 1:,}"
        is_last_token = re.fullmatch(r"[\w.+\\-]*", self._text[self._at :])
        if is_last_token and not self._read_more():
            cause = "the JSON stops before its end, so the file is cut short"
        raise DataError(f"{place}: {cause}. Mend it, or export the file again.")

    def _line_at(self, position: int) -> int:
        self._line += self._text.count("\n", self._counted, position)
        self._counted = position
        return self._line

    def _column(self) -> int:
        start = self._text.rfind("\n", 0, self._at) + 1
        return self._at - start + (0 if start else self._columns)

    def _read_more(self) -> bool:
        """At least doubles what is unread, so that a huge value is parsed only a few times."""
        more: list[str] = []
        wanted = len(self._text) - self._at
        while wanted >= 0 and (chunk := next(self._chunks, None)) is not None:
            more.append(chunk)
            wanted -= len(chunk)
        if not any(more):
            return False
        self._line, self._columns = self._line_at(self._at), self._column()
        self._text, self._at, self._counted = "".join([self._text[self._at :], *more]), 0, 0
        return True


def describe(error: json.JSONDecodeError) -> str:
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"invalid JSON: {cause[0].lower()}{cause[1:]}"
