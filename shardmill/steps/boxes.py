"""The box step: after the image step, each annotation's boxes are taken to the stored image."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shardmill.imaging.frames import WrongSize
from shardmill.imaging.settings import ImageSettings
from shardmill.messages import as_text
from shardmill.records.annotations import AnnotatedImage
from shardmill.records.batch import Batch, Rejection
from shardmill.records.dropped import as_notes
from shardmill.records.schema import FLOAT, INT, TEXT, Feature
from shardmill.steps.annotations import annotations_of, frame_of, upright_frames
from shardmill.steps.placement import Kept, describe_drop, place_boxes

_SIDES = {"xmin": "left", "ymin": "top", "xmax": "right", "ymax": "bottom"}
# A format's own values, each with what a box that lacks it gets.
_EXTRAS: dict[str, tuple[Feature, Any]] = {
    "is_crowd": (INT, 0),
    "area": (FLOAT, None),
    "difficult": (INT, 0),
    "truncated": (INT, 0),
    "view": (TEXT, "Unspecified"),
}
_TYPES = {INT: pa.int64(), FLOAT: pa.float32(), TEXT: pa.string()}


def with_boxes(batch: Batch, settings: ImageSettings) -> Batch:
    if len(batch) and (problems := dict(_wrong_sizes(batch, settings))):
        # A rejection's cache entry would tell a rerun that the image itself was at fault.
        cache_entries = enumerate(batch.origin["cache_entry"].to_pylist())
        batch = batch.with_origin(
            cache_entry=[
                b"" if row in problems else cache_entry for row, cache_entry in cache_entries
            ]
        )
        batch = batch.reject(problems)
    if not len(batch):
        return batch
    images, labels = annotations_of(batch), batch.fields["annotation_labels"].to_pylist()
    frames = map(frame_of, images, upright_frames(batch, settings))
    placed = list(map(place_boxes, images, frames))
    kept = [boxes for boxes, _ in placed]
    given = [
        [image.boxes[k.number] for k in boxes] for image, boxes in zip(images, kept, strict=True)
    ]
    columns = {
        name: (FLOAT, [[getattr(k.box, side) for k in boxes] for boxes in kept])
        for name, side in _SIDES.items()
    }
    columns["box_label"] = (
        INT,
        [[labels[row][k.number] for k in boxes] for row, boxes in enumerate(kept)],
    )
    columns["box_class_name"] = TEXT, [[box.class_name for box in boxes] for boxes in given]
    for name in filter(None, batch.fields["box_extras"][0].as_py().split(",")):
        values = [_extras(name, image, boxes) for image, boxes in zip(images, kept, strict=True)]
        columns[name] = _EXTRAS[name][0], values
    batch = batch.with_fields(
        {
            name: (replace(kind, is_list=True), pa.array(values, pa.list_(_TYPES[kind])))
            for name, (kind, values) in columns.items()
        }
    )
    outlines = pa.array(
        [[box.outline for box in boxes] for boxes in given], pa.list_(pa.large_binary())
    )
    drops = (
        Rejection(as_text(image.path), drop.reason, as_text(describe_drop(image, drop)))
        for image, (_, dropped) in zip(images, placed, strict=True)
        for drop in dropped
    )
    return replace(
        batch, fields={**batch.fields, "outlines": outlines}, notes=batch.notes + as_notes(drops)
    )


def _wrong_sizes(batch: Batch, settings: ImageSettings) -> Iterator[tuple[int, tuple[str, str]]]:
    rows = zip(annotations_of(batch), upright_frames(batch, settings), strict=True)
    for row, (image, frame) in enumerate(rows):
        try:
            frame_of(image, frame)
        except WrongSize as error:
            message = (
                f"{image.annotation} gives its size as {error}, so the boxes can't be placed; "
                "use the image that was annotated, or correct the annotation"
            )
            yield row, ("size_mismatch", as_text(message))


def _extras(name: str, image: AnnotatedImage, kept: Sequence[Kept]) -> list[Any]:
    boxes = [image.boxes[k.number] for k in kept]
    if name != "area":
        return [box.extras.get(name, _EXTRAS[name][1]) for box in boxes]
    areas = (float(box.extras.get(name, box.box.area)) for box in boxes)
    return [area * k.area_scale for area, k in zip(areas, kept, strict=True)]
