"""A card for each feature: a chart, and its figures with a column for each split."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from shardmill.messages import byte_size
from shardmill.validation.figures import FeatureFigures, ImageFigures, Splits
from shardmill.validation.report import charts
from shardmill.validation.report.charts import BySplit, Chart
from shardmill.validation.report.wording import number, percent, spread

_FEW_VALUES = 8  # So few numbers are categories, which a histogram would blur.
_TITLES = {
    "lengths": "list length",
    "steps": "steps",
    "distinct": "distinct",
    "min": "min",
    "median": "median",
    "max": "max",
    "mean": "mean",
    "std": "std",
    "zeros": "zeros",
    "nan": "NaN",
    "infinite": "infinite",
    "bytes": "size",
}
# A line is left out when it says only this.
_UNREMARKABLE = {"lengths": "1", "zeros": "0", "nan": "0", "infinite": "0"}
_OF_PRESENCE = ("present", _TITLES["lengths"], _TITLES["steps"])


class Line(NamedTuple):
    title: str
    cells: list[str]


@dataclass(frozen=True)
class Card:
    name: str
    types: str
    histogram: Chart | None
    top: Chart | None
    chart_is_estimated: bool
    lines: list[Line]
    images: list[ImageFigures | None]  # By split.
    sizes_are_estimated: bool
    constant: str | None = None  # Its only value. It then has lines only if records differ in size.


def feature_cards(splits: Splits) -> list[Card]:
    names = sorted({name for split in splits.values() for name in split["features"]})
    return [
        _card(name, [split["features"].get(name) for split in splits.values()]) for name in names
    ]


def _card(name: str, figures: BySplit) -> Card:
    found = [f for f in figures if f]
    images = [f.get("image") if f else None for f in figures]
    types = "image" if any(images) else " or ".join(sorted({f["type"] for f in found}))
    types = "audio" if any("audio" in f for f in found) else types
    if not any(images) and (constant := _only_value(found)) is not None:
        lines = [line for line in figure_lines(figures) if line.title in _OF_PRESENCE]
        is_plain = [set(line.cells) for line in lines] == [{"100%"}]
        return Card(
            name, types, None, None, False, [] if is_plain else lines, images, False, constant
        )
    is_few = all(f.get("distinct", 0) <= _FEW_VALUES for f in found)
    # Of ids and paths, no value is more common than another.
    repeats = any(count > 1 for f in found for _, count in f.get("top", ()))
    top = charts.top_values(figures) if (is_few or repeats) and not any(images) else None
    histogram = None if top and is_few else charts.histogram(figures)
    return Card(
        name,
        types,
        histogram,
        None if histogram else top,
        any(("histogram" if histogram else "top") in f.get("estimated", ()) for f in found),
        list(figure_lines(figures)),
        images,
        any("image.sizes" in f.get("estimated", ()) for f in found),
    )


def _only_value(found: list[FeatureFigures]) -> str | None:
    filled = [f for f in found if f["present"]]
    values = {value for f in filled for value, _ in f.get("top", ())}
    values |= {
        end
        for f in filled
        if not f.get("top")
        for end in (f.get("min"), f.get("max"))
        if end is not None
    }
    varies = any(f.get("distinct") != 1 or f.get("nan") or f.get("infinite") for f in filled)
    if varies or len(values) != 1:
        return None
    (value,) = values
    return f"{value:.7g}" if type(value) is float else str(value)


def figure_lines(figures: BySplit) -> Iterator[Line]:
    shares = (f["present"] / (f["present"] + f["missing"] or 1) if f else 0 for f in figures)
    yield Line("present", [percent(share) for share in shares])
    for key, title in _TITLES.items():
        cells = [_cell(f or {}, key) for f in figures]
        if set(cells) - {"–", _UNREMARKABLE.get(key)}:
            yield Line(title, cells)


def _cell(figures: Mapping[str, Any], key: str) -> str:
    value = figures.get(key)
    if value is None:
        return "–"
    if key == "bytes":
        text = "–".join(dict.fromkeys(byte_size(value[end]) for end in ("min", "max")))
    else:
        text = spread(value) if key in ("lengths", "steps") else number(value)
    return f"≈{text}" if key in figures.get("estimated", ()) else text
