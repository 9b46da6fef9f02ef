"""--group-by, as a regular expression on an image's path."""

import os
import re

from shardmill.config import values
from shardmill.errors import UsageError
from shardmill.messages import as_text


def check_rule(rule: str | None) -> None:
    try:
        values.pattern(rule or "")
    except ValueError as error:
        raise UsageError(f"--group-by: {error}") from None


def is_pattern(rule: str) -> bool:
    """Whether it is more than a plain name, which in a table can only mean a column."""
    return bool(re.search(r"[][\\()^$*+?|{]", rule))


def group_of(path: bytes, rule: str, is_divided: bool = True) -> bytes:
    """Only what --splits divides must have a group. The others' are compared with them."""
    match = re.search(rule, os.fsdecode(path))
    if match is None and not is_divided:
        return path
    if match is None:
        raise UsageError(
            f"--group-by {rule} doesn't match {as_text(path)}, so its group "
            "is unknown. Widen the expression, or leave the file out with --exclude."
        )
    return captured(match)


def captured(match: re.Match[str]) -> bytes:
    """The expression's groups, or all that it matched where it has none."""
    return os.fsencode("\0".join(match.groups("") or [match[0]]))
