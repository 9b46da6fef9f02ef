"""What passes between the steps that read shards.

Dataset → ShardFile ─ scan → ShardRange ─ read → Chunk ─ parse → Parsed
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from shardmill.records.schema import Schema, WireType
from shardmill.shards import names
from shardmill.shards.manifest import Manifest, Shard

if TYPE_CHECKING:  # `load` needs no Arrow.
    import pyarrow as pa

Path = str | os.PathLike[str]
Location = Path | Sequence[Path]
Compression = Literal["none", "gzip", "zlib"]
FaultCode = Literal["damaged_record", "truncated_shard", "missing_shard", "manifest_mismatch"]


@dataclass(frozen=True)
class Fault:
    """Something wrong with a file as a file, whatever its records hold."""

    code: FaultCode
    shard: str  # Its name.
    cause: str  # A clause, such as "the data's checksum is wrong".
    record: int | None = None
    offset: int | None = None


@dataclass(frozen=True)
class ShardFile:
    path: str
    name: str  # Below the data set's folder, with `/`.
    split: str
    size: int
    listed: Shard | None = None  # What the manifest says of it.
    origins: str | None = None  # The path of that file, while it is only staged.
    path_feature: str | None = None  # Holds each record's id, where no origins were kept.
    # The manifest's. By it, a container that stores no Examples gives back those that it was given.
    schema: Schema | None = field(default=None, compare=False, repr=False)
    stated: Schema | None = field(default=None, compare=False, repr=False)  # `Container.schemas`.

    @property
    def container(self) -> str:
        return names.container_of(self.name)


@dataclass(frozen=True)
class Description:
    """What the files in one folder say of its shards."""

    folder: str
    splits: Mapping[str, str]  # By shard's path.
    schema: Schema  # TFDS's files give only the classes.
    manifest: Manifest | None = None
    class_lists: tuple[str, ...] = ()  # TFDS's files of names. The classes are the first one's.
    prefix: str = ""  # Before its files' names, in a data set of several folders.


@dataclass(frozen=True)
class Dataset:
    location: str  # As the user gave it.
    shards: tuple[ShardFile, ...]  # Those that exist, in order.
    manifest: Manifest | None
    faults: tuple[Fault, ...]  # Seen from the listing alone: missing and stray shards.
    described: tuple[Description, ...] = ()
    places: tuple[str, ...] = ()  # What was given, where that was a list. `location` sums it up.
    warnings: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class ShardRange:
    """One worker's share of a shard. It starts at a record. A compressed shard is one range."""

    shard: ShardFile
    compression: Compression
    start: int
    stop: int
    first_record: int
    faults: tuple[Fault, ...] = ()  # Found by the scan. Reading hands them on in a Chunk.
    scale: int = 1  # How many times the usual bytes a chunk should have.

    @property
    def is_last(self) -> bool:
        return self.stop >= self.shard.size


@dataclass(frozen=True)
class Chunk:
    """A few MB of one shard's whole records, and the damage among them."""

    shard: ShardFile
    records: "pa.Array"  # large_binary payloads.
    numbers: NDArray[np.int64]  # From 0 in the shard. A damaged record keeps its number.
    offsets: NDArray[np.int64]  # Where each starts in the uncompressed bytes, or -1 for nowhere.
    faults: Sequence[Fault] = ()
    batch_origin: "pa.RecordBatch | None" = None  # A Batch's, for records that no shard has yet.

    def __len__(self) -> int:
        return len(self.numbers)


@dataclass(frozen=True)
class Parsed:
    """Records as columns, with a row for every record, whether or not it is an Example."""

    count: int
    # By name, then by type, since a feature's type can change between records. Each is a
    # large_list of int64, float32 or large_binary, and null where a record lacks the feature.
    # A SequenceExample's context is here, and so is each feature list, with its steps joined.
    features: Mapping[str, Mapping[WireType, "pa.Array"]]
    # For each feature list of the SequenceExamples: its steps in each record, or -1 for absent.
    steps: Mapping[str, NDArray[np.int64]] = field(default_factory=dict)
    not_examples: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))  # Rows.
    # For each feature list: a list of how many values each step has, and null for absent.
    step_lengths: Mapping[str, "pa.Array"] = field(default_factory=dict)

    def uses(self) -> Iterator[tuple[str, bool, WireType, NDArray[np.intp]]]:
        """A name, whether as a feature list, a type, and the rows that have it so, even if empty.

        A name may be the context's in one record, and a feature list's in the next.
        """
        for name, kinds in self.features.items():
            in_list = self.steps[name] >= 0 if name in self.steps else np.zeros(self.count, bool)
            for kind, column in kinds.items():
                has = column.is_valid().to_numpy(zero_copy_only=False)
                for is_list in (False, True):
                    if len(rows := np.flatnonzero(has & (in_list == is_list))):
                        yield name, is_list, kind, rows
