"""From an annotation's boxes to those of the stored image."""

import math
from typing import NamedTuple

from shardmill.imaging.frames import Frame
from shardmill.imaging.geometry import Box
from shardmill.records.annotations import AnnotatedImage, LabelledBox

# float32 can't tell the sides of a thinner box apart.
_THINNEST = 2**-23


class Kept(NamedTuple):
    number: int  # Its place among the annotation's boxes, from 0.
    box: Box  # In shares of the stored image's size.
    area_scale: float


class Dropped(NamedTuple):
    number: int
    reason: str


_CAUSES = {
    "non_finite": "has a coordinate that isn't a finite number",
    "inverted": "is inverted",
    "empty": "is empty",
    "outside": "lies outside the image",
    "cropped": "is cut away by --fit crop",
}


def place_boxes(image: AnnotatedImage, frame: Frame) -> tuple[list[Kept], list[Dropped]]:
    kept, dropped = [], []
    for number, labelled in enumerate(image.boxes):
        box = _scaled(labelled.box, *frame.annotated) if image.in_fractions else labelled.box
        placed = _place(box, frame)
        if isinstance(placed, str):
            dropped.append(Dropped(number, placed))
        else:
            kept.append(Kept(number, *placed))
    return kept, dropped


def describe_drop(image: AnnotatedImage, dropped: Dropped) -> str:
    box: LabelledBox = image.boxes[dropped.number]
    left, top, right, bottom = box.box
    return (
        f"{image.annotation}: the box of {box.class_name!r} from ({left:g}, {top:g}) to "
        f"({right:g}, {bottom:g}) {_CAUSES[dropped.reason]}"
    )


def _place(box: Box, frame: Frame) -> tuple[Box, float] | str:
    if not all(map(math.isfinite, box)):
        return "non_finite"
    if box.right < box.left or box.bottom < box.top:
        return "inverted"
    if not box.area:
        return "empty"
    if (clipped := box.within(Box(0, 0, *frame.annotated))) is None:
        return "outside"
    if (stored := frame.map_box(clipped)) is None:
        return "cropped"
    width, height = frame.output
    shares = Box(
        stored.left / width, stored.top / height, stored.right / width, stored.bottom / height
    )
    if min(shares.right - shares.left, shares.bottom - shares.top) < _THINNEST:
        return "empty"
    # An object is taken to lose as much of its area to a crop as its box does.
    return Box(*(min(max(side, 0.0), 1.0) for side in shares)), stored.area / clipped.area


def _scaled(box: Box, width: float, height: float) -> Box:
    return Box(box.left * width, box.top * height, box.right * width, box.bottom * height)
