"""The main table as an SVG chart. It has its own background, so it suits light and dark pages."""

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

WIDTH, TOP, ROW = 720, 56, 34
BARS_LEFT, BARS_RIGHT = 300, 630
INK, FAINT, GRID = "#1f2328", "#59636e", "#d1d9e0"
BLUE = "#0969da"


class Bar(NamedTuple):
    what: str
    peer: str
    ratio: float


def svg(speeds: Sequence[Bar], caption: str) -> str:
    """Bars grow from 1× on a log scale, so half as fast is as long as twice as fast."""
    values = [1, *(speed.ratio for speed in speeds)]
    low, high = math.floor(math.log2(min(values))), math.ceil(math.log2(max(values)))

    def x(ratio: float) -> float:
        share = (math.log2(ratio) - low) / max(high - low, 1)
        return round(BARS_LEFT + share * (BARS_RIGHT - BARS_LEFT), 1)

    bottom = TOP + ROW * len(speeds)
    height = bottom + 46
    summary = "; ".join(f"{s.what}: {s.ratio:.2f}× {s.peer}" for s in speeds)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" role="img" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif">',
        f"<title>{escape(summary)}</title>",
        f'<rect x=".5" y=".5" width="{WIDTH - 1}" height="{height - 1}" rx="6" fill="#fff" '
        f'stroke="{GRID}"/>',
        _text(16, 26, "shardmill's speed against a peer, start-up included", size=15, bold=True),
        _text(x(1) - 6, TOP - 8, "← slower", FAINT, 11, "end"),
        _text(x(1) + 6, TOP - 8, "faster →", FAINT, 11),
    ]
    for ratio in (2.0**power for power in range(low, high + 1)):
        parts.append(_line(x(ratio), TOP, bottom, FAINT if ratio == 1 else GRID))
        label = f"{ratio:g}×" if ratio >= 1 else f"1/{1 / ratio:g}×"
        parts.append(_text(x(ratio), bottom + 14, label, FAINT, 11, "middle"))
    for number, speed in enumerate(speeds):
        y = TOP + ROW * number
        left, right = sorted([x(1), x(speed.ratio)])
        parts += [
            _text(16, y + 15, speed.what),
            _text(16, y + 28, f"against {speed.peer}", FAINT, 11),
            f'<rect x="{left}" y="{y + 10}" width="{max(right - left, 1):.1f}" height="14" '
            f'fill="{BLUE}"/>',
            _text(WIDTH - 16, y + 22, f"{speed.ratio:.2f}×", INK, 13, "end", bold=True),
        ]
    return "\n".join([*parts, _text(16, height - 12, caption, FAINT, 11), "</svg>\n"])


def _text(
    x: float,
    y: float,
    words: str,
    color: str = INK,
    size: int = 13,
    anchor: str = "start",
    bold: bool = False,
) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return (
        f'<text x="{x:g}" y="{y}" fill="{color}" font-size="{size}" text-anchor="{anchor}"{weight}>'
        f"{escape(words)}</text>"
    )


def _line(x: float, top: float, bottom: float, color: str) -> str:
    return f'<path d="M{x} {top}V{bottom}" stroke="{color}"/>'
