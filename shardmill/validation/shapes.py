"""The shapes that records state for themselves, and the raw images that those shapes explain."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.imaging.source import Pixels
from shardmill.records.schema import Feature, Shape, WireType
from shardmill.shards.model import Parsed
from shardmill.shards.numbers import read_tensor
from shardmill.validation.criteria import Criteria

# The bytes that a pixel can take: one to four channels, of one to eight bytes each.
_PIXEL_BYTES = {channels * size for channels in (1, 2, 3, 4) for size in (1, 2, 4, 8)}
_NUMPY_FILE = b"\x93NUMPY"
_LONGEST_PATH = 1024


class RawImage(NamedTuple):
    row: int
    pixels: Pixels | None = None  # Only where they surely are 8 or 16 bits a sample.
    problem: str | None = None
    sample_bytes: int | None = None  # Where the record states enough to tell.


def each_value(parsed: Parsed, name: str) -> Iterator[tuple[int, bytes]]:
    """A bytes feature's values, each with its row."""
    column = parsed.features.get(name, {}).get("bytes")
    if column is not None:
        rows = pc.list_parent_indices(column).to_pylist()
        yield from zip(rows, (value.as_py() for value in column.flatten()), strict=True)


def lists(parsed: Parsed, name: str | None, kind: WireType = "int64") -> list[list[Any] | None]:
    column = parsed.features.get(name or "", {}).get(kind)
    return [None] * parsed.count if column is None else column.to_pylist()


def stated_sizes(parsed: Parsed, criteria: Criteria) -> list[Shape]:
    """Each row's height, width and channels, with None for any that isn't one number."""
    names = criteria.roles.height, criteria.roles.width, criteria.roles.channels
    rows = zip(*(lists(parsed, name) for name in names), strict=True)
    return [tuple(size[0] if size and len(size) == 1 else None for size in row) for row in rows]


def stated_shapes(parsed: Parsed, feature: Feature) -> list[Shape | None]:
    """Each row's shape by the features that hold it, or else by the manifest."""
    if not feature.shape_from:
        return [feature.shape] * parsed.count
    rows = zip(*(lists(parsed, name) for name in feature.shape_from), strict=True)
    return [None if None in row else tuple(n for part in row for n in part or ()) for row in rows]


def fits(shape: Shape, stated: Shape | None) -> bool:
    """None stands for any size, or any shape."""
    if stated is None:
        return True
    return len(shape) == len(stated) and all(
        wanted in (None, size) for size, wanted in zip(shape, stated, strict=True)
    )


def size_of(shape: Shape | None) -> int | None:
    """How many values it holds. None where a size is unknown or negative."""
    known = [size for size in shape or () if size is not None and size >= 0]
    return math.prod(known) if shape is not None and len(known) == len(shape) else None


def spelled(shape: Shape) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def raw_images(parsed: Parsed, criteria: Criteria) -> Iterator[RawImage]:
    name = criteria.roles.raw_image or ""
    if criteria.manifest is None:
        sizes = stated_sizes(parsed, criteria)
        yield from (_guess(row, data, sizes[row]) for row, data in each_value(parsed, name))
        return
    feature = criteria.manifest.schema.features[name]
    if feature.dtype in ("uint8", "uint16"):
        dtype, shapes = np.dtype(feature.dtype).newbyteorder("<"), stated_shapes(parsed, feature)
        for row, data in each_value(parsed, name):
            if data and len(data) == (size_of(shapes[row]) or 0) * dtype.itemsize:
                shape = [size or 0 for size in shapes[row] or ()]
                yield RawImage(row, _as_pixels(np.frombuffer(data, dtype).reshape(shape)))


def _guess(row: int, data: bytes, stated: Shape) -> RawImage:
    """Others' shards don't give the dtype, so a count of bytes may have several readings."""
    height, width, channels = stated
    if height is None or width is None:
        return RawImage(row)
    area = size_of((height, width)) or 0
    pixel_bytes = len(data) // area if area and len(data) % area == 0 else 0
    sizes = (1, 2, 4, 8)
    if channels is not None and channels > 0 and pixel_bytes in (channels * n for n in sizes):
        sample_bytes = pixel_bytes // channels
    elif channels is None and pixel_bytes in _PIXEL_BYTES:
        sample_bytes = None
    else:
        return _wrapped(row, data, stated)
    if sample_bytes == 1 or (sample_bytes is None and pixel_bytes in (1, 3)):
        pixels = _as_pixels(np.frombuffer(data, np.uint8).reshape(height, width, -1))
        return RawImage(row, pixels, None, sample_bytes)
    return RawImage(row, None, None, sample_bytes)


def _wrapped(row: int, data: bytes, stated: Shape) -> RawImage:
    """For bytes that aren't bare pixels of that shape: a serialized tensor, a path, or a fault."""
    array = read_tensor(data)
    if array is not None:
        shape = (*array.shape, 1) if array.ndim == 2 else array.shape
        if fits(shape, stated) or fits((*shape[1:], *shape[:1]), stated):  # Or channels first.
            return RawImage(row, _as_pixels(array) if fits(shape, stated) else None)
        return RawImage(row, problem=f"is a tensor of {spelled(shape)}, not {spelled(stated)}")
    is_text = 0 < len(data) < _LONGEST_PATH and data.isascii() and data.decode().isprintable()
    if is_text or data.startswith(_NUMPY_FILE):
        return RawImage(row)
    return RawImage(row, problem=f"has {len(data):,} bytes, which don't fill {spelled(stated)}")


def _as_pixels(array: NDArray[Any]) -> Pixels | None:
    pixels = array[..., None] if array.ndim == 2 else array
    is_image = pixels.ndim == 3 and pixels.size > 0 and pixels.shape[2] <= 4
    return pixels if is_image and pixels.dtype.name in ("uint8", "uint16") else None
