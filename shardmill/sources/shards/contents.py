"""What a conversion needs to know about records that it only copies."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError, did_you_mean
from shardmill.messages import as_text, counted, listed
from shardmill.records.hashing import Hashes, hash_each
from shardmill.records.schema import Schema, WireType
from shardmill.shards.infer import Profile
from shardmill.shards.model import Parsed
from shardmill.sources.found_classes import FoundClasses
from shardmill.steps.relabel import class_features

_MOST_CLASSES = 100_000


@dataclass(frozen=True)
class Contents:
    """Of shards that have no manifest."""

    profile: Profile = field(default_factory=Profile)
    classes: frozenset[tuple[int, bytes]] | None = frozenset()  # Ids and names. None: too many.

    @classmethod
    def of(cls, parsed: Parsed) -> "Contents":
        profile = Profile.of(parsed)
        schema = profile.schema()
        ids = _single(parsed, schema.name_of("label"), "int64")
        names = _single(parsed, schema.name_of("class_name"), "bytes")
        if ids is None or names is None:
            return cls(profile)
        pairs = pa.table({"id": ids, "name": names}).drop_null()
        distinct = pairs.group_by(["id", "name"], use_threads=False).aggregate([]).to_pylist()
        return cls(profile, frozenset((pair["id"], pair["name"]) for pair in distinct))

    def merge(self, other: "Contents") -> "Contents":
        profile = self.profile.merge(other.profile)
        if self.classes is None or other.classes is None:
            return Contents(profile, None)
        classes = self.classes | other.classes
        return Contents(profile, classes if len(classes) <= _MOST_CLASSES else None)

    def schema(self) -> Schema:
        """With labels only where ids and names go one to one."""
        schema, pairs = self.profile.schema(), self.classes or frozenset()
        names = dict(pairs)
        is_one_to_one = len(pairs) == len(names) == len(set(names.values()))
        if not (names and is_one_to_one and 0 <= min(names) <= max(names) < _MOST_CLASSES):
            return schema
        labels = (as_text(names[n]) if n in names else None for n in range(max(names) + 1))
        return replace(schema, labels=tuple(labels))

    def class_warnings(self) -> Iterator[str]:
        names: dict[int, bytes] = {}
        for number, name in sorted(self.classes or ()):
            if (other := names.setdefault(number, name)) != name:
                yield (
                    f"The class id {number} is {as_text(other)!r} in some records and "
                    f"{as_text(name)!r} in others, so OUTPUT lists no classes. If the shards are "
                    "from several data sets, convert each, and then the folder of those outputs."
                )
                return

    def warnings(self) -> Iterator[str]:
        if count := self.profile.not_examples:
            yield (
                f"{counted(count, 'record is no Example', 'records are no Examples')}. "
                "They are copied as they are, and `load` can't parse them."
            )
        if mixed := list(self.profile.mixed_types()):
            yield (
                f"The type of {listed(mixed)} changes between records, which `load` can't parse. "
                "`shardmill validate` names the records."
            )


def found_classes(parsed: Parsed, stated: Schema | None) -> FoundClasses:
    """The labels', or where the records have none, the boxes'."""
    schema = stated or Profile.of(parsed).schema()
    names = class_features(schema, is_built=True)
    columns = {
        role: parsed.features.get(name, {}).get(schema.features[name].type)
        for role, name in names.items()
    }
    kind = "" if names.keys() & {"label", "class_name"} else "box_"
    return FoundClasses.of(columns.get(f"{kind}label"), columns.get(f"{kind}class_name"))


def check_options(schema: Schema, options: ConvertOptions) -> None:
    if (name := options.group_by) and name not in schema.features:
        raise UsageError(
            f"--group-by {name}: for shards it names a feature, and these have "
            f"{listed(schema.features, 20) or 'none'}.{did_you_mean(name, schema.features)}"
        )
    if options.by_class and not any(_class_features(schema)):
        raise UsageError(
            f"{options.by_class} needs one class in each record: a whole number in `label`, or "
            "text in `class_name`. These records have neither, so leave it out."
        )


def presence(parsed: Parsed, schema: Schema) -> dict[str, pa.Array]:
    """Columns that are null where a record lacks the feature, for the tally.

    Only images and boxes' classes are given as they are, since publishing counts their kinds.
    """
    columns = {}
    for name, feature in schema.features.items():
        is_present = np.zeros(parsed.count, bool)
        # An empty array that is stored as a list shows only in its shape.
        for stored in (name, *(feature.shape_from if feature.encoding == "list" else ())):
            for column in parsed.features.get(stored, {}).values():
                is_present |= pc.list_value_length(column).fill_null(0).to_numpy() > 0
        columns[name] = pa.array(is_present, mask=~is_present)
        images = parsed.features.get(name, {}).get("bytes") if feature.encoding == "image" else None
        if images is not None:
            rows = pa.array(np.arange(parsed.count), mask=~is_present)
            columns[name] = images if is_present.all() else images.take(rows)
    if boxes := schema.name_of("box_class_name"):
        column = next(iter(parsed.features.get(boxes, {}).values()), pa.nulls(parsed.count))
        names = [
            [as_text(value) if isinstance(value, bytes) else str(value) for value in values or ()]
            for values in column.to_pylist()
        ]
        columns[boxes] = pa.array(names, pa.large_list(pa.string()))
    return columns


def class_names(parsed: Parsed, schema: Schema) -> pa.Array | None:
    label, class_name = _class_features(schema)
    ids, names = _single(parsed, label, "int64"), _single(parsed, class_name, "bytes")
    if names is not None and (ids is None or not schema.labels):
        distinct = names.dictionary_encode()
        texts = [as_text(name) for name in distinct.dictionary.to_pylist()]
    elif ids is not None:
        distinct, known = ids.dictionary_encode(), dict(enumerate(schema.labels))
        texts = [known.get(n) or str(n) for n in distinct.dictionary.to_pylist()]
    else:
        return None
    return pa.array(texts, pa.string()).take(distinct.indices)


def groups(records: pa.Array, parsed: Parsed, feature: str | None) -> Hashes:
    """What decides each record's split: the feature's values, or without any, its own bytes."""
    keys: list[bytes] = records.to_pylist()
    for column in parsed.features.get(feature, {}).values() if feature else ():
        for row, values in enumerate(column.to_pylist()):
            if values:
                parts = (v if isinstance(v, bytes) else str(v).encode() for v in values)
                keys[row] = b"\0".join(parts)
    return hash_each(keys)


def _class_features(schema: Schema) -> tuple[str | None, str | None]:
    """The features that hold a record's one class id, and its one class name."""

    def named(role: str, kind: WireType) -> str | None:
        name = schema.name_of(role)
        found = schema.features[name] if name else None
        is_single = found and found.type == kind and not (found.is_list or found.is_array)
        return name if is_single else None

    return named("label", "int64"), named("class_name", "bytes")


def _single(parsed: Parsed, name: str | None, kind: WireType) -> pa.Array | None:
    """Each record's value, and null unless it has exactly one."""
    column = parsed.features.get(name, {}).get(kind) if name else None
    if column is None:
        return None
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    return column.flatten().take(pa.array(np.cumsum(lengths) - 1, mask=lengths != 1))
