"""How two data sets' features and classes differ, and the classes of several together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from shardmill.errors import DataError
from shardmill.records.schema import Feature, Labels, Schema, class_ids, merge_features


@dataclass(frozen=True)
class Differences:
    """Each is a clause that names both sides. Classes that only one side has are no difference."""

    classes: tuple[str, ...]  # A name with two ids, or an id with two names.
    types: tuple[str, ...]  # Features that no one parsing spec fits.
    layouts: tuple[str, ...]  # Features that one side lacks, or has in another shape.


def compare(first: Schema, second: Schema, places: tuple[str, str]) -> Differences:
    """`places` say where each schema is from."""

    def clause(subject: str, one: object, other: object) -> str:
        return f"{subject} is {one} in {places[0]} and {other} in {places[1]}"

    ids = class_ids(second.labels)
    classes = [
        clause(f"the class {name!r}", number, ids[name])
        for name, number in class_ids(first.labels).items()
        if name in ids and second.labels[number : number + 1] != (name,)
    ]
    classes += [
        clause(f"the class id {number}", repr(one), repr(other))
        for number, (one, other) in enumerate(zip(first.labels, second.labels, strict=False))
        if one is not None and other not in (None, one)
    ]
    types, layouts = [], []
    for name in dict.fromkeys([*first.features, *second.features]):
        one, other = first.features.get(name), second.features.get(name)
        if one and other and not _can_merge(one, other):
            types.append(clause(f"the feature {name!r}", one.describe(), other.describe()))
        elif _layout(one) != _layout(other):
            layouts.append(clause(f"the feature {name!r}", _layout(one), _layout(other)))
    return Differences(tuple(classes), tuple(types), tuple(layouts))


def join_classes(lists: Iterable[Labels]) -> Labels:
    """A name keeps its first id unless that is taken, and then comes last."""
    joined: list[str | None] = []
    for labels in lists:
        known = set(joined)
        joined += [None] * (len(labels) - len(joined))
        for number, name in enumerate(labels):
            if name is None or name in known:
                continue
            if joined[number] is None:
                joined[number] = name
            else:
                joined.append(name)
    return tuple(joined)


def new_ids(labels: Labels, joined: Labels) -> Mapping[int, int]:
    """By old id, for those that change."""
    ids = class_ids(joined)
    return {
        number: ids[name]
        for number, name in enumerate(labels)
        if name is not None and joined[number] != name
    }


def _can_merge(one: Feature, other: Feature) -> bool:
    try:
        merge_features("", one, other)
    except DataError:
        return False
    return True


def _layout(feature: Feature | None) -> str:
    if feature is None:
        return "absent"
    sizes = "×".join("?" if size is None else str(size) for size in feature.shape or ())
    lists = "steps of " * feature.has_steps + "a list of " * feature.is_list
    return f"{lists}{feature.describe()} {sizes}".rstrip()
