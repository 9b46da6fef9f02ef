"""Features for shards that have no manifest. What can't be known is made safe, with a warning."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from functools import reduce

from shardmill.errors import DataError
from shardmill.messages import counted
from shardmill.records.schema import STEPS, Feature, Schema
from shardmill.shards.described import with_stated
from shardmill.shards.dicts import refuse_damage, split_names, whole_split
from shardmill.shards.infer import LIST_MARK, Profile
from shardmill.shards.list_names import list_key
from shardmill.shards.model import Dataset
from shardmill.shards.survey import ShardSurvey, survey

# A few seconds of reading.
SCANNED_BYTES = 256 * 2**20


def infer_features(
    dataset: Dataset,
    split: str | None,
    filled: Collection[str],
    scan: bool,
    known: Collection[str] = (),
) -> tuple[Schema, ShardSurvey]:
    """A split's features, or with no name, features that fit every split. `known` are left out."""
    shards = whole_split(dataset, split).shards
    found = survey(shards, None if scan else SCANNED_BYTES, by_step=True)
    _refuse_unreadable(dataset.location, found)
    if not found.is_whole:
        # A copy's manifest says nothing of a feature list's steps.
        other = "" if found.profile.sequences else ", or run `shardmill convert` on it once"
        _warn(
            f"{dataset.location} has no manifest, and is too large to read at once. Its features "
            f"come from {counted(found.records, 'record')}, so each is read as a list of any "
            "length, nothing is decoded, and a feature that only other records have is left out. "
            f"Pass scan=True to read every record first{other}."
        )
        sampled = with_stated(found.profile.schema(), dataset.described).features
        return Schema({name: _any_list(feature) for name, feature in sampled.items()}), found

    profiles = [found.profile, *_other_splits(dataset, split, found.profile)]
    together = reduce(Profile.merge, profiles)
    present = [set(profile.types()) | profile.sequences for profile in profiles]
    excused = {
        name: sum(p.records for p, has in zip(profiles, present, strict=True) if name not in has)
        for name in together.types()
    }
    schema = with_stated(together.schema(excused), dataset.described)
    features = {
        name: _decodable(dataset.location, name, feature, together)
        for name, feature in schema.features.items()
        if name not in known and (together.name_here(name, feature) in present[0] or name in filled)
    }
    return Schema(features), found


def with_steps(dataset: Dataset, listed: Schema, split: str | None, scan: bool) -> Schema:
    """A manifest of copied shards gives only a feature list's type. The records tell the rest."""
    shards = whole_split(dataset, split).shards
    # It lists both x and feature_lists/x where only some records have x in their context too.
    keys = [list_key(name, feature) for name, feature in listed.features.items() if feature.step]
    is_clear = len(set(keys)) == len(keys)
    if not scan and is_clear and sum(shard.size for shard in shards) > SCANNED_BYTES:
        _warn(
            f"{dataset.location} is too large to read at once, so each step of its feature lists "
            "is read as a list of any length, and isn't decoded. Pass scan=True to read every "
            "record first."
        )
        return listed
    if not any(shard.listed and shard.listed.records for shard in shards):
        return listed
    known = {name: f for name, f in listed.features.items() if f.encoding != STEPS}
    inferred = infer_features(dataset, split, listed.features, True, known)[0]
    return replace(listed, features={**inferred.features, **known})


def _other_splits(dataset: Dataset, split: str | None, own: Profile) -> list[Profile]:
    """So that a feature has one shape in every split. A split that is unfit for that is ignored."""
    if split is None:
        return []
    profiles: list[Profile] = []
    names = [name for name in split_names(dataset) if name != split]
    for name in names:
        shards = [shard for shard in dataset.shards if shard.split == name]
        found = survey(shards, SCANNED_BYTES // len(names), by_step=True)
        if not _mixed_types(reduce(Profile.merge, [own, *profiles, found.profile])):
            profiles.append(found.profile)
    return profiles


def _mixed_types(profile: Profile) -> list[str]:
    return [
        f"{name.removeprefix(LIST_MARK)!r} is "
        + " and ".join(
            kind
            if name in profile.sequences
            else f"{kind} in {counted(profile.values[name, kind].records, 'record')}"
            for kind in kinds
        )
        for name, kinds in profile.mixed_types().items()
    ]


def _refuse_unreadable(location: str, found: ShardSurvey) -> None:
    if found.damaged is not None:
        refuse_damage(found.damaged)
    if found.not_example:
        shard, number = found.not_example
        reader = "tf.data.TFRecordDataset" if shard.container == "tfrecord" else "their own library"
        raise DataError(
            f"{shard.path}, record {number:,} is no Example, so it has no features to parse. "
            f"Read such records with {reader}."
        )
    if not found.records:
        raise DataError(f"{location} has no records.")
    for problem in _mixed_types(found.profile):
        raise DataError(
            f"{location}: {problem}, and TensorFlow parses only one type for a feature. "
            "`shardmill validate` names the records."
        )


def _any_list(feature: Feature) -> Feature:
    if feature.encoding != "float64":  # No sample suggests a float64: it is stated.
        feature = replace(feature, encoding=None, dtype=None, shape=None, shape_from=(), field=None)
    return replace(feature, is_list=True, optional=False)


def _decodable(location: str, name: str, feature: Feature, profile: Profile) -> Feature:
    if feature.encoding != "image":
        return feature
    values = profile.values[profile.name_here(name, feature), "bytes"]
    if values.decodable < values.count:
        _warn(
            f"{location}: {name} is left as bytes, since TensorFlow can't decode "
            f"{values.count - values.decodable:,} of its {counted(values.count, 'value')} as an "
            "image. `shardmill validate` names the broken ones."
        )
    elif values.is_uneven:
        _warn(f"{location}: {name} is left as bytes, since one record's frames differ in shape.")
    else:
        return feature
    return replace(feature, encoding=None, dtype=None, shape=None)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)
