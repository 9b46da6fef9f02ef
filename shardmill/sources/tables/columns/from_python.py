"""Python values as columns. Each keeps its own type, whichever rows it shares a piece with."""

import datetime as dt
import math
import reprlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from enum import Enum
from itertools import chain
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill import limits
from shardmill.records.arrow_types import as_texts
from shardmill.records.kernels import lists_of
from shardmill.sources.tables.rows import Column

_NONE = type(None)
_LISTS = (list, tuple, np.ndarray)
_DEEPEST = 200  # Reached by a dict that holds itself.
_UNIFORM = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
}
_NUMERAL = pa.large_string()  # Only a key, to keep numerals apart from text.


class TooManyCells(Exception):
    """The records must be given a few at a time."""


def columns_from_records(
    records: Sequence[Mapping[Any, Any]], most_cells: float = math.inf
) -> dict[str, Column]:
    columns: dict[str, list[Any]] = {}
    for name, values in _fields(records, "", 0):
        if name in columns:
            values = [_either(*pair) for pair in zip(columns[name], values, strict=True)]
        columns[name] = values
        limits.check_columns(len(columns))
        if len(records) > 1 and len(records) * len(columns) > most_cells:
            raise TooManyCells
    return {name: column_from_values(values) for name, values in columns.items()}


class _Clash:
    """Stands where two of a record's keys, such as "a/b" and {"a": {"b": …}}, give one name."""


class _Fields(list[Any]):
    """One key's values, from a list of dicts."""


def _either(first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else _Clash()


def _fields(
    records: Sequence[Mapping[Any, Any]], prefix: str, depth: int
) -> Iterator[tuple[str, list[Any]]]:
    for key in dict.fromkeys(chain.from_iterable(records)):
        yield from _leaves(f"{prefix}{key}", [record.get(key) for record in records], depth)


def _leaves(name: str, values: list[Any], depth: int) -> Iterator[tuple[str, list[Any]]]:
    kinds = set(map(type, values))
    if any(issubclass(kind, list | tuple) for kind in kinds):
        lists = (value for value in values if isinstance(value, list | tuple))
        kinds |= set(map(type, chain.from_iterable(lists)))
    if depth > _DEEPEST or not any(issubclass(kind, Mapping) for kind in kinds):
        yield name, values
        return
    records, rest = zip(*map(_record_and_rest, values), strict=True)
    if any(value is not None and not _is_empty_list(value) for value in rest):
        yield name, list(rest)
    yield from _fields(records, f"{name}/", depth + 1)


def _record_and_rest(value: Any) -> tuple[Mapping[Any, Any], Any]:
    """A list of dicts becomes a dict of lists. What is no dict stays under the parent's name."""
    if isinstance(value, Mapping):
        return value, None
    if not isinstance(value, list | tuple) or not any(isinstance(v, Mapping) for v in value):
        return {}, value
    records = [item if isinstance(item, Mapping) else {} for item in value]
    keys = dict.fromkeys(chain.from_iterable(records))
    rest = [item for item in value if item is not None and not isinstance(item, Mapping)]
    return {key: _Fields(record.get(key) for record in records) for key in keys}, rest or None


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not value


def column_from_values(values: Iterable[Any]) -> Column:
    cells = list(values)
    kinds = set(map(type, cells))
    if np.ndarray in kinds:
        cells = [v[()] if isinstance(v, np.ndarray) and not v.ndim else v for v in cells]
        kinds = set(map(type, cells))
    if not any(issubclass(kind, _LISTS) for kind in kinds):
        return _scalars(cells, kinds)
    single = np.array([cell is not None and not isinstance(cell, _LISTS) for cell in cells])
    lists = [cell if isinstance(cell, _LISTS) else () if cell is None else [cell] for cell in cells]
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    rows = np.repeat(np.arange(len(lists)), lengths)
    items = list(chain.from_iterable(lists))
    kinds = set(map(type, items))
    if is_nested := any(issubclass(kind, _LISTS) for kind in kinds):
        items = [None if isinstance(item, _LISTS) else item for item in items]
    flat = _scalars(items, kinds)
    return replace(
        flat,
        values=lists_of(flat.values, lengths, np.array([cell is not None for cell in cells])),
        single=single if single.any() else None,
        nested=cells if is_nested else (),
        is_field=any(type(cell) is _Fields for cell in cells),
        problems={int(rows[item]): cause for item, cause in reversed(list(flat.problems.items()))},
    )


def _scalars(values: list[Any], kinds: set[type]) -> Column:
    kinds = kinds - {_NONE}
    if len(kinds) == 1 and (uniform := _UNIFORM.get(next(iter(kinds)))) is not None:
        try:
            return Column(pa.array(values, uniform))
        except (OverflowError, UnicodeError, pa.ArrowInvalid):
            pass  # An integer beyond int64, or broken text: found below, value by value.
    by_type: dict[pa.DataType, list[Any]] = defaultdict(lambda: [None] * len(values))
    problems = {}
    for row, value in enumerate(values):
        try:
            kind, plain = _typed(value)
        except ValueError as error:
            problems[row] = str(error)
            continue
        if kind is not None:
            by_type[kind][row] = plain
    parts = tuple(
        Column(
            pa.array(found, pa.string() if kind == _NUMERAL else kind), is_numeral=kind == _NUMERAL
        )
        for kind, found in by_type.items()
    )
    if len(parts) <= 1:
        return replace(parts[0] if parts else Column(pa.nulls(len(values))), problems=problems)
    texts = pc.coalesce(*(as_texts(part.values) for part in parts))
    return Column(texts, parts=parts, problems=problems)


def _typed(value: Any) -> tuple[pa.DataType | None, Any]:
    """A value's Arrow type, and the value as Arrow takes it. No type: it is absent."""
    if value is None:
        return None, None
    if isinstance(value, Enum):
        return _typed(value.value)
    if isinstance(value, float):
        return _UNIFORM[float], value
    if isinstance(value, bool):
        return _UNIFORM[bool], value
    if isinstance(value, int):
        fits = -(2**63) <= value < 2**63
        return (_UNIFORM[int], value) if fits else (_NUMERAL, format(Decimal(value), "f"))
    if isinstance(value, str | UUID | PurePath):
        try:
            return _UNIFORM[str], str(value).encode()
        except UnicodeError:
            raise ValueError(f"{str(value)[:40]!a}, which isn't valid Unicode") from None
    if isinstance(value, bytes | bytearray | memoryview):
        return _UNIFORM[bytes], bytes(value)
    if isinstance(value, Decimal):
        if not value.is_finite():
            return _UNIFORM[float], float("nan") if value.is_nan() else float(value)
        return _NUMERAL, format(value, "f" if abs(value.adjusted()) < 100 else "e")
    if isinstance(value, np.generic):
        return _typed_numpy(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # From pandas, which we don't import.
        return None, None
    return _typed_time(value)


def _typed_numpy(value: Any) -> tuple[pa.DataType | None, Any]:
    if isinstance(value, np.float16 | np.float32):
        return pa.float32(), float(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        if np.isnat(value):
            return None, None
        is_date = isinstance(value, np.datetime64)
        if np.datetime_data(value.dtype)[0] == "ns":  # Finer than Python's own types.
            return (pa.timestamp if is_date else pa.duration)("ns"), int(value.astype(np.int64))
        if isinstance(value.item(), int):
            raise ValueError(f"{value!r}, which can't be given in seconds")
    if isinstance(value.item(), np.generic):  # A long double has no Python type.
        raise ValueError(f"{value!r}, which an Example can't store")
    return _typed(value.item())


def _typed_time(value: Any) -> tuple[pa.DataType, Any]:
    if isinstance(value, dt.datetime):
        unit = "ns" if getattr(value, "nanosecond", 0) else "us"
        return pa.timestamp(unit, None if value.utcoffset() is None else "UTC"), value
    if isinstance(value, dt.date):
        return pa.date32(), value
    if isinstance(value, dt.time):
        return (_UNIFORM[str], value.isoformat()) if value.tzinfo else (pa.time64("us"), value)
    if isinstance(value, dt.timedelta) and abs(value.days) < 10**8:
        return pa.duration("us"), value
    if isinstance(value, _Clash):
        raise ValueError("two values, from keys that give the same name")
    raise ValueError(f"{reprlib.repr(value)}, which an Example can't store")
