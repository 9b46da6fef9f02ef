"""A table's columns as SQL sees them, and its rows as --derive and --where leave them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.convert import ConvertOptions
from shardmill.config.tables import Declared
from shardmill.errors import Problems, UsageError
from shardmill.records.arrays import ArrayProfile
from shardmill.records.arrow_types import as_texts
from shardmill.records.columns import in_lists, items_of
from shardmill.records.kernels import Mask
from shardmill.sources.tables import columns
from shardmill.sources.tables.columns import ColumnType
from shardmill.sources.tables.columns.natural import Moments, natural_type, natural_values
from shardmill.sources.tables.columns.traits import Trait
from shardmill.sources.tables.rows import Column, Rows
from shardmill.sources.tables.table_columns import TableProfile, declared
from shardmill.sql.query import Query
from shardmill.steps.sql_values import array_type, array_values


@dataclass
class SqlProfile:
    """What the expressions need to know beyond the stored columns' profile."""

    skipped: TableProfile = field(default_factory=TableProfile)
    moments: dict[str, Moments] = field(default_factory=dict)

    @classmethod
    def of(
        cls, rows: Rows, stored: TableProfile, file: str, query: Query, options: ConvertOptions
    ) -> "SqlProfile":
        used = {name: column for name, column in rows.columns.items() if query.may_use(name)}
        skipped = Rows(
            {name: column for name, column in used.items() if name not in stored.columns},
            rows.lines,
            arrays={
                n: a for n, a in rows.arrays.items() if query.may_use(n) and n not in stored.arrays
            },
        )
        return cls(
            TableProfile.of(skipped, file, _unskipped(options)),
            {name: Moments.of(column, options.table) for name, column in used.items()},
        )

    def merge(self, other: "SqlProfile") -> "SqlProfile":
        self.skipped.merge(other.skipped)
        for name, moments in other.moments.items():
            self.moments[name] = max(moments, self.moments.get(name, moments))
        return self

    def plan(
        self,
        stored: TableProfile,
        query: Query,
        renames: Mapping[str, str],
        options: ConvertOptions,
    ) -> "SqlColumns":
        """Raises for an expression that doesn't fit the columns."""
        profiles = stored.columns | self.skipped.columns
        arrays: dict[str, ArrayProfile] = stored.arrays | self.skipped.arrays
        read, types = {}, {}
        for name in query.inputs(stored.names):
            if name in arrays:
                types[name] = array_type(
                    name, next(iter(arrays[name].dtypes), ""), arrays[name].shape
                )
                continue
            if name not in profiles:  # Only a table that is merged with this one has it.
                types[name] = pa.null()
                continue
            if profiles[name].typed_as & {Trait.NESTED, Trait.STEPS}:
                raise UsageError(f"SQL can't use {name!r}, which holds lists of lists or maps.")
            kind = declared(name, _unskipped(options), profiles[name])
            read[name] = columns.choose_type(name, profiles[name], kind, options.table)
            types[name] = natural_type(read[name], profiles[name], self.moments[name], kind)
        query.check(types)
        return SqlColumns(query, read, types, renames, options)


class Reshaped(NamedTuple):
    rows: Rows  # All of them, with the derived columns.
    is_wanted: Mask
    problems: Problems

    @property
    def is_good(self) -> Mask:
        good = self.is_wanted.copy()
        good[list(self.problems)] = False
        return good


@dataclass(frozen=True)
class SqlColumns:
    query: Query
    read: Mapping[str, ColumnType]  # Of the inputs, but for NumPy arrays.
    types: Mapping[str, pa.DataType]
    renames: Mapping[str, str]  # Of the label column's classes.
    options: ConvertOptions

    def apply(self, rows: Rows) -> Reshaped:
        inputs, unread = {}, {}
        for name in self.types:
            inputs[name], unread[name] = self._input(name, rows)
        derived, is_wanted, problems = self.query.run(inputs, unread, len(rows))
        if derived:
            kept = {n: column for n, column in rows.columns.items() if n not in derived}
            arrays = {n: array for n, array in rows.arrays.items() if n not in derived}
            rows = replace(rows, columns=kept | self._columns(derived), arrays=arrays)
        return Reshaped(rows, is_wanted, problems)

    def is_new(self, column: str) -> bool:
        """A struct's fields are columns of their own."""
        return any(f"{column}/".startswith(f"{name}/") for name in self.query.derive)

    def _input(self, name: str, rows: Rows) -> tuple[pa.Array, Problems]:
        kind, options = self.types[name], self.options
        if name in rows.arrays:
            return array_values(rows.arrays[name], kind), {}
        if name not in self.read or name not in rows.columns:
            return pa.nulls(len(rows), kind), {}
        values, problems = natural_values(
            name, rows.columns[name], self.read[name], kind, options.table
        )
        # Classes are renamed first. A derived label is renamed once it has been made.
        if name == options.label_column and name not in self.query.derive:
            values = _renamed(values, self.renames)
        return values, problems

    def _columns(self, derived: dict[str, pa.Array]) -> dict[str, Column]:
        for name, values in derived.items():
            was_text = name in self.read and self.read[name].kind == "text"
            if was_text and values.type == self.types[name] and pa.types.is_temporal(values.type):
                derived[name] = as_texts(values)  # Filling a column's gaps leaves it text.
        return columns.columns_from_arrow(pa.record_batch(derived))


def _renamed(labels: pa.Array, renames: Mapping[str, str]) -> pa.Array:
    names = items_of(labels)
    if not renames or names.type != pa.string():
        return labels
    new = pa.array(renames.values()).take(pc.index_in(names, pa.array(list(renames))))
    return in_lists(labels, pc.coalesce(new, names), np.ones(len(names), bool))


def _unskipped(options: ConvertOptions) -> ConvertOptions:
    given = (options.column or {}).items()
    return replace(options, column={n: kind for n, kind in given if kind != Declared("skip")})
