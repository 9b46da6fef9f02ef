"""`load`, `read`, `feature_spec`, `info` and `ReadShards` on SequenceExamples."""

import json
import struct

import numpy as np
import pytest
import tensorflow as tf
from shards.foreign_shards import example, picture, write

import shardmill
from shardmill import DataError
from shardmill.readers import inferred, numpy_features, tf_features
from shardmill.records.schema import Feature
from shardmill.shards import survey
from shardmill.shards.dicts import read_dicts
from shardmill.shards.locate import find_dataset

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def sequence(context=None, **lists):
    """A step of None has no kind."""
    record = tf.train.SequenceExample.FromString(example(context or {}))
    for name, steps in lists.items():
        added = record.feature_lists.feature_list[name].feature
        for step in steps:
            made = tf.train.Example.FromString(example({} if step is None else {"": step}))
            added.append(made.features.feature[""])
    return record.SerializeToString()


def plain(value):
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, tf.RaggedTensor):
        return value.to_list()
    return np.asarray(value.numpy() if tf.is_tensor(value) else value).tolist()


def agreed(*arguments, **keywords):
    """The records, which must be the same one by one, in a batch and in NumPy."""
    records = plain(list(shardmill.load(*arguments, **keywords)))
    (batch,) = plain(list(shardmill.load(*arguments, batch_size=100, **keywords)))
    assert batch == {name: [record[name] for record in records] for name in records[0]}
    assert plain(list(shardmill.read(*arguments, **keywords))) == records
    return records


def dicts(path, features=None):
    (shard,) = find_dataset(path).shards
    return [row for chunk in survey.read_shard(shard) for row in read_dicts(chunk, features or {})]


VISITS = [
    sequence({"id": 0, "x": "a"}, x=[-1, 2], xy=[[1.0, 2.0], [3.0, 4.0]], tags=[["p", "q"], "r"]),
    sequence({"id": 1}, x=[3], xy=[[5.0, 6.0]], tags=[None], gap=[None, 7]),
    sequence({"id": 2}, x=[]),
]
LOADED = [
    {
        "id": 0,
        "x": [b"a"],
        "feature_lists/x": [-1, 2],
        "xy": [[1, 2], [3, 4]],
        "tags": [[b"p", b"q"], [b"r"]],
        "gap": [],
    },
    {"id": 1, "x": [], "feature_lists/x": [3], "xy": [[5, 6]], "tags": [[]], "gap": [[], [7]]},
    {"id": 2, "x": [], "feature_lists/x": [], "xy": [], "tags": [], "gap": []},
]


@pytest.fixture
def visits(tmp_path):
    return write(tmp_path / "visits" / "train.tfrecord", VISITS)


def test_each_list_gets_the_shape_of_its_steps(visits):
    assert agreed(visits) == LOADED
    single = shardmill.load(visits).element_spec
    assert single["xy"] == tf.TensorSpec([None, 2], tf.float32)
    assert single["feature_lists/x"] == tf.TensorSpec([None], tf.int64)
    assert shardmill.read(visits)[2]["xy"].shape == (0, 2)
    stated = shardmill.info(visits).features
    assert stated["gap"] == {"type": "int64", "optional": True, "has_steps": True}


def test_a_default_fills_absent_steps(visits):
    defaults = {"gap": -1, "tags": ["none"]}
    (batch,) = plain(list(shardmill.load(visits, batch_size=3, defaults=defaults)))
    assert batch["gap"] == [[], [-1, 7], []]
    assert batch["tags"][1] == [[b"none"]]


def test_the_spec_is_tensorflows_keywords(visits):
    spec = shardmill.feature_spec(visits)
    context, lists, lengths = tf.io.parse_sequence_example(VISITS, **spec)
    assert plain(context) == {"id": [0, 1, 2], "x": [[b"a"], [], []]}
    assert (plain(lists["x"]), plain(lengths["x"])) == ([[-1, 2], [3, 0], [0, 0]], [2, 1, 0])
    assert plain(tf.io.parse_single_sequence_example(VISITS[1], **spec)[1]["gap"]) == [[], [7]]


def test_dicts_have_a_list_of_steps(visits):
    first, second, _ = dicts(visits)
    assert (first["x"], first["feature_lists/x"]) == ([b"a"], [[-1], [2]])
    assert second["gap"] == [None, [7]]
    tags = Feature("bytes", "text", is_list=True, has_steps=True)
    first, second, _ = dicts(visits, {"gap": Feature("int64", has_steps=True), "tags": tags})
    assert (first["tags"], second["gap"]) == ([["p", "q"], ["r"]], [None, 7])
    with pytest.raises(DataError, match="record 0: xy at step 0 has 2 values"):
        dicts(visits, {"xy": Feature("float", has_steps=True)})


def test_a_copy_loads_like_its_source(visits, tmp_path, monkeypatch):
    copy = tmp_path / "copy"
    assert not shardmill.convert(visits.parent, copy, container="arrayrecord").warnings
    assert json.loads((copy / "manifest.json").read_text())["features"]["xy"]["encoding"] == "steps"
    assert sorted(agreed(copy), key=lambda record: record["id"]) == LOADED
    # However large it is, only the records can tell the context's x from the list.
    monkeypatch.setattr(inferred, "SCANNED_BYTES", 1)
    assert sorted(plain(list(shardmill.read(copy))), key=lambda record: record["id"]) == LOADED
    stated = shardmill.info(copy).features
    rows = dicts(copy, {name: Feature(**feature) for name, feature in stated.items()})
    assert sorted(row["feature_lists/x"] for row in rows) == [[], [[-1], [2]], [[3]]]


def test_a_list_and_the_context_each_have_their_own_type(tmp_path):
    records = [*VISITS, sequence({"id": 3}, gap=["seven"])]
    report = shardmill.validate(write(tmp_path / "a.tfrecord", records))
    (found,) = (each for each in report.findings if each["code"] == "type_mismatch")
    assert "'gap'" in found["message"]


def test_a_large_copy_has_steps_of_any_length(tmp_path, monkeypatch):
    shardmill.convert(write(tmp_path / "a.tfrecord", VISITS[:1]), tmp_path / "copy")
    monkeypatch.setattr(inferred, "SCANNED_BYTES", 1)
    with pytest.warns(UserWarning, match="scan=True"):
        (found,) = agreed(tmp_path / "copy")
    assert (found["x"], found["feature_lists/x"]) == (b"a", [[-1], [2]])


def test_a_sample_promises_nothing_of_later_steps(tmp_path, monkeypatch):
    path = write(tmp_path / "a.tfrecord", [sequence(x=[1]), sequence(x=[[2, 3], None])])
    monkeypatch.setattr(inferred, "SCANNED_BYTES", 1)
    monkeypatch.setattr(survey, "_SAMPLED_RECORDS", 1)
    with pytest.warns(UserWarning, match="come from 1 record"):
        assert agreed(path) == [{"x": [[1]]}, {"x": [[2, 3], []]}]


def test_steps_of_two_types_are_refused(tmp_path):
    with pytest.raises(DataError, match="'x' is float and int64"):
        shardmill.load(write(tmp_path / "a.tfrecord", [sequence(x=[1, 1.5])]))


def clip(label, *sizes):
    frames = [picture((9 * number, 0, label), size) for number, size in enumerate(sizes)]
    return sequence({"clip/label/index": label}, **{"image/encoded": frames})


def test_frames_are_decoded(tmp_path):
    path = write(tmp_path / "a.tfrecord", [clip(0, (4, 2), (4, 2)), clip(1, (2, 3)), clip(2)])
    frames = [np.array(record["image/encoded"]) for record in agreed(path)]
    assert [each.shape for each in frames] == [(2, 2, 4, 3), (1, 3, 2, 3), (0,)]
    assert frames[0][1, 0, 0].tolist() == [9, 0, 0]
    video, label = next(iter(shardmill.load(path, as_supervised=True)))
    assert (video.shape, video.dtype, label) == ((2, 2, 4, 3), tf.uint8, 0)
    undecoded = shardmill.read(path, decode=False)[1]["image/encoded"]
    assert undecoded.tolist() == [picture((0, 0, 1), (2, 3))]


def test_an_absent_frame_keeps_its_step(tmp_path):
    clips = [sequence(frames=[None, picture("red", (width, 1))]) for width in (1, 2)]
    red = [255, 0, 0]
    found = agreed(write(tmp_path / "a.tfrecord", clips))
    assert found == [{"frames": [[], [[[red]]]]}, {"frames": [[], [[[red, red]]]]}]


def test_frames_that_cannot_be_stacked_stay_bytes(tmp_path):
    path = write(tmp_path / "a.tfrecord", [clip(0, (4, 2), (2, 3))])
    with pytest.warns(UserWarning, match="frames differ in shape"):
        assert shardmill.read(path)[0]["image/encoded"][0] == picture((0, 0, 0), (4, 2))


def test_hosts_share_the_records_and_resume(tmp_path):
    path = write(tmp_path / "a.tfrecord", [sequence(x=[n] * (n + 1)) for n in range(8)])
    seen = []
    for rank in range(2):
        data = shardmill.load(path, batch_size=2, shuffle=True, seed=1, rank=rank, world_size=2)
        checkpoint = tf.train.Checkpoint(batches=(batches := iter(data)))
        seen += plain(next(batches)["x"])
        saved = checkpoint.save(str(tmp_path / "saved" / "at"))
        rest = plain(next(batches)["x"])
        checkpoint.restore(saved)
        assert plain(next(batches)["x"]) == rest
        seen += rest
    assert sorted(seen) == [[n] * (n + 1) for n in range(8)]


def both(record, feature):
    features = {"x": Feature(**feature, has_steps=True)}
    parser = tf_features.ExampleParser(features, {})
    batch = parser.parse(tf.constant([record]))
    yield parser.decode_arrays({"x": batch["x"][0]})["x"]
    yield numpy_features.parse_record(record, features)["x"]


EXACT = struct.pack("<d", 0.1)
GRID = {"type": "int64", "encoding": "list", "dtype": "int8", "shape": (2, 1)}


@pytest.mark.parametrize(
    ("feature", "steps", "expected", "dtype"),
    [
        ({"type": "bytes", "encoding": "float64"}, [EXACT], [0.1], "float64"),
        ({"type": "int64", "dtype": "bool"}, [1, 0], [True, False], "bool"),
        ({"type": "int64", "dtype": "int8", "optional": True}, [3, None], [[3], []], "int8"),
        (GRID, [[1, 2]], [[[1], [2]]], "int8"),
        (GRID | {"optional": True}, [[1, 2], None], [[[[1], [2]]], []], "int8"),
    ],
)
def test_a_stated_type_is_restored(feature, steps, expected, dtype):
    for found in both(sequence(x=steps), feature):
        assert (plain(found), found[0].dtype) == (expected, dtype)


def test_steps_that_belie_their_stated_length_fail():
    features = {"x": Feature("int64", is_list=True, shape=(2,), has_steps=True)}
    record = sequence(x=[[1, 2, 3], 4])  # The total is right.
    with pytest.raises(tf.errors.InvalidArgumentError, match="step of x should have 2 values"):
        tf_features.ExampleParser(features, {}).parse(tf.constant([record]))
    with pytest.raises(ValueError, match="x at step 0 has 3 values"):
        numpy_features.parse_record(record, features)
