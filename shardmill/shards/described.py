"""What is said of some shards by our manifest, TFDS's files, or the shards."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from shardmill import storage, typed_json
from shardmill.messages import as_text
from shardmill.records.schema import Feature, Labels, Schema, merge_features
from shardmill.shards import names
from shardmill.shards.claims import open_manifest
from shardmill.shards.compare import Differences, compare, join_classes
from shardmill.shards.containers import container
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Description, ShardFile

_CLASS_LIST = ".labels.txt"


@dataclass
class _TfdsSplit:
    name: str
    filepathTemplate: str = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


@dataclass
class _TfdsInfo:
    name: str
    splits: list[_TfdsSplit] = field(default_factory=list)


def describe_folders(shards: Collection[ShardFile]) -> tuple[Description, ...]:
    """Of each folder that says anything about these shards."""
    files: dict[str, dict[str, ShardFile]] = {}
    for shard in sorted(shards, key=lambda shard: shard.path):
        folder, name = names.home_of(shard.path)
        files.setdefault(folder, {})[name] = shard

    def describe(folder: str) -> Description | None:
        if manifest := open_manifest(folder)[0]:
            return from_manifest(folder, manifest, files[folder])
        tfds = _from_tfds(folder, files[folder])
        return tfds if tfds and tfds.splits else None

    found = dict(
        zip(files, storage.overlapped(next(iter(files), ""), describe, files), strict=True)
    )
    rest = [shard for folder in files if not found[folder] for shard in files[folder].values()]
    return tuple(each for each in (*found.values(), *_from_shards(rest)) if each and each.splits)


def _from_shards(shards: Sequence[ShardFile]) -> Iterator[Description]:
    """One for each schema that a folder's shards state."""
    distinct: list[Schema] = []
    splits: dict[tuple[str, int], dict[str, str]] = {}
    for name in sorted({shard.container for shard in shards}):
        own = [shard for shard in shards if shard.container == name]
        for shard, schema in zip(own, container(name).schemas(own), strict=True):
            if schema:
                distinct += [schema] * (schema not in distinct)
                place = names.home_of(shard.path)[0], distinct.index(schema)
                splits.setdefault(place, {})[shard.path] = shard.split
    return (Description(folder, each, distinct[n]) for (folder, n), each in splits.items())


def stated_features(described: Sequence[Description]) -> dict[str, Feature]:
    """Of shards that have no one manifest, where they agree. TFRecords go by their values alone."""
    each: dict[str, list[Feature]] = {}
    stating = (d for d in described if not d.manifest or d.manifest.container != "tfrecord")
    for schema in (d.schema for d in stating):
        for name, feature in schema.features.items():
            each.setdefault(name, []).append(feature)
    return {
        name: reduce(partial(merge_features, name), stated)
        for name, stated in each.items()
        if len({(f.type, f.encoding, f.dtype, f.is_list, f.has_steps) for f in stated}) == 1
    }


def with_stated(inferred: Schema, described: Sequence[Description]) -> Schema:
    """With what no value shows, such as that 8 bytes are a float64, or which ids are classes."""
    features, stated = dict(inferred.features), stated_features(described)
    for name, found in inferred.features.items():
        if name in stated and stated[name].type == found.type:
            features[name] = _as_stated(found, stated[name])
    fields = {feature.field: name for name, feature in features.items() if feature.field}
    fields |= {feature.field: name for name, feature in stated.items() if feature.field}
    roles = {name: role for role, name in fields.items()}
    features = {name: replace(f, field=roles.get(name)) for name, f in features.items()}
    return replace(inferred, features=features)


def _as_stated(found: Feature, stated: Feature) -> Feature:
    if found.step or stated.step:
        return stated if found.step and stated.has_steps else found
    # The values tell images and tensors from other bytes, and show their sizes.
    is_seen = found.encoding in ("image", "tensor") and stated.encoding in (None, found.encoding)
    if is_seen or stated.encoding == "image" or (found.is_array and stated.is_list):
        return found
    return replace(stated, optional=found.optional, field=found.field)


def from_manifest(folder: str, manifest: Manifest, files: Collection[str]) -> Description:
    listed = {s.file: name for name, split in manifest.splits.items() for s in split.shards}
    splits = {storage.join(folder, file): listed[file] for file in files if file in listed}
    return Description(folder, splits, manifest.schema, manifest)


def differences_among(described: Sequence[Description]) -> Iterator[Differences]:
    """Of each pair. Many folders have the same schema, and the first stands for those."""
    distinct: list[Description] = []
    for each in described:
        if all(each.schema != other.schema for other in distinct):
            for other in distinct:
                places = as_text(other.folder), as_text(each.folder)
                yield compare(other.schema, each.schema, places)
            distinct.append(each)


def stated_labels(described: Sequence[Description], feature: str | None) -> Labels:
    """The names of a feature's ids, in shards that have no one manifest and whose ids agree."""
    if not feature or not all(each.schema.labels for each in described):
        return ()
    if len(described) == 1 and described[0].manifest:  # A part of it needn't have every class.
        return ()
    lists = (each.class_lists[0] for each in described if each.class_lists)
    is_about_it = all(feature_of(class_list, [feature]) for class_list in lists)
    is_about_it &= all(
        each.schema.name_of("label") == feature
        for each in described
        if each.schema.features and not each.manifest
    )
    return join_classes(each.schema.labels for each in described) if is_about_it else ()


def feature_of(class_list: str, features: Collection[str]) -> str | None:
    """In a file's name, TFDS writes `-` between nested keys, and `.` for a `/` within one."""
    wanted = re.split(r"[-./]", class_list.removesuffix(_CLASS_LIST))
    return next((name for name in features if re.split(r"[-./]", name) == wanted), None)


def _from_tfds(folder: str, files: Collection[str]) -> Description | None:
    path = storage.join(folder, names.TFDS_INFO)
    if not storage.exists(path):
        return None
    try:
        info = typed_json.parse(storage.read(path), _TfdsInfo)
    except typed_json.Malformed:  # Hugging Face writes a file of this name too.
        return None
    splits: dict[str, str] = {}
    for split in info.splits:
        known = {"{DATASET}": info.name, "{SPLIT}": split.name}
        pattern = "".join(
            "[^/]+"
            if piece[:1] == "{" and piece not in known
            else re.escape(known.get(piece, piece))
            for piece in re.split(r"(\{\w+\})", split.filepathTemplate)
        )
        name = re.sub(r"\W", "_", split.name, flags=re.ASCII)
        splits |= {storage.join(folder, f): name for f in files if re.fullmatch(pattern, f)}
    lists = [e.name for e in storage.list_folder(folder)[1] if e.name.endswith(_CLASS_LIST)]
    # A data set has one list of classes, so `label` goes before `coarse_label`.
    lists.sort(key=lambda name: (not re.search(r"(^|[-.])label\.labels", name), len(name), name))
    labels = _class_list(storage.join(folder, lists[0])) if lists else ()
    return Description(folder, splits, Schema(labels=labels), class_lists=tuple(lists))


def _class_list(path: str) -> Labels:
    lines = filter(None, (line.strip() for line in as_text(storage.read(path)).split("\n")))
    return tuple(None if re.fullmatch(r"<unused \d+>", line) else line for line in lines)
