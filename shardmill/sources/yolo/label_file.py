"""One YOLO label file: a line for each object, in shares of the image's size."""

import codecs
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shardmill.imaging.geometry import Box
from shardmill.records.annotations import VISIBILITIES, LabelledBox, keypoint_extras
from shardmill.sources.annotated.errors import BadAnnotation
from shardmill.sources.annotated.fields import POLYGON

_LARGEST_SHARE = 1.5  # A box may stick out a little. Any more, and these are pixels.
_OVERHANG = 0.05  # Of a box that is told from a polygon's first two points.
_KEEP_THE_BOX = "to use a model's boxes, keep the first 5 numbers of each line"
_IF_A_POLYGON = "if it is a polygon, repeat its first point at its end"


@dataclass(frozen=True)
class Pose:
    """What follows each box in a pose data set."""

    points: int = 0
    numbers: int = 3  # Of each point: x, y and perhaps its visibility.
    # The points' names by class id, or under "" for all classes.
    names: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)


def parse_yolo(data: bytes, names: Sequence[str], pose: Pose) -> tuple[LabelledBox, ...]:
    keypoints = pose.points * pose.numbers
    boxes, lines = [], _lines(data)
    has_polygons = any(len(words) > 7 for _, words in lines)
    for number, words in lines:
        try:
            name, values = _class_name(words[0], names), list(map(_number, words[1:]))
            _check_shape(values, keypoints, has_polygons)
            if keypoints:
                points = _points(values[4:] or [0] * keypoints, pose)
                own = pose.names.get(f"{_number(words[0]):.0f}") or pose.names.get("", ())
                extras = keypoint_extras(points, own)
                boxes.append(LabelledBox(name, _box(values[:4]), extras))
            else:
                unstored = () if len(values) == 4 else (POLYGON,)
                boxes.append(LabelledBox(name, _box(values), unstored=unstored))
        except ValueError as error:
            raise BadAnnotation(f"line {number}: {error}") from None
    return tuple(boxes)


def looks_like_labels(head: bytes) -> bool:
    """Whether a file starts with a class id and four numbers."""
    words = next(iter(_lines(head)), (0, []))[1][:5]
    try:
        return len(list(map(_number, words))) == 5 and _number(words[0]).is_integer()
    except ValueError:
        return False


def _lines(data: bytes) -> list[tuple[int, list[str]]]:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8", "replace")
    lines = text.replace("\ufeff", "").rstrip("\x1a").splitlines()
    found = enumerate((line.partition("#")[0].split() for line in lines), 1)
    return [(number, words) for number, words in found if words]


def _class_name(word: str, names: Sequence[str]) -> str:
    number = _number(word)
    if not (number.is_integer() and 0 <= number < len(names) and names[int(number)]):
        raise ValueError(f"no class has the id {word}; the highest with a name is {len(names) - 1}")
    return names[int(number)]


def _number(word: str) -> float:
    try:
        number = float(word.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{word[:40]!r} isn't a number; a line is `id x y width height`")
    return number


def _check_shape(values: list[float], keypoints: int, has_polygons: bool) -> None:
    """Refuses what only passes for a polygon: a box, with keypoints or a model's output."""
    count = len(values)
    if keypoints and count not in (4, 4 + keypoints):
        raise ValueError(f"{count} numbers follow the id, but kpt_shape makes {4 + keypoints}")
    if keypoints or count == 4:
        return
    may_be_box = count > 4 and _is_box(values[:4]) and values[:2] != values[-2:]
    if count > 4 and count % 3 == 1 and (marks := set(values[6::3])) <= set(VISIBILITIES):
        is_sure = count % 2 or 2 in marks
        if is_sure or may_be_box:
            raise ValueError(
                f"these look like keypoints; add `kpt_shape: [{count // 3 - 1}, 3]` to the data "
                f"set's data.yaml{'' if is_sure else f', or {_IF_A_POLYGON}'}"
            )
    if count < 4 or count % 2:
        raise ValueError(
            f"{count} numbers follow the id, but a box has 4, and a polygon 2 for each point"
            + (
                f"; if the last is a confidence or a track id, {_KEEP_THE_BOX}"
                if count == 5
                else ""
            )
        )
    if values[-1].is_integer() and max(map(abs, values[:-1])) <= _LARGEST_SHARE:
        cause = "the line seems to end in a confidence and a track id"
        if values[-1] > _LARGEST_SHARE:
            raise ValueError(f"{cause}; {_KEEP_THE_BOX if count == 6 else 'remove them'}")
        if count == 6 and may_be_box and 0 < values[4] <= 1 and not has_polygons:
            raise ValueError(f"{cause}; {_KEEP_THE_BOX}, or {_IF_A_POLYGON}")


def _is_box(values: list[float]) -> bool:
    x, y, width, height = values
    reach = max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2)
    return min(width, height) > 0 and reach <= 0.5 + _OVERHANG


def _points(values: Sequence[float], pose: Pose) -> list[float]:
    """With no visibility, a point that isn't labelled is written as 0 0, or as negative."""
    points: list[float] = []
    for start in range(0, len(values), pose.numbers):
        x, y, *given = values[start : start + pose.numbers]
        mark = given[0] if given else 2 * (min(x, y) >= 0 and max(x, y) > 0)
        _check_shares([x, y] if mark else [0])
        points += x, y, mark
    return points


def _check_shares(values: list[float]) -> None:
    if (largest := max(map(abs, values))) > _LARGEST_SHARE:
        raise ValueError(f"{largest:g} looks like pixels, but YOLO's numbers go from 0 to 1")


def _box(values: list[float]) -> Box:
    _check_shares(values)
    if len(values) == 4:
        x, y, width, height = values
        return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    xs, ys = values[0::2], values[1::2]
    return Box(min(xs), min(ys), max(xs), max(ys))
