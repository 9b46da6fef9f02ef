"""A column as flat arrays of scalars, whether its cells are values, lists, or lists as text."""

import ast
import json
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.tables import TableSettings
from shardmill.records.arrow_types import plain_scalars
from shardmill.records.kernels import (
    Indices,
    Mask,
    lengths_of,
    matches,
    only,
    present,
    spread,
)
from shardmill.sources.tables.columns.texts import PADDING, cleaned, shown
from shardmill.sources.tables.rows import Column

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"""\s*({_QUOTED}|[^\s,'"\[\]{{}}]+)(?:\s*,|\s+|$)""", re.DOTALL)


@dataclass(frozen=True)
class Items:
    parts: tuple[Column, ...]  # Equally long. Each item is in one of them, or is null in all.
    rows: Indices | None = None  # Each item's row. None: a row is an item.
    in_list: Mask | None = None  # By row: whether the cell was a list to begin with.
    problems: dict[int, str] = field(default_factory=dict)

    def gaps(self, has_value: Mask) -> Mask:
        """The absent items of lists. An empty cell is no gap."""
        if self.rows is None:
            return np.zeros(len(has_value), bool)
        is_listed: Mask = np.bincount(self.rows)[self.rows] > 1
        if self.in_list is not None:
            is_listed |= self.in_list[self.rows]
        return is_listed & ~has_value

    def lone_values(self, values: pa.Array, is_there: Mask) -> pa.Array:
        """From a value for each item to one for each row, which a list doesn't give."""
        if self.rows is None or self.in_list is None:
            return values
        firsts = np.searchsorted(self.rows, np.arange(len(is_there)))
        return values.take(pa.array(firsts, mask=self.in_list | ~is_there))

    def row_of(self, item: int) -> int:
        return int(item if self.rows is None else self.rows[item])


def is_nested(kind: pa.DataType) -> bool:
    """Whether this is more than a scalar or a flat list."""
    inner = kind.value_type if pa.types.is_list(kind) else kind
    return bool(pa.types.is_nested(inner) or pa.types.is_interval(inner))


def items_of(column: Column, as_list: bool, settings: TableSettings) -> Items:
    values, rows, in_list = column.values, None, None
    if is_nested(values.type):
        causes = dict.fromkeys(np.flatnonzero(present(values)).tolist(), "nested values")
        return Items((Column(pa.nulls(len(values))),), problems=causes)
    if pa.types.is_list(values.type):
        rows = np.repeat(np.arange(len(values)), lengths_of(values))
        in_list = present(values) if column.single is None else present(values) & ~column.single
        values = values.flatten()
    values = plain_scalars(values)
    is_untyped = column.is_untyped and pa.types.is_string(values.type)
    parts = column.parts or (Column(values, is_untyped, column.delimiter, column.is_numeral),)
    items = Items(parts, rows, in_list, dict(column.problems))
    return _split(items, settings) if as_list else items


def _split(items: Items, settings: TableSettings) -> Items:
    """Each text that is a whole cell gives way to the items written in it."""
    count = len(items.parts[0].values)
    rows = np.arange(count) if items.rows is None else items.rows
    text = next((p for p in items.parts if p.values.type == pa.string() and not p.is_numeral), None)
    if text is None:
        return replace(items, rows=rows)
    is_cell = np.ones(count, bool) if items.in_list is None else ~items.in_list[rows]
    is_cell &= present(text.values)
    cells = cleaned(only(text.values, is_cell), replace(text, is_untyped=True), settings)
    is_literal = matches(cells, r"(?s)\[.*\]")
    literals = pa.array(
        [_literal(cell, settings) for cell in cells.filter(is_literal).to_pylist()],
        pa.list_(pa.string()),
    )
    literals = spread(literals, is_literal)
    problems = {
        int(rows[item]): f"{shown(cells, item)}, which isn't a flat list"
        for item in np.flatnonzero(is_literal & ~present(literals)).tolist()
    }
    separated = _separated(only(cells, ~is_literal), settings.list_separator)
    counts = np.where(is_cell, lengths_of(literals) + lengths_of(separated), 1)
    source = np.repeat(np.arange(count), counts)
    parts = [replace(p, values=only(p.values, ~is_cell).take(source)) for p in items.parts]
    # JSON and Python write a decimal point, whatever the file's other cells have.
    parts.append(Column(spread(literals.flatten(), is_literal[source]), is_numeral=True))
    loose = spread(separated.flatten(), (is_cell & ~is_literal)[source])
    parts.append(Column(loose, is_untyped=True, delimiter=text.delimiter))
    return Items(tuple(parts), rows[source], items.in_list, problems | items.problems)


def _separated(cells: pa.Array, separator: str | None) -> pa.Array:
    if separator is None:
        return pc.split_pattern(cells, ",", max_splits=0)
    if separator == " ":
        return pc.utf8_split_whitespace(cells)
    return pc.split_pattern(cells, separator)


def _literal(cell: str, settings: TableSettings) -> list[str | None] | None:
    """The items of `[1, 2]`, `["a"]`, `['a']` or NumPy's `[1 2]`, each as it was written."""
    inside, position = cell[1:-1].strip(), 0
    if not re.search(r"""['"\[\]{}]""", inside):
        separator = settings.list_separator
        is_used = separator and separator.strip() and separator in inside
        words = inside.split(separator if is_used else "," if "," in inside else None)
        return None if "..." in words else [_bare(word) for word in words]  # NumPy abridges.
    found: list[str | None] = []
    while position < len(inside):
        item = _ITEM.match(inside, position)
        if item is None or item[1] == "...":
            return None
        try:
            found.append(_unquoted(item[1]) if item[1][0] in "'\"" else _bare(item[1]))
        except (ValueError, SyntaxError):
            return None
        position = item.end()
    return found


def _bare(word: str) -> str | None:
    word = word.strip(PADDING + "\r\n")
    return None if word in ("", "null", "None") else word


def _unquoted(written: str) -> str:
    if "\\" not in written:
        return written[1:-1]
    try:
        text: str = json.loads(written)
    except ValueError:
        text = ast.literal_eval(written)
    return text.encode().decode()  # Raises for half of a surrogate pair.
