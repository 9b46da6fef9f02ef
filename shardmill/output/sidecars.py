"""Files that describe one shard, are made while it is merged, and are published with it."""

from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.records import binary
from shardmill.shards import names
from shardmill.shards.origins import Origins, OriginsFile
from shardmill.steps import catalog


class Window(NamedTuple):
    """What is known of some neighbouring records."""

    checksums: NDArray[np.uint32]
    origins: Origins
    cache_entries: pa.Array | None


class Sidecar(Protocol):
    @property
    def chunks(self) -> list[bytes]:
        """Its content. Without any, there is no file."""

    def add(self, ends: NDArray[np.int64], window: Window) -> None:
        """Hear of the next records, and where each ends before compression."""


class StagedFile(NamedTuple):
    path: str
    sha256: str


class _Catalog:
    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def add(self, ends: NDArray[np.int64], window: Window) -> None:
        if (cache_entries := window.cache_entries) is not None:
            self.chunks.append(catalog.pack_marked(ends, cache_entries))


class _Origins(OriginsFile):
    def add(self, ends: NDArray[np.int64], window: Window) -> None:
        self.append(window.origins, window.checksums)


class _Index:
    """A line for each record, `offset length`, as DALI and the tfrecord package read it."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self._end = 0

    def add(self, ends: NDArray[np.int64], window: Window) -> None:
        lengths = np.diff(ends, prepend=self._end)
        self._end += int(lengths.sum())
        offset, length = (pa.array(n).cast(pa.string()) for n in (ends - lengths, lengths))
        lines = pc.binary_join_element_wise(offset, " ", length, "\n", "")
        self.chunks.append(bytes(binary.contents(lines.cast(pa.large_binary()))))


def open_sidecars(shard: str) -> dict[str, Sidecar]:
    """By their paths below the output folder."""
    found: dict[str, Sidecar] = {names.catalog_of(shard): _Catalog()}
    found[names.origins_of(shard)] = _Origins()
    if shard.endswith(".tfrecord"):  # Nobody can seek in a compressed one.
        found[names.index_of(shard)] = _Index()
    return found
