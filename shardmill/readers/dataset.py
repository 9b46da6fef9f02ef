"""Finding a data set's shards and features, for any reader."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from shardmill import storage
from shardmill.config.paths import paths_in
from shardmill.errors import DataError, UsageError, did_you_mean
from shardmill.messages import as_text, listed
from shardmill.records.schema import STEPS, Schema
from shardmill.shards import names
from shardmill.shards.manifest import Manifest, read_manifest
from shardmill.shards.model import Compression, Dataset, Description, Location, ShardFile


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
class Origin:
    """A folder with a manifest, as it was on opening."""

    version: Version
    manifest: Manifest
    prefix: str = ""  # Before its shards' names, where there are several folders.


@dataclass(frozen=True)
class OpenSplit:
    name: str
    shards: tuple[ShardFile, ...]
    compressions: tuple[Compression, ...]  # Of each shard.
    schema: Schema
    records: int | None  # None where they weren't counted.
    record_bytes: int  # On average.
    origins: Mapping[str, Origin] = field(default_factory=dict)  # By shard's path, if it's listed.

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(shard.path for shard in self.shards)

    @property
    def versions(self) -> list[Version]:
        return list(dict.fromkeys(origin.version for origin in self.origins.values()))


@dataclass(frozen=True)
class _Listed:
    location: str
    manifest: Manifest
    origins: Sequence[Origin]


def open_split(
    location: Location, name: str | None, filled: Collection[str] = (), scan: bool = False
) -> OpenSplit:
    """`filled` are the features that have a default, and so exist even where a split lacks them."""
    found = _open(location)
    if isinstance(found, Dataset):
        return _open_unlisted(found, name, filled, scan)
    name = _choose(found.location, found.manifest.splits, name)
    pairs = [(shard, origin) for origin in found.origins for shard in _whole_shards(origin, name)]
    records = found.manifest.splits[name].records
    return OpenSplit(
        name,
        tuple(shard for shard, _ in pairs),
        tuple(cast(Compression, origin.manifest.compression) for _, origin in pairs),
        _listed_schema(location, found, name, filled, scan),
        records,
        sum(shard.size for shard, _ in pairs) // max(records, 1),
        {shard.path: origin for shard, origin in pairs},
    )


def _whole_shards(origin: Origin, name: str) -> Iterator[ShardFile]:
    folder = origin.version.folder
    shards = origin.manifest.splits[name].shards if name in origin.manifest.splits else ()
    entries = storage.overlapped(folder, lambda s: storage.describe(folder, s.file), shards)
    for shard, found in zip(shards, entries, strict=True):
        path = storage.join(folder, shard.file)
        # TensorFlow reads a shard that was cut between two records without a word.
        if found.size != shard.bytes:
            origin.version.check()
            state = f"has {found.size:,} bytes" if found.kind == "file" else "is missing"
            raise DataError(
                f"{path} {state}, but the manifest lists it with "
                f"{shard.bytes:,} bytes. Copy it again, or run convert again."
            )
        schema = origin.manifest.schema
        yield ShardFile(path, origin.prefix + shard.file, name, shard.bytes, shard, schema=schema)


def _open_unlisted(
    dataset: Dataset, name: str | None, filled: Collection[str], scan: bool
) -> OpenSplit:
    # Late, as these load Arrow, which shards with a manifest can do without.
    from shardmill.readers.inferred import infer_features
    from shardmill.shards.dicts import split_names
    from shardmill.shards.read import compression_of

    name = _choose(dataset.location, split_names(dataset), name)
    schema, found = infer_features(dataset, name, filled, scan)
    shards = [shard for shard in dataset.shards if shard.split == name]
    return OpenSplit(
        name,
        tuple(shards),
        tuple(storage.overlapped(shards[0].path, compression_of, shards)),
        _parsable(dataset.location, schema),
        found.records if found.is_whole else None,
        found.bytes // found.records,
    )


def open_schema(location: Location, name: str | None, scan: bool = False) -> Schema:
    """One split's features, or with no name, features that fit every split."""
    found = _open(location)
    if isinstance(found, Dataset):
        from shardmill.readers.inferred import infer_features

        return _parsable(found.location, infer_features(found, name, (), scan)[0])
    if name is not None:
        _choose(found.location, found.manifest.splits, name)
    return _listed_schema(location, found, name, (), scan)


def _listed_schema(
    location: Location, found: _Listed, name: str | None, filled: Collection[str], scan: bool
) -> Schema:
    schema = _schema_of(found.manifest, name, filled)
    if any(feature.encoding == STEPS for feature in schema.features.values()):
        from shardmill.readers.inferred import with_steps
        from shardmill.shards.locate import find_dataset

        schema = with_steps(find_dataset(paths_in(location)), schema, name, scan)
    return _parsable(found.location, schema)


def _open(location: Location) -> _Listed | Dataset:
    """A Dataset is for shards with no manifest."""
    places = paths_in(location)
    folder = storage.resolve(places[0])
    if len(places) == 1 and storage.is_folder(folder) and (origin := _origin(folder)):
        return _Listed(folder, origin.manifest, [origin])

    from shardmill.shards.locate import find_dataset  # Late, as it loads Arrow.

    dataset = find_dataset(places)
    for warning in dataset.warnings:
        warnings.warn(warning, stacklevel=4)
    if not dataset.manifest:
        return dataset

    def reopen(found: Description) -> Origin:
        origin = _origin(found.folder)
        if not origin or origin.manifest != found.manifest:
            raise DataError(Version(found.folder, b"").complaint)
        return replace(origin, prefix=found.prefix)

    origins = storage.overlapped(dataset.described[0].folder, reopen, dataset.described)
    return _Listed(dataset.location, dataset.manifest, list(origins))


def _origin(folder: str) -> Origin | None:
    version = _current_version(folder)  # Taken first, so that a change at any later moment shows.
    manifest = read_manifest(folder)
    return Origin(version or Version(folder, b""), manifest) if manifest else None


def _parsable(location: str, schema: Schema) -> Schema:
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


def _schema_of(manifest: Manifest, name: str | None, filled: Collection[str]) -> Schema:
    if name is None:
        lacked = {feature for split in manifest.splits.values() for feature in split.lacks}
        stated = manifest.schema.features
        # A feature list that is absent just has no steps.
        optional = {n: replace(stated[n], optional=True) for n in lacked if not stated[n].step}
        return manifest.schema.with_features(optional)
    lacks = set(manifest.splits[name].lacks) - set(filled)
    features = {n: feature for n, feature in manifest.schema.features.items() if n not in lacks}
    return replace(manifest.schema, features=features)
