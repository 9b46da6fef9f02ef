"""Which class each colour of a mask stands for."""

from collections.abc import Mapping
from dataclasses import dataclass

Color = tuple[int, int, int]

MAX_MASK_ID = 65_535  # The most that a PNG holds.


@dataclass(frozen=True)
class ColorMap:
    ids: Mapping[Color, int]
    labels: tuple[str | None, ...]  # Class names by id, with None in the gaps.


def spelled(color: tuple[int, ...]) -> str:
    return " ".join(map(str, color))
