"""Which of a chunk's images and arrays differ from the shape that is stated for them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.records import binary, tensors
from shardmill.records.schema import Feature, Shape
from shardmill.shards.numbers import common_header_size, tensor_shape
from shardmill.validation import shapes
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.shapes import each_value, fits, size_of, spelled, stated_shapes

Misfit = tuple[str, int, str]  # The feature, the row, and a clause that follows the feature's name.


def misfits(chunk: DecodedChunk, criteria: Criteria) -> Iterator[Misfit]:
    yield from _against_stated_sizes(chunk, criteria)
    yield from _masks(chunk)
    yield from _frames(chunk)
    if criteria.manifest is None:
        yield from _against_shape_features(chunk)
        return
    keeps_depth = criteria.manifest.options.get("image_encoding") == "original"
    for name, feature in criteria.manifest.schema.features.items():
        if feature.encoding == "image":
            yield from _images(chunk, name, feature, keeps_depth)
        elif feature.encoding == "tensor":
            yield from _tensors(chunk, name, feature)
        elif feature.encoding in ("raw", "list", "float64"):
            yield from _flat_arrays(chunk, name, feature)


def _against_stated_sizes(chunk: DecodedChunk, criteria: Criteria) -> Iterator[Misfit]:
    name = criteria.roles.image or ""
    pictures = [p for p in chunk.pictures.get(name, ()) if not p.problem]
    # Beside a raw array, a `height` on its own may be anything's.
    if not pictures or not (criteria.roles.height and criteria.roles.width):
        return
    stated = shapes.stated_sizes(chunk.parsed, criteria)
    # With several images in a record, the sizes may be those of any one.
    every = (picture for pictures in chunk.pictures.values() for picture in pictures)
    explained = {p.row for p in every if p.problem or fits(p.shape, stated[p.row])}
    if criteria.roles.channels == "image/channels":
        # ImageNet's builder writes 3 for its gray JPEGs too, and its readers decode them to RGB.
        gray = (p for p in pictures if p.channels == 1)
        explained |= {p.row for p in gray if fits((p.height, p.width, 3), stated[p.row])}
    for picture in (picture for picture in pictures if picture.row not in explained):
        said = spelled(stated[picture.row])
        yield name, picture.row, f"is {spelled(picture.shape)}, and the record says {said}"


def _frames(chunk: DecodedChunk) -> Iterator[Misfit]:
    """Frames of two sizes can't be stacked. Under another name, they may be any photos."""
    name, first = "image/encoded", dict[int, tuple[int, int]]()
    for frame in chunk.pictures.get(name, ()) if name in chunk.parsed.steps else ():
        size = frame.height, frame.width
        if not frame.problem and (usual := first.setdefault(frame.row, size)) != size:
            yield name, frame.row, f"has frames of {spelled(usual)} and of {spelled(size)}"


def _masks(chunk: DecodedChunk) -> Iterator[Misfit]:
    pictures = chunk.pictures.get(chunk.roles.image or "", ()) if chunk.masks else ()
    sizes = {p.row: (p.height, p.width) for p in pictures if not p.problem}
    for name, masks in chunk.masks.items():
        for mask in (mask for mask in masks if not mask.problem and mask.row in sizes):
            if (size := (mask.height, mask.width)) != sizes[mask.row]:
                image = spelled(sizes[mask.row])
                yield name, mask.row, f"is {spelled(size)}, and its image {image}"


def _images(
    chunk: DecodedChunk, name: str, feature: Feature, keeps_depth: bool
) -> Iterator[Misfit]:
    for picture in (p for p in chunk.pictures.get(name, ()) if not p.problem):
        if not fits(picture.shape, feature.shape):
            yield name, picture.row, _not_as_listed(spelled(picture.shape), feature)
        elif picture.full_scale > 255 and feature.dtype == "uint8" and not keeps_depth:
            yield name, picture.row, "has 16 bits a sample, and the manifest says uint8"


def _tensors(chunk: DecodedChunk, name: str, feature: Feature) -> Iterator[Misfit]:
    column = chunk.column(name, "bytes")
    if column is None or feature.dtype not in tensors.DTYPES:
        return
    if common_header_size(column.flatten(), feature):
        return
    for row, value in each_value(chunk.parsed, name):
        found = tensor_shape(value)
        if found is None:
            yield name, row, "is not a whole serialized tensor"
        elif found[0] != feature.dtype or not fits(found[1], feature.shape):
            yield name, row, _not_as_listed(f"{found[0]} {spelled(found[1])}", feature)


def _flat_arrays(chunk: DecodedChunk, name: str, feature: Feature) -> Iterator[Misfit]:
    column = chunk.column(name, feature.type)
    if column is None:
        return
    if feature.encoding == "list":
        rows = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False))
        counts, unit, each = np.diff(binary.offsets_of(column))[rows], "values", 1
    else:
        rows, counts = pc.list_parent_indices(column).to_numpy(), binary.sizes_of(column.flatten())
        unit, each = "bytes", np.dtype(feature.dtype or "float64").itemsize
    if feature.encoding == "float64":
        for row in rows[counts != 8].tolist():
            yield name, row, "has a float64 that isn't 8 bytes"
        return
    if not feature.shape_from and (size := size_of(feature.shape)) is not None:
        rows, counts = rows[counts != size * each], counts[counts != size * each]
    stated = stated_shapes(chunk.parsed, feature)
    for row, count in zip(rows.tolist(), counts.tolist(), strict=True):
        shape = stated[row]
        if shape is None:
            if feature.shape_from and count:
                yield name, row, f"lacks the {', '.join(feature.shape_from)} that gives its shape"
        elif None not in shape and size_of(shape) != count / each:
            yield name, row, f"has {count:,} {unit}, which don't fill {spelled(shape)}"
        elif not fits(shape, feature.shape):
            yield name, row, _not_as_listed(spelled(shape), feature)


def _not_as_listed(found: str, feature: Feature) -> str:
    shape = "" if feature.shape is None else f" {spelled(feature.shape)}"
    return f"is {found}, and the manifest says {feature.dtype}{shape}"


def _against_shape_features(chunk: DecodedChunk) -> Iterator[Misfit]:
    """Others' shards: NAME, or the image NAME/encoded, against NAME/shape."""
    parsed = chunk.parsed
    for name, kinds in parsed.features.items():
        stem = name.removesuffix("/encoded") if name in chunk.pictures else name
        is_sparse = f"{stem}/indices" in parsed.features
        if f"{stem}/shape" not in parsed.features or is_sparse or name in parsed.steps:
            continue
        stated = stated_shapes(parsed, Feature("bytes", shape_from=(f"{stem}/shape",)))
        wrong: list[tuple[int, str]] = []
        if name in chunk.roles.images:
            for p in (p for p in chunk.pictures.get(name, ()) if not p.problem):
                if stated[p.row] not in (None, p.shape, p.shape[:2], (p.channels, *p.shape[:2])):
                    wrong.append((p.row, f"is {spelled(p.shape)}"))
        else:
            wrong = [pair for column in kinds.values() for pair in _unfilled(column, stated)]
        for row, what in wrong:
            yield name, row, f"{what}, and {stem}/shape says {spelled(stated[row] or ())}"


def _unfilled(column: pa.Array, stated: list[Shape | None]) -> Iterator[tuple[int, str]]:
    is_bytes = pa.types.is_large_binary(column.type.value_type)
    for row, count in enumerate(pc.list_value_length(column).to_pylist()):
        size = size_of(stated[row] or None)
        if count is None or size is None or count == size:
            continue
        if not is_bytes or count != 1:
            yield row, f"has {count:,} values"
            continue
        value = column[row][0].as_py()
        if len(value) not in (size * each for each in (1, 2, 4, 8, 16)):
            found = tensor_shape(value)
            if found is None or found[1] != stated[row]:
                yield row, f"is {spelled(found[1])}" if found else f"has {len(value):,} bytes"
