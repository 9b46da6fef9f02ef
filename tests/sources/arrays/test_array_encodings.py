"""Random arrays come back exactly, through TensorFlow's own parser."""

import numpy as np
import pytest
import tensorflow as tf
from array_reading import assert_same
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import parse

from shardmill.errors import UsageError
from shardmill.readers.tf_features import ExampleParser
from shardmill.records.arrays import ArrayProfile, array_features, encode_arrays
from shardmill.records.examples import serialize
from shardmill.records.tensors import DTYPES

SHAPES = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)


def encoded(arrays, encoding):
    profile = ArrayProfile.of(arrays)
    examples = serialize(encode_arrays("a", arrays, profile, encoding), len(arrays))
    return array_features("a", profile, encoding), examples.to_pylist()


def restored(arrays, encoding):
    features, examples = encoded(arrays, encoding)
    parser = ExampleParser(features, {})
    batch = parser.parse(tf.constant(examples))
    rows = ({name: batch[name][row] for name in batch} for row in range(len(arrays)))
    return [np.asarray(parser.decode_arrays(row)["a"]) for row in rows]


@pytest.mark.parametrize("dtype", DTYPES)
@settings(max_examples=12)
@given(data=st.data())
def test_every_encoding_restores_every_dtype(dtype, data):
    dtype = np.dtype(dtype).newbyteorder(data.draw(st.sampled_from("<>")))
    stacked = hnp.arrays(dtype, SHAPES.map(lambda shape: (2, *shape))).map(np.asfortranarray)
    arrays = data.draw(stacked | st.lists(hnp.arrays(dtype, SHAPES), min_size=1, max_size=3))
    fits_list = ArrayProfile.of(arrays).fits_list
    for encoding in ("tensor", "raw", "list") if fits_list else ("tensor", "raw"):
        for found, expected in zip(restored(arrays, encoding), arrays, strict=True):
            assert_same(found, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_tensor_has_the_bytes_that_tensorflow_writes(dtype):
    stack = np.arange(24).reshape(2, 3, 4).astype(dtype)
    written = [parse(example)["a"][0] for example in encoded(stack, "tensor")[1]]
    assert written == [tf.io.serialize_tensor(row).numpy() for row in stack]


@pytest.mark.parametrize("value", [0.1, 1e300, 2.0**-140, np.uint64(2**63), 1j])
def test_a_value_that_a_list_would_change_is_refused_there_and_kept_elsewhere(value):
    with pytest.raises(UsageError, match="--array-encoding tensor or raw"):
        encoded(np.array([[value]]), "list")
    assert_same(restored(np.array([value]), "tensor")[0], np.array(value))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint64", "float16", "float64"])
def test_one_value_a_record_is_a_plain_number(dtype):
    _, examples = encoded(np.array([0, 1], dtype), "tensor")
    assert [parse(example) for example in examples] == [{"a": [0]}, {"a": [1]}]


def test_text_is_utf8():
    words = np.array([["é", ""], ["a\0b", "字"]], ">U3")
    expected = [[word.encode() for word in row] for row in words.tolist()]
    assert [parse(example)["a"] for example in encoded(words, "tensor")[1]] == expected
    assert restored(words[None], "raw")[0].tolist() == expected


def test_a_default_must_fit_the_dtype():
    features, _ = encoded(np.array([1], np.uint8), "tensor")
    with pytest.raises(UsageError, match="uint8, unlike -1"):
        ExampleParser(features, {"a": -1})
