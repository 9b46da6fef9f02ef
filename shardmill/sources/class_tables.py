"""A list of classes that is a table: one with a header, or with a column of ids."""

import csv
import re
from collections.abc import Sequence

from shardmill.errors import UsageError

# In lower case and without punctuation.
_NAME = re.compile(r"(class|label|category|display)?name|class(es)?|labels?|category|names")
_ID = re.compile(r"(class|label|category|cat|pixel)?(id|index|idx|number|value)")
_NUMBER = re.compile(r"[0-9]{1,18}(\.0*)?")
_TITLE_LINES = 6

Rows = Sequence[Sequence[str]]


def class_table(path: str, text: str) -> list[tuple[int | None, str]] | None:
    """Each class's id, if the table gives ids, and name. None for a plain list of names."""
    lines = [line for line in text.split("\n") if line.strip(" \t,;\x1a")]
    lines = [line for line in lines if not line.startswith(("sep=", "```"))]
    lines = lines[next((n for n, line in enumerate(lines[:_TITLE_LINES]) if _is_header(line)), 0) :]
    for delimiter in ",;\t|:= ":
        try:
            rows = [_cells(line, delimiter) for line in lines]
        except csv.Error:
            return None
        if (
            len(rows) > 1
            and len(rows[0]) > 1
            and (found := _under_header(path, rows, delimiter == " "))
        ):
            return found
        # `1 euro` and `class 2` are names.
        if rows and delimiter != " " and (found := _numbered(rows, delimiter)):
            return found
    is_table = path.lower().endswith((".csv", ".tsv"))  # Elsewhere `label` may be a class.
    return (
        _under_header(path, [_cells(line, ",") for line in lines]) if is_table and lines else None
    )


def _is_header(line: str) -> bool:
    """Beyond doubt, so that what stands above it is a title."""
    words = list(map(_word, re.split("[,;\t]", line)))
    return any(map(_ID.fullmatch, words)) and any(map(_NAME.fullmatch, words))


def _word(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _id(cell: str) -> int:
    return int(cell.partition(".")[0])


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _under_header(
    path: str, rows: Rows, is_spaced: bool = False
) -> list[tuple[int | None, str]] | None:
    header, *body = rows
    words = list(map(_word, header))
    if any(map(_NUMBER.fullmatch, header)) or not body:
        return None
    columns = range(len(header))
    numeric = [at for at in columns if _are_numbers(body, at)]
    texts = [at for at in columns if at not in numeric]
    names = sorted(
        (at for at in texts if _NAME.fullmatch(words[at])), key=lambda at: "name" not in words[at]
    )
    ids = [at for at in columns if _ID.fullmatch(words[at])]
    ids += [at for at in numeric if _NAME.fullmatch(words[at]) or not words[at]]
    if len(header) == 2 and len(numeric) == 1 and (names or ids or not is_spaced):
        ids, names = numeric, texts  # Whatever the other heading is.
    if not names or (not ids and any(len(row) != len(header) for row in body)):
        return None
    # Ids such as /m/011k07 aren't numbers that a record could hold.
    id_at = next((at for at in ids if any(_are_numbers([row], at) for row in body)), None)
    if id_at is None and is_spaced:
        return None  # `class a` and `name tag` are names.
    for row in body:
        is_whole = len(row) > names[0] and row[names[0]] and len(row) <= len(header)
        if not (is_whole and (id_at is None or _are_numbers([row], id_at))):
            raise UsageError(
                f"{path}: the row {', '.join(row)[:80]!r} doesn't fit the header "
                f"{', '.join(header)[:80]!r}. Correct it, or write only a name on each line."
            )
    return [(None if id_at is None else _id(row[id_at]), row[names[0]]) for row in body]


def _numbered(rows: Rows, delimiter: str) -> list[tuple[int | None, str]] | None:
    if any(len(row) < 2 for row in rows) or _are_numbers(rows, 0) == _are_numbers(rows, 1):
        return None
    if _are_numbers(rows, 0):  # A name may hold the delimiter, as in `0: tench, Tinca tinca`.
        return [(_id(row[0]), f"{delimiter} ".join(row[1:]).strip("'")) for row in rows]
    is_table = delimiter in ",;\t" and {*map(len, rows)} == {2}  # `zone:1` is a name.
    return [(_id(id_), name) for name, id_ in rows] if is_table else None


def _are_numbers(rows: Rows, at: int) -> bool:
    return all(len(row) > at and _NUMBER.fullmatch(row[at]) for row in rows)
