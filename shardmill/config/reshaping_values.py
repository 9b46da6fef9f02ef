"""Parsers for the values of the options that reshape the data."""

import math
from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from typing import Any

from shardmill.config import values
from shardmill.config.values import Allowance


def class_names(value: Any) -> tuple[str, ...]:
    """Not yet split at commas, since only the source tells which are within a name."""
    if isinstance(value, Set):
        return tuple(sorted(map(_class_name, value)))
    is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return tuple(map(_class_name, value if is_several else [value]))


def renamings(value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {_class_name(old): _class_name(new) for old, new in value.items()}
    found: dict[str, str] = {}
    for given in values.texts(value):
        cut = given.rstrip().rfind("=", 0, -1)
        old, new = given[: max(cut, 0)], given[cut + 1 :].strip()
        if not old.strip():
            raise ValueError(f"expected something like OLD=NEW, not {given!r}.")
        if found.setdefault(old, new) != new:
            raise ValueError(f"{old} is given twice.")
    return found


def _class_name(value: Any) -> str:
    """A column of ids names its classes by their numbers."""
    is_number = isinstance(value, Integral) and not isinstance(value, bool)
    return str(value) if is_number else values.text(value)


def pixels(value: Any) -> float:
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if isinstance(value, bool) or not 0 < number < math.inf:
        raise ValueError(f"expected a number of pixels above 0, not {value!r}.")
    return number


def sample_size(value: Any) -> Allowance:
    size = values.allowance(value)
    if not (size.count or size.share):
        raise ValueError("expected a count or a share above 0, such as 500 or 1%.")
    return size


def derivations(value: Any) -> dict[str, str]:
    given = values.pairs(value, "NAME=EXPRESSION", None)
    return {_unquoted(name): values.text(expression) for name, expression in given.items()}


def _unquoted(name: str) -> str:
    """A name may be written as SQL would have it."""
    is_quoted = len(name) > 2 and name[0] == name[-1] == '"'
    return name[1:-1].replace('""', '"') if is_quoted else name
