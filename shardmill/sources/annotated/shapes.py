"""The shapes that labelling tools draw, and the objects that they make up."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from shardmill.imaging.geometry import Box
from shardmill.imaging.masks.drawings import Part, outline_of
from shardmill.imaging.settings import Size
from shardmill.records.annotations import LabelledBox
from shardmill.sources.annotated.fields import (
    ELLIPSE,
    FILLED,
    PAINTED,
    POLYGON,
    ROTATED,
)

Point = tuple[float, float]

_ELLIPSE_CORNERS = 180  # Within half a pixel of the curve, up to a radius of 3,000.
_LARGEST = 2**31


class Figure(NamedTuple):
    box: Box
    part: Part
    kind: str = ""  # What a warning calls it, unless it is its own box.


class Shape(NamedTuple):
    label: str
    figure: Figure
    group: str | None
    unstored: tuple[str, ...]


def number(value: Any, name: str) -> float:
    try:
        found = math.nan if isinstance(value, bool) else float(value)
    except (OverflowError, TypeError, ValueError):
        found = math.nan
    if not abs(found) < _LARGEST:
        wrong = f"its {name} has {str(value)[:40]!r}, which isn't a usable number"
        raise ValueError(f"it has no {name}" if value is None else wrong)
    return found


def size_of(width: Any, height: Any) -> Size | None:
    try:
        size = Size(round(number(width, "width")), round(number(height, "height")))
    except ValueError:
        return None
    return size if min(size) > 0 else None


def polygon(points: Sequence[Point], kind: str = POLYGON) -> Figure:
    xs, ys = zip(*points, strict=True)
    corners = [round(value, 3) for point in points for value in point]
    return Figure(Box(min(xs), min(ys), max(xs), max(ys)), corners, kind)


def rectangle(box: Box, degrees: float = 0) -> Figure:
    left, top, right, bottom = box
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    if (
        not degrees % 360 or right <= left or bottom <= top
    ):  # A turn would hide that it is unusable.
        return polygon(corners, "")._replace(box=box)
    return polygon(_turned(corners, ((left + right) / 2, (top + bottom) / 2), degrees), ROTATED)


def ellipse(x: float, y: float, rx: float, ry: float, degrees: float = 0) -> Figure:
    angles = (math.tau * step / _ELLIPSE_CORNERS for step in range(_ELLIPSE_CORNERS))
    points = [(x + rx * math.cos(angle), y + ry * math.sin(angle)) for angle in angles]
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    box = Box(x - across, y - down, x + across, y + down)
    return polygon(_turned(points, (x, y), degrees), ELLIPSE)._replace(box=box)


def patch(left: int, top: int, width: int, height: int, /, **pixels: Any) -> Figure:
    box = Box(left, top, left + width, top + height)
    return Figure(box, {"left": left, "top": top, "width": width, **pixels}, PAINTED)


def _turned(points: Sequence[Point], centre: Point, degrees: float) -> list[Point]:
    """Clockwise, as the image is seen."""
    cos, sin = (round(part(math.radians(degrees)), 15) for part in (math.cos, math.sin))
    offsets = ((x - centre[0], y - centre[1]) for x, y in points)
    return [(centre[0] + x * cos - y * sin, centre[1] + x * sin + y * cos) for x, y in offsets]


def objects(shapes: Sequence[Shape], with_outlines: bool) -> Iterator[LabelledBox]:
    """The shapes of one class in one group are the parts of one object."""
    members: dict[Hashable, list[Shape]] = defaultdict(list)
    for place, shape in enumerate(shapes):
        members[_object_of(shape, place)].append(shape)
    classes = Counter(parts[0].group for parts in members.values())
    for parts in members.values():
        first, boxes = parts[0], [part.figure.box for part in parts]
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        box = Box(min(lefts), min(tops), max(rights), max(bottoms))
        unstored = [name for part in parts for name in part.unstored]
        unstored += ["group_id across classes"] * (bool(first.group) and classes[first.group] > 1)
        if with_outlines:
            drawn = [part for part in parts if not _is_rectangle(part)] or parts
            outline = outline_of([part.figure.part for part in drawn])
            unstored += [FILLED] * _is_rectangle(drawn[0])
        else:
            outline = None
            unstored += filter(None, (part.figure.kind for part in parts))
        yield LabelledBox(first.label, box, outline=outline, unstored=tuple(unstored))


def layers(shapes: Sequence[Shape]) -> Iterator[LabelledBox]:
    """For a class mask: each shape in its turn, but for a rectangle around an object's outline."""
    outlined = {_object_of(s, place) for place, s in enumerate(shapes) if not _is_rectangle(s)}
    for place, shape in enumerate(shapes):
        if not (_is_rectangle(shape) and _object_of(shape, place) in outlined):
            yield from objects([shape], with_outlines=True)


def _object_of(shape: Shape, place: int) -> Hashable:
    return place if shape.group is None else (shape.label, shape.group)


def _is_rectangle(shape: Shape) -> bool:
    return shape.figure.kind in ("", ROTATED)
