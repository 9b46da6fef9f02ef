"""Several data sets as one, with the manifest that one folder of all their shards would have."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from shardmill.config.values import split_order
from shardmill.errors import UsageError
from shardmill.messages import as_text, listed
from shardmill.records.schema import Feature, Schema, merge_features
from shardmill.shards.compare import compare, join_classes
from shardmill.shards.manifest import Manifest, Split
from shardmill.shards.model import Dataset

Manifests = Mapping[str, Manifest]  # By folder.


def unite(parts: Mapping[str, Dataset], location: str) -> Dataset:
    """Each part's key goes before the names of its files. Class ids must already agree."""
    shards = [
        replace(shard, name=f"{key}/{shard.name}")
        for key, part in parts.items()
        for shard in part.shards
    ]
    shards.sort(key=lambda shard: split_order(shard.split))
    faults = [replace(f, shard=f"{key}/{f.shard}") for key, p in parts.items() for f in p.faults]
    described = tuple(
        replace(each, prefix=f"{key}/") for key, part in parts.items() for each in part.described
    )
    whole = Dataset(location, tuple(shards), None, tuple(faults), described)
    if not all(part.manifest for part in parts.values()):  # A fault names the damaged one.
        return whole
    manifests = {as_text(each.folder): each.manifest for each in described if each.manifest}
    for clause in _disagreements(manifests):
        raise UsageError(
            f"{location} mixes data sets that disagree: {clause}. Leave one out, or convert it "
            "again with the other's options and types."
        )
    prefixes = [each.prefix for each in described]
    manifest = _joined(dict(zip(prefixes, manifests.values(), strict=True)))
    return replace(whole, manifest=manifest, warnings=tuple(_absences(manifests)))


def _disagreements(manifests: Manifests) -> Iterator[str]:
    distinct: dict[str, Manifest] = {}
    for folder, manifest in manifests.items():
        if all(manifest.schema != other.schema for other in distinct.values()):
            distinct[folder] = manifest
    for (here, one), (there, other) in combinations(distinct.items(), 2):
        first, second = one.schema, other.schema
        differences = compare(first, second, (here, there))
        yield from differences.types
        shared = [name for name in first.features if name in second.features]
        if not shared:
            yield from differences.layouts
        if bool(first.labels) != bool(second.labels) and first.name_of("label") in shared:
            named, bare = (here, there) if first.labels else (there, here)
            yield f"the class ids have names in {named} and none in {bare}"
        for name in shared:
            if not _fit(name, one, other, list(distinct.values())):
                alone = (Schema({name: schema.features[name]}) for schema in (first, second))
                yield from compare(next(alone), next(alone), (here, there)).layouts
                yield f"the feature {name!r} is stored one way in {here} and another in {there}"


def _fit(name: str, one: Manifest, other: Manifest, everyone: Sequence[Manifest]) -> bool:
    """A size that is known to vary may happen not to, within one folder."""
    first, second = one.schema.features[name], other.schema.features[name]
    if first.has_steps != second.has_steps:
        return False
    if (first.is_list, first.shape_from) != (second.is_list, second.shape_from):
        return False
    if first.shape == second.shape:
        return True
    is_picture = first.encoding == "image" or (first.field or name) == "image"
    resizes = one.options.get("resize"), other.options.get("resize")
    if is_picture and resizes[0] != resizes[1]:
        return False
    shapes = [m.schema.features[name].shape for m in everyone if name in m.schema.features]
    known = [shape for shape in shapes if shape is not None]
    if first.shape is None or second.shape is None or len(known) < len(shapes):
        return True
    if len(first.shape) != len(second.shape):
        return False
    varying = {axis for shape in known for axis, size in enumerate(shape) if size is None}
    if first.encoding == "image" and not resizes[0]:
        varying |= {0, 1}
    return all(size == second.shape[n] or n in varying for n, size in enumerate(first.shape))


def _absences(manifests: Manifests) -> Iterator[str]:
    names = dict.fromkeys(name for m in manifests.values() for name in m.schema.features)
    for name in names:
        if without := [f for f, m in manifests.items() if name not in m.schema.features]:
            yield f"The feature {name!r} isn't in {listed(without)}, so it is read as optional."


def _joined(manifests: Mapping[str, Manifest]) -> Manifest:
    """`manifests` are by the prefix of their files' names."""
    features: dict[str, Feature] = {}
    for manifest in manifests.values():
        for name, feature in manifest.schema.features.items():
            known = features.get(name, feature)
            optional = known.optional or feature.optional
            features[name] = replace(merge_features(name, known, feature), optional=optional)
    splits = {}
    for split in sorted({s: 0 for m in manifests.values() for s in m.splits}, key=split_order):
        having = {prefix: m for prefix, m in manifests.items() if split in m.splits}
        lacking = [
            {*m.splits[split].lacks, *(features.keys() - m.schema.features.keys())}
            for m in having.values()
        ]
        lacks = set.intersection(*lacking)
        features |= {n: _optional(features[n]) for n in set.union(*lacking) - lacks}
        classes: Counter[str] = Counter()
        for manifest in having.values():
            classes.update(manifest.splits[split].classes)
        shards = (
            replace(shard, file=prefix + shard.file)
            for prefix, manifest in having.items()
            for shard in manifest.splits[split].shards
        )
        splits[split] = Split(tuple(shards), dict(classes), tuple(sorted(lacks)))
    each = list(manifests.values())
    return Manifest(
        Schema(features, join_classes(m.schema.labels for m in each)),
        splits,
        each[-1].compression,  # Readers go by each folder's own.
        sum(m.rejected for m in each),
        {key: value for m in each for key, value in m.options.items()},
        each[-1].versions,
    )


def _optional(feature: Feature) -> Feature:
    if feature.step:  # An absent feature list has no steps.
        return feature
    if feature.is_list:  # An absent list reads as an empty one.
        return replace(feature, shape=None) if feature.length else feature
    return replace(feature, optional=True)
