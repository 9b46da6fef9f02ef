"""A function for `--map`, which costs nothing itself."""

from typing import Any


def unchanged(record: dict[str, Any]) -> dict[str, Any]:
    return record
