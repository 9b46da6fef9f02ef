"""Parsers for option values. Each takes a flag's text or a Python value."""

import contextlib
import math
import operator
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from shardmill.errors import did_you_mean
from shardmill.imaging.settings import Size

_BYTE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_LARGEST_SIDE = 65_500  # JPEG's limit.


@dataclass(frozen=True)
class Allowance:
    """A count, or a share of some total."""

    count: int = 0
    share: float = 0.0

    def of(self, total: int) -> int:
        return max(self.count, math.floor(self.share * total + 1e-9))

    def __str__(self) -> str:
        return f"{self.share * 100:g}%" if self.share else str(self.count)


def switch(value: Any) -> bool:
    word = str(value).lower()
    if word not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError(f"expected true or false, not {value!r}.")
    return word in ("true", "yes", "on")


def addresses(value: Any) -> str | None:
    """Which of them --download may reach."""
    if (word := str(value).lower()) in ("public", "private"):
        return word
    try:
        return "public" if switch(value) else None
    except ValueError:
        raise ValueError(f"expected private, or no value, not {value!r}.") from None


def frame_rate(value: Any) -> float:
    with contextlib.suppress(ValueError, ZeroDivisionError):
        if 0.001 <= (rate := Fraction(str(value))) <= 1000:
            return float(rate)
    raise ValueError(f"expected a number from 0.001 to 1000, such as 10 or 0.5, not {value!r}.")


def whole_number(least: int, most: int = 2**63 - 1) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        try:
            number = int(value) if isinstance(value, str) else operator.index(value)
        except (TypeError, ValueError):
            number = None
        if number is None or isinstance(value, bool) or not least <= number <= most:
            span = f"from {least} to {most}" if most < 2**63 - 1 else f"of {least} or more"
            raise ValueError(f"expected a whole number {span}, not {value!r}.")
        return number

    return parse


def choice(*words: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        word = str(value).lower()
        if word not in words:
            raise ValueError(
                f"expected one of {', '.join(words)}, not {value!r}.{did_you_mean(word, words)}"
            )
        return word

    return parse


def text(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError(f"expected text, not {value!r}.")
    return os.fsdecode(value)


def texts(value: Any) -> tuple[str, ...]:
    return tuple(map(text, value if isinstance(value, list | tuple) else [value]))


def arguments(value: Any) -> tuple[str, ...]:
    return tuple(shlex.split(value)) if isinstance(value, str) else texts(value)


def pairs(value: Any, example: str, separator: str | None = ",") -> dict[str, Any]:
    """A mapping, given as one or as `name=value` texts."""
    if isinstance(value, Mapping):
        return {text(name): item for name, item in value.items()}
    found: dict[str, Any] = {}
    for item in texts(value):
        for pair in item.split(separator) if separator else [item]:
            name, equals, rest = (part.strip() for part in pair.partition("="))
            if not (name and equals and rest):
                raise ValueError(f"expected something like {example}, not {item!r}.")
            if name in found:
                raise ValueError(f"{name} is given twice.")
            found[name] = rest
    return found


def split_name(name: str) -> str:
    # No hyphen, so that `train-*` matches one split's shards and nothing else.
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise ValueError(f"a split's name has only letters, digits and _, unlike {name!r}.")
    return name


def split_order(name: str) -> tuple[int, str]:
    """Sorts splits as people list them."""
    return (0 if name == "train" else 2 if name == "test" else 1), name


def ratios(value: Any) -> dict[str, float]:
    given = pairs(value, "train=0.8,val=0.2")
    shares = {split_name(name): _share(given[name]) for name in sorted(given, key=split_order)}
    total = sum(shares.values())
    if min(shares.values(), default=0) <= 0:
        raise ValueError("every split needs a share above 0.")
    if math.isclose(total, 100):
        return {name: share / 100 for name, share in shares.items()}
    if not math.isclose(total, 1, abs_tol=1e-3 + 1e-9):
        raise ValueError(f"the shares add up to {total:g}, and must add up to 1.")
    return shares


def split_paths(value: Any) -> dict[str, str]:
    given = pairs(value, "val=PATH", separator=None)
    return {split_name(name): text(path) for name, path in given.items()}


def shard_counts(value: Any) -> int | dict[str, int]:
    count = whole_number(1, 99_999)
    if not isinstance(value, Mapping) and "=" not in str(value):
        return count(value)
    return {split_name(name): count(n) for name, n in pairs(value, "train=64,val=8").items()}


def byte_count(value: Any) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmg]i?)?b?", str(value).strip().lower())
    size = round(float(match[1]) * _BYTE_UNITS[match[2] or ""]) if match else 0
    if size < 1000:
        raise ValueError(f"expected a size of 1KB or more, such as 128MB, not {value!r}.")
    return size


def allowance(value: Any) -> Allowance:
    if re.fullmatch(r"\d+", str(value).strip()):
        return Allowance(count=int(value))
    share = _share(value)
    if not 0 <= share <= 1:
        raise ValueError(f"expected a count, or a share from 0% to 100%, not {value!r}.")
    return Allowance(share=share)


def image_size(value: Any) -> Size:
    if isinstance(value, tuple | list):
        raise ValueError(
            "libraries disagree on the order of a pair, so write WIDTHxHEIGHT, such as '320x240'."
        )
    match = re.fullmatch(r"(\d+)(?:\s*[x×]\s*(\d+))?", str(value).strip().lower())
    size = Size(int(match[1]), int(match[2] or match[1])) if match else Size(0, 0)
    if min(size) < 1 or max(size) > _LARGEST_SIDE:
        raise ValueError(f"expected a size in pixels, such as 224 or 320x240, not {value!r}.")
    return size


def label_rule(value: Any) -> str:
    rule = text(value)
    words = ("folder", "parent", "none")
    if rule not in words and pattern(rule).groups != 1:
        raise ValueError(
            f"expected {', '.join(words)}, or a regular expression with exactly one group, "
            f"not {rule!r}.{did_you_mean(rule, words)}"
        )
    return rule


def pattern(expression: str) -> re.Pattern[str]:
    try:
        return re.compile(expression)
    except re.error as error:
        raise ValueError(f"{expression!r} is not a regular expression: {error}.") from None


def feature_names(value: Any) -> dict[str, str]:
    if isinstance(value, list | tuple):
        value = {text(name): name for name in value}
    if not isinstance(value, Mapping) or not value:
        raise ValueError("expected a mapping from each stored name to its field.")
    return {text(name): text(field) for name, field in value.items()}


def _share(value: Any) -> float:
    written = str(value).strip()
    try:
        share = float(written[:-1]) / 100 if written.endswith("%") else float(written)
    except ValueError:
        share = math.nan
    if not math.isfinite(share):
        raise ValueError(f"expected a share such as 0.1 or 10%, not {value!r}.")
    return share
