"""Which class each colour of a mask stands for."""

from collections.abc import Mapping
from dataclasses import dataclass

from shardmill.limits import MASK_ID

Color = tuple[int, int, int]
NewIds = Mapping[int, int | None]  # By old id, with None for one that a mask must not hold.

IGNORED_ID = 255  # What segmentation losses leave out, by custom.
MAX_MASK_ID = MASK_ID


@dataclass(frozen=True)
class ColorMap:
    ids: Mapping[Color, int]
    labels: tuple[str | None, ...]  # Class names by id, with None in the gaps.


def spelled(color: tuple[int, ...]) -> str:
    return " ".join(map(str, color))
