"""PostgreSQL's types as columns, where the driver's Arrow type alone would be misread."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.errors import UsageError
from shardmill.sources.tables.columns.from_python import column_from_values
from shardmill.sources.tables.formats import batches
from shardmill.sources.tables.rows import Column, Rows

_CASTS = {
    "money": "{}::numeric",  # Else it comes in cents.
    "_money": "{}::numeric[]",
    "interval": "extract(epoch FROM {})::float8",
    "vector": "{}::real[]",
}
# The driver gives an infinite date or time as a number close to either end of its type.
_FINITE = {32: 2**31 - 2**20, 64: 2**63 - 2**50}


def readable(query: str, schema: pa.Schema) -> str:
    """The query, with a cast for each column that would come in the server's private encoding."""
    names = [f"c{number}" for number in range(len(schema))]
    cells = (_cast(field).format(name) for field, name in zip(schema, names, strict=True))
    return f"SELECT {', '.join(cells)} FROM (\n{query}\n) AS result ({', '.join(names)})"


def as_rows(batch: pa.RecordBatch, first: int) -> Iterator[Rows]:
    for name, values in zip(batch.schema.names, batch.columns, strict=True):
        _check_finite(name, values)
    numeric = [field.name for field in batch.schema if _is_numeric(_item(field.type))]
    for rows in batches.from_arrow("--query", [batch], first):
        numbers = {name: _numbers(rows.columns[name]) for name in numeric}
        yield replace(rows, columns={**rows.columns, **numbers})


def _item(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_list(kind) else kind


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(isinstance(kind, pa.OpaqueType) and kind.type_name == "numeric")


def _cast(field: pa.Field) -> str:
    if cast := _CASTS.get((field.metadata or {}).get(b"POSTGRESQL:type", b"").decode()):
        return cast
    kind = _item(field.type)
    is_unknown = isinstance(kind, pa.OpaqueType) and not _is_numeric(kind)
    if is_unknown or pa.types.is_nested(kind) or pa.types.is_interval(kind):
        return "{}::text[]" if pa.types.is_list(field.type) else "{}::text"
    return "{}"


def _numbers(column: Column) -> Column:
    """A numeric comes as text, with all its digits."""
    if pa.types.is_list(column.values.type) or (
        pc.any(pc.match_substring(column.values, "n", ignore_case=True)).as_py()  # nan or inf
    ):
        return column_from_values(map(_decimals, column.values.to_pylist()))
    return replace(column, is_numeral=True)


def _decimals(cell: Any) -> Any:
    if isinstance(cell, list):
        return list(map(_decimals, cell))
    return None if cell is None else Decimal(cell)


def _check_finite(name: str, values: pa.Array) -> None:
    items = values.flatten() if pa.types.is_list(values.type) else values
    if not (pa.types.is_date(items.type) or pa.types.is_timestamp(items.type)):
        return
    bits = items.type.bit_width
    ends = pc.min_max(items.view(pa.type_for_alias(f"int{bits}"))).as_py().values()
    if any(abs(end or 0) > _FINITE[bits] for end in ends):
        raise UsageError(
            f"--query: {name!r} holds infinity, which is no date. To leave those values out, "
            f'select CASE WHEN isfinite("{name}") THEN "{name}" END AS "{name}".'
        )
