"""Turns whole rows of UTF-8 text into columns: by Arrow if they are regular, else one by one."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from shardmill.sources.tables.formats.csv.cutting import end_of_rows
from shardmill.sources.tables.formats.csv.dialect import Dialect
from shardmill.sources.tables.formats.csv.syntax import (
    MAX_ROW_BYTES,
    TextRow,
    line_ends,
    syntax_of,
)
from shardmill.sources.tables.formats.header import trim
from shardmill.sources.tables.rows import BadRow, Column, Rows

_PADDING = " \t\r\n\xa0\u3000\ufeff\x1a"
_SMALLEST_PART = 1 << 15
_TOTALS = ("total", "totals", "grand total")

TEXT_KEPT = 2**16  # Of a bad row.

Parsed = tuple[list[pa.Array], NDArray[np.int64], list[BadRow]]


def parse(path: str, data: bytes, line: int, dialect: Dialect) -> Rows:
    arrays, lines, bad = _parse_parts(data, line, dialect)
    header, warnings = dialect.header, []
    dropped = _rows_equal_to(arrays, [""] * len(arrays), len(lines))
    # In a single column, the header's word may just as well be a value.
    if len(header.cells) > 1:
        repeats = _rows_equal_to(arrays, header.cells, len(lines))
        if len(repeats):
            warnings.append(f"{path}: passed over rows that repeat the header.")
        dropped = np.union1d(dropped, repeats)
    if len(dropped):
        kept = np.delete(np.arange(len(lines)), dropped)
        arrays, lines = [array.take(kept) for array in arrays], lines[kept]
    if b'"' in data and (swallowing := _line_that_swallows_rows(arrays, lines, dialect)):
        warnings.append(
            f"{path}, line {swallowing}: a quoted cell holds lines that look like rows. "
            "If they are, its opening quote is a stray one."
        )
    if len(arrays) > 1 and len(lines) and trim(arrays[0][-1].as_py() or "").lower() in _TOTALS:
        warnings.append(
            f"{path}, line {lines[-1]}: this looks like a row of totals, and is kept as a record."
        )
    columns = {
        name: Column(array, is_untyped=True, delimiter=dialect.delimiter)
        for index, (name, array) in enumerate(zip(header.names, arrays, strict=True))
        if not header.is_unnamed(index) or _has_text(array)
    }
    return Rows(columns, lines, bad, warnings)


def too_large(line: int) -> BadRow:
    limit = f"{MAX_ROW_BYTES >> 20} MB"
    return BadRow(line, "too_large", f"The row is over the limit of {limit} for a row or a cell.")


def _parse_parts(data: bytes, line: int, dialect: Dialect) -> Parsed:
    """Halves the text around irregular rows, so that only their neighbours take the slow way."""
    if parsed := parse_regular(data, line, dialect):
        return parsed
    syntax = syntax_of(dialect.delimiter)
    cut = end_of_rows(data[: len(data) // 2], syntax) if len(data) > _SMALLEST_PART else 0
    if cut <= len(data) // 4:
        return parse_each(data, line, dialect)
    first = _parse_parts(data[:cut], line, dialect)
    second = _parse_parts(data[cut:], line + len(line_ends(data[:cut])), dialect)
    arrays = [pa.concat_arrays(pair) for pair in zip(first[0], second[0], strict=True)]
    return arrays, np.concatenate([first[1], second[1]]), first[2] + second[2]


def parse_regular(data: bytes, line: int, dialect: Dialect) -> Parsed | None:
    """None unless the rows are so regular that Arrow's reading and ours agree."""
    quotes = syntax_of(dialect.delimiter).strict_quotes(data)
    if quotes is None or len(quotes) % 2 or not 0 < len(data) <= MAX_ROW_BYTES:
        return None
    if data.startswith(b"\xef\xbb\xbf"):  # Arrow would drop it.
        return None
    names = [str(index) for index in range(dialect.width)]
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=dialect.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                check_utf8=not data.isascii(),
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    arrays = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    named = len(dialect.header.names)
    if any(map(_has_text, arrays[named:])):
        return None
    arrays = arrays[:named] + [pa.nulls(len(table), pa.string())] * (named - len(arrays))
    offsets = np.arange(len(table), dtype=np.int64)
    if len(quotes):
        last_lines = np.flatnonzero(np.searchsorted(quotes, line_ends(data)) % 2 == 0)
        offsets[1:] = last_lines[: len(table) - 1] + 1
    return arrays, line + offsets, []


def parse_each(data: bytes, line: int, dialect: Dialect) -> Parsed:
    named = len(dialect.header.names)
    rows, lines, bad = [], [], []
    for record in syntax_of(dialect.delimiter).records(data, line):
        if fault := _fault(record, dialect):
            if not _is_blank_or_header(record, dialect):
                bad.append(fault._replace(text=record.text[:TEXT_KEPT].decode(errors="replace")))
        elif cells := record.cells:
            rows.append(cells if len(cells) == named else (cells + [b""] * named)[:named])
            lines.append(record.line)
    columns = zip(*rows, strict=True) if rows else [()] * named
    arrays = [pa.array([cell or None for cell in cells], pa.string()) for cells in columns]
    return arrays, np.array(lines, np.int64), bad


def _fault(record: TextRow, dialect: Dialect) -> BadRow | None:
    line, text, _, cells = record
    if len(text) > MAX_ROW_BYTES:
        return too_large(line)
    if cells is None:
        return BadRow(line, "unclosed_quote", "A quote isn't closed at the end of its cell.")
    if not dialect.fits(cells):
        count, named = len(cells), len(dialect.header.names)
        message = f"The row has {count} cell{'s' * (count != 1)}, and the table has {named}."
        if more := len(text.splitlines()) - 1:
            message += f" A quote in it runs on to line {line + more}."
        return BadRow(line, "wrong_cell_count", message)
    try:
        text.decode()
    except UnicodeDecodeError:
        message = "The row has bytes that aren't text in the file's encoding. See --encoding."
        return BadRow(line, "undecodable", message)
    return None


def _is_blank_or_header(record: TextRow, dialect: Dialect) -> bool:
    if record.cells is None:
        return False
    cells = [trim(cell.decode("utf-8", "replace")) for cell in record.cells]
    return not any(cells) or tuple(cells) == dialect.header.cells


def _has_text(array: pa.Array) -> bool:
    return bool(pc.any(pc.not_equal(pc.utf8_trim(array, _PADDING), "")).as_py())


def _rows_equal_to(
    arrays: Sequence[pa.Array], cells: Sequence[str], count: int
) -> NDArray[np.intp]:
    """Narrows down column by column, so clean rows cost a look at the first alone."""
    rows = np.arange(count)
    for array, cell in zip(arrays, cells, strict=True):
        if not len(rows):
            break
        texts = pc.utf8_trim(array if len(rows) == count else array.take(rows), _PADDING)
        is_equal = pc.equal(texts, cell)
        if cell and array is arrays[0]:  # A byte order mark in mid-file hides the first quote.
            is_equal = pc.or_(is_equal, pc.equal(texts, f'"{cell}"'))
        rows = rows[is_equal.fill_null(not cell).to_numpy(zero_copy_only=False)]
    return rows


def _line_that_swallows_rows(
    arrays: Sequence[pa.Array], lines: NDArray[np.int64], dialect: Dialect
) -> int | None:
    """A stray opening quote that a later `5"` happens to close is sound CSV, but suspect."""
    if len(arrays) < 2:
        return None
    rows = np.flatnonzero(np.diff(lines, append=lines[-1:] + 2) > 1)  # The last may be long too.
    for index, array in enumerate(arrays):
        cells = array.take(rows)
        enough = pc.greater_equal(pc.count_substring(cells, dialect.delimiter), dialect.width - 1)
        for row in pc.indices_nonzero(enough).to_pylist():
            found = [text.count(dialect.delimiter) for text in cells[row].as_py().splitlines()]
            whole = [dialect.width - 1] * (len(found) - 2)
            is_telling = len(found) > 2 or dialect.width > 2
            if is_telling and found == [dialect.width - 1 - index, *whole, index]:
                return int(lines[rows[row]])
    return None
