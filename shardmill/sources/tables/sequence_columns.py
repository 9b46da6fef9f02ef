"""Each row's key and place in its sequence, for --sequence-by and --order-by."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.option import flag_for
from shardmill.config.tables import Declared
from shardmill.errors import Problems, UsageError
from shardmill.records.arrow_types import is_temporal
from shardmill.records.batch import Batch
from shardmill.records.hashing import hash_each
from shardmill.records.kernels import mask, only, present
from shardmill.records.sequence_keys import KEY, ORDER
from shardmill.sources.tables import columns
from shardmill.sources.tables.columns import numerals
from shardmill.sources.tables.columns.traits import Trait
from shardmill.sources.tables.rows import Rows
from shardmill.sources.tables.table_columns import TableProfile, TableTypes, texts_of

_WHOLE, _FRACTION, _TEXT = ORDER
_HIGHEST = 2.0**62


def planned(types: TableTypes, profile: TableProfile) -> TableTypes:
    """Dates are stored as text unless they are declared, but 2/1/2025 must follow 13/1/2024."""
    options, name = types.options, types.options.order_by
    if not (options.sequence_by and types.schema.features):
        return types
    _check_columns(types)
    if not name or types.columns[name].kind != "text" or name in (options.column or ()):
        return types
    cells = profile.columns[name]
    if profile.order_dates.count(Trait.DATE) * 2 > cells.count(Trait.WORD, Trait.NUMBER):
        dates = columns.choose_type(name, profile.order_dates, Declared("date"), options.table)
        return replace(types, order_dates=dates)
    warning = (
        f"{name!r} is text, so --order-by puts 10 before 9, and April before January. If that is "
        f"right, pass --column {shlex.quote(f'{name}:text')}. If not, give its type with --column "
        "or --date-format."
    )
    return replace(types, warnings=[*types.warnings, warning])


def _check_columns(types: TableTypes) -> None:
    options, features = types.options, types.schema.features
    for option in ("sequence_by", "order_by"):
        name = getattr(options, option)
        if name and (name not in types.columns or features[name].is_list or features[name].step):
            raise UsageError(
                f"{flag_for(option)} needs one number, date or text in each row, and {name!r} is "
                "skipped, nested or a list."
            )
    for name in (name for name, feature in features.items() if feature.step):
        raise UsageError(
            f"{name!r} holds lists of lists, so it has steps already, and --sequence-by can't give "
            f"it more. Leave it out with --column {name}:skip."
        )


def with_keys(
    batch: Batch, rows: Rows, stored: Mapping[str, pa.Array], types: TableTypes
) -> tuple[Batch, Problems]:
    """`stored` are the rows' converted columns."""
    options, problems = types.options, Problems()
    assert options.sequence_by
    keys = _as_keys(_exact(options.sequence_by, rows, stored, types))
    added = {KEY: keys}
    if name := options.order_by:
        values = _exact(name, rows, stored, types)
        if types.order_dates and name in rows.columns:
            values, problems = columns.convert_column(
                name, rows.columns[name], types.order_dates, options.table
            )
        message = f"{name!r} has no value, and --order-by needs one"
        problems = _absent(values, "no_order", message) | problems
        added |= _as_order(values)
        is_moment = name in rows.columns and is_temporal(rows.columns[name].values.type)
        is_date = (types.order_dates or types.columns[name]).kind == "date"
        if values.type == pa.int64() and (is_moment or is_date):
            added[_FRACTION] = _within_second(texts_of(rows, name, options))
    message = f"{options.sequence_by!r} has no value, and --sequence-by needs one"
    problems |= _absent(keys, "no_key", message)
    batch = replace(batch, fields={**batch.fields, **added})
    if options.group_by:
        groups = texts_of(rows, options.group_by, options).cast(pa.binary())
        hashes = hash_each(pc.coalesce(groups, keys, pa.scalar(b"")).to_pylist())
        batch = batch.with_origin(group=hashes)
    return batch, problems


def _exact(name: str, rows: Rows, stored: Mapping[str, pa.Array], types: TableTypes) -> pa.Array:
    """As int64, float64 or bytes. NaN and empty text are absent."""
    chosen, values = types.columns[name], stored[name]
    if name not in rows.columns or chosen.kind in ("int", "date"):
        return values.cast(pa.int64())
    if chosen.kind in ("text", "bytes"):
        return only(values.cast(pa.binary()), mask(pc.greater(pc.binary_length(values), 0)))
    if chosen.kind == "float":
        wide = replace(chosen, kind="float64")
        values, _ = columns.convert_column(name, rows.columns[name], wide, types.options.table)
    numbers = values.cast(pa.binary(8)).view(pa.float64())
    if chosen.kind == "float":  # A long whole number, which only a declared float may round.
        numbers = pc.coalesce(numbers, stored[name].cast(pa.float64()))
    return only(numbers, ~mask(pc.is_nan(numbers)))


def _as_keys(values: pa.Array) -> pa.Array:
    """7, 7.0 and "7" are one key, so a column whose type changes keeps its splits."""
    if pa.types.is_floating(values.type):
        whole = numerals.whole_floats(values, 2**63)
        values = pc.coalesce(whole.cast(pa.string()), values.cast(pa.string()))
    elif values.type == pa.int64():
        values = values.cast(pa.string())
    return values.cast(pa.binary())


def _as_order(values: pa.Array) -> dict[str, pa.Array]:
    """Two parts, so that one source's int64 and another's floats sort together, and exactly."""
    if values.type == pa.binary():
        return {_TEXT: values}
    if values.type == pa.int64():
        return {_WHOLE: values, _FRACTION: pa.array(np.zeros(len(values)))}
    numbers = values.fill_null(0).to_numpy()
    whole = np.trunc(numbers.clip(-_HIGHEST, _HIGHEST))
    return {_WHOLE: pa.array(whole.astype(np.int64)), _FRACTION: pa.array(numbers - whole)}


def _within_second(texts: pa.Array) -> pa.Array:
    (digits,) = pc.extract_regex(texts, r"\d\d:?\d\d[.,](?P<digits>\d+)[^.]*$").flatten()
    return pc.binary_join_element_wise("0.", digits, "").cast(pa.float64()).fill_null(0)


def _absent(values: pa.Array, reason: str, message: str) -> Problems:
    return dict.fromkeys(np.flatnonzero(~present(values)).tolist(), (reason, message))
