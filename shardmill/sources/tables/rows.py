"""A few MB of a table as its file gives it, before the columns have their types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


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
    nested_row: int | None = None  # The first row with a list of lists, which `values` lacks.
    class_names: Sequence[str] = ()  # By id, where the file names the classes of these ids.
    is_field: bool = False  # Its lists hold one field of each object in a list.
    length: int | None = None  # Of every list, where the file's type fixes it.
    problems: Mapping[int, str] = field(default_factory=dict)  # By row: what can't be stored.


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

    def __len__(self) -> int:
        return len(self.lines)
