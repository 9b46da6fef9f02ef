"""The numbers behind the charts and tables. Splits differ in size, so each is drawn as shares."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from shardmill.validation.figures import BoxClassFigures, FeatureFigures, Splits
from shardmill.validation.report.wording import number, spread

_MOST_TOP_VALUES = 8

# A feature's figures in each split, with None where a split lacks it.
BySplit = Sequence[FeatureFigures | None]


class Bar(NamedTuple):
    number: int | None  # None where it isn't known.
    share: float


class ChartRow(NamedTuple):
    label: str
    bars: list[Bar]  # One for each split.


@dataclass(frozen=True)
class Chart:
    rows: list[ChartRow]
    ticks: tuple[str, ...] = ()  # The two ends of a histogram's axis.

    @property
    def peak(self) -> float:
        return max((bar.share for row in self.rows for bar in row.bars), default=0) or 1


def class_balance(splits: Splits) -> Chart:
    """The largest class first."""
    counts = [split.get("classes", {}) for split in splits.values()]
    totals = [sum(classes.values()) for classes in counts]
    together: Counter[str] = Counter()
    for classes in counts:
        together.update(classes)
    return Chart(
        [
            ChartRow(name, _bars((classes.get(name, 0) for classes in counts), totals))
            for name, _ in together.most_common()
        ]
    )


def histogram(figures: BySplit) -> Chart | None:
    found = [f.get("histogram") if f else None for f in figures]
    edges = next((each["edges"] for each in found if each and each["counts"]), None)
    if not edges:
        return None
    counts = [each["counts"] if each else [0] * (len(edges) - 1) for each in found]
    totals = [sum(each) for each in counts]
    rows = [
        ChartRow(f"{number(low)} to {number(high)}", _bars(in_bin, totals))
        for low, high, *in_bin in zip(edges, edges[1:], *counts, strict=False)
    ]
    return Chart(rows, (number(edges[0]), number(edges[-1])))


def source_sides(splits: Splits) -> Chart | None:
    """The source images' shorter sides. Each split has its own run of the same edges."""
    found = [
        split["source_sizes"]["shorter_side"] if "source_sizes" in split else None
        for split in splits.values()
    ]
    edges = sorted({edge for each in found if each for edge in each["edges"]})
    counts = [
        dict(zip(each["edges"], each["counts"], strict=False)) if each else {} for each in found
    ]
    totals = [sum(each.values()) for each in counts]
    rows = [
        ChartRow(
            spread({"min": low, "max": high - 1, "mean": low}),
            _bars((each.get(low, 0) for each in counts), totals),
        )
        for low, high in pairwise(edges)
    ]
    return Chart(rows) if rows else None


def top_values(figures: BySplit) -> Chart | None:
    tops = [dict(f.get("top", ())) if f else {} for f in figures]
    totals = [f.get("values", f["present"]) if f else 0 for f in figures]
    # A value that a split's list leaves out may still be in that split, unless the list is whole.
    unlisted = [0 if sum(t.values()) >= n else None for t, n in zip(tops, totals, strict=True)]
    together: Counter[Any] = Counter()
    for top in tops:
        together.update(top)
    values = [value for value, _ in together.most_common(_MOST_TOP_VALUES)]
    if all(isinstance(value, int | float) for value in values):
        values.sort()
    rows = []
    for value in values:
        counts = (top.get(value, other) for top, other in zip(tops, unlisted, strict=True))
        rows.append(
            ChartRow(f"{value:.7g}" if type(value) is float else str(value), _bars(counts, totals))
        )
    return Chart(rows) if rows else None


def _bars(counts: Iterable[int | None], totals: Sequence[int]) -> list[Bar]:
    return [
        Bar(n, n / total if n and total else 0) for n, total in zip(counts, totals, strict=True)
    ]


class BoxSizes(NamedTuple):
    """One class's sound boxes, in all splits together."""

    name: str
    by_area: list[int]  # Small, medium and large.
    mean: tuple[float, ...]  # Width and height, as shares of the image. Empty if none is sound.


class MaskId(NamedTuple):
    id: int
    label: str
    records: int
    bars: list[Bar]  # Its pixels in each split.


def box_balance(splits: Splits) -> Chart:
    """The class with the most boxes first."""
    found = [split.get("boxes") for split in splits.values()]
    together: Counter[str] = Counter()
    for boxes in filter(None, found):
        together.update({name: each["count"] for name, each in boxes["classes"].items()})
    rows = []
    for name, _ in together.most_common():
        counts = (b["classes"][name]["count"] if b and name in b["classes"] else 0 for b in found)
        bars = [Bar(n, n / b["count"] if b else 0) for n, b in zip(counts, found, strict=True)]
        rows.append(ChartRow(name, bars))
    return Chart(rows)


def box_sizes(splits: Splits) -> list[BoxSizes]:
    by_class = [split["boxes"]["classes"] for split in splits.values() if "boxes" in split]
    return [
        _sizes(row.label, [classes[row.label] for classes in by_class if row.label in classes])
        for row in box_balance(splits).rows
    ]


def _sizes(name: str, found: list[BoxClassFigures]) -> BoxSizes:
    areas = [(each["small"], each["medium"], each["large"]) for each in found]
    sized = [(each, sum(n)) for each, n in zip(found, areas, strict=True) if sum(n)]
    total = sum(n for _, n in sized)
    width = sum(each["width"]["mean"] * n / total for each, n in sized)
    height = sum(each["height"]["mean"] * n / total for each, n in sized)
    return BoxSizes(name, [sum(n) for n in zip(*areas, strict=True)], (width, height) * bool(total))


def mask_ids(splits: Splits) -> list[MaskId]:
    found = [split["masks"]["ids"] if "masks" in split else {} for split in splits.values()]
    totals = [sum(each["pixels"] for each in ids.values()) or 1 for ids in found]
    rows = []
    for key in sorted({key for ids in found for key in ids}, key=int):
        present = [ids[key] for ids in found if key in ids]
        pixels = (ids[key]["pixels"] if key in ids else 0 for ids in found)
        bars = [Bar(n, n / total) for n, total in zip(pixels, totals, strict=True)]
        label = f"{key} {present[0].get('name', '')}".strip()
        rows.append(MaskId(int(key), label, sum(each["records"] for each in present), bars))
    return rows
