"""The box step: each annotation's boxes are taken to the stored image."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from shardmill.imaging.frames import Frame, WrongSize
from shardmill.imaging.geometry import Box
from shardmill.imaging.settings import ImageSettings
from shardmill.messages import as_text
from shardmill.records.annotations import (
    ANNOTATION,
    BOXES,
    POINT,
    POINT_TYPES,
    SIDES,
    stated_size,
    upright_frames,
)
from shardmill.records.batch import Batch
from shardmill.records.schema import BYTES, FLOAT, INT, TEXT, WORKING

_THINNEST = 2**-23  # float32 can't tell the sides of a thinner box apart.
FARTHEST = 2  # A box may overhang its image, but one that goes further is in pixels.
CAUSES = {
    "non_finite": "has a coordinate that isn't a finite number",
    "inverted": "is inverted",
    "empty": "is empty",
    "outside": "lies outside the image",
    "cropped": "is cut away by --fit crop",
}
_FEATURES = {pa.int64(): INT, pa.float64(): FLOAT, pa.string(): TEXT, pa.large_binary(): BYTES}


@dataclass(frozen=True)
class BoxStep:
    """Leaves in BOXES those that are kept, as shares of the stored image, and adds their fields."""

    settings: ImageSettings

    @property
    def fingerprint(self) -> object:
        return self.settings

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        yield with_boxes(batch, self.settings) if BOXES in batch.fields else batch


def with_boxes(batch: Batch, settings: ImageSettings) -> Batch:
    if not len(batch):
        return batch
    columns = (batch.fields[BOXES], batch.fields[ANNOTATION], batch.origin["source"])
    rows = zip(*(c.to_pylist() for c in columns), upright_frames(batch, settings), strict=True)
    kept: list[list[dict[str, Any]]] = []
    problems, dropped = {}, []
    for row, (boxes, annotation, source, upright) in enumerate(rows):
        file = as_text(annotation["file"])
        try:  # With no box, a wrong size can misplace nothing.
            frame = upright.stating(stated_size(annotation) if boxes else None)
        except WrongSize as error:
            message = (
                f"{file} gives its size as {error}, so the boxes can't be placed; "
                "use the image that was annotated, or correct the annotation"
            )
            problems[row] = "size_mismatch", message
            continue
        kept.append([])
        for box in boxes:
            placed = place_box(Box(*map(box.get, SIDES)), frame, annotation["in_fractions"])
            if isinstance(placed, str):
                message = f"{file}: {_describe(box)} {CAUSES[placed]}"
                dropped.append({"source": as_text(source), "reason": placed, "message": message})
                continue
            box.update(zip(SIDES, placed[0], strict=True))
            if "area" in box:
                box["area"] *= placed[1]
            if "keypoint_x" in box:
                _place_keypoints(box, frame, annotation["in_fractions"])
            kept[-1].append(box)
    column = pa.array(kept, batch.fields[BOXES].type)
    added = {BOXES: (WORKING, column)}
    for field, values in zip(column.type.value_type, column.values.flatten(), strict=True):
        if field.name != "outline":
            offsets = column.offsets.to_numpy()
            if field.name in POINT_TYPES:
                offsets, values = offsets * field.type.list_size, values.flatten()
            feature = _FEATURES[values.type]
            stored = values.cast(pa.float32(), safe=False) if feature == FLOAT else values
            lists = pa.ListArray.from_arrays(offsets, stored)
            added[field.name] = replace(feature, is_list=True), lists
    return batch.reject(problems).with_fields(added).with_dropped(dropped)


def place_box(box: Box, frame: Frame, in_fractions: bool = False) -> tuple[Box, float] | str:
    """The box in shares of the stored image and the factor for its area, or why it is dropped."""
    if in_fractions:
        width, height = frame.annotated
        box = Box(box.left * width, box.top * height, box.right * width, box.bottom * height)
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


def place_point(x: float, y: float, frame: Frame, in_fractions: bool) -> tuple[float, float] | None:
    """The point in shares of the stored image, if it lies in that."""
    width, height = frame.annotated if in_fractions else (1, 1)
    if (stored := frame.map_point(x * width, y * height)) is None:
        return None
    width, height = frame.output
    return min(max(stored[0] / width, 0.0), 1.0), min(max(stored[1] / height, 0.0), 1.0)


def _place_keypoints(box: dict[str, Any], frame: Frame, in_fractions: bool) -> None:
    """One that isn't in the stored image becomes unlabelled, which COCO writes as 0, 0, 0."""
    xs, ys, marks = (box[name] for name in POINT)
    for n, mark in enumerate(marks):
        placed = place_point(xs[n], ys[n], frame, in_fractions) if mark else None
        xs[n], ys[n], marks[n] = (*placed, mark) if placed else (0.0, 0.0, 0)
    box["keypoint_count"] = len(marks) - marks.count(0)


def _describe(box: Mapping[str, Any]) -> str:
    form = "the box of {box_class_name!r} from ({xmin:g}, {ymin:g}) to ({xmax:g}, {ymax:g})"
    return form.format_map(box)
