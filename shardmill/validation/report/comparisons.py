"""A chart for each drifted feature, with the baseline's and the new shares side by side."""

import bisect
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal

from shardmill.validation.figures import FeatureFigures, Histogram, SplitFigures
from shardmill.validation.findings import Change
from shardmill.validation.report.cards import Line, figure_lines
from shardmill.validation.report.charts import Bar, Chart, ChartRow
from shardmill.validation.report.wording import channel_values, number, spread

_MOST_ROWS = 14
_LEAST_ROWS = 5  # With fewer, bins that grow tenfold would blur a shift, so they are of one width.
_SHOWN = ("list length", "min", "median", "max", "mean")

_Sides = Sequence[FeatureFigures | None]  # The baseline's figures, and the new ones.


@dataclass(frozen=True)
class Comparison:
    change: Change
    chart: Chart
    is_estimated: bool
    lines: list[Line]


def comparison(change: Change) -> Comparison:
    splits = change.baseline, change.new
    sides = [split["features"].get(change.feature) for split in splits]
    counts, is_estimated = _counts(splits, sides)
    present = [
        min(side["present"] / split["records"], 1) if side else 0
        for side, split in zip(sides, splits, strict=True)
    ]
    totals = [sum(each[at] or 0 for each in counts.values()) for at in range(2)]
    rows = [
        ChartRow(label, list(map(_bar, each, totals, present)))
        for label, each in counts.items()
        if any(each)
    ]
    if min(present) < 1:
        rows.append(ChartRow("(missing)", [Bar(0, 1 - share) for share in present]))
    lines = [
        Line("records", [number(split["records"]) for split in splits]),
        *(line for line in figure_lines(sides) if line.title in _SHOWN),
        *_image_lines(sides),
    ]
    return Comparison(change, Chart(rows), is_estimated, lines)


def _bar(count: int | None, total: int, present: float) -> Bar:
    return Bar(count, present * count / total if count else 0)


def _counts(
    splits: Sequence[SplitFigures], sides: _Sides
) -> tuple[Mapping[str, Sequence[int | None]], bool]:
    """Each row's count on both sides, and whether any is an estimate."""
    found = [side for side in sides if side and side["present"]]
    totals = [side.get("values", 0) if side else 0 for side in sides]
    if all("classes" in split for split in splits):
        classes = [split["classes"] for split in splits]
        return _categories(classes, [sum(each.values()) for each in classes]), False
    if any("image" in side for side in found):
        images = [side.get("image") if side else None for side in sides]
        sizes = [dict(image["sizes"]) if image else {} for image in images]
        return _categories(sizes, [image["count"] if image else 0 for image in images]), False
    is_few = all("top" in side and side.get("distinct", 0) <= _MOST_ROWS for side in found)
    if not is_few and all("quantiles" in side or side.get("nan") for side in found):
        return _ranges(sides)
    tops = [dict(side.get("top", ())) if side else {} for side in sides]
    return _categories(tops, totals), any("top" in side.get("estimated", ()) for side in found)


def _categories(
    tops: Sequence[Mapping[Any, int]], totals: Sequence[int]
) -> dict[str, list[int | None]]:
    """By the larger of its shares, so that a small day's values aren't crowded out."""
    sides = list(zip(tops, totals, strict=True))
    values = sorted(
        {value: None for top in tops for value in top},
        key=lambda value: -max(top.get(value, 0) / (total or 1) for top, total in sides),
    )[:_MOST_ROWS]
    if not any(isinstance(value, str) for value in values):
        values.sort()
    # A value that a list leaves out may still be there, unless the list is whole.
    unlisted = [0 if sum(top.values()) >= total else None for top, total in sides]
    rows = {
        str(value): [top.get(value, other) for top, other in zip(tops, unlisted, strict=True)]
        for value in values
    }
    rest = (max(total - sum(top.get(value, 0) for value in values), 0) for top, total in sides)
    return rows | {"(other values)": list(rest)}


def _ranges(sides: _Sides) -> tuple[dict[str, list[int]], bool]:
    measured = [side for side in sides if side and "quantiles" in side]
    edges, are_round = _edges(measured) if measured else ([], True)
    below = [[_below(side, edge) for edge in edges] for side in sides]
    rows = [
        (low, f"{_edge(low)} to {_edge(high)}", [each[at + 1] - each[at] for each in below])
        for at, (low, high) in enumerate(pairwise(edges))
    ]

    def counts(key: Literal["zeros", "nan", "infinite"]) -> list[int]:
        return [side.get(key, 0) if side else 0 for side in sides]

    rows = sorted([(0, "0", counts("zeros")), *rows], key=lambda row: row[0])
    found = {label: each for _, label, each in rows}
    is_exact = are_round and all("magnitudes" in side for side in measured)
    return found | {"NaN": counts("nan"), "infinite": counts("infinite")}, not is_exact


def _edges(sides: Sequence[FeatureFigures]) -> tuple[list[float], bool]:
    """Round numbers that grow by steps, so that 5 and 5 million both show. Or else even ones."""
    values = [value for side in sides for value in side["quantiles"]]
    bins = (bounds for side in sides for *bounds, _ in side.get("magnitudes", ()))
    ends = [end for bounds in bins for end in bounds]
    low, high = min(values), max(values)
    if len(set(ends)) <= _LEAST_ROWS and 1e-9 * abs(high) + 1e-300 < high - low < 1e300:
        width = max(_rounded([(high - low) / _MOST_ROWS], (1, 2, 5)))
        if all(side["type"] == "int64" for side in sides):
            width = max(width, 1)
        steps = range(math.floor(low / width), math.floor(high / width) + 2)
        return [step * width for step in steps], False
    older = [v for side in sides if "magnitudes" not in side for v in side["quantiles"]]
    edges = {*ends, *_rounded(older, (1, 2, 5))}
    if len(edges) > _MOST_ROWS + 1:
        edges = set(_rounded(edges, (1,), keep=True))
    return sorted(edges | {0}), True


def _rounded(values: Iterable[float], digits: Sequence[int], keep: bool = False) -> Iterator[float]:
    """The round numbers on both sides of each value. With `keep`, a round value needs none."""
    for value in filter(None, values):
        power = math.floor(math.log10(abs(value)))
        near = (float(f"{digit}e{power + step}") for step in (-1, 0, 1) for digit in digits)
        steps = sorted(math.copysign(each, value) for each in near if math.isfinite(each))
        at = bisect.bisect_right(steps, value)
        yield from [value] if keep and value in steps else steps[max(at - 1, 0) : at + 1]


def _below(side: FeatureFigures | None, edge: float) -> int:
    """How many values other than 0 are under `edge`: between two known counts, an estimate."""
    if not side or "quantiles" not in side:
        return 0
    zeros, deciles = side.get("zeros", 0), side["quantiles"]
    total = side.get("values", 0) - side.get("nan", 0) - side.get("infinite", 0)
    bins = side.get("magnitudes", ())
    if bins and not any(low < edge < high for low, high, _ in bins):
        return sum(count for _, high, count in bins if high <= edge)
    if edge > deciles[-1]:
        return max(total - zeros, 0)
    histogram = side.get("histogram") or Histogram(edges=[], counts=[])
    known = [
        *((value, total * at / 10) for at, value in enumerate(deciles)),
        *zip(histogram["edges"][1:-1], accumulate(histogram["counts"]), strict=False),
        *([(0, zeros)] if deciles[0] == 0 else []),
    ]
    points = sorted(point for point in known if deciles[0] <= point[0] <= deciles[-1])
    counts = list(accumulate((count for _, count in points), max))
    at = bisect.bisect_left([value for value, _ in points], edge)
    if not 0 < at < len(points):
        return 0
    part = (edge - points[at - 1][0]) / (points[at][0] - points[at - 1][0])
    count = counts[at - 1] + part * (counts[at] - counts[at - 1])
    return max(round(count) - zeros * (edge > 0), 0)


def _edge(value: float) -> str:
    for size, letter in ((1e15, ""), (1e12, "T"), (1e9, "B"), (1e6, "M")):
        if abs(value) >= size:
            return f"{value / size:.12g}{letter}" if letter else f"{value:.12g}"
    return f"{value:,.12g}"


def _image_lines(sides: _Sides) -> Iterator[Line]:
    images = [side["image"] for side in sides if side and "image" in side]
    if len(images) == len(sides):
        yield Line("height", [spread(image["height"]) for image in images])
        yield Line("width", [spread(image["width"]) for image in images])
        yield Line("channel means", [channel_values(image["mean"]) for image in images])
