"""Parsing a batch of Examples in TensorFlow, and restoring what each feature stands for."""

import math
import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from shardmill.errors import UsageError
from shardmill.media import codec_of
from shardmill.messages import counted
from shardmill.records.schema import Feature, Schema
from shardmill.shards.list_names import list_key

_WIRE = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}


def public_spec(schema: Schema) -> dict[str, Any]:
    """For a user's own parsing code. Nothing is decoded."""
    context = {name: _spec(f) for name, f in schema.features.items() if not f.step}
    lists = {list_key(name, f): _list_spec(f.step) for name, f in schema.features.items() if f.step}
    return {"context_features": context, "sequence_features": lists} if lists else context


def _list_spec(step: Feature) -> Any:
    spec = _spec(step)
    if isinstance(spec, tf.io.RaggedFeature):
        return spec
    return tf.io.FixedLenSequenceFeature(spec.shape, spec.dtype, allow_missing=True)


def _spec(feature: Feature) -> Any:
    dtype = _WIRE[feature.type]
    if feature.length and not feature.optional:
        return tf.io.FixedLenFeature([feature.length], dtype)
    if feature.is_list or feature.optional:
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    # TensorFlow can't parse a fixed length of zero.
    if feature.encoding == "list" and feature.has_one_shape and all(feature.shape or ()):
        return tf.io.FixedLenFeature(feature.shape, dtype)
    if feature.encoding == "list":
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
    return tf.io.FixedLenFeature([], dtype)


class ExampleParser:
    """Parses whole batches, which is many times faster than a record at a time."""

    def __init__(self, features: Mapping[str, Feature], defaults: Mapping[str, Any]) -> None:
        self._features = features
        self._spec = {name: _spec(f) for name, f in features.items() if not f.step}
        self._lists = {name: f for name, f in features.items() if f.step}
        self._list_defaults, self._step_defaults = {}, {}
        for name, value in defaults.items():
            default = _wire_default(name, features[name].step or features[name], value)
            if name in self._lists:
                self._step_defaults[name] = tf.reshape(default, [-1])
            elif features[name].is_list:
                self._spec[name] = _spec(replace(features[name], shape=None))
                self._list_defaults[name] = default
            else:
                self._spec[name] = tf.io.FixedLenFeature([], default.dtype, default)

    def parse(self, serialized: Any) -> dict[str, Any]:
        """All but the arrays and images, which `decode_arrays` takes a record at a time."""
        # A SequenceExample's context is written like an Example, whose parser skips the rest.
        batch = tf.io.parse_example(serialized, self._spec) if self._spec else {}
        if self._lists:
            batch |= self._parse_lists(serialized)
        for name, default in self._list_defaults.items():
            batch[name] = _fill_empty_rows(batch[name], default)
        for name, feature in self._features.items():
            if feature.encoding == "float64":
                batch[name] = tf.ragged.map_flat_values(_to_float64, batch[name])
            elif feature.dtype and not feature.is_array:
                batch[name] = tf.cast(batch[name], feature.dtype)
        return dict(batch)

    def _parse_lists(self, serialized: Any) -> dict[str, Any]:
        """Ragged from the start, as padding to the longest record can take far more memory."""
        spec = {
            list_key(name, feature): tf.io.RaggedFeature(
                _WIRE[feature.type], row_splits_dtype=tf.int64
            )
            for name, feature in self._lists.items()
        }
        parsed, lists = tf.io.parse_sequence_example(serialized, None, spec)[1], {}
        for name, feature in self._lists.items():
            records = parsed[list_key(name, feature)]
            steps, step = records.values, feature.step or feature
            if name in self._step_defaults:
                default = self._step_defaults[name]
                steps = _fill_empty_rows(steps, default)
                shape = step.shape if step.length == default.shape[0] else None
                step = replace(step, optional=False, shape=shape)
            lists[name] = records.with_values(_shaped_steps(name, step, steps))
        return lists

    def decode_arrays(self, record: dict[str, Any]) -> dict[str, Any]:
        decoded = dict(record)
        for name, feature in self._features.items():
            if feature.is_array and feature.step:
                decoded[name] = _decode_steps(feature.step, record[name], record)
            elif feature.is_array and feature.is_list:
                decoded[name] = _decode_each(feature, record[name], record)
            elif feature.is_array and feature.optional:
                decoded[name] = _decode_if_present(feature, record[name], record)
            elif feature.is_array:
                decoded[name] = _decode(feature, record[name], record)
        return decoded


def _shaped_steps(name: str, step: Feature, steps: Any) -> Any:
    """`steps` has a row of values for each step of a whole batch."""
    spec = _spec(replace(step, optional=False) if step.encoding == "list" else step)
    if isinstance(spec, tf.io.RaggedFeature):
        return steps
    size, lengths = math.prod(spec.shape), steps.row_lengths()
    wrong = tf.boolean_mask(lengths, (lengths != size) & ((lengths > 0) | (not step.optional)))
    complaint = f"Each step of {name} should have {counted(size, 'value')}, but some have:"
    with tf.control_dependencies([tf.debugging.Assert(tf.size(wrong) == 0, [complaint, wrong])]):
        values = tf.reshape(tf.identity(steps.values), [-1, *spec.shape])
    return tf.RaggedTensor.from_row_lengths(values, lengths // size) if step.optional else values


def _decode(feature: Feature, value: Any, record: Mapping[str, Any]) -> Any:
    dtype = tf.as_dtype(feature.dtype)
    if codec := codec_of(feature):
        array = codec.decode_tensor(tf, value, feature)
    elif feature.encoding == "image":
        array = _decode_image(value, dtype)
    elif feature.encoding == "tensor":
        array = tf.io.parse_tensor(value, dtype)
    else:
        flat = _decode_raw(value, dtype) if feature.encoding == "raw" else tf.cast(value, dtype)
        sizes = [tf.reshape(record[name], [-1]) for name in feature.shape_from]
        array = tf.reshape(flat, tf.concat(sizes, 0) if sizes else feature.shape)
    return tf.ensure_shape(array, feature.shape)


def _decode_image(data: Any, dtype: Any) -> Any:
    if dtype == tf.uint8:
        return tf.io.decode_image(data, expand_animations=False)
    # TensorFlow widens an 8-bit PNG by 257, but other formats by 256, which makes white 65280.
    return tf.cond(
        tf.strings.substr(data, 1, 3) == b"PNG",
        lambda: tf.io.decode_png(data, dtype=dtype),
        lambda: tf.cast(_decode_image(data, tf.uint8), dtype) * 257,
    )


def _no_arrays(feature: Feature) -> Any:
    return tf.zeros([0, *(size or 0 for size in feature.shape or ())], feature.dtype)


def _decode_each(feature: Feature, values: Any, record: Mapping[str, Any]) -> Any:
    """Arrays of one shape, such as an image's instance masks, along a new first axis."""

    def each() -> Any:
        spec = tf.TensorSpec(feature.shape, feature.dtype)
        return tf.map_fn(lambda v: _decode(feature, v, record), values, fn_output_signature=spec)

    arrays = tf.cond(tf.size(values) > 0, each, lambda: _no_arrays(feature))
    return tf.ensure_shape(arrays, None if feature.shape is None else [None, *feature.shape])


def _decode_steps(step: Feature, steps: Any, record: Mapping[str, Any]) -> Any:
    if not isinstance(steps, tf.RaggedTensor):
        return _decode_each(step, steps, record)
    arrays = _decode_each(step, steps.values, record)
    # Ragged records are batched only if every axis that varies between them is ragged already.
    if varying := [axis for axis, size in enumerate(step.shape or (), 1) if size is None]:
        arrays = tf.RaggedTensor.from_tensor(arrays, ragged_rank=varying[-1])
    return steps.with_values(arrays)


def _decode_if_present(feature: Feature, values: Any, record: Mapping[str, Any]) -> Any:
    """A list of no array or one."""
    nothing = _no_arrays(feature)

    def one() -> Any:
        return _decode(feature, values if feature.encoding == "list" else values[0], record)[None]

    # An empty array in the list encoding has no values, and shows only in its shape.
    evidence = [
        values,
        *(record[name] for name in feature.shape_from if feature.encoding == "list"),
    ]
    array = tf.cond(tf.add_n([tf.size(found) for found in evidence]) > 0, one, lambda: nothing)
    return tf.ensure_shape(array, None if feature.shape is None else [None, *feature.shape])


def _decode_raw(data: Any, dtype: Any) -> Any:
    # decode_raw knows no unsigned type wider than 16 bits.
    signed = {tf.uint32: tf.int32, tf.uint64: tf.int64}.get(dtype)
    if signed:
        return tf.bitcast(tf.io.decode_raw(data, signed), dtype)
    return tf.io.decode_raw(data, dtype)


def _to_float64(values: Any) -> Any:
    return tf.io.decode_raw(values, tf.float64, fixed_length=8)[..., 0]


def _wire_default(name: str, feature: Feature, value: Any) -> Any:
    if feature.is_array:
        raise UsageError(f"defaults: {name} is an image or an array, and can't have a default.")
    items = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    try:
        if feature.encoding == "float64":
            items = [struct.pack("<d", item) for item in items]
        if feature.dtype and feature.type == "int64" and np.array(items, feature.dtype) != items:
            raise ValueError(value)
        default = tf.constant(items, _WIRE[feature.type])
        return default if feature.is_list else tf.ensure_shape(default, [1])[0]
    except (TypeError, ValueError, OverflowError, struct.error, tf.errors.InvalidArgumentError):
        raise UsageError(f"defaults: {name} is {feature.describe()}, unlike {value!r}.") from None


def _fill_empty_rows(rows: Any, default: Any) -> Any:
    is_empty = tf.cast(rows.row_lengths() == 0, tf.int64)
    filling = tf.tile(default, [tf.reduce_sum(is_empty)])
    lengths = is_empty * tf.size(default, tf.int64)
    return tf.concat([rows, tf.RaggedTensor.from_row_lengths(filling, lengths)], axis=1)
