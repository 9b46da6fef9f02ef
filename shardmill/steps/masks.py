"""The mask step: class masks and instance masks are made to lie on the stored image."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from shardmill import storage
from shardmill.imaging.frames import Frame
from shardmill.imaging.masks.colors import NewIds
from shardmill.imaging.settings import ImageSettings
from shardmill.messages import as_text
from shardmill.records.annotations import (
    ANNOTATION,
    BOXES,
    MASK,
    MaskFeature,
    stated_size,
    upright_frames,
)
from shardmill.records.batch import Batch
from shardmill.records.columns import in_lists, items_of, rows_of_items
from shardmill.records.schema import TEXT, Feature, Shape, merge_shapes
from shardmill.workers import helpers, suspects


@dataclass(frozen=True)
class MaskStep:
    """Adds `mask` and `mask_format`, and `instance_masks` for the boxes that were kept."""

    settings: ImageSettings

    @property
    def fingerprint(self) -> object:
        return self.settings

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        if MASK in batch.fields:
            batch = with_class_masks(batch, self.settings)
        if BOXES in batch.fields and "outline" in batch.fields[BOXES].type.value_type.names:
            batch = with_instance_masks(batch, self.settings)
        yield batch


def with_class_masks(batch: Batch, settings: ImageSettings) -> Batch:
    # Imported late, since few conversions need Pillow's plug-ins in this process.
    from shardmill.imaging.masks.prepare_masks import prepare_class_masks

    if not len(batch):
        return batch
    declared, frames = batch.schema.features[MASK], upright_frames(batch, settings)
    assert isinstance(declared, MaskFeature)
    masks = batch.fields[MASK].to_pylist()
    how = declared.color_map, declared.dtype, declared.new_ids
    files = [mask["content"] or os.fsdecode(mask["path"]) for mask in masks]
    prepared: list[Any] = []

    def arguments(rows: slice) -> tuple[Any, ...]:
        return frames[len(prepared) :][rows], *how

    while rest := files[len(prepared) :]:
        prepared += suspects.call_on_files(
            prepare_class_masks, rest, arguments, read=storage.read, unnamed="A mask"
        )
    for row, found in enumerate(prepared):
        if isinstance(found, tuple):
            prepared[row] = found[0], f"its mask {as_text(masks[row]['name'])}: {found[1]}"
    batch = _with_masks(batch, "mask", Feature("bytes", "image", declared.dtype), prepared, frames)
    return batch.with_fields({"mask_format": (TEXT, pa.repeat("png", len(batch)))})


def with_instance_masks(batch: Batch, settings: ImageSettings) -> Batch:
    from shardmill.imaging.masks.prepare_masks import prepare_instance_masks

    if not len(batch):
        return batch
    annotations = batch.fields[ANNOTATION].to_pylist()
    outlines = [[box["outline"] for box in boxes] for boxes in batch.fields[BOXES].to_pylist()]
    frames = [  # The box step has rejected the rows that have a box and state a wrong size.
        frame.stating(stated_size(annotations[row]) if outlines[row] else None)
        for row, frame in enumerate(upright_frames(batch, settings))
    ]
    prepared = helpers.call(prepare_instance_masks, list(zip(outlines, frames, strict=True)))
    notes = Counter(batch.notes)
    for row, found in enumerate(prepared):
        name = as_text(annotations[row]["file"])
        if isinstance(found, tuple):
            prepared[row] = found[0], f"in {name}, {found[1]}"
        elif None in outlines[row]:
            notes["warning", f"{name} has boxes with no segmentation. Their masks are empty."] += 1
    feature = Feature("bytes", "image", "uint8", is_list=True)
    return _with_masks(replace(batch, notes=notes), "instance_masks", feature, prepared, frames)


def moved_masks(
    rows: Sequence[tuple[Sequence[bytes], Frame]], field: str, feature: Feature
) -> list[Any]:
    """For masks that are stored already: each row's new PNGs, or as a tuple, why it has none."""
    from shardmill.imaging.masks.prepare_masks import move_masks

    return list(helpers.call(move_masks, rows, field == "mask", feature.dtype or "uint8"))


def renumbered_masks(
    column: pa.Array, feature: Feature, new_ids: NewIds
) -> tuple[pa.Array, dict[int, tuple[str, str]]]:
    """Class masks that are stored already, and by row, why some can't be changed."""
    from shardmill.imaging.masks.prepare_masks import renumber_masks

    masks, rows, problems = items_of(column).to_pylist(), rows_of_items(column), {}
    present = [place for place, mask in enumerate(masks) if mask is not None]
    contents = [masks[place] for place in present]
    changed = helpers.call(renumber_masks, contents, new_ids, feature.dtype or "uint8")
    for place, found in zip(present, changed, strict=True):
        if isinstance(found, tuple):
            problems[int(rows[place])] = found[0], f"its mask: {found[1]}"
        else:
            masks[place] = found
    items = pa.array(masks, pa.large_binary())
    return in_lists(column, items, np.ones(len(masks), bool)), problems


def _with_masks(
    batch: Batch, name: str, feature: Feature, prepared: Sequence[Any], frames: Sequence[Frame]
) -> Batch:
    """`prepared` has each row's PNG or PNGs, or as a tuple, why it is rejected."""
    problems = {row: found for row, found in enumerate(prepared) if isinstance(found, tuple)}
    batch = batch.reject(problems)
    if not (kept := [row for row in range(len(prepared)) if row not in problems]):
        return batch
    shapes: set[Shape | None] = {(*frames[row].output[::-1], 1) for row in kept}
    kind = pa.list_(pa.large_binary()) if feature.is_list else pa.large_binary()
    column = pa.array([prepared[row] for row in kept], kind)
    return batch.with_fields({name: (replace(feature, shape=reduce(merge_shapes, shapes)), column)})
