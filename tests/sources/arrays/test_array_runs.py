"""Whole conversions, read back by plain TensorFlow code and by `load`."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from array_reading import assert_same
from support import serialized_records

import shardmill

CONFIGS = Path(__file__).resolve().parents[3] / "configs"
DECODERS = {
    "tensor": lambda data: tf.io.parse_tensor(data, tf.float64),
    "raw": lambda data: tf.reshape(tf.io.decode_raw(data, tf.float64), [2, 4, 3]),
}


@pytest.mark.parametrize("encoding", DECODERS)
def test_the_arrays_config(tmp_path, encoding):
    source, config = CONFIGS / "samples/arrays", CONFIGS / "arrays.yaml"
    shardmill.convert(source, tmp_path, config=config, array_encoding=encoding, shuffle=False)
    expected = np.stack([np.load(path) for path in sorted(source.iterdir())])
    spec = {"data": tf.io.FixedLenFeature([], tf.string)}
    parsed = [tf.io.parse_single_example(record, spec) for record in serialized_records(tmp_path)]
    assert_same(np.stack([DECODERS[encoding](record["data"]) for record in parsed]), expected)
    assert_same(next(iter(shardmill.load(tmp_path, batch_size=3)))["data"].numpy(), expected)


@pytest.mark.parametrize("encoding", ["tensor", "raw", "list"])
def test_empty_absent_and_varying_arrays(tmp_path, encoding):
    random = np.random.default_rng(0)
    given = [
        {
            "varying": random.integers(0, 2**32, (length, 2)).astype(">u4"),
            "empty": np.zeros((0, 3), np.float16),
            "scalar": np.array(length, np.int8),
            "rare": np.ones(length, bool) if length < 2 else None,
        }
        for length in range(4)
    ]
    shardmill.convert(iter(given), tmp_path, array_encoding=encoding, shuffle=False)
    for found, record in zip(shardmill.load(tmp_path).as_numpy_iterator(), given, strict=True):
        for name in ("varying", "empty", "scalar"):
            assert_same(found[name], record[name])
        assert found["rare"].tolist() == ([] if record["rare"] is None else [[*record["rare"]]])
    assert next(iter(shardmill.load(tmp_path, batch_size=4)))["varying"].shape[0] == 4
    assert not (tmp_path / ".shardmill/staging").exists()


def test_a_dict_of_arrays_is_shuffled_and_stratified(tmp_path):
    x, y = np.arange(200.0).reshape(100, 2) / 3, np.arange(100, dtype=np.uint8) // 50
    options = {"splits": "train=0.8,val=0.2", "stratify": True}
    planned = shardmill.convert({"x": x, "y": y}, tmp_path / "out", dry_run=True, **options)
    assert planned.splits == {"train": 80, "val": 20} and not (tmp_path / "out").exists()
    shardmill.convert({"x": x, "y": y}, tmp_path / "out", **options)
    batch = next(shardmill.load(tmp_path / "out", "val", batch_size=50).as_numpy_iterator())
    rows = np.rint(batch["x"][:, 0] * 1.5).astype(int)
    assert_same(batch["x"], x[rows])
    assert_same(batch["y"], y[rows])
    assert batch["y"].sum() == 10 and list(rows) != sorted(rows)
