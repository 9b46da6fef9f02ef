"""One feature as features.json describes it. What TFDS can't restore is given as it is stored."""

from collections.abc import Collection, Mapping
from typing import Any

from shardmill.records.schema import Feature, Shape

Json = dict[str, Any]

_WIRE_DTYPES = {"int64": "int64", "float": "float32", "bytes": "string"}
_FLAT = (None,)


def features_dict(features: Mapping[str, Json]) -> Json:
    """Flat, since `a` and `a/b` can both be features."""
    return _connector("features_dict.FeaturesDict", featuresDict={"features": features})


def describe_feature(
    feature: Feature, is_sequence: bool, classes: int, formats: Collection[str]
) -> Json:
    """A value that may be absent is a sequence too: TFDS's optional features make one up."""
    dtype = feature.dtype or _WIRE_DTYPES[feature.type]
    if feature.encoding == "list":
        shape = _array_shape(feature.shape)
        if 0 in shape or (is_sequence and None in shape):  # TensorFlow can't parse either.
            return _tensor(_FLAT, dtype)
        one = _tensor(shape, dtype)
    elif feature.encoding == "image" and _decodes_well(dtype, formats):
        one = _image(feature.shape, dtype)
    elif feature.encoding == "raw" and dtype != "uint32":  # Which decode_raw doesn't know.
        one = _tensor(_array_shape(feature.shape), dtype, "bytes")
    elif feature.encoding == "float64":
        one = _tensor((), "float64", "bytes")
    elif feature.encoding == "text":
        one = _connector("text_feature.Text", text={})
    elif classes:
        one = _connector("class_label_feature.ClassLabel", classLabel={"numClasses": str(classes)})
    else:
        one = _tensor((), "string" if feature.type == "bytes" else dtype)
    if is_sequence:
        return _connector("sequence_feature.Sequence", sequence={"feature": one, "length": "-1"})
    return one


def describe_optional(feature: Feature) -> Json:
    """For `as_data_source`, which fails on an absent value unless it is of a plain tensor."""
    shape = _FLAT if feature.is_list or feature.encoding == "list" else ()
    described = _tensor(shape, _WIRE_DTYPES[feature.type])
    described["tensor"]["optional"] = not shape  # TFDS refuses it for a list, which needs none.
    return described


def _array_shape(shape: Shape | None) -> Shape:
    """Flat where the number of values doesn't settle the shape."""
    if shape is None or shape.count(None) > 1 or (None in shape and 0 in shape):
        return _FLAT
    return shape


def _decodes_well(dtype: str, formats: Collection[str]) -> bool:
    """TFDS gives a GIF or a WebP a fourth axis, and widens only a PNG to the full 16 bits."""
    return set(formats) <= ({"png", "jpeg", "bmp"} if dtype == "uint8" else {"png"})


def _image(shape: Shape | None, dtype: str) -> Json:
    height, width, channels = shape or (None, None, None)
    if channels == 2:  # TensorFlow finds two channels, but can't be asked for them.
        channels = None
    content = {"shape": _dimensions((height, width, channels)), "dtype": dtype}
    return _connector("image_feature.Image", image=content)


def _tensor(shape: Shape, dtype: str, encoding: str = "none") -> Json:
    content = {"shape": _dimensions(shape), "dtype": dtype, "encoding": encoding}
    return _connector("tensor_feature.Tensor", tensor=content)


def _dimensions(shape: Shape) -> Json:
    return {"dimensions": [str(-1 if size is None else size) for size in shape]}


def _connector(kind: str, **content: Json) -> Json:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{kind}", **content}
