"""Parquet, cut between row groups."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from shardmill import limits, storage
from shardmill.config.tables import TableSettings
from shardmill.shards.containers.parquet.row_groups import RowGroupReader
from shardmill.sources.tables.formats import TableFormat, batches
from shardmill.sources.tables.rows import Rows


class RowGroups(NamedTuple):
    numbers: range
    first_row: int


def pieces(path: str, settings: TableSettings) -> Iterator[RowGroups]:
    with storage.open_file(path) as file:
        footer = _open(path, file).footer
    limits.check_columns(footer.num_columns)
    start, first_row, rows, size = 0, 1, 0, 0
    for number in range(footer.num_row_groups):
        if size >= batches.PIECE_BYTES:
            yield RowGroups(range(start, number), first_row)
            start, first_row, rows, size = number, first_row + rows, 0, 0
        group = footer.row_group(number)
        rows += group.num_rows
        size += max(group.total_byte_size, group.num_rows * group.num_columns * 8)
    yield RowGroups(range(start, footer.num_row_groups), first_row)


def read(path: str, piece: RowGroups, settings: TableSettings) -> Iterator[Rows]:
    return batches.from_arrow(path, _batches(path, piece.numbers), piece.first_row)


def _batches(path: str, numbers: range) -> Iterator[pa.RecordBatch]:
    with storage.open_file(path) as file:
        parquet = _open(path, file)
        for number in numbers:
            with batches.damage_in(path, f"row group {number + 1}"):
                yield from parquet.batches(number, batches.BATCH_ROWS, batches.BATCH_BYTES)


def _open(path: str, file: BinaryIO) -> RowGroupReader:
    with batches.damage_in(path, "the Parquet footer"):
        return RowGroupReader(file)


FORMAT = TableFormat(
    "Parquet",
    {".parquet": "parquet"},
    rb"PAR1[\x00-\x08\x0e-\x1f]",  # Not a CSV whose first column is PAR1.
    pieces,
    read,
    refused={rb"PARE.{0,200}\x00": "this Parquet file is encrypted. Save it without encryption."},
)
