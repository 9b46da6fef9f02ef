"""What one entry of a COCO file's `images` or `annotations` says."""

import json
import math
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.imaging.geometry import Box
from shardmill.imaging.settings import Size
from shardmill.messages import listed
from shardmill.records.annotations import LabelledBox, keypoint_extras
from shardmill.sources.annotated.fields import (
    BAD_POINTS,
    ROTATED,
    SEGMENTATION,
    KnownFields,
    around_turned,
    is_set,
)

_CROWD = {"null": 0, "0": 0, "false": 0, "1": 1, "true": 1}
FILE_FIELDS = KnownFields("images annotations categories licenses info")
IMAGE_FIELDS = KnownFields(
    "id file_name width height license coco_url flickr_url date_captured dataset_id annotated "
    "annotating num_annotations milliseconds events regenerate_thumbnail category_ids extra.name"
)
_ANNOTATION_FIELDS = KnownFields(
    "id image_id category_id bbox area iscrowd segmentation num_keypoints isbbox color width "
    "height milliseconds events attributes.rotation attributes.keyframe keypoints"
)


def id_of(value: Any) -> str:
    """One spelling for an id, since a file may write 7, 7.0 and "7" for the same one."""
    if type(value) is int:
        return str(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value).strip('"')


def number_of(id_: str) -> int | None:
    return int(id_) if re.fullmatch(r"[0-9]{1,18}", id_) else None


def file_name(image: Mapping[str, Any]) -> str:
    """With `/` between folders. LVIS gives only an address."""
    name = image.get("file_name") or image.get("coco_url")
    if not isinstance(name, str) or not name or re.search("[\0\ud800-\udc7f\udd00-\udfff]", name):
        return ""
    return posixpath.normpath(name.replace("\\", "/"))


def stated_size(image: Mapping[str, Any]) -> Size | None:
    try:
        size = Size(round(_number(image.get("width"))), round(_number(image.get("height"))))
    except ValueError:
        return None
    return size if min(size) > 0 else None


def identity(annotation: Mapping[str, Any]) -> str:
    """The same for one object in two files. Its id won't do, since a tool may number each anew."""
    bbox = annotation.get("bbox")
    ids = (annotation.get(key) for key in ("id", "image_id", "category_id"))
    return " ".join(map(id_of, (*ids, *(bbox if isinstance(bbox, list) else ()))))


def essentials(annotation: dict[str, Any], with_outline: bool) -> dict[str, Any]:
    """What `labelled_box` reads. Segmentations are most of a file, and seldom needed."""
    kept = {key: annotation.get(key) for key in ("id", "category_id", "bbox", "area", "iscrowd")}
    if with_outline or not kept["bbox"]:
        kept["segmentation"] = annotation.get("segmentation")
    if annotation.get("keypoints"):
        kept["keypoints"] = annotation["keypoints"]
    unstored = list(_ANNOTATION_FIELDS.others(annotation))
    if not (with_outline or kept["bbox"]):
        unstored.append(SEGMENTATION)
    attributes = annotation.get("attributes")
    if isinstance(attributes, dict) and is_set(rotation := attributes.get("rotation")):
        # CVAT turns rectangles, which have no segmentation. Any other's bbox may be around it.
        is_turned = not is_set(annotation.get("segmentation"))
        kept["rotation"] = rotation if is_turned else None
        unstored.append(ROTATED if is_turned else "attributes.rotation")
    return kept | {"unstored": tuple(unstored)}


def labelled_box(
    annotation: Mapping[str, Any],
    names: Mapping[str, str],
    point_names: Mapping[str, Sequence[str]],
    with_outline: bool,
) -> LabelledBox:
    """Both kinds of names are by category id. A ValueError says what is wrong."""
    category = id_of(annotation["category_id"])
    others = [name for name in annotation["unstored"] if name != SEGMENTATION]
    if others and annotation["category_id"] is None:  # Such as panoptic segments.
        raise ValueError(f"it has {listed(others)}, and no category_id, so it is no box")
    if category not in names:
        raise ValueError(f"its category_id, {category}, isn't among the categories")
    box = _box(annotation["bbox"]) if annotation["bbox"] else _around(annotation["segmentation"])
    is_crowd = _CROWD.get(id_of(annotation["iscrowd"]).lower())
    if is_crowd is None:
        raise ValueError(f"its iscrowd is {id_of(annotation['iscrowd'])}, and not 0 or 1")
    try:
        area = _number(annotation["area"])
    except ValueError:
        area = (box.right - box.left) * (box.bottom - box.top)
    outline = json.dumps(annotation["segmentation"]).encode() if with_outline else None
    if rotation := annotation.get("rotation"):
        try:
            box = around_turned(box, math.radians(_number(rotation)))
        except ValueError:
            raise ValueError(f"its rotation, {id_of(rotation)[:80]}, isn't a number") from None
    unstored = annotation["unstored"]
    try:
        points = _keypoints(annotation.get("keypoints", []), point_names.get(category, ()))
    except ValueError:  # The box is good without them.
        points, unstored = {}, (*unstored, BAD_POINTS)
    extras = {"is_crowd": is_crowd, "area": area, **points}
    return LabelledBox(names[category], box, extras, outline, unstored)


def _keypoints(given: Any, names: Sequence[str]) -> dict[str, Any]:
    if not given:
        return {}
    numbers = list(map(_number, given if isinstance(given, list) else [None]))
    if names and not any(numbers):
        numbers = [0.0] * 3 * len(names)
    if len(numbers) != 3 * (len(names) or len(numbers) // 3):
        raise ValueError(given)
    return keypoint_extras(numbers, names)


def _box(bbox: Any) -> Box:
    try:
        left, top, width, height = map(_number, bbox if isinstance(bbox, list) else ())
    except ValueError:
        written = json.dumps(bbox)[:80]
        raise ValueError(f"its bbox, {written}, isn't four numbers: x, y, width, height") from None
    return Box(left, top, left + width, top + height)


def _around(polygons: Any) -> Box:
    try:
        points = [
            (_number(x), _number(y))
            for polygon in polygons
            for x, y in zip(polygon[::2], polygon[1::2], strict=True)
        ]
        xs, ys = zip(*points, strict=True)
    except (KeyError, TypeError, ValueError):
        raise ValueError("it has no bbox, and no polygon to take one from") from None
    return Box(min(xs), min(ys), max(xs), max(ys))


def _number(value: Any) -> float:
    try:
        number = float(value) if type(value) in (int, float, str) else math.nan
    except OverflowError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(value)
    return number
