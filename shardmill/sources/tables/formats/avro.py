"""Avro container files, cut between blocks."""

import io
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import fastavro

from shardmill import limits, storage
from shardmill.config.tables import TableSettings
from shardmill.errors import UsageError
from shardmill.sources.tables.formats import TableFormat, batches
from shardmill.sources.tables.rows import Rows

_CODECS = ("null", "deflate", "snappy", "zstandard", "bzip2", "xz")
_MARKER_BYTES = 16


class Blocks(NamedTuple):
    start: int | None = None  # None is the first block, and for `stop` the end of the file.
    stop: int | None = None
    first_row: int = 1


def pieces(path: str, settings: TableSettings) -> Iterator[Blocks]:
    piece, size = Blocks(), 0
    for row, block in _blocks(path, piece):
        if size >= batches.PIECE_BYTES // 2:  # Blocks are mostly compressed.
            yield piece._replace(stop=block.offset)
            piece, size = Blocks(block.offset, None, row), 0
        size += block.size
    yield piece


def read(path: str, piece: Blocks, settings: TableSettings) -> Iterator[Rows]:
    return batches.from_records(_records(path, piece))


def _records(path: str, piece: Blocks) -> Iterator[batches.Record]:
    for first_row, block in _blocks(path, piece):
        with batches.damage_in(path, _place(block.offset, first_row)):
            start = 0
            for row, values in enumerate(block, first_row):
                size = block.bytes_.tell() - start
                yield batches.Record(row, values, size + 8 * len(values))
                start += size
            if block.bytes_.read(1):
                raise ValueError("it holds more rows than it says")


def _blocks(path: str, piece: Blocks) -> Iterator[tuple[int, Any]]:
    """Each block, unpacked, after the number of its first row."""
    with storage.open_file(path) as file:
        stop = piece.stop or file.seek(0, io.SEEK_END)
        file.seek(0)
        with batches.damage_in(path, "the Avro header"):
            reader = fastavro.block_reader(file)
        if not isinstance(reader.writer_schema, dict) or reader.writer_schema["type"] != "record":
            raise UsageError(f"{path}: its Avro schema isn't a record, so it has no columns.")
        limits.check_columns(len(reader.writer_schema["fields"]))
        if reader.codec not in _CODECS:
            raise UsageError(
                f"{path}: the Avro codec {reader.codec!r} isn't read. "
                f"Save it with one of: {', '.join(_CODECS)}."
            )
        file.seek(piece.start or file.tell())
        row = piece.first_row
        while (offset := file.tell()) < stop:
            with batches.damage_in(path, _place(offset, row)):
                block: Any = next(reader, None)
                if block is None or block.num_records < 0:
                    raise ValueError("it has no count of rows")
                if reader.codec == "snappy":  # fastavro passes over the checksum.
                    file.seek(-_MARKER_BYTES - 4, io.SEEK_CUR)
                    checksum = int.from_bytes(file.read(4 + _MARKER_BYTES)[:4])
                    if zlib.crc32(block.bytes_.getvalue()) != checksum:
                        raise ValueError("its checksum is wrong")
            yield row, block
            row += block.num_records


def _place(offset: int, row: int) -> str:
    return f"the block at byte {offset:,}, from row {row:,},"


FORMAT = TableFormat("Avro", {".avro": "avro"}, rb"Obj\x01", pieces, read)
