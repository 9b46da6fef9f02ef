"""Parsers for the options of tables."""

import codecs
import re
from collections.abc import Mapping
from typing import Any, Literal, get_args

from shardmill.config import values
from shardmill.config.tables import Declared, Kind
from shardmill.errors import did_you_mean

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


def column_types(value: Any) -> dict[str, Declared]:
    if isinstance(value, Mapping):
        return {name(column): column_type(kind) for column, kind in value.items()}
    found = {}
    for item in values.texts(value):
        column, _, kind = item.rpartition(":")
        if not column:
            raise ValueError(f"expected NAME:TYPE, such as zip:text, not {item!r}.")
        if column in found:
            raise ValueError(f"{column} is given twice.")
        found[column] = column_type(kind)
    return found


def column_type(value: Any) -> Declared:
    written = str(value).strip().lower()
    kind: Any = written
    depth = 0
    while depth < 2 and (inside := re.fullmatch(r"list\[(.*)\]", kind)):
        kind, depth = inside[1].strip(), depth + 1
    kinds = get_args(Kind)
    if kind not in kinds or (depth and kind == "skip"):
        raise ValueError(
            f"{value!r} isn't a type.{did_you_mean(kind, kinds)} "
            f"The types are {', '.join(kinds)}, and list[…] or list[list[…]] of one of them."
        )
    return Declared(kind, is_list=depth > 0, has_steps=depth > 1)


def encoding(value: Any) -> str:
    try:
        "a".encode(values.text(value))
        return codecs.lookup(value).name
    except LookupError:
        raise ValueError(f"{value!r} isn't an encoding, as utf-8, cp1252 and gbk are.") from None


def separator(value: Any) -> str:
    return _SEPARATORS.get(values.text(value).lower(), values.text(value))


def delimiter(value: Any) -> str:
    character = separator(value)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError(f"expected one character, such as ';', or the word tab, not {value!r}.")
    return character


def decimal_mark(value: Any) -> str:
    mark = {"comma": ",", "point": ".", "dot": "."}.get(str(value).lower(), value)
    if mark not in (".", ","):
        raise ValueError(f"expected . or , and not {value!r}.")
    return str(mark)


def date_format(value: Any) -> str:
    if "%" not in values.text(value):
        raise ValueError(f"expected strptime's codes, such as %d/%m/%Y, not {value!r}.")
    return str(value)


def header_line(value: Any) -> int | Literal["none"]:
    if str(value).lower() in ("none", "false"):
        return "none"
    try:
        return values.whole_number(1)(value)
    except ValueError:
        raise ValueError(f"expected the header's line, from 1, or none, not {value!r}.") from None


def name(value: Any) -> str:
    """A column or worksheet may be named by a number, which Python would give as one."""
    return str(value) if type(value) is int else values.text(value)


def missing_words(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(word.strip() for item in items for word in str(item).split(",") if word.strip())
