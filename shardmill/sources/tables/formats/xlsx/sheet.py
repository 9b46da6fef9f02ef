"""One sheet of an Excel workbook, as a table."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shardmill.config.tables import TableSettings
from shardmill.sources.tables.columns import column_from_values
from shardmill.sources.tables.formats import batches
from shardmill.sources.tables.formats.header import SAMPLE_ROWS, Header, find_header, trim
from shardmill.sources.tables.formats.xlsx import workbook
from shardmill.sources.tables.formats.xlsx.workbook import Unusable
from shardmill.sources.tables.rows import Column, Rows

_Row = tuple[int, list[Any]]  # Its number in the sheet, and its cells.
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def read(path: str, sheet: str, settings: TableSettings) -> Iterator[Rows]:
    place = f"{path}, sheet {sheet!r}"
    first = settings.header if isinstance(settings.header, int) else 1
    rows = (row for row in workbook.cells(path, sheet) if row[0] >= first)
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
    width = max((len(cells) for _, cells in sample), default=0)
    header = find_header(place, [(n, _texts(cells, width)) for n, cells in sample], settings.header)
    body = (
        (number, cells)
        for number, cells in itertools.chain(sample[header.start :], rows)
        if not _repeats(header, cells)
    )
    warnings = dict.fromkeys(header.warnings, "")  # Each with what it is about, to say it once.
    said = 0
    for group in _groups(body):
        columns = {}
        for index, cells in enumerate(itertools.zip_longest(*(cells for _, cells in group))):
            if any(cell is not None for cell in cells) or _is_named(header, index):
                name = _name(header, index)
                columns[name] = _column(cells)
                for topic, warning in _warnings(header, index, cells):
                    if topic not in warnings.values():
                        warnings[f"{place}: {warning}"] = topic
        for index, name in enumerate(header.names):
            if name not in columns and _is_named(header, index):
                columns[name] = _column([None] * len(group))
        last, last_cells = group[-1]
        if _TOTAL.fullmatch(next(filter(None, _texts(last_cells, 0)), "")):
            warnings[f"{place}: row {last} looks like totals, and is stored as a record."] = ""
        lines = np.array([number for number, _ in group], np.int64)
        yield Rows(columns, lines, warnings=list(warnings)[said:])
        said = len(warnings)


def _texts(cells: Sequence[Any], width: int) -> list[str]:
    texts = ["" if c is None else (c.error or "0") if isinstance(c, Unusable) else c for c in cells]
    return [*map(str, texts), *[""] * (width - len(cells))]


def _repeats(header: Header, cells: Sequence[Any]) -> bool:
    """A header that comes again, as where pages were pasted together."""
    return (
        len(cells) > 1
        and cells[-1] in header.cells
        and tuple(map(trim, _texts(cells, len(header.cells)))) == header.cells
    )


def _groups(rows: Iterable[_Row]) -> Iterator[list[_Row]]:
    group: list[_Row] = []
    size = width = 0
    for row in rows:
        width = max(width, len(row[1]))
        if group and width * len(group) > batches.BATCH_CELLS:  # One stray cell widens them all.
            yield group
            group, size, width = [], 0, len(row[1])
        group.append(row)
        size += sum(8 + len(cell) if isinstance(cell, str) else 8 for cell in row[1])
        if size >= batches.BATCH_BYTES or len(group) >= batches.BATCH_ROWS:
            yield group
            group, size, width = [], 0, 0
    if group:
        yield group


def _is_named(header: Header, index: int) -> bool:
    return index < len(header.names) and not header.is_unnamed(index)


def _name(header: Header, index: int) -> str:
    if index < len(header.names):
        return header.names[index]
    name = f"column_{index + 1}"
    while name in header.names:
        name += "_"
    return name


def _column(cells: Sequence[Any]) -> Column:
    column = column_from_values([None if isinstance(c, Unusable) else c for c in cells])
    problems = {
        row: f"a formula ({cell.place}) with no saved result. Open the file in Excel and save it"
        for row, cell in enumerate(cells)
        if isinstance(cell, Unusable) and not cell.error
    }
    return replace(column, problems={**column.problems, **problems})


def _warnings(header: Header, index: int, cells: Sequence[Any]) -> Iterator[tuple[str, str]]:
    name = _name(header, index)
    if index >= len(header.names):
        advice = f"--column {name}:skip leaves it out."
        yield name, f"column {index + 1} has no name, and is stored as {name}. {advice}"
    if cell := next((c for c in cells if isinstance(c, Unusable) and c.error), None):
        yield (
            f"errors in {name}",
            f"errors in column {name!r} are stored as absent. "
            f"The first is {cell.error}, in {cell.place}.",
        )
