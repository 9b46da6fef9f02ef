"""Which class each colour of a mask stands for."""

from collections.abc import Mapping
from dataclasses import dataclass

from shardmill.limits import MASK_ID

Color = tuple[int, int, int]

MAX_MASK_ID = MASK_ID


@dataclass(frozen=True)
class ColorMap:
    ids: Mapping[Color, int]
    labels: tuple[str | None, ...]  # Class names by id, with None in the gaps.


def spelled(color: tuple[int, ...]) -> str:
    return " ".join(map(str, color))
