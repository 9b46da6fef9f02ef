"""The rows of the tables of boxes and mask ids, for the page and the terminal."""

from collections import Counter
from typing import NamedTuple

from shardmill.validation.figures import BoxClassFigures, Splits
from shardmill.validation.report.charts import Bar, Chart, ChartRow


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
