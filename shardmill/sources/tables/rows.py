"""A few MB of a table as its file gives it, before the columns have their types."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.records.ids import contents_of

T = TypeVar("T")


@dataclass(frozen=True)
class Column:
    values: pa.Array  # A null is an absent value. Structs are already flattened to `a/b`.
    # True for a CSV's cells: text whose type is still to be found. False where the format has
    # types of its own, so that the text "123" stays text.
    is_untyped: bool = False
    delimiter: str | None = None  # The file's, which is a hint to its decimal mark.
    is_numeral: bool = False  # Numbers that no Arrow type holds exactly, written out as text.
    # Where the values (or the lists' items) have several types: a flat column for each type, null
    # where the value is of another. `values` then only approximates them.
    parts: tuple["Column", ...] = ()
    single: NDArray[np.bool_] | None = None  # Among lists, the rows that held a lone value.
    # Where a row has a list of lists, which `values` lacks: all the cells as they were given.
    nested: Sequence[Any] = ()
    class_names: Sequence[str] = ()  # By id, where the file names the classes of these ids.
    is_field: bool = False  # Its lists hold one field of each object in a list.
    length: int | None = None  # Of every list, where the file's type fixes it.
    problems: Mapping[int, str] = field(default_factory=dict)  # By row: what can't be stored.

    def filter(self, is_kept: NDArray[np.bool_]) -> "Column":
        of_items = is_kept
        if self.parts and pa.types.is_list(self.values.type):
            of_items = np.repeat(is_kept, pc.list_value_length(self.values).fill_null(0))
        return replace(
            self,
            values=self.values.filter(is_kept),
            parts=tuple(part.filter(of_items) for part in self.parts),
            nested=list(compress(self.nested, is_kept)),
            single=None if self.single is None else self.single[is_kept],
            problems=renumbered(self.problems, is_kept),
        )


def renumbered(by_row: Mapping[int, T], is_kept: NDArray[np.bool_]) -> dict[int, T]:
    """For the rows that a filter leaves."""
    places = np.cumsum(is_kept) - 1 if by_row else ()
    return {int(places[row]): value for row, value in by_row.items() if is_kept[row]}


class BadRow(NamedTuple):
    line: int
    reason: str
    message: str
    text: str = ""  # As written, where the format is delimited text.


@dataclass(frozen=True)
class Rows:
    columns: Mapping[str, Column]
    # Each row's first line in the file, from 1. In a format with no lines, the row's number.
    lines: NDArray[np.int64]
    bad: Sequence[BadRow] = ()  # Rows that could not be read, and so are not in `columns`.
    warnings: Sequence[str] = ()
    # Columns of NumPy arrays, which only dicts from Python can hold.
    arrays: Mapping[str, Sequence[NDArray[Any] | None]] = field(default_factory=dict)
    from_folders: frozenset[str] = frozenset()  # The partition columns that the file itself lacks.

    def __len__(self) -> int:
        return len(self.lines)

    def cells(self) -> Iterator[pa.Array]:
        """All that the file itself holds of these rows."""
        own = (column for name, column in self.columns.items() if name not in self.from_folders)
        yield from (column.values for column in own)
        for arrays in self.arrays.values():
            yield contents_of(arrays)

    def filter(self, is_kept: NDArray[np.bool_]) -> "Rows":
        if is_kept.all():
            return self
        return replace(
            self,
            columns={name: column.filter(is_kept) for name, column in self.columns.items()},
            lines=self.lines[is_kept],
            arrays={name: list(compress(each, is_kept)) for name, each in self.arrays.items()},
        )
