"""Writing results into docs/benchmarks.md, where each case has one table row."""

import re
from collections.abc import Mapping

from benchmarks import report
from benchmarks.chart import Bar
from benchmarks.report import Result

_SPEED_ROW = re.compile(r"^\| `[\w-]+` \| ([^|]+) \| ([^|]+) \| ([\d.]+)× \|", re.MULTILINE)


def refreshed(page: str, results: Mapping[str, Result], hardware: str) -> str:
    """The page with these cases' rows replaced. Other cases keep theirs."""
    for case, result in results.items():
        page = _replace_line(page, f"| `{case}` |", report.row(case, result))
        if result.details:
            page = _replace_table(page, result.details)
    return _replace_line(page, "Measured on ", f"Measured on {hardware}")


def bars(page: str) -> list[Bar]:
    """The chart is drawn from the page's table, so that the two can't disagree."""
    return [Bar(job, peer, float(ratio)) for job, peer, ratio in _SPEED_ROW.findall(page)]


def _replace_table(page: str, table: str) -> str:
    """It is known by its first two headings."""
    start = re.escape("|".join(table.split("|")[:3]))
    return re.sub(rf"^{start}.*(\n\|.*)*", lambda _: table, page, flags=re.MULTILINE)


def _replace_line(page: str, start: str, line: str) -> str:
    page, count = re.subn(f"^{re.escape(start)}.*", lambda _: line, page, flags=re.MULTILINE)
    if count != 1:
        raise SystemExit(f"The page has {count} lines that start with {start!r}, and needs one.")
    return page
