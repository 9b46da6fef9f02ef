"""manifest.json: while it is there, all that it lists is whole."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from shardmill import storage
from shardmill.errors import SurroundingsError, UsageError
from shardmill.records.schema import Feature, Schema
from shardmill.shards import names

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Shard:
    file: str
    records: int
    bytes: int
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

    @property
    def records(self) -> int:
        return sum(split.records for split in self.splits.values())

    def files(self) -> list[str]:
        """The shards and the list of rejects."""
        shards = [shard.file for split in self.splits.values() for shard in split.shards]
        return [*shards, names.REJECTS]

    def to_bytes(self) -> bytes:
        found = {
            "format_version": FORMAT_VERSION,
            "compression": self.compression,
            "labels": self.schema.labels,
            "rejected": self.rejected,
            "features": {name: f.to_json() for name, f in self.schema.features.items()},
            "splits": {name: split.to_json() for name, split in self.splits.items()},
            "options": self.options,
            "versions": self.versions,
            **({"cut_points": self.cut_points} if self.cut_points else {}),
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
        found = json.loads(data)
        if found["format_version"] <= FORMAT_VERSION:
            return _from_json(found)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(
            f"{path} is damaged, or isn't shardmill's ({type(error).__name__}: {error}). "
            "Restore it, or convert into an empty folder."
        ) from None
    raise UsageError(
        f"{path} has format version {found['format_version']}, and this shardmill reads up to "
        f"{FORMAT_VERSION}. Upgrade shardmill."
    )


def _from_json(found: Mapping[str, Any]) -> Manifest:
    features = {name: Feature.from_json(feature) for name, feature in found["features"].items()}
    return Manifest(
        Schema(features, tuple(found["labels"])),
        {name: _split_from_json(split) for name, split in found["splits"].items()},
        found["compression"],
        found["rejected"],
        found.get("options", {}),
        found.get("versions", {}),
        found.get("cut_points", {}),
        _side_files_from_json(found["side_files"]) if "side_files" in found else None,
    )


def _side_files_from_json(found: Mapping[str, str]) -> dict[str, str]:
    # A rerun deletes these too. A name that we don't know may be a later release's, and stays.
    return {name: sha for name, sha in found.items() if re.fullmatch(names.SIDE_FILE_PATTERN, name)}


def _split_from_json(found: Mapping[str, Any]) -> Split:
    shards = [Shard(s["file"], s["records"], s["bytes"], s["sha256"]) for s in found["shards"]]
    for shard in shards:
        # A rerun deletes what the manifest lists, so it must list nothing but shards.
        if not re.fullmatch(names.SHARD_PATTERN, shard.file):
            raise ValueError(f"{shard.file!r} isn't a shard's name")
    return Split(tuple(shards), found.get("classes", {}), tuple(found.get("lacks", ())))
