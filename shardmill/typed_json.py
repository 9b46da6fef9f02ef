"""Reading the JSON files that shardmill itself wrote, against the types that declare them."""

import bisect
import json
import re
from typing import Annotated, Any, TypeVar

import msgspec

T = TypeVar("T")

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Versioned(msgspec.Struct):
    """To read first, since a later format's other keys may have other types."""

    format_version: int


class Malformed(ValueError):
    """Says what is wrong and at which key, as a clause. The caller knows the file."""


def parse(content: bytes, kind: type[T]) -> T:
    """Keys that the type doesn't declare are passed over, since a later release may add some."""
    return convert(load(content), kind)


def load(content: bytes) -> Any:
    # Not msgspec's decoder, which refuses the escapes that stand for a non-UTF-8 file name.
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        raise Malformed(f"line {error.lineno}: not JSON ({error.msg})") from None
    except (ValueError, RecursionError):
        raise Malformed("not JSON") from None


def convert(value: Any, kind: type[T]) -> T:
    """On a failure, `value` may be left with some of its keys gone."""
    try:
        return msgspec.convert(value, kind)
    except (ValueError, RecursionError) as error:
        cause, _, path = str(error).removesuffix("`").rpartition(" - at `$")
        if not cause:
            raise Malformed(str(error)) from None
        raise Malformed(f"{_place(value, kind, path, str(error))}: {cause}") from None


def _place(value: Any, kind: type, path: str, failure: str) -> str:
    """msgspec's path has `[...]` for each key of a mapping. Halving the mapping finds the key."""

    def fails_with(count: int) -> bool:
        inner.clear()
        inner.update(items[:count])
        try:
            msgspec.convert(value, kind)
        except ValueError as error:
            return str(error) == failure
        return False

    inner, keys = value, []
    for field, index in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", path):
        key = int(index) if index.isdigit() else field
        if index == "...":
            items = list(inner.items())
            count = bisect.bisect_left(range(len(items)), True, key=fails_with)
            fails_with(count)
            key = items[count - 1][0]
        inner = inner[key]
        keys.append(str(key))
    return ".".join(keys)
