"""DATASET, which is a path or a list of them."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from shardmill.errors import UsageError


def paths_in(dataset: Any) -> tuple[str, ...]:
    """A path, or a list of them."""
    is_one = isinstance(dataset, str | bytes | os.PathLike) or not isinstance(dataset, Iterable)
    places = [dataset] if is_one else list(dataset)
    are_paths = all(isinstance(p, str | bytes | os.PathLike) and os.fspath(p) for p in places)
    if not places or not are_paths or isinstance(dataset, Mapping):
        raise UsageError("DATASET needs a path, as an argument or as `dataset:` in a config.")
    paths = tuple(map(os.fsdecode, places))
    # A set's order changes from run to run, and the records' order with it.
    return tuple(sorted(paths)) if isinstance(dataset, set | frozenset) else paths
