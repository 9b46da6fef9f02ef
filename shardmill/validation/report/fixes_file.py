"""fixes.csv: a row for every record that a finding names."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.records import binary
from shardmill.records.spreadsheet import MAY_CHANGE, to_cell
from shardmill.validation.findings import Finding
from shardmill.validation.flag_order import sorted_lines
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
        for lines in sorted_lines(paths, partial(_lines, code), scratch):
            yield bytes(binary.contents(lines.cast(pa.large_binary())))


def _lines(code: str, flags: pa.Table) -> pa.Array:
    def cells(name: str, spell: Callable[[pa.Array], pa.Array] = _cells) -> pa.Array:
        """Each distinct value is spelled once."""
        column = flags[name].combine_chunks().dictionary_encode()
        return spell(column.dictionary).take(column.indices)

    ids = _cells(flags["id"].combine_chunks())
    scores = cells("score", partial(_spelled, "{:.3f}".format))
    details = cells("detail", partial(_spelled, lambda d: _cell(shortened(d, _LONGEST_DETAIL))))
    row = ids, code, scores, cells("twin_id"), cells("action").fill_null("keep"), cells("value")
    lines = pc.binary_join_element_wise(*row, details, ",", null_handling="replace")
    return pc.binary_join_element_wise(lines, "", "\r\n")


def _spelled(spell: Callable[[Any], str], values: pa.Array) -> pa.Array:
    return pa.array(map(spell, values.to_pylist()), pa.string())


def _cells(texts: pa.Array) -> pa.Array:
    """Only the few that may need it pass through Python."""
    is_odd = pc.match_substring_regex(texts, f"{MAY_CHANGE}|{_NEEDS_QUOTES.pattern}")
    is_odd = is_odd.fill_null(False)
    return pc.replace_with_mask(texts, is_odd, _spelled(_cell, texts.filter(is_odd)))


def _cell(text: str) -> str:
    cell = to_cell(text)
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
