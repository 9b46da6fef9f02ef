"""ReadShards, and the plain functions behind it."""

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from shards.foreign_shards import flip_byte, write
from support import records, shard_paths

from shardmill import DataError, UsageError
from shardmill.records.schema import INT, Feature
from shardmill.shards.dicts import read_dicts, whole_split
from shardmill.shards.locate import find_dataset
from shardmill.shards.manifest import read_manifest
from shardmill.shards.survey import read_shard
from shardmill.transforms import BuildExamples, ReadShards, WriteShards


def dicts(location, features=None):
    dataset = whole_split(find_dataset(location), None)
    features = features or (dataset.manifest.schema.features if dataset.manifest else {})
    chunks = (chunk for shard in dataset.shards for chunk in read_shard(shard))
    return [record for chunk in chunks for record in read_dicts(chunk, features)]


def test_dicts_round_trip(tmp_path):
    given = [
        {"id": 1, "exact": 0.1, "name": "é", "tags": ["a"], "grid": np.eye(2, dtype=np.int16)},
        {"id": 2, "exact": 1e300, "half": 0.5, "blob": b"\xff", "grid": np.zeros((0, 2), np.int16)},
    ]
    first, second = tmp_path / "first", tmp_path / "second"
    for source, output in ((beam.Create(given), first), (ReadShards(first), second)):
        with beam.Pipeline(FnApiRunner()) as pipeline:
            pipeline | source | BuildExamples({"exact": "float64"}) | WriteShards(output)
    assert records(second) == records(first)
    assert read_manifest(str(second)).schema == read_manifest(str(first)).schema
    found = sorted(dicts(second), key=lambda record: record["id"])
    np.testing.assert_equal(found, given)
    assert found[0]["grid"].dtype == np.int16

    with pytest.raises(UsageError, match=r"no split 'trian'.*Did you mean train"):
        whole_split(find_dataset(first), "trian")
    [shard] = shard_paths(first)
    shard.write_bytes(b"")
    with pytest.raises(DataError, match="has 0 bytes"):
        dicts(first)
    shard.unlink()
    with pytest.raises(DataError, match=f"{shard.name} is missing"):
        dicts(first)


def test_with_no_manifest_every_value_is_a_list(tmp_path):
    path = write(tmp_path / "data.tfrecord", [{"a": 1, "b": "x"}, {"a": [1, 2]}])
    assert dicts(path) == [{"a": [1], "b": [b"x"]}, {"a": [1, 2]}]


def test_arrays_get_their_dtype_and_shape(tmp_path):
    features = {
        "raw": Feature("bytes", "raw", "uint16", (None, 1), ("raw/shape",)),
        "list": Feature("int64", "list", "int8", (1, 2)),
        "flag": Feature("int64", dtype="bool"),
    }
    record = {"raw": b"\x01\0\0\x01", "raw/shape": [2, 1], "list": [3, -4], "flag": 1}
    [found] = dicts(write(tmp_path / "data.tfrecord", [record]), features)
    assert (found["raw"].dtype, found["raw"].tolist()) == (np.uint16, [[1], [256]])
    assert (found["list"].dtype, found["list"].tolist()) == (np.int8, [[3, -4]])
    assert found["flag"] is True


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"a": [1, 2]}, "record 1: a has 2 values"),
        ({"a": 1.0}, "record 1: a is float, but should be int64"),
        (b"text", "record 1 is no Example"),
    ],
)
def test_a_record_that_does_not_fit_is_named(tmp_path, record, message):
    with pytest.raises(DataError, match=rf"data\.tfrecord, {message}"):
        dicts(write(tmp_path / "data.tfrecord", [{"a": 1}, record]), {"a": INT})


def test_damage_is_named(tmp_path):
    path = write(tmp_path / "data.tfrecord", [{"a": 1}, {"a": 2}])
    flip_byte(path, -6)
    with pytest.raises(DataError, match=r"data\.tfrecord, record 1, byte"):
        dicts(path)
