"""fixes.csv: a row for every record that a finding names."""

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from shardmill.records.spreadsheet import to_cell
from shardmill.validation.findings import Finding
from shardmill.validation.flag_order import sorted_flags
from shardmill.validation.report.wording import shortened

COLUMNS = ("id", "code", "score", "same_as", "action", "value", "detail")
_LONGEST_DETAIL = 500
# LibreOffice also splits at semicolons and tabs, which could start a formula in mid-cell.
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')


def fixes_csv(findings: Sequence[Finding], scratch: str) -> Iterator[bytes]:
    """The file, a part at a time. Without the BOM, Excel wouldn't read it as UTF-8."""
    yield codecs.BOM_UTF8 + ",".join(COLUMNS).encode() + b"\r\n"
    for code in dict.fromkeys(finding.code for finding in findings):
        paths = [path for finding in findings if finding.code == code for path in finding.flags]
        for flags in sorted_flags(paths, scratch):
            yield _lines(code, flags).encode()


def _lines(code: str, flags: pa.Table) -> str:
    def cells(name: str, spell: Any = _cell, absent: str = "") -> list[str]:
        """Each distinct value is spelled once."""
        column = flags[name].combine_chunks().dictionary_encode(null_encoding="encode")
        spelled = [absent if v is None else spell(v) for v in column.dictionary.to_pylist()]
        return [spelled[index] for index in column.indices.to_numpy().tolist()]

    columns = (
        *(cells("id"), [code] * len(flags), cells("score", "{:.3f}".format), cells("twin_id")),
        *(cells("action", absent="keep"), cells("value")),
        cells("detail", lambda detail: _cell(shortened(detail, _LONGEST_DETAIL))),
    )
    return "".join(",".join(row) + "\r\n" for row in zip(*columns, strict=True))


def _cell(text: str) -> str:
    cell = to_cell(text)
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
