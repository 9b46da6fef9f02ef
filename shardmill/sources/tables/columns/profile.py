"""A survey of a column: how often each trait occurs, and where it first does."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.tables import Declared, TableSettings
from shardmill.records.arrow_types import as_texts, is_temporal
from shardmill.records.kernels import Indices, matches, often_repeats, present
from shardmill.sources.tables.columns import dates
from shardmill.sources.tables.columns.items import is_nested, items_of
from shardmill.sources.tables.columns.steps import Steps, holds_steps, is_list, steps_of
from shardmill.sources.tables.columns.texts import cleaned, is_like_na, shown
from shardmill.sources.tables.columns.traits import (
    Found,
    Key,
    Trait,
    date_traits,
    digit_traits,
    traits_of,
)
from shardmill.sources.tables.rows import Column

_IN_STEPS = {
    (Trait.LIST, ""): Trait.STEPS,
    (Trait.IN_LIST, ""): Trait.IN_STEP,
    (Trait.GAP, ""): Trait.STEP_GAP,
}


class Cell(NamedTuple):
    file: str
    line: int
    value: str = ""  # As a message shows it.

    @property
    def place(self) -> str:
        has_no_lines = self.file.lower().endswith((".parquet", ".avro", ".arrow", ".feather"))
        unit = "row" if has_no_lines else "line"
        return f"{self.file}, {unit} {self.line}" if self.file else f"row {self.line}"

    def __str__(self) -> str:
        return f"{self.value} ({self.place})"


@dataclass
class ColumnProfile:
    seen: dict[Key, tuple[int, Cell]] = field(default_factory=dict)  # A count, and the first.
    # What the file's own types say, which is all there is to go by where every cell is empty.
    typed_as: set[Trait] = field(default_factory=set)
    fits_date_format: bool = True
    lengths: set[int | None] = field(default_factory=set)  # Those that the files' types fix.

    def merge(self, other: "ColumnProfile") -> "ColumnProfile":
        for key, (count, first) in other.seen.items():
            self.add(key, count, first)
        self.typed_as |= other.typed_as
        self.lengths |= other.lengths
        self.fits_date_format &= other.fits_date_format
        return self

    def add(self, key: Key, count: int, first: Cell) -> None:
        before, earlier = self.seen.get(key, (0, first))
        self.seen[key] = before + count, min(earlier, first)

    def count(self, *traits: Trait, mark: str | None = None) -> int:
        return sum(count for count, _ in self._matching(traits, mark))

    def first(self, *traits: Trait, mark: str | None = None) -> Cell | None:
        """With a mark, traits that depend on the other mark are left out."""
        return min((cell for _, cell in self._matching(traits, mark)), default=None)

    def _matching(self, traits: tuple[Trait, ...], mark: str | None) -> list[tuple[int, Cell]]:
        return [
            found
            for (trait, needs), found in self.seen.items()
            if trait in traits and (mark is None or needs in ("", mark))
        ]

    @property
    def is_empty(self) -> bool:
        """Whether no cell holds a value, not even in a list."""
        return not self.count(Trait.VALUE)


def profile_column(
    column: Column, lines: Indices, file: str, declared: Declared | None, settings: TableSettings
) -> ColumnProfile:
    if holds_steps(column) or (declared and declared.has_steps):
        return _profile_steps(steps_of(column, settings), lines, file, declared, settings)
    return _profile_cells(column, lines, file, declared, settings)


def _profile_steps(
    steps: Steps, lines: Indices, file: str, declared: Declared | None, settings: TableSettings
) -> ColumnProfile:
    of_items = declared and Declared(declared.kind)
    profile = _profile_cells(steps.column, lines[steps.rows], file, of_items, settings)
    for (trait, mark), inner in _IN_STEPS.items():
        if found := profile.seen.pop((trait, mark), None):
            profile.seen[inner, mark] = found
    profile.typed_as.add(Trait.STEPS)
    return profile


def _profile_cells(
    column: Column, lines: Indices, file: str, declared: Declared | None, settings: TableSettings
) -> ColumnProfile:
    profile = ColumnProfile(lengths={column.length})

    def note(trait: Trait, rows: Indices) -> None:
        if len(rows):
            profile.add((trait, ""), len(rows), Cell(file, int(lines[rows[0]])))

    if is_nested(column.values.type) or column.nested:
        profile.typed_as.add(Trait.NESTED)
        is_deep = [is_list(cell) and any(map(is_list, cell)) for cell in column.nested]
        note(Trait.NESTED, np.flatnonzero(is_deep or present(column.values)))
        return profile
    items = items_of(column, bool(declared and declared.is_list), settings)
    item_lines = lines if items.rows is None else lines[items.rows]
    for part in items.parts:
        profile.typed_as |= _typed_as(part.values.type)
        _add_part(profile, part, item_lines, file, declared, settings)
    if items.in_list is not None:
        profile.typed_as.add(Trait.LIST)
        note(Trait.LIST, np.flatnonzero(items.in_list))
    if items.rows is not None:
        filled_in = [present(cleaned(part.values, part, settings)) for part in items.parts]
        has_value = np.any(filled_in, axis=0)
        gaps = items.rows[items.gaps(has_value)]
        note(Trait.GAP, gaps[~np.isin(gaps, list(items.problems))])
        if items.in_list is not None:
            note(Trait.IN_LIST, items.rows[has_value & items.in_list[items.rows]])
    return profile


def _typed_as(kind: pa.DataType) -> set[Trait]:
    if pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale > 0):
        return {Trait.DECIMAL}
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        return {Trait.NUMBER}
    if is_temporal(kind):
        return {Trait.MOMENT}
    return {Trait.BYTES} if pa.types.is_binary(kind) else set()


def _add_part(
    profile: ColumnProfile,
    part: Column,
    lines: Indices,
    file: str,
    declared: Declared | None,
    settings: TableSettings,
) -> None:
    written = values = part.values
    counts = traits = None
    wants_numbers = declared is None or declared.kind in ("int", "float", "float64")
    if part.is_untyped and wants_numbers and not (settings.missing or settings.date_format):
        traits = digit_traits(values)
    if traits is None:
        written, counts = _counted(values)
        values = cleaned(written, part, settings)
        if values.null_count == len(values):
            return
        if declared is None and settings.date_format:
            profile.fits_date_format &= _fits_date_format(values, part, settings.date_format)
        traits = [((Trait.VALUE, ""), present(values)), *_traits(values, part, declared, settings)]
    firsts: dict[int, Cell] = {}
    for key, found in traits:
        value = int(found.argmax())  # Distinct values are in the order of their first cells.
        if not found[value]:
            continue
        if value not in firsts:
            item = value if counts is None else pc.index(part.values, written[value]).as_py()
            firsts[value] = Cell(file, int(lines[item]), shown(values, value))
        count = np.count_nonzero(found) if counts is None else counts[found].sum()
        profile.add(key, 0 if key[0] is Trait.LOSSY else int(count), firsts[value])


def _counted(values: pa.Array) -> tuple[pa.Array, Indices | None]:
    """The distinct texts and how often each occurs, or the cells where few repeat."""
    if not often_repeats(values):
        return values, None
    return (found := pc.value_counts(values)).field(0), found.field(1).to_numpy()


def _traits(
    values: pa.Array, part: Column, declared: Declared | None, settings: TableSettings
) -> Found:
    kind = declared.kind if declared else None
    is_text = pa.types.is_string(values.type)
    if declared and declared.is_list and part.is_untyped and not settings.list_separator:
        separators = ";|" if settings.decimal or kind == "date" else ",;|"
        yield (Trait.UNSPLIT, ""), matches(values, f"(?s).*[{separators}].*")
    if kind in ("text", "bytes"):
        return
    if kind == "date" and not is_temporal(values.type):
        yield from date_traits(as_texts(values), settings.date_format)
    else:
        yield from traits_of(values, part, wants_numbers=kind is not None)
        if kind is None and is_text and "%f" in (settings.date_format or ""):
            yield from date_traits(values, settings.date_format)


def _fits_date_format(values: pa.Array, part: Column, date_format: str) -> bool:
    if not pa.types.is_string(values.type) or part.is_numeral:
        return is_temporal(values.type)
    return dates.all_match(values.filter(present(values) & ~is_like_na(values)), date_format)
