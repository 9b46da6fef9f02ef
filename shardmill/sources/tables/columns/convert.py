"""A column's cells, converted to the type that was chosen for it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.tables import TableSettings
from shardmill.errors import Problems
from shardmill.records.arrow_types import as_texts, is_temporal
from shardmill.records.kernels import (
    Mask,
    distinct,
    filled,
    lists_of,
    mask,
    only,
    present,
)
from shardmill.sources.tables.columns import dates, numerals
from shardmill.sources.tables.columns.choice import ColumnType
from shardmill.sources.tables.columns.items import Items, items_of
from shardmill.sources.tables.columns.steps import Steps, steps_of
from shardmill.sources.tables.columns.texts import PADDING, cleaned, is_like_na, shown
from shardmill.sources.tables.rows import Column

_EXPECTED = {
    "int": "a whole number within int64",
    "float": "a number within float32",
    "float64": "a number that float64 holds",
    "date": "a date (see --date-format)",
    "text": "UTF-8 text",
}
_FILLERS = {"int": -1, "date": -1, "float": np.nan, "float64": np.nan, "text": "", "bytes": b""}


def convert_column(
    name: str, column: Column, column_type: ColumnType, settings: TableSettings
) -> tuple[pa.Array, Problems]:
    if column_type.has_steps:
        return _convert_steps(name, steps_of(column, settings), column_type, settings)
    items = items_of(column, column_type.splits_text, settings)
    values, causes = convert_items(items, column_type, settings)
    if column_type.is_list and column_type.gaps != "close":
        gaps = items.gaps(present(values))
        if column_type.gaps == "fill":
            values = pc.if_else(gaps, pa.scalar(_FILLERS[column_type.kind], values.type), values)
        else:
            rows = map(items.row_of, np.flatnonzero(gaps).tolist())
            causes = dict.fromkeys(rows, "a list with an absent item (see --list-gaps)") | causes
    if column_type.kind == "float64":
        values = values.view(pa.binary(8)).cast(pa.binary())
    if column_type.is_list:
        values = _as_lists(values, items, len(column.values))
    else:
        values = items.lone_values(values, present(column.values))
    return values, {row: ("bad_value", f"{name!r} holds {cause}") for row, cause in causes.items()}


def _convert_steps(
    name: str, steps: Steps, column_type: ColumnType, settings: TableSettings
) -> tuple[pa.Array, Problems]:
    of_step, rows = replace(column_type, has_steps=False), steps.rows
    values, by_step = convert_column(name, steps.column, of_step, settings)
    problems = {int(rows[step]): by_step[step] for step in sorted(by_step, reverse=True)}
    problems |= {row: ("bad_value", f"{name!r} holds {c}") for row, c in steps.problems.items()}
    return lists_of(values, steps.counts, steps.is_there), problems


def convert_items(
    items: Items, column_type: ColumnType, settings: TableSettings
) -> tuple[pa.Array, dict[int, str]]:
    """Each item's value, and by row, what doesn't fit."""
    causes, converted = dict(items.problems), []
    for part in items.parts:
        values, unfit = _convert_part(part, column_type, settings)
        converted.append(values)
        for item in np.flatnonzero(unfit).tolist():
            cause = f"{shown(part.values, item)}, which isn't {_EXPECTED[column_type.kind]}"
            causes.setdefault(items.row_of(item), cause)
    values = pc.coalesce(*converted) if len(converted) > 1 else converted[0]
    if not column_type.is_list and items.in_list is not None:
        causes |= dict.fromkeys(np.flatnonzero(items.in_list).tolist(), "a list, not one value")
    return values, causes


def cell_texts(column: Column, settings: TableSettings, is_list: bool = False) -> pa.Array:
    """The cells as a text column stores them. Cells that are lists already stay lists."""
    has_lists = is_list or pa.types.is_list(column.values.type)
    return convert_column("", column, ColumnType("text", has_lists, is_list), settings)[0]


def _as_lists(values: pa.Array, items: Items, count: int) -> pa.Array:
    there = present(values)
    rows = np.flatnonzero(there) if items.rows is None else items.rows[there]
    lengths = np.bincount(rows, minlength=count)
    is_there = lengths > 0 if items.in_list is None else (lengths > 0) | items.in_list
    return lists_of(values.drop_null(), lengths, is_there)


def _convert_part(
    part: Column, chosen: ColumnType, settings: TableSettings
) -> tuple[pa.Array, Mask]:
    """The part's values in their new type, and where one doesn't fit it."""
    none_unfit = np.zeros(len(part.values), bool)
    if chosen.is_plain and part.is_untyped and (plain := _cast(part.values, chosen)) is not None:
        return plain, none_unfit
    if chosen.kind in ("text", "bytes"):
        values = cleaned(part.values, part, settings)
        if chosen.kind == "bytes":
            is_binary = pa.types.is_binary(values.type)
            return (values if is_binary else as_texts(values).cast(pa.binary())), none_unfit
        texts = as_texts(values)
        return texts, present(values) & ~present(texts)
    values, indices = distinct(part.values)
    values = cleaned(values, part, settings)
    result = _CONVERTERS[chosen.kind](values, part, chosen, settings)
    unfit = present(values) & ~present(result)
    if unfit.any():
        unfit &= ~is_like_na(as_texts(values))
    if indices is None:
        return result, unfit
    return result.take(indices), mask(pa.array(unfit).take(indices)) if unfit.any() else none_unfit


def _cast(cells: pa.Array, chosen: ColumnType) -> pa.Array | None:
    """The quick path. None where a cell needs more, such as its padding trimmed."""
    is_there = pc.binary_length(cells).cast(pa.bool_())
    if is_there.false_count:
        cells = pc.if_else(is_there, cells, pa.scalar(None, pa.string()))
    try:
        numbers = cells.cast(pa.int64() if chosen.kind == "int" else pa.float64())
    except pa.ArrowInvalid:
        return None
    return numbers.cast(pa.float32()) if chosen.kind == "float" else numbers


def _trimmed(values: pa.Array) -> pa.Array:
    return pc.utf8_trim(as_texts(values), PADDING)


def _numerals(values: pa.Array, part: Column, chosen: ColumnType) -> pa.Array:
    texts = _trimmed(values)
    is_written_by_hand = pa.types.is_string(values.type) and not part.is_numeral
    numbers = numerals.canonical(texts, chosen.decimal if is_written_by_hand else None)
    return pc.coalesce(numbers, numerals.booleans(texts).cast(pa.string()))


def _to_int(values: pa.Array, part: Column, chosen: ColumnType, _: TableSettings) -> pa.Array:
    if values.type in (pa.int64(), pa.bool_()):
        return values.cast(pa.int64())
    if pa.types.is_floating(values.type):
        return numerals.whole_floats(values, 2**63)
    if is_temporal(values.type):
        return dates.typed_moments(values).seconds
    return numerals.integers(_numerals(values, part, chosen))


def _nearest_floats(values: pa.Array, part: Column, chosen: ColumnType) -> pa.Array:
    if pa.types.is_floating(values.type) or values.type in (pa.int64(), pa.bool_()):
        return values.cast(pa.float64(), safe=False)
    if is_temporal(values.type):
        return dates.fractional_seconds(values)
    return numerals.floats(_numerals(values, part, chosen))


def _to_float(values: pa.Array, part: Column, chosen: ColumnType, _: TableSettings) -> pa.Array:
    return _nearest_floats(values, part, chosen).cast(pa.float32())


def _to_float64(
    values: pa.Array, part: Column, chosen: ColumnType, settings: TableSettings
) -> pa.Array:
    numbers = _nearest_floats(values, part, chosen)
    is_long = np.abs(filled(numbers)) >= numerals.EXACT_IN_FLOAT64
    if pa.types.is_floating(values.type) or not is_long.any():
        return numbers
    # An id that would come back as its neighbour doesn't fit.
    whole, nearest = _to_int(values, part, chosen, settings), numerals.whole_floats(numbers, 2**63)
    is_long &= present(whole)
    return only(numbers, ~is_long | mask(pc.equal(whole, nearest)))


def _to_date(values: pa.Array, _: Column, chosen: ColumnType, settings: TableSettings) -> pa.Array:
    if is_temporal(values.type):
        return dates.typed_moments(values).seconds
    texts = _trimmed(values)
    if not settings.date_format:
        return dates.written_moments(texts, chosen.day_first).seconds
    return dates.formatted_moments(texts, settings.date_format).seconds


_CONVERTERS = {"int": _to_int, "float": _to_float, "float64": _to_float64, "date": _to_date}
