"""Images with their boxes and masks, as the dicts that a user's code sees, and back.

    to dicts    `open_images`, unless the image steps have run, then `to_dicts`
    and back    `split_record` for each dict, then `to_batches`, then the image steps

Class ids are in no dict, since they follow from the names.
"""

import contextlib
import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image, ImageOps

from shardmill.errors import DataError
from shardmill.imaging.encode import encode
from shardmill.imaging.files import measure_files, read_files
from shardmill.imaging.geometry import Box
from shardmill.imaging.orientation import turn_upright, upright_box
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.messages import listed
from shardmill.records import annotations
from shardmill.records.annotations import BOX_TYPES, BOXES, GEOMETRY, MASK, SIDES
from shardmill.records.batch import Batch, origins
from shardmill.records.hashing import hash_each
from shardmill.records.schema import IMAGE_DATA, IMAGE_FILE, TEXT, WORKING, Feature, Schema
from shardmill.steps import keypoint_dicts
from shardmill.steps.base import apply_steps
from shardmill.steps.boxes import FARTHEST, BoxStep
from shardmill.steps.masks import MaskStep
from shardmill.workers import suspects

_BATCH_BYTES = 8 * 2**20
_ARRAYS = (np.ndarray, list, tuple, Image.Image)
_PER_BOX = ("is_crowd", "area", "difficult", "truncated", "view")  # And any key in box_….
_KINDS = {"b": pa.int64(), "i": pa.int64(), "u": pa.int64(), "f": pa.float64(), "U": pa.string()}
_CHANNELS = ((), (1,), (2,), (3,), (4,))


def open_images(batch: Batch) -> Iterator[Batch]:
    """Batches that hold their files' bytes, with the boxes and masks on the upright images."""
    if batch.schema.features.get("image") not in (IMAGE_FILE, IMAGE_DATA) or not len(batch):
        yield batch
        return
    for piece in _read(batch):
        if BOXES in piece.fields or MASK in piece.fields:
            piece = _measured(piece)
        yield from apply_steps(piece, [BoxStep(ImageSettings()), MaskStep(ImageSettings())])


def _read(batch: Batch) -> Iterator[Batch]:
    if batch.schema.features["image"] == IMAGE_DATA:
        yield batch
        return
    contents, size = [], 0
    paths = list(map(os.fsdecode, batch.fields["image"].to_pylist()))
    for done, content in enumerate(read_files(paths), 1):
        contents.append(content)
        size += len(content)
        if size >= _BATCH_BYTES or done == len(paths):
            piece = batch.piece(done - len(contents), len(contents))
            yield _with_answers(piece, "image", IMAGE_DATA, contents, pa.large_binary())
            contents, size = [], 0


def _measured(batch: Batch) -> Batch:
    files = batch.fields["image"].to_pylist()
    found: list[Any] = []
    while len(found) < len(files):
        found += suspects.call_on_files(measure_files, files[len(found) :], unnamed="An image")
    return _with_answers(batch, GEOMETRY, WORKING, found, annotations.GEOMETRY_TYPE)


def _with_answers(
    batch: Batch, name: str, feature: Feature, answers: Sequence[Any], kind: pa.DataType
) -> Batch:
    """A tuple is a reason and a message."""
    problems = {row: answer for row, answer in enumerate(answers) if isinstance(answer, tuple)}
    values = [answer for answer in answers if not isinstance(answer, tuple)]
    return batch.reject(problems).with_fields({name: (feature, pa.array(values, kind))})


def to_dicts(
    batch: Batch, values_of: Callable[[Feature, pa.Array], list[Any]]
) -> Iterator[dict[str, Any]]:
    """A batch from `open_images` or from the image steps. `values_of` reads its other columns."""
    if not len(batch):
        return
    features, fields = batch.schema.features, batch.fields
    own = {"image", *(name for name, f in features.items() if f.encoding == WORKING.encoding)}
    if {"label", "class_name"} <= features.keys():  # Unless the label is the user's own.
        is_an_id = fields["label"].null_count == batch.origin["class_name"].null_count
        own |= {"label"} if is_an_id else set()
    own |= {"mask", "mask_format"} if MASK in fields else set()
    own |= {*fields[BOXES].type.value_type.names, "instance_masks"} if BOXES in fields else set()
    columns = {n: values_of(f, fields[n]) for n, f in features.items() if n not in own}
    for row, split in enumerate(batch.origin["split"].to_pylist()):
        record = {"split": split, **{name: values[row] for name, values in columns.items()}}
        record["image"] = fields["image"][row].as_py()
        if features["image"].encoding == "raw":
            shape = record["height"], record["width"], record["channels"]
            record["image"] = np.frombuffer(record["image"], features["image"].dtype).reshape(shape)
            record["image"] = record["image"].copy()
        yield record | _annotations(batch, row) if GEOMETRY in fields else record


def _annotations(batch: Batch, row: int) -> dict[str, Any]:
    fields, found = batch.fields, dict[str, Any]()
    geometry = fields[GEOMETRY][row].as_py()
    turn = geometry["orientation"] if geometry["is_left_unturned"] else 1

    def ids(png: bytes) -> Any:
        return turn_upright(np.asarray(Image.open(io.BytesIO(png))), turn).copy()

    if MASK in fields:
        found["mask"] = ids(fields["mask"][row].as_py())
    if BOXES not in fields:
        return found
    size = Size(geometry["width"], geometry["height"]).turned(geometry["orientation"])
    boxes, names = fields[BOXES][row].as_py(), fields[BOXES].type.value_type.names
    sides = [upright_box(Box(*map(box.get, SIDES)), Size(1, 1), turn) for box in boxes]
    found["boxes"] = np.array(sides, np.float64).reshape(-1, 4)
    # As pixels again, a side that lay on the edge of a crop must not fall a hair inside it.
    starts = found["boxes"][:, :2]
    np.nextafter(starts, 0, out=starts, where=starts * size > np.round(starts * size, 9))
    for name in names:
        if name not in (*SIDES, "box_label", "outline", *keypoint_dicts.FIELDS):
            found[name] = [box[name] for box in boxes]
    found |= keypoint_dicts.to_keys(boxes, fields[BOXES].type.value_type, turn)
    if "outline" in names:
        if "height" in fields and batch.schema.features["image"] != IMAGE_DATA and turn == 1:
            size = Size(fields["width"][row].as_py(), fields["height"][row].as_py())
        masks = list(map(ids, fields["instance_masks"][row].as_py()))
        found["instance_masks"] = np.array(masks, np.uint8).reshape(-1, *size[::-1])
    return found


@dataclass(frozen=True)
class ImageRecord:
    """A copy of what the image steps need of a dict."""

    image: bytes
    path: bytes | None
    split: str
    boxes: Mapping[str, pa.Array] | None  # By field of BOXES.
    mask: bytes | None
    mask_dtype: str | None

    @property
    def size(self) -> int:
        boxes = sum(values.nbytes for values in (self.boxes or {}).values())
        return len(self.image) + len(self.mask or b"") + boxes


def split_record(record: Mapping[str, Any]) -> tuple[ImageRecord, dict[str, Any]]:
    """The image's part of a dict, and its other keys. A DataError names the key that is wrong."""
    others = dict(record)
    if "image" not in others:
        raise DataError(
            f"A record has no key 'image', only {listed(sorted(map(repr, others)))}. "
            "Put its image under that key."
        )
    image = encoded_image(others.pop("image"))
    path, split = others.pop("path", None), others.pop("split", None) or "train"
    if not isinstance(path, str | bytes | os.PathLike | None) or not isinstance(split, str):
        raise DataError(f"{'path' if isinstance(split, str) else 'split'!r} must be text.")
    # A table may have columns of these names, which hold something else.
    boxes = _boxes(others) if isinstance(others.get("boxes"), _ARRAYS) else None
    if boxes is None and isinstance(others.get("instance_masks"), _ARRAYS):
        raise DataError("'instance_masks' needs 'boxes', with one box for each mask.")
    mask = dtype = None
    if isinstance(others.get("mask"), _ARRAYS):
        ids = _ids("mask", others.pop("mask"))
        mask, dtype = encode(ids[..., None], "png", 0), ids.dtype.name
    path = None if path is None else os.fsencode(path)
    return ImageRecord(image, path, split, boxes, mask, dtype), others


def encoded_image(image: Any, key: str = "image") -> bytes:
    """Pixels become a PNG, which loses nothing."""
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, Image.Image) and image.mode not in ("F", "I"):
        try:
            upright = ImageOps.exif_transpose(image)
            if upright.mode in ("CMYK", "YCbCr", "HSV", "RGBX"):
                upright = upright.convert("RGB")
                upright.info.pop("icc_profile", None)
            upright.save(file := io.BytesIO(), "PNG", compress_level=1)
        except (OSError, ValueError) as error:
            raise DataError(f"{key!r} can't be read: {error}.") from None
        return file.getvalue()
    if is_pixels(image):
        return encode(np.atleast_3d(image), "png", 0)
    is_array = isinstance(image, np.ndarray)
    found = f"{image.dtype} of the shape {image.shape}" if is_array else type(image).__name__
    raise DataError(
        f"{key!r} must be encoded bytes, a PIL image or an H×W×C uint8 array, not {found}."
    )


def is_pixels(image: Any) -> bool:
    if not isinstance(image, np.ndarray) or image.dtype not in (np.uint8, np.uint16):
        return False
    return bool(image.size) and image.ndim > 1 and image.shape[2:] in _CHANNELS


def _array(key: str, value: Any) -> Any:
    try:
        return np.array(value)
    except ValueError:
        raise DataError(f"{key!r} has rows of different lengths.") from None


def _boxes(others: dict[str, Any]) -> dict[str, pa.Array]:
    """Takes the boxes out of `others`, with every key that has a value for each."""
    sides = _array("boxes", others.pop("boxes"))
    sides = sides.reshape(0, 4) if sides.shape == (0,) else sides
    if sides.shape[1:] != (4,) or sides.dtype.kind not in "fiu":
        raise DataError(
            f"'boxes' must be N×4 numbers, not {sides.dtype} of the shape {sides.shape}."
        )
    if (farthest := np.abs(sides[np.isfinite(sides)]).max(initial=0)) > FARTHEST:
        raise DataError(
            f"'boxes' go from 0 to 1, but hold {farthest:g}. Divide pixels by the image's size."
        )
    columns = {side: pa.array(sides[:, n].astype(np.float64)) for n, side in enumerate(SIDES)}
    columns |= keypoint_dicts.take_columns(others, len(sides))
    others.pop("box_label", None)
    if others.get("box_class_name") is None:
        others["box_class_name"] = []
    for key in sorted(k for k in others if k in _PER_BOX or str(k).startswith("box_")):
        if key != "box_class_name" and not isinstance(others[key], _ARRAYS):
            continue
        given = others.pop(key)
        values = _array(key, given.tolist() if isinstance(given, np.ndarray) else given)
        if values.shape != (len(sides),):
            raise DataError(
                f"{key!r} must have one value for each of the {len(sides)} boxes, "
                f"but has the shape {values.shape}."
            )
        if len(sides) or key in BOX_TYPES:
            columns[key] = _box_values(key, values)
    if (masks := others.pop("instance_masks", None)) is not None:
        if not isinstance(masks, list | tuple | np.ndarray) or len(masks) != len(sides):
            raise DataError(f"'instance_masks' must have one mask for each of {len(sides)} boxes.")
        each = (_ids("instance_masks", mask) > 0 for mask in masks)
        pngs = [encode(ids[..., None].astype(np.uint8), "png", 0) for ids in each]
        columns["outline"] = pa.array(pngs, BOX_TYPES["outline"])
    return columns


def _box_values(key: str, values: Any) -> pa.Array:
    kind = BOX_TYPES.get(key, _KINDS.get(values.dtype.kind))
    if not len(values):
        return pa.array([], kind)
    if values.dtype.kind in _KINDS and (values.dtype.kind == "U") == (kind == pa.string()):
        with contextlib.suppress(ValueError, OverflowError):
            return pa.array(values.tolist()).cast(kind)
    wanted = {pa.int64(): "whole numbers", pa.float64(): "numbers", pa.string(): "text"}
    raise DataError(f"{key!r} must hold {wanted.get(kind, 'numbers or text')}, for every box.")


def _ids(key: str, mask: Any) -> Any:
    """16 bits only if asked for: all of a data set's masks must have one depth."""
    ids = _array(key, mask)
    ids = ids[..., 0] if ids.shape[2:] == (1,) else ids
    if ids.ndim != 2 or not ids.size or ids.dtype.kind not in "biu":
        raise DataError(
            f"{key!r} must be whole numbers of the image's height and width, "
            f"not {ids.dtype} of the shape {ids.shape}."
        )
    if ids.dtype != np.uint16 and not 0 <= ids.min() <= ids.max() <= 255:
        raise DataError(
            f"{key!r} holds ids from {ids.min()} to {ids.max()}. They go from 0 to 255, "
            "or further where every mask is uint16."
        )
    return ids if ids.dtype == np.uint16 else ids.astype(np.uint8)


def to_batches(records: Sequence[ImageRecord], others: Batch | None = None) -> Iterator[Batch]:
    """For the image steps: a batch for each kind of record.

    `others` has the other keys as columns, row for row.
    """
    others = Batch(origins(len(records)), {}, Schema()) if others is None else others
    kinds = defaultdict(list)
    for row, record in enumerate(records):
        boxes = tuple((name, values.type) for name, values in (record.boxes or {}).items())
        kinds[record.path is None, boxes, record.mask_dtype].append(row)
    for rows in kinds.values():
        batch = others.take(rows)
        if rows[0] == 0:
            batch = replace(batch, rejections=others.rejections, notes=others.notes)
        yield _with_records(batch, [records[row] for row in rows])


def _with_records(batch: Batch, records: Sequence[ImageRecord]) -> Batch:
    first = records[0]
    hashes = hash_each(record.path or record.image for record in records)
    batch = batch.with_origin(
        source=[record.path or b"A record with no path" for record in records],
        name=[record.path or b"" for record in records],
        identity=hashes,
        group=hashes,
        split=[record.split for record in records],
    )
    added = {"image": (IMAGE_DATA, pa.array([r.image for r in records], pa.large_binary()))}
    if first.path is not None:
        added["path"] = TEXT, pa.array([record.path for record in records], pa.binary())
    if first.mask_dtype:
        masks = [(b"'mask'", None, record.mask) for record in records]
        added |= annotations.mask_column(masks, first.mask_dtype)
    if first.boxes:
        each = [record.boxes or {} for record in records]
        values = {name: pa.concat_arrays([boxes[name] for boxes in each]) for name in first.boxes}
        ends = np.cumsum([0, *(len(boxes["xmin"]) for boxes in each)])
        structs = pa.StructArray.from_arrays(values.values(), list(values))
        given = [(b"the record", None, None, True)] * len(records)
        added[BOXES] = WORKING, pa.ListArray.from_arrays(ends, structs)
        added[annotations.ANNOTATION] = WORKING, pa.array(given, annotations.ANNOTATION_TYPE)
    return batch.with_fields(added)
