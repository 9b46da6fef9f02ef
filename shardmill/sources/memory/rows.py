"""Python's own kinds of table as Rows: dicts, columns, a DataFrame, an Arrow table."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from shardmill.errors import DataError, UsageError
from shardmill.messages import counted, listed
from shardmill.records.arrays import Array
from shardmill.records.dicts import flatten
from shardmill.sources.arrays.names import DATA
from shardmill.sources.tables.columns import columns_from_arrow, columns_from_records
from shardmill.sources.tables.formats import batches
from shardmill.sources.tables.rows import Rows
from shardmill.steps.image_dicts import encoded_image

NAME = "source"  # Stands for the file in messages.
_BYTES_PER_VALUE = 32


def is_pandas(value: Any, kind: str) -> bool:
    """Whoever made one has imported pandas, so it is never imported here."""
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def as_array(value: Any) -> Array:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise UsageError("A masked array's mask can't be stored. Call its filled() first.")
    return np.asarray(value)


def from_records(records: Iterable[Any], image_column: str | None = None) -> Iterator[Rows]:
    """A dict or an array for each record. Each is copied at once, so a generator may reuse it."""
    waiting: list[dict[str, Any]] = []
    first, size = 1, 0
    for number, record in enumerate(records, 1):
        try:
            is_bare = _is_array(record) or isinstance(record, Image.Image)
            waiting.append(_plain_record({DATA: record} if is_bare else record, image_column))
        except DataError as error:
            raise UsageError(f"{NAME}, record {number:,}: {error}") from None
        size += sum(map(_size, waiting[-1].values()))
        if size >= batches.BATCH_BYTES or len(waiting) >= batches.BATCH_ROWS:
            yield _rows(waiting, first)
            waiting, first, size = [], number + 1, 0
    if waiting:
        yield _rows(waiting, first)


def from_arrow(table: Any) -> Iterator[Rows]:
    return batches.from_arrow(NAME, pa.RecordBatchReader.from_stream(table), 1)


def from_frame(frame: Any, image_column: str | None = None) -> Iterator[Rows]:
    index, warnings = frame.index, []
    if any(name is not None for name in index.names) or index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    elif not np.array_equal(index, np.arange(len(index))):
        warnings = [
            "The DataFrame's index is unnamed numbers, and isn't stored. To keep it, name it with "
            "rename_axis; to drop it quietly, call reset_index(drop=True)."
        ]
    parts = (column if isinstance(column, tuple) else (column,) for column in frame.columns)
    names = ["/".join(filter(None, map(str, levels))) for levels in parts]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f"{NAME}: several columns, or the index, are named {listed(repeated)}.")
    columns = {name: frame.iloc[:, number] for number, name in enumerate(names)}
    return (replace(rows, warnings=warnings) for rows in from_columns(columns, image_column))


def from_columns(columns: Mapping[str, Any], image_column: str | None = None) -> Iterator[Rows]:
    """Lists, arrays or Series of one length."""
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        each = (f"{name} has {counted(length, 'row')}" for name, length in lengths.items())
        raise UsageError(f"{NAME}: the columns differ in length: {listed(each, 10)}.")
    typed = {name: column for name, column in columns.items() if _has_arrow_type(column)}
    cells = {name: _cells(column) for name, column in columns.items() if name not in typed}
    if not cells:
        yield from from_arrow(pa.table({name: _as_arrow(typed[name]) for name in typed}))
        return
    table = pa.table({name: _as_arrow(column) for name, column in typed.items()})
    records = (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))
    for rows in from_records(records, image_column):
        part = table.slice(rows.lines[0] - 1, len(rows)).combine_chunks().to_batches()
        more = columns_from_arrow(part[0]) if typed else {}
        if clashing := sorted(more.keys() & {*rows.columns, *rows.arrays}):
            raise UsageError(f"{clashing[0]!r} is both a column and the name of a nested key.")
        yield replace(rows, columns={**rows.columns, **more})


def _has_arrow_type(column: Any) -> bool:
    if not hasattr(column, "dtype") or column.ndim != 1 or str(column.dtype).startswith("Sparse"):
        return False
    if is_pandas(column, "Series") and str(column.dtype) == "category":
        return bool(column.cat.categories.dtype.kind != "O")
    return bool(column.dtype.kind in "biufmM" or str(column.dtype).endswith("[pyarrow]"))


def _as_arrow(column: Any) -> Any:
    if is_pandas(column, "Series"):
        return pa.array(column, from_pandas=True)  # To pandas, NaN is a missing value.
    return pa.array(as_array(column).astype(column.dtype.newbyteorder("="), copy=False))


def _cells(column: Any) -> Iterable[Any]:
    if not is_pandas(column, "Series"):
        return (cell for cell in column)
    return (None if absent else cell for cell, absent in zip(column, column.isna(), strict=True))


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, np.generic)


def _plain_record(record: Any, image_column: str | None) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for name, value in flatten(record):
        if name in plain:
            raise DataError(f"{name!r} is both a key and the name of a nested key.")
        array = as_array(value) if _is_array(value) else None
        has_pixels = isinstance(value, Image.Image) or (array is not None and array.ndim > 0)
        if name == image_column and has_pixels:
            plain[name] = encoded_image(value if array is None else array, name)
            continue
        is_kept = array is not None and not array.dtype.hasobject
        if array is not None and array.dtype.names:
            raise DataError(f"{name!r} is a structured array. Give an array for each field.")
        plain[name] = np.array(array, order="C") if is_kept else _plain(value)
    return plain


def _plain(value: Any) -> Any:
    """A copy that shares nothing which can change."""
    if value is None or type(value) in (str, int, float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if _is_array(value):
        return _plain(as_array(value).tolist())
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def _size(value: Any) -> int:
    if isinstance(value, list | dict):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    own = len(value) if isinstance(value, str | bytes) else getattr(value, "nbytes", 0)
    return own + _BYTES_PER_VALUE


def _rows(records: list[dict[str, Any]], first: int) -> Rows:
    arrays: dict[str, list[Array | None]] = {}
    for row, record in enumerate(records):
        for name in [name for name, value in record.items() if isinstance(value, np.ndarray)]:
            if name not in arrays:
                arrays[name] = [None] * len(records)
            arrays[name][row] = record.pop(name)
    lines = np.arange(first, first + len(records), dtype=np.int64)
    return Rows(columns_from_records(records), lines, arrays=arrays)
