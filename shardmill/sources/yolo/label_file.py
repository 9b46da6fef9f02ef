"""One YOLO label file: a line for each object, in shares of the image's size."""

import codecs
import math
from collections.abc import Sequence

from shardmill.imaging.geometry import Box
from shardmill.records.annotations import LabelledBox
from shardmill.sources.annotated.errors import BadAnnotation

_LARGEST_SHARE = 1.5  # A box may stick out a little. Any more, and these are pixels.
_VISIBILITIES = {0, 1, 2}  # Every third number of a pose.


def parse_yolo(data: bytes, names: Sequence[str], keypoints: int = 0) -> tuple[LabelledBox, ...]:
    """`keypoints` is how many numbers follow each box in a pose data set."""
    boxes = []
    for number, words in _lines(data):
        try:
            name, values = _class_name(words[0], names), list(map(_number, words[1:]))
            boxes.append(LabelledBox(name, _box(values, keypoints)))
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


def _box(values: list[float], keypoints: int) -> Box:
    count = len(values)
    if keypoints and count not in (4, 4 + keypoints):
        raise ValueError(f"{count} numbers follow the id, but kpt_shape makes {4 + keypoints}")
    if keypoints:
        values = values[:4]
    elif count > 4 and count % 3 == 1 and set(values[6::3]) <= _VISIBILITIES:
        raise ValueError("these look like keypoints; give kpt_shape in the data set's .yaml")
    elif count < 4 or count % 2:
        raise ValueError(
            f"{count} numbers follow the id, but a box has 4, and a polygon 2 for each point"
        )
    if (largest := max(map(abs, values))) > _LARGEST_SHARE:
        raise ValueError(f"{largest:g} looks like pixels, but YOLO's numbers go from 0 to 1")
    if len(values) == 4:
        x, y, width, height = values
        return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    xs, ys = values[0::2], values[1::2]
    return Box(min(xs), min(ys), max(xs), max(ys))
