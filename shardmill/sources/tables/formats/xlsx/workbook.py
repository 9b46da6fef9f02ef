"""The cells of an xlsx workbook, as the values that Excel shows.

openpyxl streams a sheet, and tells number formats, errors and formulas apart.
"""

import contextlib
import datetime
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import openpyxl

from shardmill import limits, storage
from shardmill.errors import DataError, UsageError, did_you_mean
from shardmill.messages import listed
from shardmill.sources.tables.formats.batches import damage_in

_FORMULA = re.compile(rb"<(\w+:)?f[ >/]")
# Zip codes and the like: 00000, 000-00-0000.
_PADDED = re.compile(r"0[0-]*0")
_EXACT = 2**53
_PARSED_PARTS = re.compile(
    r"xl/(worksheets/[^/]+|sharedStrings|styles|workbook)\.xml", re.IGNORECASE
)
_ROW_OR_STRING = re.compile(rb"<(\w+:)?(row|si)[ >/]")


class Unusable(NamedTuple):
    """A cell with something in it, but no value."""

    place: str
    error: str | None  # Such as #DIV/0!. None for a formula that was never calculated.


def choose_sheet(path: str, wanted: str | None) -> str | None:
    """The sheet to read, or None if all are empty."""
    _check_row_sizes(path)
    with _open(path) as book:
        sheets = book.worksheets
        names: list[str] = [sheet.title for sheet in sheets]
        if wanted is None:
            filled = [sheet for sheet in sheets if _has_data(sheet)]
            shown = [sheet for sheet in filled if sheet.sheet_state == "visible"]
            names = [sheet.title for sheet in shown or filled]
            if len(names) > 1:
                raise UsageError(
                    f"{path}: several sheets have data: {listed(map(repr, names), 20)}. "
                    "Name one with --worksheet."
                )
            return next(iter(names), None)
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return wanted if wanted in names else name
    raise UsageError(
        f"{path}: --worksheet {wanted!r} isn't one of its sheets: "
        f"{listed(map(repr, names), 20)}.{did_you_mean(wanted, names)}"
    )


def cells(path: str, name: str) -> Iterator[tuple[int, list[Any]]]:
    """Each row that isn't blank: its number, and its cells without the empty ones at its end."""
    with contextlib.ExitStack() as stack:
        rows = _rows(stack.enter_context(_open(path))[name])
        # openpyxl gives a cell's result or its formula, never both.
        written: Iterator[Any] = itertools.repeat((0, itertools.repeat(None)))
        has_formulas, is_stale = _formulas_in(path)
        if has_formulas:
            written = _rows(stack.enter_context(_open(path, results=False))[name])
        for (number, row), (_, sources) in zip(rows, written, strict=False):
            values = [_value(*pair, is_stale) for pair in zip(row, sources, strict=False)]
            while values and values[-1] is None:
                values.pop()
            if values:
                yield number, values


def _value(cell: Any, source: Any, is_stale: bool) -> Any:
    value = cell.value
    is_formula = source is not None and source.data_type == "f"
    # Libraries that don't calculate leave nothing, or 0, and ask Excel to do it on opening.
    if is_formula and cell.data_type == "n" and (value is None or (is_stale and value == 0)):
        return Unusable(cell.coordinate, None)
    if value is None:
        return None
    if cell.data_type == "e":
        return Unusable(cell.coordinate, value)
    if isinstance(value, str):
        return _unescape(value).strip() or None
    if isinstance(value, float) and value.is_integer() and abs(value) <= _EXACT:
        value = int(value)
    if type(value) is int and value >= 0:
        return _padded(value, cell.number_format)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time.min:
        return value if "h" in cell.number_format.lower() else value.date()
    return value


def _unescape(text: str) -> str:
    """Excel writes a control character, such as a carriage return, as _x000D_."""
    return re.sub(r"_x(00[01][0-9A-F])_", lambda match: chr(int(match[1], 16)), text)


def _padded(number: int, number_format: str) -> int | str:
    pattern = number_format.replace("\\", "")
    if not _PADDED.fullmatch(pattern):
        return number
    digits = list(str(number))
    shown = [c if c == "-" else digits.pop() if digits else "0" for c in reversed(pattern)]
    return "".join([*digits, *reversed(shown)])


def _has_data(sheet: Any) -> bool:
    found = (cell.value for _, row in _rows(sheet) for cell in row)
    return any(str(value).strip() for value in found if value is not None)


def _rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # Some writers state a wrong size, which would hide rows.
    # openpyxl makes up the rows before a stray cell, which can be a million.
    rows = (row for row in enumerate(sheet.iter_rows(), 1) if row[1])
    while True:
        with warnings.catch_warnings(action="ignore"):
            row = next(rows, None)
        if row is None:
            return
        yield row


def _check_row_sizes(path: str) -> None:
    """openpyxl holds a row or a shared string whole, and a tiny zip can unpack to a huge one."""
    with storage.open_file(path) as file, damage_in(path, "the workbook"):
        archive = zipfile.ZipFile(file)
        for entry in archive.infolist():
            if entry.file_size > limits.XLSX_ROW_BYTES and _PARSED_PARTS.fullmatch(entry.filename):
                with archive.open(entry) as part:
                    size = 0
                    while chunk := part.read(1 << 20):
                        size = 0 if _ROW_OR_STRING.search(chunk) else size + len(chunk)
                        if size > limits.XLSX_ROW_BYTES:
                            raise DataError(
                                f"{path}: a row or a cell, in {entry.filename}, is over the limit "
                                f"of {limits.XLSX_ROW_BYTES // limits.MB} MB. Shorten or remove it."
                            )


def _formulas_in(path: str) -> tuple[bool, bool]:
    """Whether the workbook has formulas, and whether it marks their results as out of date."""
    with storage.open_file(path) as file, zipfile.ZipFile(file) as archive:

        def holds(folder: str, pattern: re.Pattern[bytes]) -> bool:
            for name in archive.namelist():
                if name.startswith(folder) and name.endswith(".xml"):
                    with archive.open(name) as part:
                        tail = b""
                        while chunk := part.read(1 << 20):
                            if pattern.search(tail + chunk):
                                return True
                            tail = chunk[-64:]
            return False

        stale = re.compile(rb'fullCalcOnLoad="(1|true)"')
        return holds("xl/worksheets/", _FORMULA), holds("xl/workbook", stale)


@contextlib.contextmanager
def _open(path: str, results: bool = True) -> Iterator[Any]:
    with storage.open_file(path) as file, damage_in(path, "the workbook"):
        _check_is_workbook(path, file)
        with warnings.catch_warnings(action="ignore"):  # About styles and other decoration.
            book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
        with contextlib.closing(book):
            yield book


def _check_is_workbook(path: str, file: BinaryIO) -> None:
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
    if not any(name.startswith("xl/") and name.endswith(".xml") for name in names) or (
        "xl/workbook.bin" in names
    ):
        raise UsageError(
            f"{path}: this is a zip file, but not an xlsx workbook. "
            "Unpack it, or save the table as .xlsx or CSV."
        )
