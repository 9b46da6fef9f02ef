"""A SequenceExample may use one key in its context and for a feature list. A dict can't."""

from collections.abc import Container
from dataclasses import dataclass

from shardmill.records.schema import STEPS, Feature

PREFIX = "feature_lists/"


@dataclass(frozen=True)
class Renamed(Feature):
    """A feature list that goes by another name than its key in the records."""

    key: str = ""


def list_name(key: str, context: Container[str], lists: Container[str]) -> str:
    name = key
    while name in context or (name != key and name in lists):
        name = PREFIX + name
    return name


def list_key(name: str, feature: Feature) -> str:
    if isinstance(feature, Renamed):
        return feature.key
    return name.removeprefix(PREFIX) if feature.encoding == STEPS else name
