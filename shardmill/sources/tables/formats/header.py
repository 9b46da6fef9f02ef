"""Which of a table's first rows is its header, and what its columns are called."""

import re
import shlex
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from shardmill.errors import UsageError

SAMPLE_ROWS = 200  # How many rows `find_header` wants, beyond a header whose line is given.

Row = tuple[int, Sequence[str]]  # A line, from 1, and its cells as text. An empty cell is "".

_NUMBER = re.compile(r"[-+]?[$€£]?(\d[\d,.' ]*|[.,]\d+)([eE][-+]?\d+)?%?")
_VALUE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?|\d\d?:\d\d(:\d\d)?|true|false|https?://.*"
    r"|[^@\s]+@[^@\s]+\.\w+|.+\.(jpe?g|png|gif|bmp|tiff?|webp|heic|npy|wav|mp[34]|txt)",
    re.IGNORECASE,
)
_ABSENT = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "inf", "-inf"))


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]  # Unique, and never empty.
    # The header as written, trimmed, to know it when it is repeated. Empty where there is none.
    cells: tuple[str, ...]
    start: int  # The index, in the rows given, of the first row after the header.
    warnings: tuple[str, ...] = ()

    def is_unnamed(self, column: int) -> bool:
        """Such a column is only worth keeping where it has values."""
        return not (self.cells and self.cells[column])


def find_header(place: str, rows: Sequence[Row], given: int | Literal["none"] | None) -> Header:
    """The header among a table's first rows, which may be blank. `place` opens each message."""
    indexes = [index for index, (_, cells) in enumerate(rows) if any(map(trim, cells))]
    table = [(rows[index][0], [trim(cell) for cell in rows[index][1]]) for index in indexes]
    if not table and not isinstance(given, int):
        return Header((), (), len(rows))
    if given == "none":
        width = statistics.mode(len(cells) for _, cells in table)
        return Header(tuple(f"column_{n + 1}" for n in range(width)), (), 0)
    warnings = []
    if given is None:
        passed = int(_is_sentence([rows[index] for index in indexes[:2]], table))
        found = passed + _detect(place, table[passed:])
        if found:
            first, last = table[0][0], table[found - 1][0]
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            warnings.append(
                f"{place}: passed over {lines} ({_show(table[0])}), and took line "
                f"{table[found][0]} as the header. If that is wrong, pass --header N."
            )
    else:
        found = next((index for index, (line, _) in enumerate(table) if line == given), -1)
        if found < 0:
            raise UsageError(
                f"{place}, line {given}: no row with cells starts here. "
                "--header takes the header's line, counting from 1."
            )
    cells = tuple(table[found][1])
    names, notes = _name_columns(place, cells, table[found + 1 :])
    return Header(names, cells, indexes[found] + 1, (*warnings, *notes))


def trim(cell: str) -> str:
    return cell.strip().strip("\ufeff\x1a").strip()  # Joined files keep their start and end marks.


def is_comment(cells: Sequence[str]) -> bool:
    return bool(cells) and cells[0] != "#" and cells[0].startswith(("#", "//"))


def _detect(place: str, table: Sequence[Row]) -> int:
    body = [cells for _, cells in table if _filled(cells) > 1 and not is_comment(cells)]
    body = body or [cells for _, cells in table if not is_comment(cells)] or [table[0][1]]
    filled = statistics.median_low(map(_filled, body))
    width = statistics.mode(map(len, reversed(body)))
    found = next((i for i in range(len(table)) if not _is_title(table, i, filled, width)), 0)
    row, below = table[found], table[found + 1 :]
    if cause := _why_data(row[1], below):
        above = f" Line {table[found - 1][0]} doesn't name all its columns." if found else ""
        raise UsageError(
            f"{place}, line {row[0]}: this looks like data, not a header: {cause}.{above} Pass "
            "--header none if the table has no header, or --header N with the header's line."
        )
    if found and _may_be_short_header(table[found - 1], row) and not _heads_values(row[1], below):
        line = table[found - 1][0]
        raise UsageError(
            f"{place}, line {line}: {_show(table[found - 1])} is either a title, or a header with "
            f"too few names. Pass --header {row[0]} or --header {line}."
        )
    return found


def _is_sentence(written: Sequence[Row], table: Sequence[Row]) -> bool:
    """`Sales, by month` above a header is a title, even where it has as many cells."""
    if len(table) < 3 or len(written[0][1]) < 2:
        return False
    first, second = ([cell.startswith(" ") for cell in cells[1:]] for _, cells in written)
    names, below = table[1][1], table[2:]
    is_header = not any(map(_is_value, names)) and _heads_values(names, below)
    return all(first) and not any(second) and is_header


def _is_title(table: Sequence[Row], index: int, filled: int, width: int) -> bool:
    cells = table[index][1]
    if is_comment(cells):
        # `#id,name` and NumPy's `# x,y` are headers, unless a better one follows.
        if len(cells) != width or index + 1 == len(table):
            return index + 1 < len(table)
        following, below = table[index + 1][1], table[index + 2 :]
        if is_comment(following) or _heads_values(following, below):
            return True
        return cells[0][1:2] in " /" and not _why_data(following, below)
    if len(cells) < filled:
        # A name for all but a few stray cells is a header over bad rows.
        return not any(len(other) == len(cells) > 1 for _, other in table[index + 1 :][-2:])
    if not cells[0] and cells[-1] and len(cells) == width:  # pandas leaves its index unnamed.
        return False
    return 2 * _filled(cells) <= filled or (
        _filled(cells) < filled
        and index + 1 < len(table)
        and _heads_values(table[index + 1][1], table[index + 2 :])
    )


def _may_be_short_header(above: Row, row: Row) -> bool:
    names = [cell for cell in above[1] if cell]
    return (
        above[0] + 1 == row[0]
        and len(names) + 1 == _filled(row[1])
        and all(re.fullmatch(r"[^\W\d][\w.]*", name) for name in names)
    )


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _is_value(cell: str) -> bool:
    return len(cell) < 500 and bool(_NUMBER.fullmatch(cell) or _VALUE.fullmatch(cell))


def _column(rows: Sequence[Row], index: int) -> list[str]:
    cells = (cells[index] for _, cells in rows if index < len(cells))
    return [cell for cell in cells if cell.lower() not in _ABSENT]


def _heads_values(cells: Sequence[str], below: Sequence[Row]) -> bool:
    """Whether a word stands above a column of numbers, dates or file names."""
    below = [row for row in below if row[1] != cells]
    for index, cell in enumerate(cells):
        if cell.lower() not in _ABSENT and not _is_value(cell):
            column = _column(below, index)
            if column and all(map(_is_value, column)):
                return True
    return False


def _why_data(cells: Sequence[str], below: Sequence[Row]) -> str | None:
    if _heads_values(cells, below):
        return None
    values = {index: cell for index, cell in enumerate(cells) if _is_value(cell)}
    if values and not _are_numbered_columns(cells, values, below):
        return f"it holds {next(iter(values.values()))[:40]!r}"
    others = [row for row in below if row[1] != cells]
    for index, cell in enumerate(cells):
        if index not in values and _column(others, index).count(cell) > 1:
            return f"{cell[:40]!r} is also a value below it"
    return None


def _are_numbered_columns(
    cells: Sequence[str], values: dict[int, str], below: Sequence[Row]
) -> bool:
    """pandas' 0, 1, 2, or a column for each year."""
    if not all(cell.isdecimal() for cell in values.values()):
        return False
    numbers = [int(cell) for cell in values.values()]
    under = [cell for index in values for cell in _column(below, index)]
    if numbers == list(range(len(numbers))):
        has_index = not cells[0] and len(cells) == len(numbers) + 1
        return has_index or (len(numbers) > 2 and not all(map(str.isdecimal, under)))
    is_year = re.compile(r"(19|20)\d\d").fullmatch
    return (
        len(set(numbers)) == len(numbers) > 1
        and numbers in (sorted(numbers), sorted(numbers, reverse=True))
        and all(map(is_year, values.values()))
        and 2 * sum(bool(is_year(cell)) for cell in under) < len(under)
    )


def _name_columns(
    place: str, cells: Sequence[str], below: Sequence[Row]
) -> tuple[tuple[str, ...], list[str]]:
    written = [re.sub(r"\s*[\r\n]\s*", " ", cell) for cell in cells]
    if len(written) > 1 and re.fullmatch(r"# \w+", written[0]):  # As NumPy's savetxt writes it.
        written[0] = written[0][2:]
    names, warnings, taken, seen = [], [], set(written), Counter[str]()
    for index, cell in enumerate(written):
        name = stem = cell or f"column_{index + 1}"
        seen[stem] += 1
        if not cell or seen[stem] > 1:
            suffix = 1
            while name in taken:
                suffix += 1
                name = f"{stem}_{suffix}"
            taken.add(name)
            if cell or _column(below, index):
                fault = f"repeats the name {cell!r}" if cell else "has no name"
                warnings.append(
                    f"{place}: column {index + 1} {fault}, and is stored as {name}. "
                    f"--column {shlex.quote(f'{name}:skip')} leaves it out."
                )
        names.append(name)
    return tuple(names), warnings


def _show(row: Row) -> str:
    return repr(", ".join(filter(None, row[1]))[:60])
