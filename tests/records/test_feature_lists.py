import pyarrow as pa
import tensorflow as tf

from shardmill.records.examples import serialize


def test_tensorflow_reads_feature_lists_with_absent_values_in_step():
    fields = {
        "user": pa.array(["a", "b"]),
        "price": pa.array([[1.5, None, 2.0], None], pa.list_(pa.float32())),
        "word": pa.array([["", None], ["x" * 300]]),
        "ids": pa.array([[[1, -2], [], None], [[3]]]),
    }
    records = serialize(fields, 2, ["price", "word", "ids"]).to_pylist()
    types = {"price": tf.float32, "word": tf.string, "ids": tf.int64}
    context, lists, _ = tf.io.parse_sequence_example(
        records,
        {"user": tf.io.FixedLenFeature([], tf.string)},
        {name: tf.io.RaggedFeature(dtype) for name, dtype in types.items()},
    )
    assert context["user"].numpy().tolist() == [b"a", b"b"]
    assert {name: found.to_list() for name, found in lists.items()} == {
        "price": [[[1.5], [], [2.0]], []],
        "word": [[[b""], []], [[b"x" * 300]]],
        "ids": [[[1, -2], [], []], [[3]]],
    }
