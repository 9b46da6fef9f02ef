"""Avro container files, cut between blocks.

fastavro decodes the records. The blocks are unpacked here, since it needs a further package for
Snappy and another for Zstandard, both of which Arrow has, and it skips Snappy's checksum.
"""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import fastavro
import pyarrow as pa

from shardmill import storage
from shardmill.config.tables import TableSettings
from shardmill.errors import UsageError
from shardmill.sources.tables.formats import batches
from shardmill.sources.tables.rows import Rows

_MARKER_BYTES = 16


class Blocks(NamedTuple):
    start: int
    stop: int
    first_row: int


class _Header(NamedTuple):
    schema: Any
    unpack: Callable[[bytes], bytes]
    marker: bytes  # Follows the header and every block.


def pieces(path: str, settings: TableSettings) -> Iterator[Blocks]:
    with storage.open_file(path) as file:
        header = _header(path, file)
        start, end = file.tell(), file.seek(0, io.SEEK_END)
        file.seek(start)
        first_row, rows = 1, 0
        while (offset := file.tell()) < end:
            if offset - start >= batches.PIECE_BYTES // 2:  # Blocks are mostly compressed.
                yield Blocks(start, offset, first_row)
                start, first_row, rows = offset, first_row + rows, 0
            with batches.damage_in(path, f"the block at byte {offset:,}"):
                rows += _count(file)
                size = _count(file)
                file.seek(min(end, file.tell() + size))
                if file.read(_MARKER_BYTES) != header.marker:
                    raise ValueError("its end marker is missing")
    yield Blocks(start, end, first_row)


def read(path: str, piece: Blocks, settings: TableSettings) -> Iterator[Rows]:
    return batches.from_records(_records(path, piece))


def _records(path: str, piece: Blocks) -> Iterator[batches.Record]:
    with storage.open_file(path) as file:
        header = _header(path, file)
        file.seek(piece.start)
        row = piece.first_row
        while (offset := file.tell()) < piece.stop:
            with batches.damage_in(path, f"the block at byte {offset:,}, from row {row:,},"):
                count = _count(file)
                block = io.BytesIO(header.unpack(file.read(_count(file))))
                file.seek(_MARKER_BYTES, io.SEEK_CUR)
                for _ in range(count):
                    start = block.tell()
                    values: Any = fastavro.schemaless_reader(block, header.schema, None)
                    yield batches.Record(row, values, block.tell() - start + 8 * len(values))
                    row += 1
                if block.read(1):
                    raise ValueError("it holds more rows than it says")


def _header(path: str, file: BinaryIO) -> _Header:
    with batches.damage_in(path, "the Avro header"):
        reader = fastavro.block_reader(file)
        schema = fastavro.parse_schema(reader.writer_schema or {})
    if not isinstance(schema, dict) or schema["type"] != "record":
        raise UsageError(f"{path}: its Avro schema isn't a record, so it has no columns.")
    if reader.codec not in _CODECS:
        raise UsageError(
            f"{path}: the Avro codec {reader.codec!r} isn't read. "
            f"Save it with one of: {', '.join(_CODECS)}."
        )
    file.seek(-_MARKER_BYTES, io.SEEK_CUR)
    return _Header(schema, _CODECS[reader.codec], file.read(_MARKER_BYTES))


def _count(file: BinaryIO) -> int:
    zigzag = _varint(file)
    if zigzag & 1:
        raise ValueError("a count is negative")
    return zigzag >> 1


def _varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 64, 7):
        if not (byte := file.read(1)):
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return number
    raise ValueError("a count has no end")


def _snappy(data: bytes) -> bytes:
    size = _varint(io.BytesIO(data))
    if size > 64 * len(data):  # Far more than Snappy can achieve.
        raise ValueError("its size is wrong")
    block: bytes = pa.decompress(data[:-4], size, "snappy", asbytes=True)
    if zlib.crc32(block) != int.from_bytes(data[-4:]):
        raise ValueError("its checksum is wrong")
    return block


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda data: zlib.decompress(data, -zlib.MAX_WBITS),
    "snappy": _snappy,
    "zstandard": lambda data: pa.CompressedInputStream(pa.BufferReader(data), "zstd").read(),
    "bzip2": bz2.decompress,
    "xz": lzma.decompress,
}
