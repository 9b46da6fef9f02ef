"""`load` and `feature_spec` on shards with no manifest."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from shards.foreign_shards import example, flip_byte, picture, write

import shardmill
from shardmill import DataError, UsageError
from shardmill.readers import inferred
from shardmill.records.schema import Feature
from shardmill.shards import survey
from shardmill.shards.infer import Profile
from shardmill.shards.parse import parse_examples

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def profile(*records):
    return Profile.of(parse_examples(pa.array(map(example, records), pa.large_binary())))


def loaded(*arguments, **keywords):
    return list(shardmill.load(*arguments, **keywords).as_numpy_iterator())


def test_the_schema_is_the_same_however_the_records_are_chunked():
    def tensor(*shape):
        return tf.io.serialize_tensor(np.zeros(shape, np.int16)).numpy()

    shared = {"image/class/label": 1, "name": "é", "row": [1.0, 2.0], "dark": b"\0\0"}
    records = [
        {**shared, "img": picture("red"), "t": tensor(2, 3), "ids": 1, "t2": tensor(1)},
        {**shared, "img": picture("red", (8, 9), "JPEG"), "t": tensor(4, 3), "ids": [1, 2]},
        {**shared, "img": picture("red"), "t": tensor(0, 3), "ids": 3, "t2": b"\x08no"},
    ]
    first, second, third = map(profile, records)
    for found in (profile(*records), Profile().merge(third).merge(second.merge(first))):
        assert found.schema().features == {
            "dark": Feature("bytes"),
            "ids": Feature("int64", is_list=True),
            "image/class/label": Feature("int64", field="label"),
            "img": Feature("bytes", "image", "uint8", (None, 8, 3), field="image"),
            "name": Feature("bytes", "text"),
            "row": Feature("float", "list", "float32", (2,)),
            "t": Feature("bytes", "tensor", "int16", (None, 3)),
            "t2": Feature("bytes", optional=True),
        }


def test_images_and_labels_from_shards_of_every_compression(tmp_path):
    for number, compression in enumerate(["", "GZIP", "ZLIB"]):
        record = {"image/encoded": picture((number, 0, 9)), "image/class/label": number}
        write(tmp_path / f"train-{number:05d}-of-00003", [record], compression)
    data = shardmill.load(tmp_path, batch_size=3, as_supervised=True)
    assert len(data) == 1
    assert data.element_spec[0].shape.as_list() == [None, 6, 8, 3]
    [(images, labels)] = data.as_numpy_iterator()
    assert images[:, 0, 0].tolist() == [[0, 0, 9], [1, 0, 9], [2, 0, 9]]
    assert labels.tolist() == [0, 1, 2]
    assert len(loaded(tmp_path / "train-*", shuffle=True)) == 3
    assert len(loaded(tmp_path / "train-00002-of-00003")) == 1

    (tmp_path / "train-00001-of-00003").unlink()
    with pytest.raises(DataError, match="train-00001-of-00003 is missing"):
        shardmill.load(tmp_path)


def test_a_feature_has_one_shape_in_every_split(tmp_path):
    write(tmp_path / "train.tfrecord", [{"ids": [1, 2], "y": 1}, {"ids": 3, "y": 0}])
    write(tmp_path / "test.tfrecord", [{"ids": 4}])
    write(tmp_path / "val-00000-of-00002.tfrecord", [{"ids": "of another type"}])
    assert isinstance(shardmill.feature_spec(tmp_path, "train")["y"], tf.io.FixedLenFeature)
    assert list(shardmill.feature_spec(tmp_path, "test")) == ["ids"]
    [record] = loaded(tmp_path, "test", defaults={"y": -1})
    assert (record["ids"].tolist(), record["y"]) == ([4], -1)
    with pytest.raises(UsageError, match="Name one"):
        shardmill.load(tmp_path)


def test_late_surprises_are_read_or_warned_of(tmp_path, monkeypatch):
    records = [{"gone": 1, "longer": 1.0}] * 30 + [{"longer": [1.0, 2.0], "new": "x"}]
    path = write(tmp_path / "data.tfrecord", records)

    def last(**keywords):
        return {name: value.tolist() for name, value in loaded(path, **keywords)[-1].items()}

    assert last() == {"gone": [], "longer": [1, 2], "new": [b"x"]}
    monkeypatch.setattr(inferred, "SCANNED_BYTES", 100)
    monkeypatch.setattr(survey, "_SAMPLED_RECORDS", 10)
    with pytest.warns(UserWarning, match="come from 10 records.*left out.*scan=True"):
        assert last() == {"gone": [], "longer": [1, 2]}
    assert last(scan=True) == {"gone": [], "longer": [1, 2], "new": [b"x"]}


def test_a_broken_image_is_not_left_to_fail_an_epoch(tmp_path):
    images = [picture("red"), picture("red")[:-20]]
    path = write(tmp_path / "data.tfrecord", [{"image": image} for image in images])
    with pytest.warns(UserWarning, match="can't decode 1 of its 2 values"):
        assert [record["image"] for record in loaded(path)] == images


@pytest.mark.parametrize(
    ("last", "error", "message"),
    [
        ({"x": 1.5}, DataError, "'x' is int64 in 2 records and float in 1 record"),
        (b"plain text", DataError, r"data\.tfrecord, record 2 is no Example"),
    ],
)
def test_what_cannot_be_parsed_is_refused_at_once(tmp_path, last, error, message):
    path = write(tmp_path / "data.tfrecord", [{"x": 1}, {"x": 2}, last])
    for call in (shardmill.load, shardmill.feature_spec):
        with pytest.raises(error, match=message):
            call(path)


def test_damage_is_refused_at_once(tmp_path):
    path = write(tmp_path / "data.tfrecord", [{"x": 1}, {"x": 2}])
    flip_byte(path, -6)
    with pytest.raises(DataError, match=r"data\.tfrecord, record 1, byte \d+: "):
        shardmill.load(path)


def test_published_shards(real_data):
    [taxi] = shardmill.load(real_data / "shards/taxi", "eval", batch_size=10_000)
    paths = tf.io.gfile.glob(f"{real_data}/shards/taxi/Split-eval/*")
    records = tf.data.TFRecordDataset(sorted(paths), "GZIP").batch(10_000).get_single_element()
    examples = [tf.train.Example.FromString(r).features.feature for r in records.numpy()]
    assert set(taxi) == {name for e in examples for name in e if e[name].WhichOneof("kind")}
    assert taxi["trip_miles"].shape[0] == 5091
    fares = [fare for features in examples for fare in features["fare"].float_list.value]
    assert getattr(taxi["fare"], "values", taxi["fare"]).numpy().tolist() == fares
    spec = shardmill.feature_spec(real_data / "shards/mnist")
    assert spec["image_floats"] == tf.io.FixedLenFeature((784,), tf.float32)
    [record] = loaded(real_data / "shards/detection", "val")
    assert record["image/encoded"].shape[:2] == (record["image/height"], record["image/width"])
