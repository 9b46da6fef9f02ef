"""manifest.json: while it is there, all that it lists is whole."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

from shardmill import storage, typed_json
from shardmill.errors import SurroundingsError, UsageError
from shardmill.media import CODECS
from shardmill.records import tensors
from shardmill.records.schema import Feature, Schema
from shardmill.shards import names
from shardmill.typed_json import Count, Malformed

FORMAT_VERSION = 2  # The latest. A data set gets the earliest that can describe it.

_ENCODINGS = (None, "text", "float64", "image", "tensor", "raw", "list", "steps")
_DTYPES = (None, "string", *tensors.DTYPES)
_SplitName = Annotated[str, Meta(pattern=r"^\w+\Z")]


@dataclass(frozen=True)
class Shard:
    # A rerun deletes what the manifest lists, so it must list nothing but shards.
    file: Annotated[str, Meta(pattern=rf"^{names.SHARD_PATTERN}\Z")]
    records: Count
    bytes: Count
    sha256: str


@dataclass(frozen=True)
class Split:
    shards: tuple[Shard, ...]
    classes: Mapping[str, int] = field(default_factory=dict)  # Records by class name.
    lacks: tuple[str, ...] = ()  # Features that none of its records has.

    @property
    def records(self) -> int:
        return sum(shard.records for shard in self.shards)

    def to_json(self) -> dict[str, Any]:
        found = {
            "records": self.records,
            "classes": dict(self.classes),
            "lacks": list(self.lacks),
            "shards": [asdict(shard) for shard in self.shards],
        }
        return {key: value for key, value in found.items() if value}


@dataclass(frozen=True)
class Manifest:
    schema: Schema
    splits: Mapping[str, Split]
    compression: str
    rejected: int
    options: Mapping[str, Any]
    versions: Mapping[str, str]
    cut_points: Mapping[str, list[int]] = field(default_factory=dict)
    side_files: Mapping[str, str] | None = None  # Their hashes. None from before there were any.
    added: Mapping[str, str] = field(default_factory=dict)  # The places of --add, by name.
    moved_groups: Mapping[str, list[int]] = field(default_factory=dict)
    steps: tuple[Mapping[str, Any], ...] = ()  # Only a record: nothing in it is ever run.

    @property
    def records(self) -> int:
        return sum(split.records for split in self.splits.values())

    @property
    def container(self) -> str:
        files = (shard.file for split in self.splits.values() for shard in split.shards)
        return names.container_of(next(files, ""))

    @property
    def format_version(self) -> int:
        has_new_kind = any(
            f.has_steps or f.encoding in CODECS for f in self.schema.features.values()
        )
        return 2 if has_new_kind or self.container != "tfrecord" else 1

    def files(self) -> list[str]:
        """The shards and the list of rejects."""
        shards = [shard.file for split in self.splits.values() for shard in split.shards]
        return [*shards, names.REJECTS]

    def digests(self) -> dict[str, str]:
        """The SHA-256 of each shard and side file."""
        shards = (shard for split in self.splits.values() for shard in split.shards)
        return {**(self.side_files or {}), **{shard.file: shard.sha256 for shard in shards}}

    def sha256(self) -> str:
        """By which another of our files says which manifest it describes."""
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def to_bytes(self) -> bytes:
        found = {
            "format_version": self.format_version,
            **({"container": self.container} if self.format_version > 1 else {}),
            "compression": self.compression,
            "labels": self.schema.labels,
            "rejected": self.rejected,
            "features": {name: f.to_json() for name, f in self.schema.features.items()},
            "splits": {name: split.to_json() for name, split in self.splits.items()},
            "options": self.options,
            "versions": self.versions,
            **({"steps": self.steps} if self.steps else {}),
            **({"moved_groups": self.moved_groups} if self.moved_groups else {}),
            **({"cut_points": self.cut_points} if self.cut_points else {}),
            **({"added": dict(sorted(self.added.items()))} if self.added else {}),
            **({} if self.side_files is None else {"side_files": self.side_files}),
        }
        text = json.dumps(found, indent=2, ensure_ascii=False) + "\n"
        return text.encode("utf-8", "backslashreplace")


def read_manifest(folder: str) -> Manifest | None:
    """The folder's manifest, or None where it holds no data set of ours."""
    path = storage.join(folder, names.MANIFEST)
    if not storage.exists(path):
        if storage.exists(storage.join(folder, names.JOURNAL)):
            raise SurroundingsError(
                f"{folder}: publishing is under way, or was interrupted. "
                "Running the same convert command again finishes it."
            )
        return None
    data = storage.read(path)
    if b'"format_version"' not in data:  # Many programs write a manifest.json.
        return None
    try:
        return parse_manifest(data, path).manifest()
    except Malformed as error:
        raise UsageError(
            f"{path} is damaged, or isn't shardmill's ({error}). "
            "Restore it, or convert into an empty folder."
        ) from None


@dataclass(frozen=True)
class StoredSplit:
    shards: Annotated[tuple[Shard, ...], Meta(min_length=1)]
    records: Count = 0
    classes: dict[str, Count] = field(default_factory=dict)
    lacks: tuple[str, ...] = ()


@dataclass(frozen=True)
class StoredManifest:
    """The file's own keys and types."""

    format_version: Literal[1, 2]
    compression: Literal["none", "gzip"]
    labels: tuple[str | None, ...]
    rejected: Count
    features: dict[str, Feature]
    splits: Annotated[dict[_SplitName, StoredSplit], Meta(min_length=1)]
    options: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    cut_points: dict[str, list[Count]] = field(default_factory=dict)
    side_files: dict[str, str] | None = None
    added: dict[str, str] = field(default_factory=dict)
    moved_groups: dict[str, list[Count]] = field(default_factory=dict)
    steps: tuple[dict[str, Any], ...] = ()
    container: str = "tfrecord"

    def manifest(self) -> Manifest:
        # A rerun deletes these too. A name that we don't know may be a later release's, and stays.
        side_files = self.side_files and {
            name: digest
            for name, digest in self.side_files.items()
            if re.fullmatch(names.SIDE_FILE_PATTERN, name)
        }
        return Manifest(
            Schema(self.features, self.labels),
            {name: Split(s.shards, s.classes, s.lacks) for name, s in self.splits.items()},
            self.compression,
            self.rejected,
            self.options,
            self.versions,
            self.cut_points,
            side_files,
            self.added,
            self.moved_groups,
            self.steps,
        )


def parse_manifest(data: bytes, path: str) -> StoredManifest:
    """Raises Malformed, or for a later release's, a UsageError."""
    found = typed_json.load(data)
    if (version := typed_json.convert(found, typed_json.Versioned).format_version) > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format version {version}, and this shardmill reads up to "
            f"{FORMAT_VERSION}. Upgrade shardmill."
        )
    stored = typed_json.convert(found, StoredManifest)
    for cause in _unusable_values(stored):
        raise Malformed(cause)
    return stored


def _unusable_values(stored: StoredManifest) -> Iterator[str]:
    """What the types can't say."""
    for name, feature in stored.features.items():
        if feature.encoding not in (*_ENCODINGS, *CODECS):
            yield f"features.{name}.encoding: there is no encoding {feature.encoding!r}"
        if feature.encoding not in (None, "list", "steps") and feature.type != "bytes":
            yield f"features.{name}.type: {feature.encoding} is stored as bytes"
        if feature.dtype not in _DTYPES or (feature.is_array and feature.dtype is None):
            yield f"features.{name}.dtype: there is no dtype {feature.dtype!r}"
        if feature.dtype and feature.type == "bytes" and feature.encoding is None:
            yield f"features.{name}.encoding: bytes need one to be {feature.dtype}"
        if any(not 0 <= (size or 0) < 2**63 for size in feature.shape or ()):
            yield f"features.{name}.shape: no array has the shape {feature.shape}"
        for size in set(feature.shape_from) - stored.features.keys():
            yield f"features.{name}.shape_from: there is no feature {size!r}"
    shares = stored.options.get("splits")
    for name, cuts in stored.cut_points.items():
        if not isinstance(shares, dict) or len(cuts) != len(shares) - 1 or cuts != sorted(cuts):
            yield f"cut_points.{name}: these don't divide options.splits"
    for name, points in stored.moved_groups.items():
        if not isinstance(shares, dict) or name not in shares or points != sorted(points):
            yield f"moved_groups.{name}: these aren't the sorted groups of one of options.splits"
