"""One Example as NumPy values: those that `tf_features` gives in TensorFlow."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from shardmill.imaging.decode import open_image
from shardmill.imaging.errors import BadImage
from shardmill.imaging.jpeg_markers import header_segments
from shardmill.imaging.source import Pixels, SourceImage
from shardmill.media import codec_of
from shardmill.records.schema import Feature
from shardmill.shards.dicts import Step, Stored, restore, stored_record
from shardmill.shards.list_names import list_key

_WIRE = {"int64": "int64", "float": "float32", "bytes": "object"}
_APP14 = 0xEE
_COLORSPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}


def parse_record(payload: bytes, features: Mapping[str, Feature]) -> dict[str, Any]:
    """Raises ValueError, with a clause, where the record doesn't fit the features."""
    (stored, lists), record = stored_record(payload), {}
    for name, feature in features.items():
        try:
            if step := feature.step:
                record[name] = _steps(name, step, lists.get(list_key(name, feature), []), stored)
            else:
                record[name] = (_array if feature.is_array else _plain)(name, feature, stored)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
        except BadImage as error:
            raise ValueError(f"{name} can't be decoded: {error}") from None
    return record


def undecoded(feature: Feature) -> Feature:
    if feature.is_array and feature.type == "bytes":
        return replace(feature, encoding=None, dtype=None, shape=None, shape_from=())
    return feature


def _steps(name: str, step: Feature, steps: list[Step], context: Stored) -> Any:
    """One array, or where `load` is ragged, a list with an array for each step."""
    is_ragged = step.optional or (step.is_list and not step.length)
    if not step.is_array:
        return _plain_steps(name, step, steps, None if is_ragged else step.length or 1)
    sizes, found = {size: context[size] for size in step.shape_from if size in context}, []
    for number, values in enumerate(steps):
        try:
            found.append(_array(name, step, {**sizes, name: values} if values else {}))
        except ValueError as error:
            raise ValueError(f"at step {number:,} {error}") from None
    if is_ragged:
        return found
    if len({np.shape(array) for array in found}) > 1:
        raise ValueError("holds arrays of several shapes")
    return np.stack(found) if found else _array(name, replace(step, optional=True), {})


def _plain_steps(name: str, step: Feature, steps: list[Step], length: int | None) -> Any:
    """`length` is every step's, if they have one."""
    joined, bounds = [], [0]
    for number, found in enumerate(steps):
        kind, values = found or (step.type, [])
        if kind != step.type:
            raise ValueError(f"at step {number:,} is {kind}, but should be {step.type}")
        if length and len(values) != length:
            raise ValueError(
                f"at step {number:,} has {len(values):,} values, but should have {length:,}"
            )
        joined += values
        bounds.append(len(joined))
    flat = _plain(name, replace(step, is_list=True), {name: (step.type, joined)})
    if length is None:
        return [flat[start:stop] for start, stop in pairwise(bounds)]
    return flat.reshape(-1, length) if step.is_list else flat


def _plain(name: str, feature: Feature, stored: Stored) -> Any:
    is_float64 = feature.encoding == "float64"
    as_list = replace(feature, encoding="float64" if is_float64 else None, is_list=True)
    items = restore(name, as_list, stored) or []
    values = np.array(items, "float64" if is_float64 else _WIRE[feature.type])
    if feature.dtype and feature.type != "bytes":
        values = values.astype(feature.dtype)
    if feature.is_list or feature.optional:
        return values
    if len(values) != 1:
        raise ValueError(f"has {len(values):,} values, but should have one")
    return values[0]


def _array(name: str, feature: Feature, stored: Stored) -> Any:
    found = restore(name, feature, stored)
    items = [] if found is None else found if feature.is_list else [found]
    arrays = [_shaped(feature, item) for item in items]
    if not (feature.is_list or feature.optional):
        if not arrays:
            raise ValueError("is absent")
        return arrays[0][()]
    if not arrays:
        return np.zeros([0, *(size or 0 for size in feature.shape or ())], _dtype(feature))
    if len({array.shape for array in arrays}) > 1:
        raise ValueError("holds arrays of several shapes")
    return np.stack(arrays)


def _shaped(feature: Feature, value: Any) -> NDArray[Any]:
    if codec := codec_of(feature):
        value = codec.decode(value, feature)
    array = decode_pixels(value, _dtype(feature)) if feature.encoding == "image" else value
    expected = array.shape if feature.shape is None else feature.shape
    sizes = zip(expected, array.shape, strict=False)
    if len(expected) != array.ndim or any(size not in (None, found) for size, found in sizes):
        raise ValueError(f"has the shape {array.shape}, but should have {expected}")
    return array


def _dtype(feature: Feature) -> str:
    return "object" if feature.dtype == "string" else str(feature.dtype)


def decode_pixels(data: bytes, dtype: str) -> Pixels:
    """Raises BadImage. The result can be written to."""
    image = open_image(data)
    pixels = _jpeg(data, image) if image.format == "jpeg" else image.read(1)
    # TensorFlow ignores a transparent colour, which our decoders make a channel.
    pixels = pixels[..., : image.tensorflow_channels]
    if pixels.dtype != dtype:
        pixels = pixels * np.uint16(257) if dtype == "uint16" else pixels >> 8
    return np.require(pixels, dtype, ["C", "W"])


def _jpeg(data: bytes, image: SourceImage) -> Pixels:
    samples = _samples(data, image)
    if not image.cmyk:
        return samples
    # Adobe's files store ink inverted.
    is_adobe = any(s.marker == _APP14 and s.body[:5] == b"Adobe" for s in header_segments(data))
    light = (samples if is_adobe else ~samples).astype(np.uint16)
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def _samples(data: bytes, image: SourceImage) -> Pixels:
    """With the fast transform, which is TensorFlow's default."""
    decode: Callable[..., Pixels] = partial(
        simplejpeg.decode_jpeg, data, _COLORSPACES[image.channels], fastdct=True
    )
    with contextlib.suppress(ValueError):
        return decode(strict=True)
    exact = image.read(1)  # Raises unless the complaint was harmless.
    with contextlib.suppress(ValueError):
        return decode(strict=False)
    return ~exact if image.cmyk else exact
