from collections import Counter

import pytest
from shard_files import chunks_of, flipped, write_shard

from shardmill.errors import UsageError
from shardmill.shards.locate import find_dataset


def make(folder, *names):
    for name in names:
        write_shard(folder / name, [b"one", b"two"], "GZIP" if name.endswith(".gz") else "")
    return folder


def faults_of(location):
    return [(fault.code, fault.shard) for fault in find_dataset(location).faults]


@pytest.mark.parametrize(
    ("name", "counts", "missing"),
    [
        ("iris", {"train": 130, "eval": 20}, 0),
        ("iris/eval", {"eval": 20}, 0),
        ("taxi", {"train": 9909, "eval": 5091}, 0),
        ("taxi-with-schema", {"all": 3750}, 3),
        ("taxi-with-schema/part-00000-of-00004.tfrecords.gz", {"all": 3750}, 0),
        ("sequence", {"train": 10500, "eval": 4500}, 0),
        ("mnist", {"all": 1000}, 0),
        ("detection", {"train": 1, "val": 1, "test": 1}, 0),
    ],
)
def test_real_shards(real_data, name, counts, missing):
    dataset, found = find_dataset(real_data / "shards" / name), Counter()
    for chunk in chunks_of(dataset):
        found[chunk.shard.split] += len(chunk)
        assert not chunk.faults
    assert found == counts
    assert [fault.code for fault in dataset.faults] == ["missing_shard"] * missing


@pytest.mark.parametrize(
    "splits",
    [
        {"train-00000-of-00001": "train", "validation-00000-of-00001": "validation"},
        {"train-00000-of-00001.gz": "train", "holdout-00000-of-00001.gz": "holdout"},
        {"coco_val.record-00000-of-00001": "val", "mnist-train.tfrecord": "train"},
        {"Split-calibration/x.gz": "calibration", "a/Test/b/x.bin": "test"},
        {"contest.tfrecord": "all", "intervals/part-0": "all"},
    ],
)
def test_splits_from_names(tmp_path, splits):
    dataset = find_dataset(make(tmp_path, *splits))
    assert ({s.name: s.split for s in dataset.shards}, dataset.faults) == (splits, ())


def test_side_files_are_not_shards_but_damaged_ones_are(tmp_path):
    make(tmp_path, "a.bin", "b.gz", "_stats.pb", ".hidden.tfrecord", "events.out.tfevents.1.host")
    for name in ("a.bin", "b.gz"):
        (tmp_path / name).write_bytes(flipped((tmp_path / name).read_bytes(), 1))
    for name in ("README", "manifest.json", "c.tfrecord.idx", "train-00000-of-00002.parquet"):
        (tmp_path / name).write_text('{"format_version": 7}')
    for name in ("_SUCCESS", "c.tfrecord", "part-00000-of-00001"):
        (tmp_path / name).touch()
    dataset = find_dataset(tmp_path)
    assert [s.name for s in dataset.shards] == [
        "a.bin",
        "b.gz",
        "c.tfrecord",
        "part-00000-of-00001",
    ]
    assert not dataset.faults


def test_missing_and_stray_shards(tmp_path):
    make(tmp_path, "a-0-of-3", "a-2-of-3", "b-1-of-2", "b-2-of-2", "b-0-of-5")
    assert faults_of(tmp_path) == [("missing_shard", "a-1-of-3"), ("manifest_mismatch", "b-0-of-5")]
    assert faults_of(tmp_path / "a-*") == [("missing_shard", "a-1-of-3")]
    assert faults_of(tmp_path / "a-0*") == faults_of(tmp_path / "a-0-of-3") == []


def test_a_huge_series_gives_a_bounded_list(tmp_path):
    assert len(faults_of(make(tmp_path, "a-0-of-99999999999"))) == 1000


@pytest.mark.parametrize("name", ["", "absent", "*.tfrecord", "notes.csv"])
def test_nothing_to_read(tmp_path, name):
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    with pytest.raises(UsageError, match=r"no such file|no shard|isn't a TFRecord"):
        find_dataset(tmp_path / name)
