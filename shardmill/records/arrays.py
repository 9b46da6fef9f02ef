"""NumPy arrays as features: what they have in common, how they are stored, and their columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.errors import DataError, UsageError
from shardmill.records import binary, tensors
from shardmill.records.schema import BYTES, INT, TEXT, Feature, Shape, WireType, merge_shapes

Array = NDArray[Any]
# An array for each record, or one array whose first axis is the records, which is much faster.
Records = Sequence[Array | None] | Array

_STRINGS = {"text": TEXT, "bytes": BYTES}
_WIRE_DTYPES = {"int64": "int64", "float": "float32"}


@dataclass(frozen=True)
class ArrayProfile:
    dtypes: dict[str, str] = field(default_factory=dict)  # A file that holds each, where known.
    shape: Shape | None = None
    fits_list: bool = True  # An Example's own numbers, int64 and float32, hold every value.

    @classmethod
    def of(cls, arrays: Records, file: str = "") -> "ArrayProfile":
        if isinstance(arrays, np.ndarray):
            return cls({dtype_name(arrays.dtype): file}, arrays.shape[1:], _fits_list(arrays))
        profile = cls()
        for array in arrays:
            if array is not None:
                profile = profile.merge(cls.of(array[None], file))
        return profile

    @classmethod
    def unread(cls, dtype: np.dtype[Any], shape: Shape, file: str) -> "ArrayProfile":
        """From a header alone, which is enough unless `depends_on_values`."""
        return cls({dtype_name(dtype): file}, shape, dtype.kind != "c")

    def merge(self, other: "ArrayProfile") -> "ArrayProfile":
        if not self.dtypes or not other.dtypes:
            return self if self.dtypes else other
        dtypes = dict(self.dtypes)
        for name, file in other.dtypes.items():
            dtypes[name] = min(file, dtypes.get(name, file))
        shape = merge_shapes(self.shape, other.shape)
        return ArrayProfile(dtypes, shape, self.fits_list and other.fits_list)


def widened(
    profiles: Mapping[str, ArrayProfile], shapes: Mapping[str, Shape | None]
) -> dict[str, ArrayProfile]:
    """Stored as arrays of these shapes were, although all may now be alike or fit a float32."""
    found = dict(profiles)
    for name in found.keys() & shapes.keys():
        shape, profile = shapes[name], found[name]
        if merge_shapes(shape, profile.shape) == shape:
            found[name] = replace(profile, shape=shape, fits_list=profile.fits_list and shape != ())
    return found


def dtype_name(dtype: np.dtype[Any]) -> str:
    """The same for either byte order, and for text of any width."""
    if dtype.names:
        return "a structured array"
    return {"U": "text", "T": "text", "S": "bytes"}.get(dtype.kind) or dtype.name


def depends_on_values(dtype: np.dtype[Any], shape: Shape, encoding: str) -> bool:
    return dtype.name in ("float64", "uint64") and (shape == () or encoding == "list")


def array_features(name: str, profile: ArrayProfile, encoding: str) -> dict[str, Feature]:
    if not profile.dtypes:
        return {}
    dtype, shape = _only_dtype(name, profile), profile.shape
    wire: WireType = "float" if dtype.startswith("float") else "int64"
    if dtype in _STRINGS:
        if shape is not None and len(shape) <= 1:
            return {name: replace(_STRINGS[dtype], is_list=bool(shape))}
        feature = Feature("bytes", "list", "string", shape)
    elif shape == () and profile.fits_list:
        return {name: Feature(wire, dtype=None if dtype == _WIRE_DTYPES[wire] else dtype)}
    elif encoding != "list":
        feature = Feature("bytes", encoding, dtype, shape)
    elif profile.fits_list:
        feature = Feature(wire, "list", dtype, shape)
    else:
        raise UsageError(
            f"{name!r} has {dtype} values that --array-encoding list would change, since an "
            "Example's lists hold only int64 and float32. Use --array-encoding tensor or raw."
        )
    is_never_written = feature.encoding == "list" and 0 in (shape or ())
    if feature.encoding == "tensor" or (feature.has_one_shape and not is_never_written):
        return {name: feature}
    sizes = f"{name}/shape"
    return {name: replace(feature, shape_from=(sizes,)), sizes: replace(INT, is_list=True)}


def encode_arrays(
    name: str, arrays: Records, profile: ArrayProfile, encoding: str
) -> dict[str, pa.Array]:
    """A column for each of `array_features`."""
    features = array_features(name, profile, encoding)
    if not features:
        return {}
    feature = features[name]
    if isinstance(arrays, np.ndarray):
        column = _encode_stack(arrays, feature)
    else:
        column = _encode_each(arrays, feature)
    if not feature.shape_from:
        return {name: column}
    shapes = [None if array is None else np.shape(array) for array in arrays]
    return {name: column, feature.shape_from[0]: pa.array(shapes, pa.large_list(pa.int64()))}


def row_contents(stack: Array) -> pa.Array:
    """Bytes for each row that follow from its values, however they are saved or stored."""
    if dtype_name(stack.dtype) not in _STRINGS:
        return binary.from_rows(stack)
    width = math.prod(stack.shape[1:])
    return binary.regroup(_flat_values(stack, "bytes"), np.arange(len(stack) + 1) * width)


def _only_dtype(name: str, profile: ArrayProfile) -> str:
    found = sorted(profile.dtypes.items())
    for dtype, file in found:
        if dtype not in tensors.DTYPES and dtype not in _STRINGS:
            raise UsageError(
                f"{f'{file}: ' if file else ''}{name!r} is {dtype}, which TensorFlow has no type "
                "for. Give numbers, booleans or text: use astype, or an array for each field."
            )
    if len(found) > 1:
        places = " and ".join(f"{dtype} in {file or 'some records'}" for dtype, file in found)
        raise DataError(f"{name!r} is {places}. A feature has one dtype, so convert with astype.")
    return found[0][0]


def _fits_list(array: Array) -> bool:
    if array.dtype.name == "uint64":
        return int(array.max(initial=0)) < 2**63
    if array.dtype.name == "float64":
        with np.errstate(all="ignore"):
            narrow = array.astype(np.float32)
            # TensorFlow's cast back to float64 turns a subnormal number into zero.
            is_normal = (narrow == 0) | (np.abs(narrow) >= np.finfo(np.float32).tiny)
            return bool((((narrow == array) & is_normal) | np.isnan(array)).all())
    return bool(array.dtype.kind != "c")


def _encode_stack(stack: Array, feature: Feature) -> pa.Array:
    if feature.encoding == "tensor":
        return tensors.serialize_rows(stack)
    if feature.encoding == "raw":
        return binary.from_rows(stack)
    values = _flat_values(stack, feature.type)
    if not feature.is_list and feature.encoding != "list":
        return values
    starts = np.arange(len(stack) + 1, dtype=np.int64) * math.prod(stack.shape[1:])
    return pa.LargeListArray.from_arrays(starts, values)


def _encode_each(arrays: Sequence[Array | None], feature: Feature) -> pa.Array:
    present = [array for array in arrays if array is not None]
    if not present:
        return pa.nulls(len(arrays))
    if len({array.shape for array in present}) == 1:
        column = _encode_stack(np.stack(present), feature)
    else:
        column = pa.concat_arrays([_encode_stack(array[None], feature) for array in present])
    if len(present) == len(arrays):
        return column
    is_absent = np.array([array is None for array in arrays])
    return column.take(pa.array(np.cumsum(~is_absent) - 1, mask=is_absent))


def _flat_values(array: Array, wire: WireType) -> pa.Array:
    if wire != "bytes":
        with np.errstate(invalid="ignore"):  # A signalling NaN.
            return pa.array(np.ascontiguousarray(array, _WIRE_DTYPES[wire]).reshape(-1))
    # Through Python, since Arrow would cut a NumPy string at its first zero byte.
    items = array.reshape(-1).tolist()
    if array.dtype.kind != "S":
        items = [item.encode("utf-8", "backslashreplace") for item in items]
    return pa.array(items, pa.large_binary())
