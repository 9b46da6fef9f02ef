"""Parquet, cut between row groups."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from shardmill import limits, storage
from shardmill.config.tables import TableSettings
from shardmill.sources.tables.formats import TableFormat, batches
from shardmill.sources.tables.rows import Rows

_SAMPLE_ROWS = 64


class RowGroups(NamedTuple):
    numbers: range
    first_row: int


def pieces(path: str, settings: TableSettings) -> Iterator[RowGroups]:
    with storage.open_file(path) as file:
        footer = _open(path, file).metadata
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
        with batches.damage_in(path, "the Parquet footer"):
            schema = parquet.schema_arrow
        if footer := _footer_with_plain_lists(parquet.metadata, schema):
            parquet = _open(path, file, footer)
        for number in numbers:
            with batches.damage_in(path, f"row group {number + 1}"):
                missing = parquet.metadata.row_group(number).num_rows
                size = _batch_rows(parquet, number)
                for batch in parquet.iter_batches(size, [number], use_threads=False):
                    batch.validate(full=True)
                    missing -= len(batch)
                    yield batch.cast(schema) if footer else batch
                if missing:
                    raise ValueError("its rows differ in number from the footer's")


def _batch_rows(parquet: pq.ParquetFile, number: int) -> int:
    group = parquet.metadata.row_group(number)
    row_bytes = group.total_byte_size / max(1, group.num_rows)
    if row_bytes * _SAMPLE_ROWS < batches.BATCH_BYTES:
        # The footer counts a repeated value once, however wide it is.
        sample = next(parquet.iter_batches(_SAMPLE_ROWS, [number], use_threads=False), None)
        if sample:
            row_bytes = max(row_bytes, sample.nbytes / len(sample))
    return max(1, min(batches.BATCH_ROWS, int(batches.BATCH_BYTES / max(1, row_bytes))))


def _footer_with_plain_lists(footer: pq.FileMetaData, schema: pa.Schema) -> pq.FileMetaData | None:
    """PyArrow writes a null in a fixed-size list column, but reads it only as a plain list."""
    plain = pa.schema(map(_with_plain_lists, schema))
    if plain == schema:
        return None
    for is_compliant, is_int96 in itertools.product((True, False), repeat=2):
        sink = pa.BufferOutputStream()
        # Row groups can only be added under the physical schema that they were written with.
        with contextlib.suppress(RuntimeError, pa.ArrowException):
            pq.write_metadata(
                plain,
                sink,
                use_compliant_nested_type=is_compliant,
                use_deprecated_int96_timestamps=is_int96,
            )
            changed = pq.read_metadata(pa.BufferReader(sink.getvalue()))
            changed.append_row_groups(footer)
            return changed
    return None


def _with_plain_lists(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([_with_plain_lists(child) for child in kind]))
    return (
        field.with_type(pa.list_(kind.value_field)) if pa.types.is_fixed_size_list(kind) else field
    )


def _open(path: str, file: BinaryIO, footer: pq.FileMetaData | None = None) -> pq.ParquetFile:
    with batches.damage_in(path, "the Parquet footer"):
        return pq.ParquetFile(
            file,
            metadata=footer,
            buffer_size=1 << 20,  # Else a row group is read whole.
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # Nanoseconds wrap around after the year 2262.
        )


FORMAT = TableFormat(
    "Parquet",
    {".parquet": "parquet"},
    rb"PAR1[\x00-\x08\x0e-\x1f]",  # Not a CSV whose first column is PAR1.
    pieces,
    read,
    refused={rb"PARE.{0,200}\x00": "this Parquet file is encrypted. Save it without encryption."},
)
