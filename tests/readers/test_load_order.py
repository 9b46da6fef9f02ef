"""Which records `load` gives and in what order, and how it refuses a wrong call."""

import shutil

import pytest
import tensorflow as tf
from support import records, save_images, shard_paths

import shardmill
from shardmill import DataError, UsageError

TRAIN = [f"train/{name}/{number}.png" for name in ("cat", "dog") for number in range(13)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("photos"), *TRAIN, "test/a.png", "test/b.png")


@pytest.fixture(scope="module")
def shards(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out") / "my [1] 数据*"
    shardmill.convert(photos, folder, resize="8x6", shards=3)
    return folder


@pytest.fixture
def copy(shards, tmp_path):
    return shutil.copytree(shards, tmp_path / "copy")


def paths(data):
    return [record["path"].decode() for record in data.as_numpy_iterator()]


def test_gives_single_dicts_in_shard_order_once(shards):
    data = shardmill.load(shards, "train")
    assert paths(data) == [record["path"][0].decode() for record in records(shards, "train")]
    assert len(data) == 26
    assert data.element_spec["image"] == tf.TensorSpec([6, 8, 3], tf.uint8)
    assert data.element_spec["label"] == tf.TensorSpec([], tf.int64)


def test_gzip_gives_the_same_records(photos, shards, tmp_path):
    shardmill.convert(photos, tmp_path, resize="8x6", shards=3, compression="gzip")
    for order in ({}, {"shuffle": True, "seed": 1}):
        zipped, plain = (shardmill.load(place, "train", **order) for place in (tmp_path, shards))
        assert paths(zipped) == paths(plain)


@pytest.mark.parametrize("seed", [0, 7])
def test_shuffle_differs_by_epoch_and_repeats_by_seed(shards, seed):
    def two_epochs(seed):
        found = paths(shardmill.load(shards, "train", shuffle=True, seed=seed, repeat=2))
        return found[:26], found[26:]

    first, second = two_epochs(seed)
    assert sorted(first) == sorted(second) == sorted(TRAIN)
    assert first != second
    assert two_epochs(seed) == (first, second)
    assert two_epochs(seed + 1)[0] != first


@pytest.mark.parametrize("seed", [None, 3])
def test_iterating_again_shuffles_again(shards, seed):
    data = shardmill.load(shards, "train", shuffle=True, seed=seed)
    assert paths(data) != paths(data)


@pytest.mark.parametrize(
    ("keywords", "sizes"),
    [
        ({}, [10, 10, 6]),
        ({"repeat": False}, [10, 10, 6]),
        ({"repeat": 2}, [10, 10, 6, 10, 10, 6]),
        ({"repeat": 2, "drop_remainder": True}, [10, 10, 10, 10]),
    ],
)
def test_a_batch_never_spans_epochs(shards, keywords, sizes):
    data = shardmill.load(shards, "train", batch_size=10, **keywords)
    assert [len(batch["label"]) for batch in data] == sizes
    assert len(data) == len(sizes)
    first_axis = 10 if "drop_remainder" in keywords else None
    assert data.element_spec["image"].shape.as_list() == [first_axis, 6, 8, 3]


def test_repeat_true_has_no_end(shards):
    data = shardmill.load(shards, "test", repeat=True)
    assert data.cardinality() == tf.data.INFINITE_CARDINALITY
    assert len(paths(data.take(9))) == 9


def test_as_supervised(shards):
    stored = records(shards, "train")
    images, labels = next(iter(shardmill.load(shards, "train", batch_size=26, as_supervised=True)))
    assert labels.numpy().tolist() == [record["label"][0] for record in stored]
    assert (images.numpy() == [tf.io.decode_png(r["image"][0]).numpy() for r in stored]).all()
    named = shardmill.load(shards, "train", as_supervised=(["width", "height"], "class_name"))
    assert next(named.as_numpy_iterator()) == ({"width": 8, "height": 6}, *stored[0]["class_name"])


def test_an_unlabelled_split_has_no_label_unless_a_default_fills_it(shards):
    assert "label" not in shardmill.load(shards, "test").element_spec
    filled = shardmill.load(shards, "test", as_supervised=True, defaults={"label": -1})
    assert [label for _, label in filled.as_numpy_iterator()] == [-1, -1]


def test_feature_spec_fits_one_split_or_all(shards):
    def parsed(split, spec):
        data = tf.data.TFRecordDataset(list(map(str, shard_paths(shards, split))))
        return tf.io.parse_example(next(iter(data.batch(100))), spec)

    train = parsed("train", shardmill.feature_spec(shards, "train"))
    assert sorted(train["label"].numpy()) == [0] * 13 + [1] * 13
    both = parsed("*", shardmill.feature_spec(shards))
    assert both["label"].row_lengths().numpy().tolist() == [0] * 2 + [1] * 26


@pytest.mark.parametrize(
    ("split", "keywords", "message"),
    [
        (None, {}, "has the splits .* Name one"),
        ("trian", {}, "Did you mean train"),
        ("test", {"as_supervised": True}, "test has no label"),
        ("test", {"batch_size": 3, "drop_remainder": True}, "would drop them all"),
        ("train", {"as_supervised": ("image", "lable")}, "Did you mean label"),
        ("train", {"as_supervised": "label"}, "True or .inputs, target"),
        ("train", {"as_supervised": 1}, "True or .inputs, target"),
        ("train", {"batch_size": 0}, "batch_size"),
        ("train", {"batch_size": 2.5}, "batch_size"),
        ("train", {"repeat": -1}, "True for no end"),
        ("train", {"repeat": None}, "True for no end"),
        ("train", {"seed": "a"}, "seed"),
        ("train", {"defaults": {"lable": 0}}, "Did you mean label"),
        ("train", {"defaults": {"label": "cat"}}, "label is int64"),
        ("train", {"defaults": {"image": 0}}, "can't have a default"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(shards, split, keywords, message):
    with pytest.raises(UsageError, match=message):
        shardmill.load(shards, split, **keywords)


def test_a_wrong_path_says_what_is_there(photos, shards):
    for path, message in (
        (shards / "nowhere", "nowhere: no "),
        (photos, "has no shard"),
        (shards / "manifest.json", "isn't a TFRecord, "),
    ):
        with pytest.raises(UsageError, match=message):
            shardmill.load(path, "train")


def test_a_missing_shard_is_named(copy):
    (copy / "train-00001-of-00003.tfrecord").unlink()
    with pytest.raises(DataError, match=r"train-00001-of-00003\.tfrecord is missing"):
        shardmill.load(copy, "train")
    assert len(paths(shardmill.load(copy, "test"))) == 2


def cut_after_first_record(shard):
    data = shard.read_bytes()
    shard.write_bytes(data[: 16 + int.from_bytes(data[:8], "little")])


def test_a_shard_cut_between_records_is_named(copy):
    cut_after_first_record(copy / "train-00002-of-00003.tfrecord")
    with pytest.raises(DataError, match=r"train-00002-of-00003\.tfrecord has \d+ bytes"):
        shardmill.load(copy, "train")


def test_a_shard_cut_after_loading_fails_the_epoch(copy):
    data = shardmill.load(copy, "train")
    cut_after_first_record(copy / "train-00002-of-00003.tfrecord")
    with pytest.raises(tf.errors.FailedPreconditionError, match="26"):
        paths(data)


def test_a_changed_byte_fails_the_epoch(copy):
    shard = copy / "train-00000-of-00003.tfrecord"
    data = bytearray(shard.read_bytes())
    data[100] ^= 1
    shard.write_bytes(data)
    with pytest.raises(tf.errors.DataLossError):
        paths(shardmill.load(copy, "train"))
