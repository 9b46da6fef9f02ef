"""What every annotation format is read into, and the columns in which a batch carries that."""

import os
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from shardmill import limits
from shardmill.imaging.frames import Frame
from shardmill.imaging.geometry import Box
from shardmill.imaging.masks.colors import ColorMap, NewIds
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.records.batch import Batch
from shardmill.records.schema import WORKING, Feature

# Working columns. The dot keeps them apart from a user's own.
BOXES, ANNOTATION, MASK, GEOMETRY = ".boxes", ".annotation", ".mask", ".geometry"

# BOXES is a list of structs. Each has the sides, then values that are stored under their names,
# and where instance masks are wanted, an `outline`: a PNG, or COCO's segmentation, deflated.
SIDES = ("xmin", "ymin", "xmax", "ymax")
# A box has a list of each of these, and all boxes have equally many. They are stored end to end.
POINT_TYPES = {
    "keypoint_x": pa.float64(),
    "keypoint_y": pa.float64(),
    "keypoint_visibility": pa.int64(),
    "keypoint_name": pa.string(),
}
POINT = ("keypoint_x", "keypoint_y", "keypoint_visibility")
VISIBILITIES = (0, 1, 2)  # COCO's: not labelled, hidden and seen.
BOX_TYPES = {
    **dict.fromkeys(SIDES, pa.float64()),
    "box_label": pa.int64(),
    "box_class_name": pa.string(),
    "is_crowd": pa.int64(),
    "area": pa.float64(),
    "difficult": pa.int64(),
    "truncated": pa.int64(),
    "view": pa.string(),
    "keypoint_count": pa.int64(),  # Of those that are labelled.
    "outline": pa.large_binary(),
}
_SIZE = {"width": pa.int64(), "height": pa.int64()}
# The file that gave the boxes, the size that it states if any, and whether they are shares of it.
ANNOTATION_TYPE = pa.struct({"file": pa.binary(), **_SIZE, "in_fractions": pa.bool_()})
# A class mask: its name for messages, and its path or else its content.
MASK_TYPE = pa.struct({"name": pa.binary(), "path": pa.binary(), "content": pa.large_binary()})
# From the image step: the file's pixels before any turn, and its EXIF orientation.
GEOMETRY_TYPE = pa.struct({**_SIZE, "orientation": pa.int8(), "is_left_unturned": pa.bool_()})

Columns = dict[str, tuple[Feature, pa.Array]]

_NO_OUTLINE = (None, b"", b"null", b"[]", b"[[]]", b"{}")


@dataclass(frozen=True)
class MaskFeature(Feature):
    """Declares MASK, with how its files are read: `dtype` is that of the ids."""

    color_map: ColorMap | None = field(default=None, hash=False)
    new_ids: tuple[NewIds, ...] = field(default=(), hash=False)  # Applied in turn.


@dataclass(frozen=True)
class LabelledBox:
    class_name: str
    box: Box  # As the annotation gives it, even if it is empty or inverted.
    # The format's own values, by field: is_crowd, area, difficult, truncated, view, keypoint_….
    extras: Mapping[str, int | float | str | tuple[Any, ...]] = field(default_factory=dict)
    outline: bytes | None = None  # COCO's segmentation or drawn parts, if masks are asked for.
    unstored: tuple[str, ...] = field(default=(), repr=False)  # Its other fields, to warn of.

    @property
    def points(self) -> int:
        xs = self.extras.get("keypoint_x")
        return len(xs) if isinstance(xs, tuple) else 0


@dataclass(frozen=True)
class AnnotatedImage:
    path: str  # Below SOURCE or --image-root. It decides the split and the order.
    location: str  # Where to read it.
    split: str
    annotation: str  # The file that describes it, for messages.
    boxes: tuple[LabelledBox, ...] = ()
    in_fractions: bool = False  # The boxes are shares of the image's size, and not pixels.
    stated_size: Size | None = None
    source_id: int | None = None  # The format's own number for it.
    mask: str | None = None  # Where its class mask is.
    content: bytes | None = field(default=None, repr=False)  # Where `location` holds a copy of it.
    problem: tuple[str, str] | None = None  # A reason and a message, to reject it with.
    unstored: tuple[str, ...] = field(default=(), repr=False)  # Its other fields, to warn of.


def keypoint_extras(numbers: Sequence[float], names: Sequence[str] = ()) -> dict[str, Any]:
    """For a box, from each point's x, y and visibility. A ValueError says what is wrong."""
    if len(numbers) > 3 * limits.KEYPOINTS:
        raise ValueError(f"it has more than the limit of {limits.KEYPOINTS:,} keypoints")
    if odd := [mark for mark in numbers[2::3] if mark not in VISIBILITIES]:
        raise ValueError(f"a keypoint's visibility is {odd[0]:g}, and not 0, 1 or 2")
    marks = tuple(map(int, numbers[2::3]))
    found = dict(zip(POINT, (tuple(numbers[0::3]), tuple(numbers[1::3]), marks), strict=True))
    named = {"keypoint_name": tuple(names)} if names else {}
    return {**found, **named, "keypoint_count": len(marks) - marks.count(0)}


def box_columns(
    images: Sequence[AnnotatedImage],
    ids: Mapping[str, int],
    extras: Collection[str],
    points: int = 0,
) -> Columns:
    """`extras` are the values that any box of the source has, which may include `outline`.

    `points` is the most keypoints that one has. The others are filled up with unlabelled ones.
    """
    blanks = {n: "" if n == "keypoint_name" else 0 for n in POINT_TYPES if n in extras}

    def struct(box: LabelledBox) -> dict[str, Any]:
        # Deflated, since outlines are most of a COCO file and a local shuffle is held in memory.
        outline = None if box.outline in _NO_OUTLINE else zlib.compress(box.outline or b"", 1)
        values: dict[str, Any] = {
            **dict(zip(SIDES, map(float, box.box), strict=True)),
            "box_label": ids.get(box.class_name),
            "box_class_name": box.class_name,
            "outline": outline,
            **dict.fromkeys(("is_crowd", "difficult", "truncated", "keypoint_count"), 0),
            "view": "Unspecified",
            **box.extras,
        }
        values["area"] = float(values.get("area", box.box.area))
        for name, blank in blanks.items():
            values[name] = [*values.get(name, ()), *[blank] * points][:points]
        return values

    def annotation(image: AnnotatedImage) -> tuple[Any, ...]:
        size = [min(side, 2**63 - 1) for side in image.stated_size or ()] or (None, None)
        return os.fsencode(image.annotation), *size, image.in_fractions

    names = (*SIDES, "box_label", "box_class_name", *sorted(extras))
    types = BOX_TYPES | {name: pa.list_(POINT_TYPES[name], points) for name in blanks}
    kind = pa.list_(pa.struct({name: types[name] for name in names}))
    boxes = [[] if image.problem else list(map(struct, image.boxes)) for image in images]
    return {
        BOXES: (WORKING, pa.array(boxes, kind)),
        ANNOTATION: (WORKING, pa.array(map(annotation, images), ANNOTATION_TYPE)),
    }


def mask_column(
    masks: Sequence[tuple[bytes, bytes | None, bytes | None]],
    dtype: str,
    color_map: ColorMap | None = None,
) -> Columns:
    feature = MaskFeature(WORKING.type, WORKING.encoding, dtype, color_map=color_map)
    return {MASK: (feature, pa.array(masks, MASK_TYPE))}


def upright_frames(batch: Batch, settings: ImageSettings) -> list[Frame]:
    """Each row's frame, whatever size its annotation states."""
    rows = batch.fields[GEOMETRY].to_pylist()
    return [Frame(Size(r["width"], r["height"]), r["orientation"], settings) for r in rows]


def stated_size(annotation: Mapping[str, Any]) -> Size | None:
    return None if annotation["width"] is None else Size(annotation["width"], annotation["height"])
