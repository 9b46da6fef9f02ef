"""The mask step: a batch that holds its images gains their masks."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import pyarrow as pa

from shardmill import storage
from shardmill.imaging.frames import Frame
from shardmill.imaging.masks import prepare_masks
from shardmill.imaging.masks.colors import ColorMap
from shardmill.imaging.masks.prepare_masks import MaskFile, Problem
from shardmill.imaging.settings import ImageSettings
from shardmill.messages import as_text
from shardmill.records.batch import Batch
from shardmill.records.schema import TEXT, Feature, Shape, merge_shapes
from shardmill.steps.annotations import annotations_of, frames_of, upright_frames
from shardmill.workers import helpers, suspects


def with_class_masks(batch: Batch, settings: ImageSettings, color_map: ColorMap | None) -> Batch:
    if not len(batch):
        return batch
    dtype, frames = batch.fields["mask_dtype"][0].as_py(), upright_frames(batch, settings)
    paths = map(os.fsdecode, batch.fields["mask_file"].to_pylist())
    names = (image.annotation for image in annotations_of(batch))
    prepared = _prepare_in_helper(list(map(MaskFile, paths, names, frames)), color_map, dtype)
    batch, stored, shape = _without_problems(batch, prepared, frames)
    if not stored:
        return batch
    feature = Feature("bytes", "image", dtype, shape)
    return batch.with_fields(
        {
            "mask": (feature, pa.array(stored, pa.large_binary())),
            "mask_format": (TEXT, pa.repeat("png", len(stored))),
        }
    )


def with_instance_masks(batch: Batch, settings: ImageSettings) -> Batch:
    if not len(batch):
        return batch
    outlines, frames = batch.fields["outlines"].to_pylist(), frames_of(batch, settings)
    prepared = helpers.call(
        prepare_masks.prepare_instance_masks, list(zip(outlines, frames, strict=True))
    )
    warnings: Counter[tuple[str, str]] = Counter()
    for row, image in enumerate(annotations_of(batch)):
        name, found = as_text(image.annotation), prepared[row]
        if isinstance(found, tuple):
            prepared[row] = found[0], f"in {name}, {found[1]}"
        elif any(map(prepare_masks.is_blank, outlines[row])):
            warnings[
                "warning", f"{name} has boxes with no segmentation. Their masks are empty."
            ] += 1
    batch = replace(batch, notes=batch.notes + warnings)
    batch, stored, shape = _without_problems(batch, prepared, frames)
    if not stored:
        return batch
    feature = Feature("bytes", "image", "uint8", shape, is_list=True)
    column = pa.array(stored, pa.list_(pa.large_binary()))
    return batch.with_fields({"instance_masks": (feature, column)})


def _without_problems(
    batch: Batch, prepared: Sequence[Any], frames: Sequence[Frame]
) -> tuple[Batch, list[Any], Shape | None]:
    """The rows that have their masks, those masks, and the shape of one."""
    problems = {row: found for row, found in enumerate(prepared) if isinstance(found, tuple)}
    if problems:  # A cache entry would tell a rerun that the image itself was at fault.
        cache_entries = batch.origin["cache_entry"].to_pylist()
        cache_entries = [
            b"" if row in problems else cache_entry for row, cache_entry in enumerate(cache_entries)
        ]
        batch = batch.with_origin(cache_entry=cache_entries).reject(problems)
    kept = [row for row in range(len(prepared)) if row not in problems]
    shapes: set[Shape | None] = {(*frames[row].output[::-1], 1) for row in kept}
    return batch, [prepared[row] for row in kept], reduce(merge_shapes, shapes) if kept else None


def _prepare_in_helper(
    files: Sequence[MaskFile], color_map: ColorMap | None, dtype: str
) -> list[bytes | Problem]:
    try:
        return helpers.call(prepare_masks.prepare_class_masks, files, color_map, dtype)
    except helpers.HelperCrashed:
        if len(files) > 1:  # One at a time, to learn which file it was.
            return [_prepare_in_helper([file], color_map, dtype)[0] for file in files]
    (file,) = files
    content = helpers.call(storage.read, file.path)

    def arguments(data: bytes) -> Any:
        return [replace(file, content=data)], color_map, dtype

    try:
        return suspects.try_alone(file.path, content, prepare_masks.prepare_class_masks, arguments)
    except suspects.BadInput as fault:
        return [(fault.reason, f"its mask {as_text(file.name)}: {fault.message}")]
