"""Masks as they are stored, made inside a helper process. Imports neither Beam nor Arrow."""

import zlib
from collections.abc import Sequence
from functools import reduce

import numpy as np

from shardmill.imaging.encode import encode
from shardmill.imaging.errors import BadImage
from shardmill.imaging.files import Problem, read_files
from shardmill.imaging.frames import Frame, WrongSize
from shardmill.imaging.masks import drawings
from shardmill.imaging.masks.class_ids import class_ids
from shardmill.imaging.masks.colors import IGNORED_ID, MAX_MASK_ID, ColorMap, NewIds
from shardmill.imaging.masks.samples import read_samples
from shardmill.imaging.orientation import turn_upright
from shardmill.imaging.png import SIGNATURE
from shardmill.imaging.settings import Size
from shardmill.imaging.source import Pixels
from shardmill.workers import stalls


def prepare_class_masks(
    files: Sequence[str | bytes],
    frames: Sequence[Frame],
    color_map: ColorMap | None,
    dtype: str,
    new_ids: Sequence[NewIds] = (),
) -> list[bytes | Problem]:
    prepared: list[bytes | Problem] = []
    for file, content, frame in zip(files, read_files(files), frames, strict=True):
        stalls.next_image()
        try:
            if isinstance(file, bytes) and file.startswith(drawings.SIGNATURE):
                content = _drawn_class_mask(file, frame, dtype, new_ids)
            elif isinstance(content, bytes):
                path = file if isinstance(file, str) else "A mask"
                content = class_mask(content, frame, color_map, dtype, path, new_ids)
            prepared.append(content)
        except BadImage as error:
            prepared.append((error.reason, error.message))
    return prepared


def class_mask(
    content: bytes,
    frame: Frame,
    color_map: ColorMap | None,
    dtype: str,
    path: str,
    new_ids: Sequence[NewIds] = (),
) -> bytes:
    """A greyscale PNG of class ids, which lies on the stored image."""
    samples = read_samples(content)
    samples = samples._replace(values=turn_upright(samples.values, samples.orientation))
    height, width, _ = samples.values.shape
    try:
        frame = frame.stating(Size(width, height))
    except WrongSize as sizes:
        raise BadImage("wrong_mask_size", f"it is {sizes}; export it at that size") from None
    return _stored_ids(class_ids(samples, color_map, path), frame, dtype, new_ids)


def _drawn_class_mask(drawing: bytes, frame: Frame, dtype: str, new_ids: Sequence[NewIds]) -> bytes:
    layers, size = drawings.layers_of(drawing)
    try:
        frame = frame.stating(size)
    except WrongSize as sizes:
        raise BadImage("size_mismatch", f"it is for {sizes}; use the annotated image") from None
    ids = np.zeros(frame.annotated[::-1], np.uint16)
    for number, outline in layers:
        stalls.next_image()
        ids[_drawn(outline, frame) > 0] = number
    return _stored_ids(ids, frame, dtype, new_ids)


def _stored_ids(ids: Pixels, frame: Frame, dtype: str, new_ids: Sequence[NewIds]) -> bytes:
    ids = reduce(_renumbered, new_ids, ids)
    if ids.max() > np.iinfo(dtype).max:
        raise BadImage("bad_mask", f"it holds the id {ids.max()}; export it as a 16-bit PNG")
    return _png(frame.map_ids(ids.astype(dtype, copy=False), IGNORED_ID))


def prepare_instance_masks(
    images: Sequence[tuple[Sequence[bytes | None], Frame]],
) -> list[list[bytes] | Problem]:
    prepared: list[list[bytes] | Problem] = []
    for outlines, frame in images:
        try:
            prepared.append([instance_mask(outline, frame) for outline in outlines])
        except BadImage as error:
            prepared.append((error.reason, error.message))
    return prepared


def instance_mask(outline: bytes | None, frame: Frame) -> bytes:
    """A greyscale PNG with 1 on the object. With no outline it is empty: a box is no shape."""
    stalls.next_image()
    if outline is None:
        return _png(np.zeros(frame.output[::-1], np.uint8))
    if outline.startswith(SIGNATURE):
        ids = read_samples(outline).values[..., 0]
        try:
            return _png(frame.stating(Size(*ids.shape[::-1])).map_ids(ids, 0))
        except WrongSize as sizes:
            raise BadImage("wrong_mask_size", f"one of 'instance_masks' is {sizes}") from None
    return _png(frame.map_ids(_drawn(zlib.decompress(outline), frame), 0))


def _drawn(outline: bytes, frame: Frame) -> Pixels:
    try:
        return drawings.draw(outline, frame.annotated)
    except ValueError as error:
        raise BadImage("bad_outline", f"an object's mask can't be drawn: {error}") from None


def move_masks(
    rows: Sequence[tuple[Sequence[bytes], Frame]], has_classes: bool, dtype: str
) -> list[list[bytes] | Problem]:
    """Masks that lie where their frame says, as they lie on the stored image."""

    def moved(content: bytes, frame: Frame) -> bytes:
        stalls.next_image()
        ids = class_ids(read_samples(content), None, "A mask")
        if ids.shape[::-1] != frame.annotated:
            try:
                frame = frame.stating(Size(*ids.shape[::-1]))
            except WrongSize as sizes:
                raise BadImage("wrong_mask_size", f"it is {sizes}") from None
        ids = ids.astype(np.uint16 if ids.max() > 255 else dtype, copy=False)
        return _png(frame.map_ids(ids, IGNORED_ID if has_classes else 0))

    prepared: list[list[bytes] | Problem] = []
    for masks, frame in rows:
        try:
            prepared.append([moved(mask, frame) for mask in masks])
        except BadImage as error:
            prepared.append((error.reason, error.message))
    return prepared


def renumber_masks(masks: Sequence[bytes], new_ids: NewIds, dtype: str) -> list[bytes | Problem]:
    prepared: list[bytes | Problem] = []
    for content in masks:
        stalls.next_image()
        try:
            ids = _renumbered(class_ids(read_samples(content), None, "A mask"), new_ids)
            if ids.max() > np.iinfo(dtype).max:
                raise BadImage("bad_mask", f"its 8 bits can't hold the new id {ids.max()}")
            prepared.append(_png(ids.astype(dtype)))
        except BadImage as error:
            prepared.append((error.reason, error.message))
    return prepared


def _renumbered(ids: Pixels, new_ids: NewIds) -> Pixels:
    table = np.arange(max([MAX_MASK_ID, *new_ids]) + 1, dtype=np.int32)
    table[list(new_ids)] = [-1 if new is None else new for new in new_ids.values()]
    result: Pixels = table[ids]
    if result.min() < 0:
        raise BadImage("unknown_class", f"the class list lacks its id {ids[result < 0][0]}")
    return result


def _png(ids: Pixels) -> bytes:
    return encode(ids[..., None], "png", quality=0)
