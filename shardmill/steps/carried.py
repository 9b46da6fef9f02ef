"""Columns that a row brings beside its image, and that describe it: boxes, keypoints, sizes, masks.

They keep their names and follow the image. One that can't is refused, or if we only suspect what it
holds, is warned of.
"""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import pyarrow as pa

from shardmill.errors import Problems, UsageError
from shardmill.imaging.frames import Frame
from shardmill.imaging.geometry import Box
from shardmill.imaging.prepare import StoredImage
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.messages import as_text, listed
from shardmill.records.annotations import BOX_TYPES, POINT, POINT_TYPES, SIDES
from shardmill.records.batch import Batch
from shardmill.records.examples import is_list
from shardmill.records.schema import WORKING, Feature, Schema, Shape, merge_shapes
from shardmill.steps.boxes import CAUSES, FARTHEST, place_box, place_point
from shardmill.steps.layouts import PRESETS
from shardmill.steps.masks import moved_masks

_FIELDS = {name: field for preset in PRESETS.values() for name, field in preset.items()}
_PER_BOX = {*BOX_TYPES, *POINT_TYPES}
_MASKS = ("mask", "instance_masks")
_PLACES = re.compile(
    r"(?<![a-z])(b?box(es)?|boundingbox(es)?|[xy][_ ]?(min|max|center|centre)|key_?points?"
    r"|landmarks?|polygons?|segmentations?|masks?)(?![a-z])"
)
_COORDINATES = ("x1 y1 x2 y2", "x y w h", "cx cy", "left top")


def field_of(name: str, feature: Feature | None) -> str | None:
    """What a manifest or a well-known name says that a stored feature holds."""
    return (feature and feature.field) or _FIELDS.get(name)


def follow(
    batch: Batch, images: Sequence[StoredImage], settings: ImageSettings
) -> tuple[Batch, Problems]:
    """`images` are the rows' own, as they will be stored."""
    names = stored_names(batch.schema)
    suspects = _suspects(batch.schema, names)
    if not names and not suspects:
        return batch, {}
    frames = _frames(batch, images, names, settings)
    for group in (SIDES, POINT[:2]):
        if names.keys() >= set(group) and settings.size:  # Whole shares are no longer whole.
            batch = _with_floats(batch, [names[field] for field in group])
    batch = _with_descriptions(batch, images, names)
    if not frames:
        return batch, {}
    if suspects:
        warning = (
            f"The images are resized or turned upright, but {listed(map(repr, suspects), 8)} "
            "stays as given. Boxes follow their image as lists of shares from 0 to 1, in "
            "image/object/bbox/xmin, ymin, xmax and ymax, and keypoints in "
            "image/object/keypoint/x and y."
        )
        batch = replace(batch, notes=batch.notes + Counter([("warning", warning)]))
    problems: Problems = {}
    if names.keys() >= set(POINT[:2]):
        batch, problems = _with_keypoints(batch, frames, names)
    if names.keys() >= set(SIDES):
        batch, found = _with_boxes(batch, frames, names)
        problems = found | problems
    for field in names.keys() & _MASKS:
        batch, found = _with_masks(batch, images, frames, names[field], field)
        problems |= found
    return batch, problems


def stored_names(schema: Schema) -> dict[str, str]:
    """A bare name, such as xmin, may hold anything, unless it stands as we store it."""
    names = {}
    for name, feature in schema.features.items():
        is_our_box = name in _PER_BOX and feature.is_list and "box_class_name" in schema.features
        is_our_mask = name in _MASKS and feature.encoding == "image"
        if field := field_of(name, feature) or (name if is_our_box or is_our_mask else None):
            names[field] = name
    return names


def per_box_features(schema: Schema) -> set[str]:
    names = stored_names(schema)
    known = {names[field] for field in names.keys() & {*_PER_BOX, "instance_masks"}}
    return known | {name for name in schema.features if name.startswith(("image/object/", "box_"))}


def per_point_features(schema: Schema) -> set[str]:
    """Those of `per_box_features` that have a run of values for each box."""
    known = {name for field, name in stored_names(schema).items() if field in POINT_TYPES}
    return known | {name for name in schema.features if name.startswith("image/object/keypoint/")}


def _suspects(schema: Schema, names: Mapping[str, str]) -> list[str]:
    """Columns that are named like places in the image, and that don't follow it."""
    has_boxes = names.keys() >= set(SIDES)
    known = {name for field, name in names.items() if has_boxes or field not in SIDES}
    lowered = {
        name: name.lower()
        for name, feature in schema.features.items()
        if name not in known and feature.encoding != WORKING.encoding and name != "mask_format"
    }
    found = {name for name, low in lowered.items() if _PLACES.search(low)}
    leaves = {low.rpartition("/")[2]: name for name, low in lowered.items()}
    for group in map(str.split, _COORDINATES):
        found |= {leaves[leaf] for leaf in group} if leaves.keys() >= set(group) else set()
    return sorted(found)


def _frames(
    batch: Batch, images: Sequence[StoredImage], names: Mapping[str, str], settings: ImageSettings
) -> dict[int, Frame]:
    """Of the rows whose pixels move.

    TensorFlow ignores EXIF, so a record's boxes lie on the unturned pixels, unless the size that it
    states is the upright one.
    """
    stated = [_cells(batch, names.get(side)) for side in ("width", "height")]
    frames = {}
    for row, (image, width, height) in enumerate(zip(images, *stated, strict=True)):
        source = Size(image.source_width, image.source_height)
        frame = Frame(source, image.orientation, settings)
        if frame.moves_pixels:
            is_upright = (*width, *height) == frame.upright != source
            frames[row] = replace(frame, is_upright=is_upright)
    return frames


def _with_descriptions(
    batch: Batch, images: Sequence[StoredImage], names: Mapping[str, str]
) -> Batch:
    described: dict[str, tuple[str, Any]] = {
        "height": ("int64", lambda image: image.height),
        "width": ("int64", lambda image: image.width),
        "channels": ("int64", lambda image: image.channels),
        "pixels": ("int64", lambda image: image.height * image.width),
        "format": ("bytes", lambda image: image.format),
        "sha256": ("bytes", lambda image: hashlib.sha256(image.data).hexdigest()),
    }
    for field in names.keys() & described.keys():
        wire, value_of = described[field]
        feature = batch.schema.features[names[field]]
        if wire == "int64" and feature.type == "float":
            wire = "float"
        if feature.type == wire and not feature.is_array:
            given = zip(_cells(batch, names[field]), images, strict=True)
            batch = _with_cells(batch, names[field], [c and [value_of(i)] for c, i in given])
    return batch


def _with_boxes(
    batch: Batch, frames: Mapping[int, Frame], names: Mapping[str, str]
) -> tuple[Batch, Problems]:
    sides, area = [names[side] for side in SIDES], names.get("area")
    for name in sides:
        _check_can_follow(batch, name, ("int64", "float"), "a list of numbers, not as an array")
    cells = {name: _cells(batch, name) for name in per_box_features(batch.schema)}
    has_area = area and batch.schema.features[area].type != "bytes"
    problems, dropped, in_runs = {}, [], per_point_features(batch.schema)
    for row, frame in frames.items():
        lists = [cells[name][row] for name in sides]
        if cause := _unusable(lists):
            problems[row] = "bad_value", f"{listed(sides, 4)} {cause}"
            continue
        boxes = [Box(*box) for box in zip(*lists, strict=True)]
        placed = [place_box(box, frame, in_fractions=True) for box in boxes]
        kept = {n: found for n, found in enumerate(placed) if not isinstance(found, str)}
        for box, found in zip(boxes, placed, strict=True):
            if isinstance(found, str):
                source = as_text(batch.origin["source"][row].as_py())
                line = batch.origin["line"][row].as_py()
                message = "the box from ({:g}, {:g}) to ({:g}, {:g}) ".format(*box) + CAUSES[found]
                message = f"row {line}: {message}" if line else message
                dropped.append({"source": source, "reason": found, "message": message})
        for name, column in cells.items():
            values = column[row]
            run = len(values) // max(len(boxes), 1) if name in in_runs else 1
            if name in sides:
                column[row] = [box[sides.index(name)] for box, _ in kept.values()]
            elif len(values) == run * len(boxes) and not _is_packed(batch, name):
                column[row] = [values[n * run + step] for n in kept for step in range(run)]
                if name == area and has_area:
                    column[row] = [values[n] * factor for n, (_, factor) in kept.items()]
            elif values and len(kept) < len(boxes):
                cause = f"a box is dropped, and {name!r} doesn't list one value for each box"
                problems[row] = "bad_value", cause
    for name, column in cells.items():
        batch = _with_cells(batch, name, column)
    return batch.with_dropped(dropped), problems


def _with_keypoints(
    batch: Batch, frames: Mapping[int, Frame], names: Mapping[str, str]
) -> tuple[Batch, Problems]:
    own = [names.get(field) for field in (*POINT, "keypoint_count")]
    for name in filter(None, own):
        _check_can_follow(batch, name, ("int64", "float"), "a list of numbers, not as an array")
    cells, problems = [_cells(batch, name) for name in own], {}
    for row, frame in frames.items():
        xs, ys, marks, counts = (column[row] for column in cells)
        # Where there are no visibilities, NaN marks a point that isn't labelled.
        labelled = [n for n, mark in enumerate(marks or map(math.isfinite, xs)) if mark]
        if not len(xs) == len(ys) == len(marks or xs):
            cause: str | None = "differ in length"
        else:
            cause = _unusable([[axis[n] for n in labelled] for axis in (xs, ys)])
        if cause:
            problems[row] = "bad_value", f"{listed(filter(None, own[:3]))} {cause}"
            continue
        for n in labelled:
            placed = place_point(xs[n], ys[n], frame, in_fractions=True)
            xs[n], ys[n] = placed or ((0.0, 0.0) if marks else (math.nan, math.nan))
            if marks and not placed:
                marks[n] = 0
            if counts and not placed:
                box = n * len(counts) // len(xs)
                counts[box] = max(counts[box] - 1, 0)
    for stored, column in zip(own, cells, strict=True):
        batch = _with_cells(batch, stored, column) if stored else batch
    return batch, problems


def _unusable(sides: Sequence[Sequence[float]]) -> str | None:
    if len(set(map(len, sides))) > 1:
        return "differ in length"
    farthest = max((abs(value) for side in sides for value in side), default=0)
    if farthest > FARTHEST:
        return f"go from 0 to 1, but hold {farthest:g}; divide pixels by the image's size"
    return None


def _with_masks(
    batch: Batch, images: Sequence[StoredImage], frames: Mapping[int, Frame], name: str, field: str
) -> tuple[Batch, Problems]:
    _check_can_follow(batch, name, ("bytes",), "a PNG's bytes")
    feature, cells, problems = batch.schema.features[name], _cells(batch, name), {}
    moved = moved_masks([(cells[row], frame) for row, frame in frames.items()], field, feature)
    for row, found in zip(frames, moved, strict=True):
        if isinstance(found, tuple):
            problems[row] = found[0], f"{name!r}: {found[1]}"
        else:
            cells[row] = found
    batch = _with_cells(batch, name, cells)
    if feature.shape:
        shapes: set[Shape | None] = {(image.height, image.width, 1) for image in images}
        shape = reduce(merge_shapes, shapes)
        batch = batch.with_fields({name: (replace(feature, shape=shape), batch.fields[name])})
    return batch, problems


def _check_can_follow(batch: Batch, name: str, wires: Collection[str], form: str) -> None:
    feature = batch.schema.features[name]
    is_usable = feature.type in wires and feature.encoding in (None, "image") and not feature.step
    if not is_usable and any(_cells(batch, name)):
        kind = "a feature list" if feature.step else feature.describe()
        raise UsageError(
            f"{name!r} is {kind}, so it can't follow its image, which is resized or "
            f"turned upright. Give it as {form}, or leave it out."
        )


def _is_packed(batch: Batch, name: str) -> bool:
    return batch.schema.features[name].encoding in ("tensor", "raw", "list")


def _with_floats(batch: Batch, names: Sequence[str]) -> Batch:
    for name in names:
        feature, column = batch.schema.features[name], batch.fields[name]
        if feature.type == "int64" and not feature.is_array:
            kind = pa.large_list(pa.float32()) if is_list(column.type) else pa.float32()
            floats = replace(feature, type="float", dtype=None)
            batch = batch.with_fields({name: (floats, column.cast(kind, safe=False))})
    return batch


def _cells(batch: Batch, name: str | None) -> list[list[Any]]:
    """Each row's values, as an Example would list them."""
    cells = batch.fields[name].to_pylist() if name else [None] * len(batch)
    return [cell if isinstance(cell, list) else [] if cell is None else [cell] for cell in cells]


def _with_cells(batch: Batch, name: str, cells: Sequence[Sequence[Any]]) -> Batch:
    before, feature = batch.fields[name], batch.schema.features[name]
    if cells == _cells(batch, name):
        return batch
    if feature.type == "int64":
        cells = [list(map(round, cell)) for cell in cells]
    if is_list(before.type):
        column = pa.array([cell or None for cell in cells], before.type)
    else:
        column = pa.array([cell[0] if cell else None for cell in cells], before.type)
    if feature.is_list and not feature.is_array:  # It may have lost some of its fixed length.
        feature = replace(feature, shape=None)
    return batch.with_fields({name: (feature, column)})
