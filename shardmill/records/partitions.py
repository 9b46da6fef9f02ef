"""Which source files a gate judges together, and the pieces in which it gets their records."""

import posixpath
import re
from dataclasses import dataclass

import pyarrow as pa

from shardmill import storage

_PART = re.compile(r"part[-._]|\d{6}_\d")  # As Spark, Dask, PyArrow and Hive name them.


@dataclass(frozen=True)
class Piece:
    """Some records of one table file, or of new images. They wait in a file, and not in memory."""

    path: str | None  # None where there is no need to read them again.
    file: str | None  # The table file's name.
    records: int
    digest: int  # Those of a file's pieces add up to one, however it was cut.
    first: int  # Its place in the source.
    splits: frozenset[str]
    folders: frozenset[str]

    @staticmethod
    def write(path: str, splits: pa.Array, examples: pa.Array) -> None:
        table = pa.table({"split": splits, "example": examples.cast(pa.large_binary())})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        storage.write(path, [memoryview(sink.getvalue())])

    def read(self) -> tuple[pa.Array, pa.Array]:
        """Each record's split, and its Example."""
        assert self.path
        batch = pa.ipc.open_stream(storage.read(self.path)).read_next_batch()
        return batch["split"], batch["example"]


def partition_of(name: str) -> str:
    """Its folder, ending in `/`, where a file is one part of that. Otherwise the file itself."""
    folder, file = posixpath.split(name)
    is_part = not file or "=" in posixpath.basename(folder) or _PART.match(file)
    return f"{folder}/" if folder and is_part else name


def keys_in(name: str) -> set[str]:
    """Those of the `key=value` folders above a file."""
    return {folder.partition("=")[0] for folder in name.split("/")[:-1] if "=" in folder}


def pattern_of(name: str) -> str:
    """The same for names that differ only in numbers, as those of days do."""
    return re.sub(r"\d+", "0", name)
