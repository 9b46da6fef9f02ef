"""A column of lists of lists, as a column that has a row for each of their steps."""

import ast
import contextlib
import json
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardmill.config.tables import TableSettings
from shardmill.records.kernels import Indices, Mask, lengths_of, present
from shardmill.sources.tables.columns.from_python import column_from_values
from shardmill.sources.tables.columns.texts import cleaned, shown
from shardmill.sources.tables.rows import Column


class Steps(NamedTuple):
    column: Column
    counts: Indices  # By row.
    is_there: Mask  # By row.
    problems: dict[int, str]  # By row.

    @property
    def rows(self) -> Indices:
        return np.repeat(np.arange(len(self.counts)), self.counts)


def holds_steps(column: Column) -> bool:
    kind = column.values.type
    return bool(column.nested) or (pa.types.is_list(kind) and pa.types.is_list(kind.value_type))


def steps_of(column: Column, settings: TableSettings) -> Steps:
    """Each item of a cell is a step, and so is a cell that is no list."""
    values = column.values
    if values.type == pa.string() and not column.parts and not column.is_numeral:
        return _written_steps(column, settings)
    if not pa.types.is_list(values.type):
        there = present(values)
        return Steps(column.filter(there), there.astype(np.int64), there, dict(column.problems))
    if column.nested:
        lists = (c if is_list(c) else () if c is None else [c] for c in column.nested)
        steps = column_from_values(step for cell in lists for step in cell)
    else:
        steps = Column(values.flatten(), is_numeral=column.is_numeral, parts=column.parts)
    return Steps(steps, lengths_of(values), present(values), dict(column.problems))


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def _written_steps(column: Column, settings: TableSettings) -> Steps:
    """Cells such as `[[1, 2], [3]]`, as JSON or Python writes them."""
    texts = cleaned(column.values, replace(column, is_untyped=True), settings)
    cells = column_from_values(text and _parsed(text) for text in texts.to_pylist())
    unread = np.flatnonzero(present(texts) & ~present(cells.values)).tolist()
    causes = {row: f"{shown(texts, row)}, which isn't a list of lists" for row in unread}
    steps = steps_of(cells, settings)
    return steps._replace(problems=steps.problems | causes | dict(column.problems))


def _parsed(text: str) -> list[Any] | None:
    for parse in (json.loads, ast.literal_eval) if text.startswith("[") else ():
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return list(parse(text))
    return None
