"""Finding a data set's shards and features, for any reader."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from shardmill import storage
from shardmill.errors import DataError, UsageError, did_you_mean
from shardmill.messages import as_text, listed
from shardmill.records.schema import Schema
from shardmill.shards import names
from shardmill.shards.manifest import Manifest, read_manifest
from shardmill.shards.model import STEPS, ShardFile


@dataclass(frozen=True)
class Version:
    """The manifest as it was on opening. While it stays so, so do the shards."""

    folder: str
    manifest: bytes

    @property
    def path(self) -> str:
        return storage.join(self.folder, names.MANIFEST)

    @property
    def complaint(self) -> str:
        return (
            f"{as_text(self.folder)} has changed since it was loaded: its manifest is different, "
            "or can't be read. Load or read it again, or use a copy that convert leaves alone."
        )

    def check(self) -> None:
        if _current_version(self.folder) != self:
            raise DataError(self.complaint)


def _current_version(folder: str) -> Version | None:
    try:
        return Version(folder, storage.read(storage.join(folder, names.MANIFEST)))
    except FileNotFoundError:
        return None


@dataclass(frozen=True)
class OpenSplit:
    name: str
    shards: tuple[ShardFile, ...]
    compressions: tuple[str, ...]  # Of each shard.
    schema: Schema
    records: int | None  # None where they weren't counted.
    record_bytes: int  # On average.
    version: Version | None = None  # None where there is no manifest.
    side_files: Mapping[str, str] = field(default_factory=dict)  # Their hashes.

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(shard.path for shard in self.shards)


def open_split(
    dataset: str | os.PathLike[str],
    name: str | None,
    filled: Collection[str] = (),
    scan: bool = False,
) -> OpenSplit:
    """`filled` are the features that have a default, and so exist even where a split lacks them."""
    folder = storage.resolve(dataset)
    # Taken first, so that a change at any later moment shows.
    version = _current_version(folder) if storage.is_folder(folder) else None
    manifest = _open(folder)[1]
    if manifest is None:
        return _open_unlisted(dataset, name, filled, scan)
    version = version or Version(folder, b"")
    name = _choose(folder, manifest.splits, name)
    split = manifest.splits[name]
    entries = storage.overlapped(folder, lambda s: storage.describe(folder, s.file), split.shards)
    for shard, found in zip(split.shards, entries, strict=True):
        # TensorFlow reads a shard that was cut between two records without a word.
        if found.size != shard.bytes:
            version.check()
            state = f"has {found.size:,} bytes" if found.kind == "file" else "is missing"
            raise DataError(
                f"{storage.join(folder, shard.file)} {state}, but the manifest lists it with "
                f"{shard.bytes:,} bytes. Copy it again, or run convert again."
            )
    return OpenSplit(
        name,
        tuple(
            ShardFile(storage.join(folder, s.file), s.file, name, s.bytes, s) for s in split.shards
        ),
        (manifest.compression,) * len(split.shards),
        _parsable(folder, _schema_of(manifest, name, filled)),
        split.records,
        sum(shard.bytes for shard in split.shards) // max(split.records, 1),
        version,
        manifest.side_files or {},
    )


def _open_unlisted(
    location: str | os.PathLike[str], name: str | None, filled: Collection[str], scan: bool
) -> OpenSplit:
    # Late, as these load Arrow, which shards with a manifest can do without.
    from shardmill.readers.inferred import infer_features
    from shardmill.shards.content import sniff
    from shardmill.shards.dicts import split_names
    from shardmill.shards.find import find_dataset

    dataset = find_dataset(location)
    name = _choose(dataset.location, split_names(dataset), name)
    schema, found = infer_features(dataset, name, filled, scan)
    shards = [shard for shard in dataset.shards if shard.split == name]
    return OpenSplit(
        name,
        tuple(shards),
        tuple(storage.overlapped(shards[0].path, sniff, shards)),
        _parsable(dataset.location, schema),
        found.records if found.is_whole else None,
        found.bytes // found.records,
    )


def open_schema(location: str | os.PathLike[str], name: str | None, scan: bool = False) -> Schema:
    """One split's features, or with no name, features that fit every split."""
    folder, manifest = _open(location)
    if manifest is None:
        from shardmill.readers.inferred import infer_features
        from shardmill.shards.find import find_dataset

        return _parsable(folder, infer_features(find_dataset(location), name, (), scan)[0])
    if name is not None:
        return _parsable(folder, _schema_of(manifest, _choose(folder, manifest.splits, name)))
    lacked = {feature for split in manifest.splits.values() for feature in split.lacks}
    optional = {n: replace(manifest.schema.features[n], optional=True) for n in lacked}
    return _parsable(folder, manifest.schema.with_features(optional))


def _open(dataset: str | os.PathLike[str]) -> tuple[str, Manifest | None]:
    path = storage.resolve(dataset)
    return path, read_manifest(path) if storage.is_folder(path) else None


def _parsable(location: str, schema: Schema) -> Schema:
    if lists := [name for name, feature in schema.features.items() if feature.encoding == STEPS]:
        raise UsageError(
            f"{location} holds SequenceExamples, with the feature lists {listed(lists)}. Parse "
            "them with tf.io.parse_sequence_example. `shardmill inspect` shows their types."
        )
    if not schema.features:
        raise UsageError(f"{location}: no record has a feature, so there is nothing to parse.")
    return schema


def _choose(folder: str, splits: Collection[str], name: str | None) -> str:
    if name is None and len(splits) == 1:
        return next(iter(splits))
    if name is None:
        raise UsageError(f"{folder} has the splits {listed(splits)}. Name one.")
    if name not in splits:
        raise UsageError(
            f"{folder} has no split {name!r}, only {listed(splits)}.{did_you_mean(name, splits)}"
        )
    return name


def _schema_of(manifest: Manifest, name: str, filled: Collection[str] = ()) -> Schema:
    lacks = set(manifest.splits[name].lacks) - set(filled)
    features = {n: feature for n, feature in manifest.schema.features.items() if n not in lacks}
    return replace(manifest.schema, features=features)
