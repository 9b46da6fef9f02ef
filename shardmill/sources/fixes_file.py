"""Reading the file of --fixes, as `validate` wrote it or as a spreadsheet saved it."""

import contextlib
import csv
import heapq
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shardmill import storage
from shardmill.config.tables import TableSettings
from shardmill.errors import DataError, UsageError, did_you_mean
from shardmill.messages import listed
from shardmill.records.spreadsheet import from_cell
from shardmill.sources.labels import class_name
from shardmill.sources.tables import formats
from shardmill.sources.tables.columns import cell_texts
from shardmill.sources.tables.formats.csv.parsing import TEXT_KEPT
from shardmill.sources.tables.rows import BadRow, Rows
from shardmill.steps.fixes import Fix, Fixes

_ACTIONS = ("drop", "relabel", "move", "keep")
_NEEDED = ("id", "action")
_SETTINGS = TableSettings()


class _Row(NamedTuple):
    place: str  # File and line.
    id: str
    action: str
    value: str
    code: str
    same_as: str


def read_fixes(paths: Sequence[str]) -> Fixes | None:
    """Several files count as one, so that each review can add its own."""
    by_id: dict[str, list[_Row]] = {}
    warnings: list[str] = []
    for path in paths:
        for rows in _tables(path):
            warnings += (text for text in map(_unadvised, rows.warnings) if text not in warnings)
            for row in _rows_in(path, rows):
                by_id.setdefault(row.id, []).append(row)
    fixes = {id_: _fix(rows) for id_, rows in by_id.items()}
    return Fixes(listed(paths), fixes, tuple(warnings)) if paths else None


def _tables(path: str) -> Iterator[Rows]:
    place = storage.resolve(path)
    if not storage.exists(place) or storage.is_folder(place):
        raise UsageError(f"--fixes {path}: no such file. validate --report DIR writes fixes.csv.")
    try:
        for piece in formats.pieces(place, _SETTINGS):
            yield from formats.read(place, piece, _SETTINGS)
    except (DataError, UsageError) as error:
        cause = _unadvised(str(error))
        raise UsageError(f"--fixes: {cause} Save it as CSV in UTF-8, under one header.") from None


def _unadvised(message: str) -> str:
    """The options that a table's reader advises are the source's."""
    return re.sub(r"(?<=\.) [^.]* --\w.*", "", message)


def _rows_in(path: str, rows: Rows) -> Iterator[_Row]:
    columns = {}
    for name, column in rows.columns.items():
        if (word := _word(name)) in columns and word in _Row._fields[1:]:
            raise UsageError(f"{path}: it has two columns named {word}. Remove one.")
        columns[word] = column
    if lacked := [name for name in _NEEDED if name not in columns]:
        found = f", and has only {listed(map(repr, rows.columns), 8)}" if columns else ""
        raise UsageError(f"{path}: its header must name the column {listed(lacked)}{found}.")
    cells = [
        cell_texts(columns[name], _SETTINGS).to_pylist() if name in columns else [""] * len(rows)
        for name in _Row._fields[1:]
    ]
    whole = zip(rows.lines.tolist(), *cells, strict=True)
    short = (_short_row(path, bad, rows) for bad in rows.bad)
    for line, *texts in heapq.merge(whole, short, key=lambda row: row[0]):
        row = _Row(f"{path}, line {line}", *(from_cell((text or "").strip()) for text in texts))
        row = row._replace(action=row.action.lower() or "keep")
        is_header = (row.id.lstrip("\ufeff"), row.action) == _NEEDED  # Of a file joined to it.
        if not is_header and (row.id or row.action != "keep"):
            yield _checked(row)


def _word(name: str) -> str:
    """A column's name, which may have been retyped, as `Same As`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def _short_row(path: str, bad: BadRow, rows: Rows) -> tuple[Any, ...]:
    """Written by hand, a row may end with its last filled cell. Any other fault is refused."""
    delimiter = next(iter(rows.columns.values())).delimiter
    if bad.reason == "wrong_cell_count" and delimiter and len(bad.text.encode()) < TEXT_KEPT:
        with contextlib.suppress(csv.Error):
            cells = next(csv.reader([bad.text], delimiter=delimiter))
            named = {_word(n): c for n, c in zip(rows.columns, cells, strict=False)}
            if len(cells) < len(rows.columns) and "action" in named:
                return bad.line, *map(named.get, _Row._fields[1:])
    raise UsageError(f"{path}, line {bad.line}: {bad.message.rstrip('.')}.")


def _checked(row: _Row) -> _Row:
    place = row.place
    if row.action not in _ACTIONS:
        advice = did_you_mean(row.action, _ACTIONS) or " Write drop, relabel, move or keep."
        raise UsageError(f"{place}: there is no action {row.action!r}.{advice}")
    if not row.id:
        raise UsageError(f"{place}: {row.action} needs an id.")
    if row.action == "relabel" and not row.value:
        raise UsageError(f"{place}: relabel needs the class, in a column named value.")
    if row.action == "move" and not re.fullmatch(r"\w+", row.value, re.ASCII):
        raise UsageError(
            f"{place}: move needs the split, in a column named value. "
            "A split's name has only letters, digits and _."
        )
    return row._replace(value=row.value.lower() if row.action == "move" else class_name(row.value))


def _fix(rows: list[_Row]) -> Fix:
    """One record's rows. Drop wins over the rest, and keep is no objection."""
    if drops := [row for row in rows if row.action == "drop"]:
        row = next((row for row in drops if row.same_as), drops[0])
        return Fix(drop=row.code or "drop", same_as=row.same_as or None)
    relabel, move = (_agreed(rows, action) for action in ("relabel", "move"))
    return Fix(
        label=relabel.value if relabel else None,
        split=move.value if move else None,
        place=relabel.place if relabel else "",
    )


def _agreed(rows: list[_Row], action: str) -> _Row | None:
    chosen = [row for row in rows if row.action == action]
    for row in chosen[1:]:
        if row.value != chosen[0].value:
            raise UsageError(
                f"{row.place}: {row.id} has a {action} to {row.value!r}, and another to "
                f"{chosen[0].value!r} in {chosen[0].place}. Remove one."
            )
    return chosen[0] if chosen else None
