"""What each container does: write a shard, cut it into ranges, read a range, and index it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill import storage
from shardmill.records.schema import Schema
from shardmill.shards.dicts import refuse_damage
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Chunk, Compression, Fault, ShardFile, ShardRange

ReadBytes = Callable[[int, int], bytes]  # From a start, so many.


class Cut(NamedTuple):
    """A place where a range may start. Only the container need make sense of `offset`."""

    offset: int
    record: int


@dataclass(frozen=True)
class Target:
    """A shard that is to be written."""

    name: str
    schema: Schema  # Of the whole data set.


class Index(Protocol):
    """One shard's records by number. It survives a fork and a pickle."""

    def __len__(self) -> int: ...

    def record(self, number: int, read: ReadBytes) -> bytes | Fault:
        """`read` gives the shard's bytes, and raises if the shard has changed."""


class Container(ABC):
    @abstractmethod
    def write(self, framed: Iterable[pa.Array], target: Target) -> Iterator[bytes | memoryview]:
        """The file's bytes. Records come a few MB at a time, in TFRecord's frames."""

    def check(self, schema: Schema) -> None:
        """Raise for features that it can't hold, before their records are staged."""
        return

    def side_files(self, manifest: Manifest) -> dict[str, bytes]:
        """By name: what this container's own tools want beside the shards."""
        return {}

    def compression(self, shard: ShardFile) -> Compression:
        """Of the file as a whole, which can then be neither cut nor indexed."""
        return "none"

    @abstractmethod
    def cuts(self, shard: ShardFile) -> Iterator[Cut]:
        """In order. Damage only ends them early, since `read` will report it."""

    @abstractmethod
    def read(self, shard_range: ShardRange) -> Iterator[Chunk]:
        """A MB or so at a time, with every checksum checked. Damage is a fault, never raised."""

    @abstractmethod
    def fetch(self, shard: ShardFile, offsets: Mapping[int, int]) -> Iterator[Chunk]:
        """A chunk for each record. `offsets` are by record number. Damaged ones are left out."""

    @abstractmethod
    def index(self, shard: ShardFile, side_files: Mapping[str, str]) -> Index:
        """`side_files` are the manifest's hashes, without which no stored index is trusted."""

    def schema(self, shard: ShardFile) -> Schema | None:
        """What a shard with no manifest says of its own features and classes."""
        return None

    def schemas(self, shards: Sequence[ShardFile]) -> Sequence[Schema | None]:
        """`schema` for each of a data set's shards, which may decide on them together."""
        return list(storage.overlapped(shards[0].path, self.schema, shards))

    def warnings(self, shard: ShardFile) -> list[str]:
        """What is lost when a shard with no manifest is read as Examples."""
        return []


def check_count(shard: ShardFile, count: int) -> None:
    """For an index, whose numbers would otherwise not be the manifest's."""
    if shard.listed and shard.listed.records != count:
        cause = f"it has {count:,} records, but the manifest says {shard.listed.records:,}"
        refuse_damage(chunk_of(shard, faults=[Fault("manifest_mismatch", shard.name, cause)]))


def chunk_of(
    shard: ShardFile,
    payloads: Sequence[bytes] = (),
    numbers: Sequence[int] | NDArray[np.int64] = (),
    offsets: Sequence[int] | NDArray[np.int64] = (),
    faults: Iterable[Fault] = (),
) -> Chunk:
    records = pa.array(payloads, pa.large_binary())
    return Chunk(
        shard, records, np.array(numbers, np.int64), np.array(offsets, np.int64), (*faults,)
    )


def joined(shard: ShardFile, chunks: Sequence[Chunk]) -> Chunk:
    chunks = chunks or [chunk_of(shard)]
    return Chunk(
        shard,
        pa.concat_arrays([chunk.records for chunk in chunks]),
        np.concatenate([chunk.numbers for chunk in chunks]),
        np.concatenate([chunk.offsets for chunk in chunks]),
        tuple(fault for chunk in chunks for fault in chunk.faults),
    )
