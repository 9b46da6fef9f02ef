"""Where each of a shard's records came from, which `convert` keeps in a file beside it.

The file is a table of blocks, and then the blocks. It goes by a record's number and the checksum of
its Example, so it says nothing of the container, and shows whether it is of these records.
"""

import posixpath
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from shardmill import storage
from shardmill.records import binary, framing, ids
from shardmill.records.batch import SOURCE_SIZES
from shardmill.records.hashing import Hashes
from shardmill.shards import names
from shardmill.shards.model import Chunk, Parsed

ORIGINS = pa.schema(
    {
        "id": pa.string(),  # What fixes.csv knows it by.
        # Of its source image, upright, and of that file. Null where they aren't known.
        "height": pa.int32(),
        "width": pa.int32(),
        "bytes": pa.int64(),
    }
)
_SIZES_BYTES = 4 * len(SOURCE_SIZES)

_MAGIC = b"origins1"
_HEAD = struct.Struct("<8sQ")  # The magic, and how many blocks there are.
_TABLE = np.dtype([("records", "<i8"), ("bytes", "<i8"), ("hash", "<u8")])
_USUAL_HEAD_BYTES = 4096


@dataclass(frozen=True)
class Origins:
    """As they are stored: numbers, and each distinct file once."""

    keys: Hashes
    files: pa.Array  # The source's sizes, 0 where unknown, and then its name. May be `repeating`.

    @classmethod
    def of(cls, origin: pa.RecordBatch) -> "Origins":
        """Of a Batch's records."""
        found, keys = ids.names_and_keys(origin)
        found = found.cast(pa.large_binary())
        if origin["height"].null_count < len(origin):
            sizes = np.column_stack([origin[name].fill_null(0).to_numpy() for name in SOURCE_SIZES])
            return cls(keys, _files(found, sizes))
        distinct = found.dictionary_encode()
        return cls(keys, binary.repeating(_files(distinct.dictionary), distinct.indices))

    def take(self, rows: NDArray[Any]) -> "Origins":
        return Origins(self.keys[rows], self.files.take(rows))

    def columns(self) -> dict[str, Any]:
        """For a Batch's origin."""
        files = binary.spelled_out(self.files)
        heads = binary.contents(pc.binary_slice(files, 0, _SIZES_BYTES))
        sizes = np.frombuffer(heads, "<u4").reshape(-1, len(SOURCE_SIZES)).T
        return {
            "name": pc.binary_replace_slice(files, 0, _SIZES_BYTES, b""),
            "key": self.keys,
            **{
                n: pa.array(each, mask=each == 0)
                for n, each in zip(SOURCE_SIZES, sizes, strict=True)
            },
        }

    def as_table(self) -> pa.RecordBatch:
        """Of the schema ORIGINS."""
        columns = self.columns()
        sizes = (columns[name].cast(ORIGINS.field(name).type) for name in SOURCE_SIZES)
        return pa.record_batch([ids.as_ids(columns["name"], self.keys), *sizes], schema=ORIGINS)


def _files(found: pa.Array, sizes: NDArray[Any] | None = None) -> pa.Array:
    sizes = np.zeros((len(found), len(SOURCE_SIZES))) if sizes is None else sizes
    return binary.join([binary.from_rows(sizes.astype("<u4")), found.cast(pa.large_binary())])


class OriginsFile:
    """Collects one shard's, in the order of its records."""

    def __init__(self) -> None:
        self._table: list[tuple[int, int, int]] = []
        self._blocks: list[bytes] = []

    def append(self, origins: Origins, checksums: NDArray[np.uint32]) -> None:
        distinct = origins.files.dictionary_encode()
        block = b"".join(
            [
                origins.keys.astype("<u8", copy=False).tobytes(),
                checksums.astype("<u4", copy=False).tobytes(),
                distinct.indices.to_numpy().astype("<u4").tobytes(),
                binary.sizes_of(distinct.dictionary).astype("<u4").tobytes(),
                binary.contents(distinct.dictionary),
            ]
        )
        self._table.append((len(checksums), len(block), xxhash.xxh3_64_intdigest(block)))
        self._blocks.append(block)

    @property
    def chunks(self) -> list[bytes]:
        head = _HEAD.pack(_MAGIC, len(self._table)) + np.array(self._table, _TABLE).tobytes()
        return [head, *self._blocks]


def read_origins(chunk: Chunk, parsed: Parsed) -> Origins:
    """A record of which nothing is kept goes by its image's path, or else by its place."""
    if chunk.batch_origin is not None:
        stored: Origins | None = Origins.of(chunk.batch_origin)
    else:
        stored = _stored(chunk) if len(chunk) else None
    is_known = stored is not None and binary.sizes_of(stored.files) > _SIZES_BYTES
    if stored is not None and np.all(is_known):
        return stored
    keys = ids.record_keys(chunk.numbers)
    found = pa.repeat(pa.scalar(chunk.shard.name.encode(), pa.large_binary()), len(chunk))
    paths = parsed.features.get(chunk.shard.path_feature or "", {}).get("bytes")
    if paths is not None:
        has_path = pc.equal(pc.list_value_length(paths), 1).fill_null(False)
        found = pc.replace_with_mask(found, has_path, paths.filter(has_path).flatten())
        keys[np.asarray(has_path)] = ids.NO_KEY
    if stored is None:
        return Origins(keys, _files(found))
    files = binary.spelled_out(stored.files)
    files = pc.if_else(pa.array(is_known), files, binary.join([files, found]))
    return Origins(np.where(is_known, stored.keys, keys), files)


def _stored(chunk: Chunk) -> Origins | None:
    """None unless the file is there, is whole, and describes every one of these records."""
    folder, name = names.home_of(chunk.shard.path)
    path = chunk.shard.origins or storage.join(folder, names.origins_of(name))
    try:
        table, start = _read_table(path)
        counts, listed = table["records"], chunk.shard.listed
        firsts, offsets = np.cumsum(counts) - counts, np.cumsum(table["bytes"]) - table["bytes"]
        if chunk.numbers.max() >= counts.sum() or (listed and listed.records != counts.sum()):
            return None
        blocks = np.searchsorted(firsts, chunk.numbers, side="right") - 1
        pieces = []
        for at in np.unique(blocks):
            data = storage.read(path, start + int(offsets[at]), int(table["bytes"][at]))
            if xxhash.xxh3_64_intdigest(data) != table["hash"][at]:
                return None
            pieces.append(_rows_of(data, counts[at], chunk.numbers[blocks == at] - firsts[at]))
    except (FileNotFoundError, NotADirectoryError, PermissionError, ValueError, struct.error):
        return None
    keys, checksums, files = zip(*pieces, strict=True)
    if not np.array_equal(np.concatenate(checksums), framing.checksums_of(chunk.records)):
        return None
    return Origins(np.concatenate(keys), pa.concat_arrays(files))


def _read_table(path: str) -> tuple[NDArray[Any], int]:
    """And where the blocks start. Raises ValueError for anything but such a file."""
    size = storage.describe(*posixpath.split(path)).size
    head = storage.read(path, 0, _USUAL_HEAD_BYTES)
    magic, count = _HEAD.unpack_from(head)
    start = _HEAD.size + count * _TABLE.itemsize
    if magic != _MAGIC or start > size:
        raise ValueError(path)
    head = head if start <= len(head) else storage.read(path, 0, start)
    table = np.frombuffer(head, _TABLE, count, _HEAD.size)
    if start + sum(table["bytes"].tolist()) != size:
        raise ValueError(path)
    return table, start


def _rows_of(block: bytes, count: int, rows: NDArray[Any]) -> tuple[Any, Any, pa.Array]:
    keys = np.frombuffer(block, "<u8", count)
    checksums, files = np.frombuffer(block, "<u4", 2 * count, keys.nbytes).reshape(2, -1)
    sizes = np.frombuffer(block, "<u4", int(files.max()) + 1, 2 * keys.nbytes)
    distinct = binary.from_sizes(memoryview(block)[2 * keys.nbytes + sizes.nbytes :], sizes)
    distinct.validate(full=True)
    return keys[rows], checksums[rows], distinct.take(files[rows])
