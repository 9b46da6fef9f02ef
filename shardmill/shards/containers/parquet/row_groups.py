"""Any Parquet file's row groups, a few MB at a time, with every checksum checked."""

import contextlib
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_SAMPLE_ROWS = 64
_PLAIN = {"PLAIN", "RLE", "BIT_PACKED"}  # The last two are for nulls.


class RowGroupReader:
    """On damage, it raises whatever PyArrow does."""

    def __init__(self, file: Any, footer: pq.FileMetaData | None = None) -> None:
        self._file, self._parquet = file, _open(file, footer)
        self.footer: pq.FileMetaData = self._parquet.metadata
        self.schema: pa.Schema = self._parquet.schema_arrow

    def batches(self, number: int, most_rows: int, most_bytes: int) -> Iterator[pa.RecordBatch]:
        missing = self.footer.row_group(number).num_rows
        size = max(1, min(most_rows, int(most_bytes / self._row_bytes(number, most_bytes))))
        for batch in self._readable.iter_batches(size, [number], use_threads=False):
            batch.validate(full=True)
            if (missing := missing - len(batch)) < 0:
                break
            yield batch if self._readable is self._parquet else batch.cast(self.schema)
        if missing:
            raise ValueError("its rows differ in number from the footer's")

    @cached_property
    def _readable(self) -> pq.ParquetFile:
        footer = _footer_with_plain_lists(self.footer, self.schema)
        return _open(self._file, footer) if footer else self._parquet

    def _row_bytes(self, number: int, most_bytes: int) -> float:
        group = self.footer.row_group(number)
        row_bytes: float = max(
            1, 8 * group.num_columns, group.total_byte_size / max(1, group.num_rows)
        )
        if row_bytes * _SAMPLE_ROWS < most_bytes and (names := self._understated(group)):
            batches = self._readable.iter_batches(_SAMPLE_ROWS, [number], names, use_threads=False)
            if sample := next(batches, None):
                row_bytes = max(row_bytes, sample.nbytes / len(sample))
        return row_bytes

    def _understated(self, group: pq.RowGroupMetaData) -> list[str]:
        """The footer counts a repeated value once, however wide. A sample is read twice."""
        names: dict[str, None] = {}
        for index, path in enumerate(self._parquet.reader.column_paths):
            column = group.column(index)
            is_plain = column.physical_type == "BYTE_ARRAY" and {*column.encodings} <= _PLAIN
            is_wide = column.physical_type.endswith("BYTE_ARRAY") and not is_plain
            if is_wide or self.footer.schema.column(index).max_repetition_level:
                names[path[0]] = None
        return list(names)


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


def _open(file: Any, footer: pq.FileMetaData | None) -> pq.ParquetFile:
    return pq.ParquetFile(
        file,
        metadata=footer,
        buffer_size=1 << 20,  # Else a row group is read whole.
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # Nanoseconds wrap around after the year 2262.
    )
