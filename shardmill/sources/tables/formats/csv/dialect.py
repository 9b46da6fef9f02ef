"""A delimited file's delimiter and header, from its first rows.

Library sniffers misread titles, comments and ragged rows, and never say that a file is ambiguous.
"""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from shardmill import limits
from shardmill.config.tables import TableSettings
from shardmill.errors import UsageError
from shardmill.sources.tables.formats.csv.syntax import MAX_ROW_BYTES, TextRow, syntax_of
from shardmill.sources.tables.formats.header import (
    SAMPLE_ROWS,
    Header,
    find_header,
    is_comment,
    trim,
)
from shardmill.storage.text import count_line_ends

_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(rb'"?sep=([^\r\n])"?[,;\t ]*(?:\r\n?|\n|\Z)', re.IGNORECASE)
_SEPARATING_COMMA = re.compile(rb"(?<!\d),(?! )|,(?![ \d])")  # Not a decimal mark, nor prose.
_DECIMAL = re.compile(rb"\s*[-+]?[\d.]+,\d+\s*")
_OTHER_FORMATS = (
    (rb"%PDF-", "a PDF file. Export the table as CSV"),
    (rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|\x1f\x8b", "compressed. Unpack it"),
    (rb"(?s).{257}ustar[ \0]{1,2}[\x000]", "a tar archive. Unpack it"),
    (
        rb"(?i)\s*<(!doctype|html|head|body|table|meta|\?xml)[\s>]",
        "an HTML or XML page. Download the raw file, or save the table as CSV",
    ),
    # Only in UTF-16 or UTF-32 does JSON get this far.
    (rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', "JSON. Rename it to .json or .jsonl"),
)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: Header
    width: int  # The cells in a usual row, which trailing delimiters set apart from the header's.

    def fits(self, cells: list[bytes]) -> bool:
        """Empty cells at the end may come and go only as they do throughout the file."""
        named = len(self.header.names)
        return len(cells) in (named, self.width) and not b"".join(cells[named:]).strip()


def refuse_other_formats(path: str, head: bytes) -> None:
    for signature, what in _OTHER_FORMATS:
        if re.match(signature, head):
            raise UsageError(f"{path}: this isn't delimited text, but {what}.")


def detect_dialect(
    path: str, source: Iterator[bytes], settings: TableSettings
) -> tuple[Dialect, int]:
    """The dialect of UTF-8 text, and the first line after its header."""
    count = SAMPLE_ROWS + (settings.header if isinstance(settings.header, int) else 0)
    text, line = _sample(source, count), 1
    refuse_other_formats(path, text[:1024])
    delimiter = settings.delimiter
    if (stated := _SEP_LINE.match(text)) and settings.header != 1:
        delimiter, text, line = delimiter or stated[1].decode("latin-1"), text[stated.end() :], 2
    if delimiter and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise UsageError(
            f"{path}: {delimiter!r} can't be a delimiter. --delimiter takes one ASCII character."
        )
    delimiter = delimiter or _choose_delimiter(path, text, line, count, settings)
    records = _records(text, line, delimiter, count)
    # One stray row of many cells is only a rejection.
    limits.check_columns(statistics.median_low([len(r.cells or ()) for r in records] or [0]))
    rows = [(record.line, _texts(record, delimiter)) for record in records]
    header = find_header(path, rows, settings.header)
    limits.check_columns(len(header.names))
    if header.cells:
        line = _check_header(path, records[header.start - 1])
    body = [cells for _, cells in rows[header.start :]]
    if not settings.delimiter:
        _check_delimited(path, header, body)
    return Dialect(delimiter, header, _usual_width(header, body)), line


def _sample(source: Iterator[bytes], lines: int) -> bytes:
    text = b""
    for chunk in source:
        text += chunk
        if len(text) > MAX_ROW_BYTES or (len(text) > 1 << 16 and count_line_ends(text) > 4 * lines):
            return text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1] or text
    return text


def _records(text: bytes, line: int, delimiter: str, count: int) -> list[TextRow]:
    """The first rows that aren't blank, and fewer of them where they are very wide."""
    blank, cells = f"{delimiter} \t".encode(), 0
    records: list[TextRow] = []
    for record in syntax_of(delimiter).records(text, line):
        if records and len(record.text) > MAX_ROW_BYTES:
            break
        if record.text.strip(blank):
            records.append(record)
            cells += len(record.cells or ())
        if len(records) == count or (cells > 100_000 and len(records) > count - SAMPLE_ROWS + 20):
            break
    return records


def _texts(record: TextRow, delimiter: str = ",") -> list[str]:
    cells = record.cells or record.text.split(delimiter.encode())
    return [cell.decode("utf-8", "replace") for cell in cells]


def _choose_delimiter(path: str, text: bytes, line: int, count: int, given: TableSettings) -> str:
    usual = "\t" if path.lower().removesuffix(".gz").endswith((".tsv", ".tab")) else ","
    samples = {}
    for delimiter in _DELIMITERS:
        if delimiter.encode() in text:
            records = _records(text, line, delimiter, count)
            if isinstance(given.header, int):
                records = [record for record in records if record.line >= given.header]
            samples[delimiter] = records
    scores = {mark: _score(records, given.header is None) for mark, records in samples.items()}
    if scores.get(",") and _are_decimal_commas(path, samples[","], given):
        del scores[","]
    top = max(scores.values(), default=0)
    if not top:  # One column, in which a decimal comma splits nothing.
        return ";" if given.decimal == "," and usual == "," else usual
    best = [mark for mark, score in scores.items() if score == top]
    if "\t" in best and not re.search(rb"[,;|]\t|\t[,;|]", text):  # Unless tabs are the padding.
        return "\t"
    best = [mark for mark in best if mark != "\t"] or best
    if "," in best and len(best) > 1 and not _SEPARATING_COMMA.search(text):
        best.remove(",")
    if len(best) > 1:
        raise UsageError(
            f"{path}, line {samples[best[0]][0].line}: {' and '.join(map(repr, best))} divide the "
            "rows equally well. Name the right one with --delimiter."
        )
    return best[0]


def _are_decimal_commas(path: str, records: list[TextRow], given: TableSettings) -> bool:
    """Whether the file is one name above numbers like `1,5`."""
    first, *rest = records
    numbers = [record for record in rest if b"," in record.text]
    if b"," in first.text or not all(_DECIMAL.fullmatch(record.text) for record in numbers):
        return False
    if given.decimal is None and given.header is None:
        raise UsageError(
            f"{path}, line {numbers[0].line}: the comma may be a decimal mark or a delimiter. "
            "Pass --decimal , or --delimiter ,."
        )
    return given.decimal == ","


def _score(records: list[TextRow], may_have_title: bool) -> float:
    """The share of rows that the delimiter divides alike, with a bonus for the first."""
    rows = [record for record in records if not is_comment(_texts(record)[:1])] or records
    widths = [len(record.cells or ()) for record in rows]
    divided = [width for width in widths if width > 1]
    if not divided:
        return 0
    usual = statistics.mode(divided)
    if len(divided) == 1 and len(rows) > 1:  # Perhaps just a title with a comma in it.
        return 0.1 * (widths[0] > 1)
    if widths[0] <= 1:  # A title, or the header of a single column with the odd comma in it.
        table = widths[widths.index(divided[0]) :]
        is_table = len(divided) > max(1, 0.75 * len(table)) and 2 * len(table) > min(len(rows), 6)
        if not (may_have_title and is_table and 2 * table.count(usual) > len(table)):
            return 0
    # A table's first row has names, where a list or a decimal comma divides only the values.
    first = _texts(rows[widths.index(divided[0])])
    has_names = not any(re.match(r"\s*\d", cell) for cell in first[1:])
    return widths.count(usual) / len(widths) + (widths[0] > 1) + has_names / 2


def _check_header(path: str, record: TextRow) -> int:
    """The line after the header, if the header is sound."""
    place = f"{path}, line {record.line}"
    if len(record.text) > MAX_ROW_BYTES:
        raise UsageError(f"{place}: the header is over the limit of {MAX_ROW_BYTES >> 20} MB.")
    if record.cells is None:
        raise UsageError(
            f"{place}: a quote in the header isn't closed at the end of its cell. Mend it, or "
            "pass --delimiter or --header N."
        )
    try:
        record.text.decode()
    except UnicodeDecodeError:
        raise UsageError(f"{place}: the header can't be decoded. Pass --encoding.") from None
    return record.line + len((record.text + b".").splitlines())


def _check_delimited(path: str, header: Header, body: list[list[str]]) -> None:
    """One column of `1 2 3` or `1:2:3` under `a b c` has a delimiter that we don't look for."""
    if len(header.cells) != 1 or not body:
        return
    for mark in " :~^\x01\x1f":
        names, *rows = (cells[0].strip().split(mark) for cells in (header.cells, *body))
        if len(names) > 1 and all(len(row) == len(names) for row in rows):
            columns = zip(*rows, strict=True)
            if any(all(re.fullmatch(r"-?[\d.]+", cell) for cell in cells) for cells in columns):
                raise UsageError(
                    f"{path}: the columns seem to be divided by {mark!r}. Pass --delimiter "
                    f"{mark!r}, or --delimiter ',' if there is only one."
                )


def _usual_width(header: Header, body: list[list[str]]) -> int:
    named = len(header.names)
    width = statistics.mode(map(len, body)) if body else named
    usual = [cells for cells in body if len(cells) == width]
    spare = [*header.cells[width:], *(cell for cells in usual for cell in cells[named:])]
    return named if any(map(trim, spare)) else width
