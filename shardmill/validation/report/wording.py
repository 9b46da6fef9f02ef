"""Phrases that the page and the terminal share."""

import math
from collections import Counter
from collections.abc import Sequence

from shardmill.messages import counted
from shardmill.validation.figures import Spread
from shardmill.validation.findings import Example
from shardmill.validation.report.model import Report


def headline(report: Report) -> str:
    if not report.ok:
        return "Failed"
    return "Passed the quick check" if report.quick else "Passed"


def tally(report: Report) -> str:
    """Such as "1 error and 2 warnings"."""
    counts = Counter(finding.severity for finding in report.findings)
    parts = [counted(counts[kind], kind) for kind in ("error", "warning", "notice") if counts[kind]]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "no findings"


def place(example: Example) -> str:
    record = [] if example.record is None else [f"record {example.record}"]
    offset = [] if example.byte is None else [f"offset {example.byte}"]
    return ", ".join([example.shard, *record, *offset])


def channel_values(values: Sequence[float]) -> str:
    """As a Python list, to paste into training code."""
    return f"[{', '.join(f'{value:.4f}' for value in values)}]"


def number(value: float | None) -> str:
    """Whole numbers in full, and others to four or so digits."""
    if value is None or not math.isfinite(value):
        return "–"
    if isinstance(value, int) or 1000 <= abs(value) < 1e15:
        return f"{round(value):,}"
    return f"{value:.4g}"


def spread(values: Spread) -> str:
    low, high = number(values["min"]), number(values["max"])
    return low if low == high else f"{low}–{high}"


def duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 3600 else (60, "min") if seconds >= 60 else (1, "s")
    return f"{seconds / size:,.1f} {unit}"


def percent(share: float) -> str:
    """Never rounds some to none, or most to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since paths and names often differ only at one end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
