"""The fields of annotations that aren't stored: a parser lists what it knows, we name the rest."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from shardmill import limits
from shardmill.imaging.geometry import Box
from shardmill.messages import listed

# Shapes that a parser has read, and of which only the box around them is stored.
ROTATED, POLYGON, SEGMENTATION = "rotated boxes", "polygons", "segmentations with no bbox"
ELLIPSE, PAINTED = "circles and ellipses", "painted masks"
_SHAPES = (ROTATED, POLYGON, SEGMENTATION, ELLIPSE, PAINTED)
FILLED = "rectangles"  # Where masks are drawn, and an object has no other shape.
BAD_POINTS = "objects with unusable keypoints"
# Bookkeeping, in any format: who drew it and when, how a tool shows it, and where it came from.
_HARMLESS = (
    "id uuid uid index unnamed0 url path folder source license licence date time timestamp created "
    "createdat updatedat modified datecaptured leadtime creator author owner user annotator "
    "annotationid verified keyframe area depth channels"
)
_UNSET = ("", "false", "no", "none", "null", "unspecified")
_MOST_NAMES, _LONGEST_NAME = 12, 60


class KnownFields:
    """The fields that a parser reads, or knows to be harmless. `a.b` is the field b within a."""

    def __init__(self, names: str) -> None:
        self._names = {_plain(name) for name in f"{names} {_HARMLESS}".split()}
        self._groups = {name.rpartition(".")[0] for name in self._names} - {""}

    def others(self, fields: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
        """The names of the rest, but for those that say nothing, such as a rotation of 0."""
        for key, value in fields.items():
            name = f"{prefix}{key}"
            if (plain := _plain(name)) in self._names:
                continue
            if plain in self._groups and isinstance(value, Mapping):
                yield from self.others(value, f"{name}.")
            elif is_set(value):
                yield name[:_LONGEST_NAME].encode("utf-8", "backslashreplace").decode()


@functools.lru_cache(1024)
def _plain(name: str) -> str:
    return "".join(letter for letter in name.lower() if letter.isalnum() or letter == ".")


def is_set(value: Any) -> bool:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, Mapping):
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
        elif isinstance(value, str):
            if value.strip().lower().strip("-0.,") not in _UNSET:
                return True
        elif value:
            return True
    return False


@dataclass
class UnstoredFields:
    counts: Counter[str] = field(default_factory=Counter)
    files: dict[str, str] = field(default_factory=dict)  # The first that has each field.

    def add(self, file: str, names: Iterable[str]) -> None:
        for name in names:
            self.counts[name] += 1
            self.files[name] = min(self.files.get(name, file), file)

    def merge(self, other: "UnstoredFields") -> "UnstoredFields":
        self.counts.update(other.counts)
        for name, file in other.files.items():
            self.files[name] = min(self.files.get(name, file), file)
        return self

    def warning(self) -> str:
        """Empty if there are none."""
        names = sorted(self.counts, key=lambda name: (-self.counts[name], name))
        sentences = []
        if unread := [name for name in names if name not in (*_SHAPES, FILLED, BAD_POINTS)]:
            sentences.append(
                f"These fields of the annotations aren't stored: {self._counted(unread)}. If one "
                "changes a box or its class, apply it to the annotations first."
            )
        if shapes := [name for name in names if name in _SHAPES]:
            sentences.append(
                f"These are stored as the upright box around each: {self._counted(shapes)}."
            )
        if SEGMENTATION in shapes:
            sentences.append("To store the segmentations too, pass --instance-masks.")
        if FILLED in names:
            sentences.append(f"These are filled, to give masks: {self._counted([FILLED])}.")
        if BAD_POINTS in names:
            sentences.append(
                f"These are stored as boxes with no keypoints: {self._counted([BAD_POINTS])}. "
                "Each needs an x, a y and a visibility of 0, 1 or 2 for every point that its "
                f"category names, up to {limits.KEYPOINTS:,} points."
            )
        return " ".join(sentences)

    def _counted(self, names: Iterable[str]) -> str:
        each = (f"{name} ({self.counts[name]:,}, as in {self.files[name]})" for name in names)
        return listed(each, _MOST_NAMES)


def around_turned(box: Box, radians: float) -> Box:
    """The upright box around one that is turned about its centre."""
    width, height = box.right - box.left, box.bottom - box.top
    if min(width, height) <= 0:  # Turning it would hide that it is unusable.
        return box
    cos, sin = (round(abs(part(radians)), 15) for part in (math.cos, math.sin))
    x, y = box.left + width / 2, box.top + height / 2
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return Box(x - across, y - down, x + across, y + down)
