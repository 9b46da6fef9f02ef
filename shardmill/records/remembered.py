"""Python values stored again as the features that they were read from."""

import io
import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shardmill import limits
from shardmill.errors import DataError
from shardmill.imaging.errors import BadImage
from shardmill.imaging.settings import ImageSettings
from shardmill.records import tensors, wav
from shardmill.records.schema import Feature

Stored = tuple[Feature, list[Any]]
_MOST_CHANNELS = 8


def as_remembered(feature: Feature, value: Any, record: Mapping[str, Any]) -> Stored | None:
    """None unless the value is still of the Python type that the feature is read as."""
    feature = replace(feature, optional=False)
    if feature.encoding == "image" and not feature.is_list:
        found = _image_feature(value) if isinstance(value, bytes) else None
        return (replace(found, field=feature.field), [value]) if found else None
    if feature.encoding == "audio":
        return _audio(feature, value, record)
    if feature.is_array and not feature.is_list:
        return _array(feature, value, record) if isinstance(value, np.ndarray) else None
    if feature.is_list != isinstance(value, list):
        return None
    items = [_item(feature, item) for item in (value if feature.is_list else [value])]
    if feature.length:
        feature = replace(feature, shape=(len(items),))
    return (feature, items) if items and None not in items else None


def checked_image(name: str, value: Any) -> Stored:
    """Encoded bytes, a PIL image or an array, as an image that TensorFlow can decode."""
    from PIL import Image

    from shardmill.imaging.prepare import prepare_image

    try:
        if not isinstance(value, bytes):
            if isinstance(value, np.ndarray):
                value = Image.fromarray(value[..., 0] if value.shape[2:] == (1,) else value)
            value.save(file := io.BytesIO(), "PNG")
            value = file.getvalue()
        image = prepare_image(value, ImageSettings(color="keep"))
    except BadImage as error:
        raise DataError(f"{name!r}: {error}.") from None
    except (AttributeError, TypeError, OSError):
        raise DataError(
            f"{name!r} is no image. Give encoded bytes, a PIL image or an H×W×C uint8 array."
        ) from None
    shape = (image.height, image.width, image.channels)
    return Feature("bytes", "image", image.dtype, shape), [image.data]


def _image_feature(data: bytes) -> Feature | None:
    from shardmill.imaging.decode import open_image

    try:
        image = open_image(data)
    except BadImage:
        return None
    shape = (image.size.height, image.size.width, image.tensorflow_channels)
    return Feature("bytes", "image", "uint16" if image.bits == 16 else "uint8", shape)


def _audio(feature: Feature, value: Any, record: Mapping[str, Any]) -> Stored | None:
    """An array that can't be samples × channels, such as a spectrogram, is no longer audio."""
    if isinstance(value, np.ndarray) and (value.dtype.kind == "f" or value.dtype == np.int16):
        samples = value[:, None] if value.ndim == 1 else value
        if samples.ndim != 2 or not (
            0 < samples.shape[1] <= _MOST_CHANNELS or samples.shape[1] == record.get("channels")
        ):
            return None
        rate = record.get("sample_rate")
        if not (isinstance(rate, int | np.integer) and 0 < rate <= limits.SAMPLE_RATE):
            raise DataError(f"audio needs its 'sample_rate' in Hz beside it, not {rate!r}.")
        try:
            is_whole = samples.dtype == np.int16
            samples = samples if is_whole else wav.quantize(samples.astype(np.float32))[0]
        except ValueError as error:
            raise DataError(f"audio: {error}.") from None
        value = wav.encode([samples], int(rate))
    try:
        return replace(feature, shape=wav.sizes_of(value)[1:]), [value]
    except (ValueError, TypeError):
        return None


def _array(feature: Feature, array: Any, record: Mapping[str, Any]) -> Stored | None:
    if ("string" if array.dtype == object else array.dtype.name) != feature.dtype:
        return None
    if feature.encoding == "tensor":
        return replace(feature, shape=array.shape), [tensors.serialize_tensor(array)]
    sizes = [size for name in feature.shape_from for size in np.ravel(record.get(name, ()))]
    if array.shape != (tuple(sizes) if feature.shape_from else feature.shape):
        return None
    if feature.encoding == "raw":
        return feature, [array.astype(array.dtype.newbyteorder("<")).tobytes()]
    return feature, (array.astype(np.int64) if feature.type == "int64" else array).ravel().tolist()


def _item(feature: Feature, item: Any) -> Any:
    if feature.encoding == "text":
        return item.encode("utf-8", "surrogateescape") if isinstance(item, str) else None
    if feature.encoding == "float64":
        return struct.pack("<d", item) if isinstance(item, float) else None
    kind: Any = {"int64": int, "float": float, "bytes": bytes}[feature.type]
    if not isinstance(item, kind):
        return None
    if feature.type == "bytes":
        return item
    if feature.type == "int64" and not -(2**63) <= item < 2**63:
        return None
    if feature.dtype and item == item:
        with np.errstate(all="ignore"):
            if np.array(item).astype(feature.dtype) != item:
                return None
    return int(item) if feature.type == "int64" else item
