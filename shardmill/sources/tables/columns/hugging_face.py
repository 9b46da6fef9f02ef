"""What Hugging Face's datasets library notes in the metadata of a Parquet or Arrow file."""

import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any


@functools.lru_cache(maxsize=4)
def class_names(note: bytes) -> Mapping[str, tuple[str, ...]]:
    """Each ClassLabel's names, by its column's flat name."""
    try:
        return dict(_class_labels("", json.loads(note)["info"]["features"]))
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}  # The note describes no features.


def _class_labels(name: str, feature: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(feature, list):
        for item in feature:
            yield from _class_labels(name, item)
    elif isinstance(feature, dict) and not isinstance(feature.get("_type"), str):
        for key, inner in feature.items():
            yield from _class_labels(f"{name}/{key}" if name else key, inner)
    elif isinstance(feature, dict) and feature["_type"] == "ClassLabel":
        yield name, tuple(map(str, feature.get("names") or ()))
    elif isinstance(feature, dict):  # A Sequence, a List or a LargeList.
        yield from _class_labels(name, feature.get("feature"))
