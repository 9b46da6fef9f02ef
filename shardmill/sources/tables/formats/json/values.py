"""One JSON value as a row: exact, within the limits, or refused with its cause.

Python's parser is used because Arrow's reads date-like text as timestamps and big ids as doubles.
"""

import json
import math
import re
from typing import Any

from shardmill import limits
from shardmill.sources.tables.formats.batches import Record
from shardmill.sources.tables.rows import BadRow

MAX_ROW_SIZE = limits.ROW_BYTES  # In characters.
MAX_DEPTH = limits.DEPTH
TOO_LARGE = f"the row is over the limit of {MAX_ROW_SIZE >> 20} MB"
UNDECODABLE = "a byte doesn't fit the encoding. Pass --encoding"
TOO_DEEP = f"the row is nested deeper than the limit of {MAX_DEPTH} levels"

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_KINDS = {list: "an array", str: "text", bool: "true or false", type(None): "null"}


class RowParser:
    """Notes what json would let pass, without raising, so that the value's end is still found."""

    def __init__(self) -> None:
        self._fault: tuple[str, str] | None = None
        self._decoder = json.JSONDecoder(
            object_pairs_hook=self._object, parse_float=self._float, strict=False
        )

    def parse(self, text: str, start: int = 0) -> tuple[Any, int]:
        """The value at `start`, and where it ends."""
        self._fault = None
        return self._decoder.raw_decode(text, start)

    def row(self, value: Any, text: str, line: int) -> Record | BadRow:
        """The value that was just parsed from `text`."""
        if not isinstance(value, dict):
            kind = _KINDS.get(type(value), "a number")
            return bad_row(line, "not_an_object", f"the row is {kind}, not a JSON object")
        if self._fault:
            return bad_row(line, *self._fault)
        if len(text) > MAX_ROW_SIZE:
            return bad_row(line, "too_large", TOO_LARGE)
        if text.count("{") + text.count("[") > MAX_DEPTH and _is_too_deep(value):
            return bad_row(line, "too_deep", TOO_DEEP)
        if not is_unicode(text):
            return bad_row(line, "undecodable", UNDECODABLE)
        if _ESCAPED_SURROGATE.search(text) and not is_unicode(
            json.dumps(value, ensure_ascii=False)
        ):
            return bad_row(line, "undecodable", "a \\u escape is half of a surrogate pair")
        return Record(line, value, len(text))

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values = dict(pairs)
        if len(values) < len(pairs):
            for key, value in pairs:
                if repr(value) != repr(values[key]):
                    self._fault = "duplicate_key", f"the key {key!r} has two different values"
        return values

    def _float(self, text: str) -> float:
        number = float(text)
        if math.isinf(number):
            self._fault = "bad_value", f"the number {text[:40]} is too large for a float"
        return number


def bad_row(line: int, reason: str, cause: str) -> BadRow:
    return BadRow(line, reason, f"{cause[0].upper()}{cause[1:]}.")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
