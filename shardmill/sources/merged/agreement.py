"""The one schema, class list and set of splits that several sources share."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from shardmill.errors import DataError, UsageError
from shardmill.messages import listed
from shardmill.records.schema import FLOAT, FLOAT64, INT, Feature, Labels, Schema, merge_features
from shardmill.shards.compare import join_classes
from shardmill.sources.labels import Numbering

Schemas = Mapping[str, Schema]  # By place, with SOURCE's first.

_VALIDATION = ("val", "valid", "validation")
_OF_CLASSES = ("label", "class_name")
_OF_IMAGES = {"file": "an image file", "unchecked": "an image inside a table"}


def refusal(difference: str, advice: str = "") -> UsageError:
    return UsageError(f"These sources can't form one schema: {difference}. {advice}".rstrip())


def join_features(schemas: Schemas, are_tables: bool) -> tuple[dict[str, Feature], list[str]]:
    """With the warnings. As between the files of one table, a few columns may be absent."""
    (first, lead), *others = schemas.items()
    features, homes, warnings = dict(lead.features), dict.fromkeys(lead.features, first), []
    for place, schema in others:
        for name, feature in schema.features.items():
            before, home = features.get(name, feature), homes.setdefault(name, place)
            if (joined := _join(name, before, feature)) is None:
                one, other = _describe(before), _describe(feature)
                raise refusal(
                    f"{name!r} is {one} in {home} and {other} in {place}",
                    _advice(name, before, feature) if are_tables else "",
                )
            features[name] = joined
        ours, theirs = lead.features.keys(), schema.features.keys()
        difference = ", and ".join(
            f"only {where} has {listed(map(repr, sorted(names)), 8)}"
            for where, names in ((first, ours - theirs), (place, theirs - ours))
            if names
        )
        share_few = len(ours & theirs) < min(len(ours), len(theirs)) / 2
        if share_few or not (ours ^ theirs).isdisjoint(_OF_CLASSES):
            are_ids = "class_name" in ours ^ theirs and "label" in ours & theirs
            advice = "For numbers to count as names, pass --column NAME:text for the label column."
            raise refusal(difference, advice * are_ids)
        if difference:
            warnings.append(f"The sources differ: {difference}. Other records have no such value.")
    return features, warnings


def _join(name: str, one: Feature, other: Feature) -> Feature | None:
    """A column of whole numbers in one source may have fractions in another."""
    if (one.is_list, one.has_steps) != (other.is_list, other.has_steps):
        return None
    if {_plain(one), _plain(other)} == {INT, FLOAT} and name not in _OF_CLASSES:
        one, other = replace(one, type="float"), replace(other, type="float")
    try:
        return merge_features(name, one, other)
    except DataError:
        return None


def _plain(feature: Feature) -> Feature:
    return replace(feature, is_list=False, has_steps=False, optional=False, shape=None)


def _describe(feature: Feature) -> str:
    return feature.describe_whole(_OF_IMAGES.get(feature.encoding or ""))


def _advice(name: str, one: Feature, other: Feature) -> str:
    if name in (*_OF_CLASSES, "image") or one.is_array or other.is_array:
        return ""
    kinds = {_plain(one), _plain(other)}
    kind = "float64" if kinds <= {INT, FLOAT, FLOAT64} else "text"
    kind = "int" if kinds == {INT} else kind
    kind = f"list[{kind}]" if one.is_list or other.is_list else kind
    if any(each.has_steps and each.is_list for each in (one, other)):
        kind = f"list[{kind}]"
    return f"Give it one type, as with --column {shlex.quote(f'{name}:{kind}')}."


def join_labels(schemas: Schemas, numbering: Numbering, are_annotated: bool) -> Labels:
    """OUTPUT's ids stay, or else SOURCE's, and other classes follow in name order."""
    lists = {place: schema.labels for place, schema in schemas.items()}
    named = [place for place, schema in schemas.items() if are_annotated or _has_names(schema)]
    if not named:  # Ids that name themselves can't change.
        return join_classes(lists.values()) if all(lists.values()) else ()
    if others := [place for place in lists if place not in named]:
        raise refusal(
            f"{named[0]} names its classes, and {others[0]} doesn't",
            "Give both their names, so that they can be joined.",
        )
    found = {name for labels in lists.values() for name in labels if name is not None}
    known = numbering.earlier or next(iter(lists.values()))
    return replace(numbering, earlier=known).labels(found) or known


def _has_names(schema: Schema) -> bool:
    """Folders called 0 and 1 are names, unlike a column of those numbers."""
    if schema.labels and (schema.name_of("class_name") or schema.name_of("box_class_name")):
        return True
    return any(name not in (None, str(number)) for number, name in enumerate(schema.labels))


def join_splits(
    added: Sequence[Collection[str]], fixed: Iterable[Collection[str]]
) -> list[dict[str, str]]:
    """For each added source, the splits that it must rename: val, valid and validation are one.

    They take the spelling in the first of `fixed` that has one. A source with two keeps both.
    """
    spellings = [[name for name in _VALIDATION if name in own] for own in added]
    rivals = [*fixed, {name for own in spellings for name in own}]
    usual = next((name for splits in rivals for name in _VALIDATION if name in splits), "")
    return [{own[0]: usual} if len(own) == 1 and own != [usual] else {} for own in spellings]
