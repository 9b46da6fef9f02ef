"""The numbers inside bytes features: float64s, serialized tensors and raw arrays."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.records import binary, tensors
from shardmill.records.schema import Feature
from shardmill.shards import wire

_DTYPE_NAMES = {number: name for name, number in tensors.DTYPES.items()}
_MOST_AXES = 32
# tf.make_tensor_proto lists the values of a one-element tensor, in a field for its type.
_LISTED = {
    "float32": "float_val", "float64": "double_val", "int64": "int64_val", "bool": "bool_val",
    **dict.fromkeys(("int32", "int16", "int8", "uint16", "uint8"), "int_val"),
}  # fmt: skip


def unpack_numbers(stored: pa.Array, feature: Feature) -> pa.Array | None:
    """Each row's numbers as float64 or int64, and null where a value is malformed.

    None for a feature that holds no real numbers, or holds pixels.
    """
    name = "float64" if feature.encoding == "float64" else feature.dtype or ""
    is_pixels = feature.field == "image" or len(feature.shape_from) == 3
    if (
        feature.encoding not in ("float64", "tensor", "raw")
        or (feature.encoding == "raw" and is_pixels)
        or name not in tensors.DTYPES
        or name.startswith("complex")
    ):
        return None
    dtype = np.dtype(name).newbyteorder("<")
    values = stored.flatten()
    if feature.encoding == "tensor":
        values = _tensor_contents(values, feature)
    sizes = pc.binary_length(values).fill_null(-1).to_numpy()
    if feature.encoding == "float64":
        malformed = sizes != 8
    else:
        malformed = (sizes < 0) | (sizes % dtype.itemsize != 0)

    lengths = pc.list_value_length(stored).fill_null(0).to_numpy()
    rows = np.repeat(np.arange(len(stored)), lengths)
    absent = stored.is_null().to_numpy(zero_copy_only=False).copy()
    absent[rows[malformed]] = True
    kept = ~absent[rows]
    content = binary.contents(values if kept.all() else values.filter(kept)) if kept.any() else b""
    counts = np.bincount(rows[kept], sizes[kept] // dtype.itemsize, len(stored)).astype(np.int64)
    wide = np.float64 if dtype.kind == "f" or name == "uint64" else np.int64
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        numbers = np.frombuffer(content, dtype).astype(wide)
    return wire.as_lists(pa.array(numbers), counts, absent)


def tensor_shape(value: bytes) -> tuple[str, tuple[int, ...]] | None:
    """A serialized tensor's dtype and shape. None if it is no tensor of numbers, or is cut."""
    array = read_tensor(value)
    return None if array is None else (array.dtype.name, array.shape)


def read_tensor(value: bytes) -> NDArray[Any] | None:
    from google.protobuf.message import DecodeError

    from shardmill.shards.messages import Tensor

    try:
        tensor = Tensor.FromString(bytes(value))
    except DecodeError:
        return None
    name = _DTYPE_NAMES.get(tensor.dtype)
    shape = [axis.size for axis in tensor.tensor_shape.dim]
    if not name or not tensor.HasField("tensor_shape") or len(shape) > _MOST_AXES:
        return None
    content = tensor.tensor_content
    try:
        if content or name not in _LISTED:
            flat = np.frombuffer(content, np.dtype(name).newbyteorder("<"))
        else:
            flat = np.array(getattr(tensor, _LISTED[name]), name)
        return flat.reshape(shape) if min(shape, default=0) >= 0 else None
    except (ValueError, OverflowError):  # The values don't fill the shape, or don't fit the dtype.
        return None


def common_header_size(values: pa.Array, feature: Feature) -> int | None:
    """None unless every tensor has the very header and size that `convert` gives one."""
    dtype, shape = np.dtype(feature.dtype), tuple(size or 0 for size in feature.shape or ())
    if not (feature.has_one_shape and len(values)) or min(shape, default=0) < 0:
        return None
    size = math.prod(shape) * dtype.itemsize
    header = tensors.tensor_header(dtype, shape, size)
    has_size = (binary.sizes_of(values) == len(header) + size).all()
    return len(header) if has_size and pc.all(pc.starts_with(values, header)).as_py() else None


def _tensor_contents(values: pa.Array, feature: Feature) -> pa.Array:
    """Each tensor's bytes, or null."""
    if header := common_header_size(values, feature):
        rows = np.frombuffer(binary.contents(values), np.uint8).reshape(len(values), -1)
        return binary.from_rows(rows[:, header:])
    arrays = map(read_tensor, values.to_pylist())
    contents = [None if a is None or a.dtype.name != feature.dtype else a.tobytes() for a in arrays]
    return pa.array(contents, pa.large_binary())
