"""The rows of a table that has a box on each."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from shardmill.config.tables import TableSettings
from shardmill.errors import ShardmillError, UsageError
from shardmill.imaging.geometry import Box
from shardmill.imaging.settings import Size
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.records.annotations import LabelledBox
from shardmill.sources.annotated.fields import KnownFields
from shardmill.sources.tables import columns, formats
from shardmill.sources.tables.rows import Rows

_EDGES = ("xmin", "ymin", "xmax", "ymax")
# In lower case and without punctuation, the likeliest first.
_SPELLINGS = {
    "filename": "filename file imagepath filepath imagename imagefile image imgname imgpath img "
    "path frame imageid",
    "class": "class classname labelname label categoryname category classes labels name classid",
    "xmin": "xmin x1 left minx",
    "ymin": "ymin y1 top miny",
    "xmax": "xmax x2 right maxx",
    "ymax": "ymax y2 bottom maxy",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
}
# Second names for the image, and the box's own size.
_OTHER_COLUMNS = KnownFields(
    f"{_SPELLINGS['filename']} width height w h boxwidth boxheight column_1"
)
_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")
_GROUPED = re.compile(r"\d{1,3}(?:([.,])\d{3}(?!\1)[.,]\d+|(\s)\d{3}(?:[.,]\d+)?)")
_NEEDED = ("filename", "class", *_EDGES)
_RETINANET = {role: f"column_{n}" for n, role in enumerate(("filename", *_EDGES, "class"), 1)}


class BoxColumns(NamedTuple):
    settings: TableSettings
    columns: Mapping[str, str]  # By role.


class BoxRow(NamedTuple):
    line: int
    filename: str  # Empty where the row can't be read.
    box: LabelledBox | None = None
    size: Size | None = None
    problem: str | None = None
    mentions: tuple[str, ...] = ()  # What looks like an image's name in a row that can't be read.
    unstored: tuple[str, ...] = ()  # The other columns that it fills.


def find_columns(path: str, settings: TableSettings) -> BoxColumns | None:
    """None if the table doesn't hold boxes."""
    failure = None
    try:
        if roles := _roles(_first_rows(path, settings).columns):
            return BoxColumns(settings, roles)
    except UsageError as error:  # Perhaps for want of a header.
        failure = error
    if settings.header in (None, "none"):
        bare = replace(settings, header="none")
        if _is_retinanet(path, bare):
            return BoxColumns(bare, _RETINANET)
    if failure:
        raise failure
    return None


def read_rows(path: str, table: BoxColumns, warnings: list[str]) -> Iterator[BoxRow]:
    for piece in formats.pieces(path, table.settings):
        for rows in formats.read(path, piece, table.settings):
            # No other column is stored, so how a table would name and keep one doesn't apply.
            warnings += (warning for warning in rows.warnings if "--column" not in warning)
            for bad in rows.bad:
                names = tuple(_mentions(bad.text, rows, table))
                yield BoxRow(bad.line, "", problem=bad.message, mentions=names)
            cells = [_cells(rows, name, table.settings) for name in table.columns.values()]
            mark = table.settings.decimal or _decimal_mark(rows, table)
            rest = [name for name in rows.columns if name not in table.columns.values()]
            others = {name: _cells(rows, name, table.settings) for name in rest}
            for at, (line, *values) in enumerate(zip(rows.lines.tolist(), *cells, strict=True)):
                unstored = _OTHER_COLUMNS.others({name: others[name][at] for name in rest})
                row = _row(line, dict(zip(table.columns, values, strict=True)), mark)
                yield row._replace(unstored=tuple(unstored))


def _mentions(text: str, rows: Rows, table: BoxColumns) -> Iterator[str]:
    """Its cells have moved, so a name shows only by its extension, or by standing first."""
    delimiter = next((column.delimiter for column in rows.columns.values()), None) or ","
    is_first = next(iter(rows.columns), None) == table.columns["filename"]
    for line in text.splitlines():  # A stray quote swallows the rows below it.
        cells = [cell.strip(' "').replace("\\", "/") for cell in line.split(delimiter)]
        names = [cell for cell in cells if cell.lower().endswith(tuple(IMAGE_EXTENSIONS))]
        yield from filter(None, cells[:1] if is_first else names)


def _first_rows(path: str, settings: TableSettings) -> Rows:
    return next(formats.read(path, next(formats.pieces(path, settings)), settings))


def _roles(names: Iterable[str]) -> dict[str, str] | None:
    plain = {re.sub(r"[\W_]|^bbox|^box", "", name.lower()): name for name in reversed(list(names))}
    found = {
        role: name
        for role, spellings in _SPELLINGS.items()
        if (name := next(filter(None, map(plain.get, spellings.split())), None))
    }
    if "x3" in plain:  # Corners of a quadrilateral, of which the first two are no box.
        return None
    return found if found.keys() >= set(_NEEDED) else None


def _is_retinanet(path: str, settings: TableSettings) -> bool:
    """An image, four numbers, and a word. Were the class a number, it could stand anywhere."""
    try:
        rows = _first_rows(path, settings)
    except ShardmillError:
        return False
    if list(rows.columns) != list(_RETINANET.values()) or not len(rows):
        return False
    files, *edges, classes = (_cells(rows, name, settings) for name in rows.columns)
    return (
        files[0].lower().endswith(tuple(IMAGE_EXTENSIONS))
        and all(_are_numbers(cells) for cells in edges)
        and not _are_numbers(classes)
    )


def _are_numbers(cells: Sequence[str]) -> bool:
    filled = list(filter(None, cells))
    return 2 * sum(_number(cell, ",") is not None for cell in filled) > len(filled)


def _cells(rows: Rows, name: str, settings: TableSettings) -> list[str]:
    if name not in rows.columns:
        return [""] * len(rows)
    cells = columns.cell_texts(rows.columns[name], settings).to_pylist()
    return [str(cell or "").strip() for cell in cells]


def _row(line: int, cells: Mapping[str, str], mark: str | None) -> BoxRow:
    row = BoxRow(line, cells["filename"].replace("\\", "/"))
    if not row.filename:
        return row._replace(problem="it names no image")
    width, height = (_number(cells.get(role, ""), mark) or 0 for role in ("width", "height"))
    if min(width, height) >= 1:
        row = row._replace(size=Size(round(width), round(height)))
    if not any(cells[role] for role in ("class", *_EDGES)):
        return row  # An image with no objects.
    edges = []
    for role in _EDGES:
        if (number := _number(cells[role], mark)) is None:
            hint = "; see --decimal" if re.fullmatch(r"-?\d+[.,]\d+", cells[role]) else ""
            return row._replace(problem=f"{role} is {cells[role]!r}, and not a number{hint}")
        edges.append(number)
    if not cells["class"]:
        return row._replace(problem="the box has no class")
    return row._replace(box=LabelledBox(cells["class"], Box(*edges)))


def _decimal_mark(rows: Rows, table: BoxColumns) -> str | None:
    """None where the boxes don't show it."""
    if all(column.delimiter in (",", None) for column in rows.columns.values()):
        return "."
    cells = (c for role in _EDGES for c in _cells(rows, table.columns[role], table.settings))
    telling = "".join(cell for cell in cells if not _THOUSANDS.fullmatch(cell))
    marks = [mark for mark in ".," if mark in telling]
    return marks[0] if len(marks) == 1 else None


def _number(cell: str, mark: str | None) -> float | None:
    """With no `mark`, 1.300 and 1,300 could each be two numbers."""
    if grouped := _GROUPED.fullmatch(cell):  # 1,300.25 and 1 300,25 show their own marks.
        cell = cell.replace(grouped[1] or grouped[2], "").replace(",", ".")
    elif _THOUSANDS.fullmatch(cell):
        if mark is None:
            return None
        cell = cell.replace("," if mark == "." else ".", "")
    if mark != ".":
        cell = cell.replace(",", ".")
    try:
        number = float(cell.replace("\u2212", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
