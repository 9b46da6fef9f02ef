"""All of a table's columns together: surveyed, given their types, and converted."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.convert import ConvertOptions
from shardmill.config.option import flag_for
from shardmill.config.tables import Declared
from shardmill.errors import Problems, UsageError, did_you_mean
from shardmill.messages import listed
from shardmill.records.arrays import ArrayProfile, array_features, encode_arrays, widened
from shardmill.records.examples import is_list
from shardmill.records.kernels import Indices, lengths_of, lists_of, present
from shardmill.records.schema import Schema
from shardmill.sources.groups import check_rule, is_pattern
from shardmill.sources.tables import columns
from shardmill.sources.tables.columns import ColumnProfile, ColumnType
from shardmill.sources.tables.columns.traits import Trait
from shardmill.sources.tables.rows import Column, Rows
from shardmill.sources.tables.usual_types import note_dates, usual_type

_NAMING_A_COLUMN = (
    "sequence_by",
    "order_by",
    "label_column",
    "split_column",
    "audio_column",
    "image_column",
    "group_by",
)


@dataclass
class TableProfile:
    names: set[str] = field(default_factory=set)  # Skipped columns too.
    columns: dict[str, ColumnProfile] = field(default_factory=dict)
    arrays: dict[str, ArrayProfile] = field(default_factory=dict)
    warnings: set[str] = field(default_factory=set)
    order_dates: ColumnProfile = field(
        default_factory=ColumnProfile
    )  # --order-by's words, as such.

    @classmethod
    def of(cls, rows: Rows, file: str, options: ConvertOptions) -> "TableProfile":
        profile = cls({*rows.columns, *rows.arrays}, warnings=set(rows.warnings))
        for name, column in rows.columns.items():
            if not _is_skipped(name, options):
                profile.columns[name] = columns.profile_column(
                    column, rows.lines, file, declared(name, options), options.table
                )
                note_dates(name, column, profile.columns[name], options)
                if name == options.order_by and profile.columns[name].count(Trait.WORD):
                    profile.order_dates = columns.profile_column(
                        column, rows.lines, file, Declared("date"), options.table
                    )
        for name, arrays in rows.arrays.items():
            if not _is_skipped(name, options):
                profile.arrays[name] = ArrayProfile.of(arrays)
        return profile

    def merge(self, other: "TableProfile") -> "TableProfile":
        self.names |= other.names
        self.warnings |= other.warnings
        self.order_dates.merge(other.order_dates)
        for name, column in other.columns.items():
            self.columns[name] = (
                self.columns[name].merge(column) if name in self.columns else column
            )
        for name, array in other.arrays.items():
            self.arrays[name] = self.arrays[name].merge(array) if name in self.arrays else array
        return self

    def with_derived(self, derived: "TableProfile") -> "TableProfile":
        """A derived column takes the place of one of its name."""
        return TableProfile(
            self.names | derived.names,
            {n: c for n, c in self.columns.items() if n not in derived.names} | derived.columns,
            {name: array for name, array in self.arrays.items() if name not in derived.names},
            self.warnings,
            self.order_dates if derived.order_dates.is_empty else derived.order_dates,
        )

    def choose_types(self, options: ConvertOptions, per_box: str | None = None) -> "TableTypes":
        """The fields of `per_box` have 32 bits as a box's sides do, so none is advised more."""
        self._check_named_columns(options)
        chosen_types = self.types(options)
        types = chosen_types.columns
        kept = {*options.features.values(), options.label_column} if options.features else types
        skipped = (name for name in options.column or () if _is_skipped(name, options))
        followed = [f"--column {shlex.quote(f'{name}:skip')} " for name in skipped]
        warnings = sorted(w for w in self.warnings if not any(flag in w for flag in followed))
        stored = {name: chosen for name, chosen in types.items() if name in kept}
        warnings += [warning for chosen in stored.values() for warning in chosen.warnings]
        free = {n: chosen for n, chosen in stored.items() if per_box not in _with_parents(n)}
        warnings += columns.shared_warnings(free, options.table)
        return replace(chosen_types, warnings=warnings)

    def types(self, options: ConvertOptions) -> "TableTypes":
        """With none of the checks and warnings that concern the options and what is stored."""
        # Where a nested value is null throughout a piece, that piece knows only the parent's name.
        parents = {parent for name in self.names for parent in _with_parents(name)[1:]}
        unreal = {name for name in parents & self.columns.keys() if self.columns[name].is_empty}
        types = {
            name: columns.choose_type(
                name, self.columns[name], declared(name, options, self.columns[name]), options.table
            )
            for name in sorted(self.columns.keys() - self.arrays.keys() - unreal)
        }
        if (label := options.label_column or "") in types and options.list_gaps == "fill":
            types[label] = replace(types[label], gaps="reject")  # A filler would become a class.
        schema = Schema({name: chosen.feature for name, chosen in types.items()})
        arrays = widened(self.arrays, options.usual_shapes)
        for name, profile in arrays.items():
            schema = schema.with_features(array_features(name, profile, options.array_encoding))
        return TableTypes(types, arrays, schema, [], options)

    def _check_named_columns(self, options: ConvertOptions) -> None:
        usual = options.usual_columns or ()
        named = [("column", name) for name in options.column or () if name not in usual]
        named += [(option, getattr(options, option)) for option in _NAMING_A_COLUMN]
        for option, name in named:
            is_there = any(name in _with_parents(column) for column in self.names)
            if option == "group_by" and not is_there and groups_by_path(options):
                check_rule(name)
            elif self.names and name is not None and not is_there:
                raise UsageError(
                    f"{flag_for(option)}: there is no column {name!r}."
                    f"{did_you_mean(name, self.names)} "
                    f"The columns are {listed(sorted(self.names), 20)}."
                )


@dataclass(frozen=True)
class TableTypes:
    columns: Mapping[str, ColumnType]
    arrays: Mapping[str, ArrayProfile]
    schema: Schema
    warnings: list[str]
    options: ConvertOptions
    order_dates: ColumnType | None = None  # Where --order-by's column is text, and holds dates.

    def unfilled(self) -> "TableTypes":
        types = {name: replace(chosen, gaps="close") for name, chosen in self.columns.items()}
        return replace(self, columns=types)

    def convert(self, rows: Rows) -> tuple[dict[str, pa.Array], Problems]:
        """Every feature's column, all null where this file lacks it."""
        fields = {name: pa.nulls(len(rows)) for name in self.schema.features}
        problems: Problems = {}
        for name, column in rows.columns.items():
            if name in self.columns:
                fields[name], found = columns.convert_column(
                    name, column, self.columns[name], self.options.table
                )
                problems = found | problems
            elif name in self.arrays and column.values.null_count < len(rows):
                raise UsageError(f"{name!r} is a NumPy array in some records, and not in others.")
        for name, gaps in self._unwritten_fields(rows, fields):
            filled, found = columns.convert_column(
                name, gaps, self.columns[name], self.options.table
            )
            fields[name] = pc.coalesce(fields[name].cast(filled.type), filled)
            problems = found | problems
        for name in self.arrays.keys() & rows.arrays.keys():
            encoding = self.options.array_encoding
            fields |= encode_arrays(name, rows.arrays[name], self.arrays[name], encoding)
        return fields, problems

    def _unwritten_fields(
        self, rows: Rows, fields: Mapping[str, pa.Array]
    ) -> Iterator[tuple[str, Column]]:
        """A key that all the objects of a row's list leave out is a gap in each, like a null."""
        wanted = [
            name
            for name, chosen in self.columns.items()
            if chosen.has_steps or (chosen.is_list and chosen.gaps != "close")
        ]
        counts: dict[str, Indices] = {}
        for name, column in rows.columns.items() if wanted else ():
            if column.is_field:
                parent, lengths = name.rpartition("/")[0], lengths_of(column.values)
                counts[parent] = np.maximum(lengths, counts.get(parent, lengths))
        for name in wanted:
            if above := next((p for p in _with_parents(name)[1:] if p in counts), None):
                lengths = counts[above] * ~present(fields[name])
                yield name, Column(lists_of(pa.nulls(lengths.sum()), lengths, lengths > 0))


def declared(
    name: str, options: ConvertOptions, profile: ColumnProfile | None = None
) -> Declared | None:
    given = options.column or {}
    # With no column declared as a list, a separator can only be meant for the labels.
    is_for_labels = options.list_separator and not any(kind.is_list for kind in given.values())
    if name == options.label_column and is_for_labels:
        return Declared(given[name].kind if name in given else "text", is_list=True)
    return given.get(name) or usual_type(name, options, profile)


def groups_by_path(options: ConvertOptions) -> bool:
    """Whether --group-by, unless a column has that name, is an expression on the image's path."""
    rule = options.group_by or ""
    return bool(options.image_column) and is_pattern(rule) and rule not in (options.column or ())


def texts_of(rows: Rows, name: str, options: ConvertOptions) -> pa.Array:
    """A column's cells as text, whatever its type."""
    if name not in rows.columns:
        return pa.nulls(len(rows), pa.string())
    cells = columns.cell_texts(rows.columns[name], options.table)
    if is_list(cells.type):
        raise UsageError(f"{name!r} holds lists, so it can't name a split, a group or an image.")
    return cells


def _is_skipped(name: str, options: ConvertOptions) -> bool:
    given = options.column or {}
    return any(given.get(column) == Declared("skip") for column in _with_parents(name))


def _with_parents(name: str) -> list[str]:
    """`a/b/c`, `a/b` and `a`: an option that names a nested column means all that is in it."""
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts), 0, -1)]
