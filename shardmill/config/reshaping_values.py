"""Parsers for the values of the options that reshape the data."""

import math
from typing import Any

from shardmill.config import values
from shardmill.config.values import Allowance


def class_names(value: Any) -> tuple[str, ...]:
    return values.texts(value)


def renamings(value: Any) -> dict[str, str]:
    return {old: values.text(new) for old, new in values.pairs(value, "OLD=NEW", None).items()}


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
    return {name: values.text(expression) for name, expression in given.items()}
