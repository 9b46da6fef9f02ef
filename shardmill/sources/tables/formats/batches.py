"""Gathering a reader's output into Rows of a few MB."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill import limits
from shardmill.errors import DataError
from shardmill.sources.tables.columns import columns_from_arrow, columns_from_records
from shardmill.sources.tables.columns.from_python import TooManyCells
from shardmill.sources.tables.rows import BadRow, Rows
from shardmill.storage.damage import Damage, as_damage

PIECE_BYTES = 4 << 20
BATCH_BYTES = 2 << 20
BATCH_ROWS = 32_768
BATCH_CELLS = 2 << 20


class Record(NamedTuple):
    line: int
    values: dict[str, Any]
    size: int  # About its bytes in the file.


def from_records(
    records: Iterable[Record | BadRow], warnings: Iterable[str] = ()
) -> Iterator[Rows]:
    good: list[Record] = []
    bad: list[BadRow] = []
    size = 0

    for record in records:
        if isinstance(record, BadRow):
            bad.append(record)
        else:
            good.append(record)
            size += record.size
        if size >= BATCH_BYTES or len(good) + len(bad) >= BATCH_ROWS:
            yield from _gathered(good, bad, warnings)
            good, bad, size, warnings = [], [], 0, ()
    if good or bad:
        yield from _gathered(good, bad, warnings)


def _gathered(good: list[Record], bad: list[BadRow], warnings: Iterable[str]) -> Iterator[Rows]:
    """Rows whose keys differ fill far more cells than their size shows, so they are halved."""
    try:
        columns = columns_from_records([record.values for record in good], BATCH_CELLS)
    except TooManyCells:
        pass
    else:
        yield Rows(columns, np.array([r.line for r in good], np.int64), bad, tuple(warnings))
        return
    yield from _gathered(good[: len(good) // 2], bad, warnings)
    yield from _gathered(good[len(good) // 2 :], [], ())


def from_arrow(path: str, batches: Iterable[pa.RecordBatch], first_row: int) -> Iterator[Rows]:
    for batch in batches:
        limits.check_columns(batch.num_columns)
        for name, count in Counter(batch.schema.names).items():
            if count > 1:
                raise DataError(f"{path}: {count} columns are named {name!r}. Rename them.")
        for part in _slices(batch):
            lines = np.arange(first_row, first_row + len(part), dtype=np.int64)
            yield Rows(columns_from_arrow(part), lines)
            first_row += len(part)


def _slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    if not len(batch):
        return
    ends = np.cumsum(row_sizes(batch))
    start = 0
    while start < len(batch):
        limit = (ends[start - 1] if start else 0) + 2 * BATCH_BYTES
        stop = max(start + 1, int(np.searchsorted(ends, limit)))
        yield batch.slice(start, min(stop - start, BATCH_ROWS))
        start = min(stop, start + BATCH_ROWS)


def row_sizes(batch: pa.RecordBatch) -> NDArray[np.float64]:
    """About how many bytes each row takes, once dictionaries are spelled out."""
    return sum((_cell_sizes(column) for column in batch.columns), np.zeros(len(batch)))


def _cell_sizes(cells: pa.Array) -> Any:
    if pa.types.is_dictionary(cells.type) and len(cells.dictionary):
        sizes = np.broadcast_to(_cell_sizes(cells.dictionary), len(cells.dictionary))
        return sizes[cells.indices.fill_null(0).to_numpy()]
    if pa.types.is_struct(cells.type):
        return sum(_cell_sizes(field) for field in cells.flatten())
    if cells.type in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        return pc.binary_length(cells).fill_null(0).to_numpy() + 8.0
    return max(8.0, cells.nbytes / max(1, len(cells)))


@contextlib.contextmanager
def damage_in(path: str, place: str) -> Iterator[None]:
    try:
        with as_damage():
            yield
    except Damage as cause:
        raise DataError(
            f"{path}: {place} is damaged or cut short ({cause}). Copy or export the file again."
        ) from None
