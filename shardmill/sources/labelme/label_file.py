"""One JSON file, as labelme and its forks save it."""

import base64
import json
import math
from collections.abc import Iterator
from typing import Any

from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.sources.annotated import shapes
from shardmill.sources.annotated.errors import BadAnnotation
from shardmill.sources.annotated.fields import ROTATED, KnownFields
from shardmill.sources.annotated.reading import read_annotation
from shardmill.sources.annotated.shapes import Figure, Shape
from shardmill.storage.text import SAVE_AS_UTF8, detect_encoding
from shardmill.storage.tree import File, Tree

# Naming one field within `flags` has each of the others warned of by its own name.
_FILE_FIELDS = KnownFields(
    "version shapes imagePath imageData imageHeight imageWidth lineColor fillColor flags.id"
)
_SHAPE_FIELDS = KnownFields(
    "label points group_id shape_type mask line_color fill_color direction flags.id"
)
_WITH_AREA = ("polygon", "rectangle", "oriented_rectangle", "rotation", "circle", "mask")


def read_label_file(tree: Tree, file: File, warnings: list[str]) -> dict[str, Any]:
    data = read_annotation(tree, file)
    try:
        try:
            content = json.loads(data)
        except UnicodeDecodeError:  # On Windows, old versions wrote in the system's code page.
            encoding, warning = detect_encoding(tree.locate(file.key), None, remedy=SAVE_AS_UTF8)
            warnings += filter(None, [warning])
            content = json.loads(data.decode(encoding))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise BadAnnotation(f"{place}: broken JSON ({error.msg})") from None
    except (UnicodeDecodeError, UsageError):
        raise BadAnnotation("text: its encoding is unknown; save it as UTF-8") from None
    except (RecursionError, ValueError):
        raise BadAnnotation("JSON: it is nested too deep, or has too long a number") from None
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise BadAnnotation("shapes: there is no such list, so it isn't labelme's")
    return content


def image_path(content: dict[str, Any]) -> str:
    path = content.get("imagePath")
    return path.replace("\\", "/") if isinstance(path, str) else ""


def image_data(content: dict[str, Any]) -> bytes:
    try:
        return base64.b64decode(content.get("imageData") or "")
    except (TypeError, ValueError):
        raise BadAnnotation("imageData: it isn't base64") from None


def shapes_in(content: dict[str, Any]) -> tuple[list[Shape], tuple[str, ...]]:
    """Those that enclose something, and the names of all else that the file holds."""
    found, unstored = [], list(_FILE_FIELDS.others(content))
    for place, shape in enumerate(content["shapes"], 1):
        try:
            if not isinstance(shape, dict):
                raise ValueError("it isn't an object")
            if (kind := str(shape.get("shape_type") or "polygon").strip().lower()) in _WITH_AREA:
                found.append(_shape(shape, kind))
            else:
                unstored.append(f"{as_text(kind[:40])} shapes")
        except ValueError as error:
            raise BadAnnotation(f"shape {place}: {error}") from None
    return found, tuple(unstored)


def _shape(shape: dict[str, Any], kind: str) -> Shape:
    label, group = shape.get("label"), shape.get("group_id")
    if type(label) not in (str, int) or not str(label).strip():
        raise ValueError("it has no label")
    figure = _figure(kind, list(_points(shape.get("points"))), shape.get("mask"))
    group = None if group in (None, "") else str(group)
    return Shape(str(label), figure, group, tuple(_SHAPE_FIELDS.others(shape)))


def _points(points: Any) -> Iterator[shapes.Point]:
    for point in points if isinstance(points, list) and points else [None]:
        if not isinstance(point, list) or len(point) != 2:
            raise ValueError("its points aren't pairs of x and y")
        yield shapes.number(point[0], "x"), shapes.number(point[1], "y")


def _figure(kind: str, points: list[shapes.Point], mask: Any) -> Figure:
    if kind == "polygon":
        return shapes.polygon(points)
    if kind not in ("circle", "mask") and len(points) == 4:
        is_upright = all(len(set(axis)) <= 2 for axis in zip(*points, strict=True))
        figure = shapes.polygon(points, ROTATED)
        return shapes.rectangle(figure.box) if is_upright else figure
    if len(points) != 2 or kind in ("oriented_rectangle", "rotation"):
        raise ValueError(f"it has the wrong number of points for a {kind}, {len(points)}")
    if kind == "circle":
        radius = math.dist(*points)
        return shapes.ellipse(*points[0], radius, radius)
    box = shapes.polygon(points).box
    if kind == "rectangle":
        return shapes.rectangle(box)
    if not isinstance(mask, str) or not mask:
        raise ValueError("it has no mask")
    left, top, right, bottom = map(round, box)  # Its last pixel is within it.
    return shapes.patch(left, top, right - left + 1, bottom - top + 1, png=mask)
