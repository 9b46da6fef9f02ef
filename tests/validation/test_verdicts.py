"""Data that must not pass, and data that must not fail."""

import json
import shutil
from dataclasses import replace

import apache_beam as beam
import pytest
from image_inputs import ROLES, criteria_of, duplicates_in, encoded, photo, serialized
from support import save_images
from tensorflow.core.example import example_pb2
from tensorflow_metadata.proto.v0 import statistics_pb2
from test_validate_command import codes, write_examples

import shardmill
from shardmill.pipelines.launch import run
from shardmill.shards import read, scan
from shardmill.shards.locate import find_dataset
from shardmill.transforms import WriteShards


def sequence(*lengths):
    steps = {"feature": [{"float_list": {"value": [0.5] * length}} for length in lengths]}
    record = example_pb2.SequenceExample(feature_lists={"feature_list": {"emb": steps}})
    return record.SerializeToString()


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    names = [f"{split}/{n % 2}/{n}.jpg" for split in ("train", "val") for n in range(3)]
    shardmill.convert(save_images(folder / "in", *names), folder / "out")
    return folder


def test_a_cut_image_from_a_pipeline_is_found(tmp_path):
    images = [encoded(photo(seed)) for seed in range(4)]
    images[2] = images[2][:-300]
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = (
            pipeline
            | beam.Create([serialized({"jpg": data}) for data in images])
            | WriteShards(tmp_path)
        )
    assert codes(shardmill.validate(tmp_path).findings) == {"undecodable_image": 1}


def test_an_uneven_step_breaks_the_schema_and_is_shown(cli, tmp_path):
    even = [sequence(*[3] * steps) for steps in range(1, 9)]
    write_examples(tmp_path / "even.tfrecord", *even)
    write_examples(tmp_path / "uneven.tfrecord", *even, sequence(3, 2, 4))
    shardmill.validate(tmp_path / "even.tfrecord", report=tmp_path / "report")
    report = shardmill.validate(tmp_path / "uneven.tfrecord", schema=tmp_path / "report")
    assert codes(report.findings) == {"schema_violation": 1}
    assert "3 values in each step, but step 1 of emb has 2" in report.findings[0]["message"]
    shown = cli("inspect", tmp_path / "uneven.tfrecord", "--index", 8).out
    assert "3 steps of 2 to 4 values: [[0.5, 0.5, 0.5], [0.5, 0.5], [" in shown


def test_a_wrong_index_is_found_and_statistics_suit_tfdv(published, tmp_path):
    shards = shutil.copytree(published / "out", tmp_path / "out")
    index = shards / "index/val-00000-of-00001.idx"
    index.write_bytes(b"1" + index.read_bytes()[1:])
    (shards / "index/train-00000-of-00001.idx").unlink()
    report = shardmill.validate(shards, report=tmp_path / "report")
    assert codes(report.findings, "error") == {"manifest_mismatch": 1}
    assert report.findings[0]["examples"][0]["shard"] == "index/val-00000-of-00001.idx"

    content = (tmp_path / "report/stats.pb").read_bytes()
    datasets = statistics_pb2.DatasetFeatureStatisticsList.FromString(content).datasets
    sizes = [(dataset.name, dataset.num_examples) for dataset in datasets]
    assert sizes == [("train", 3), ("val", 3), ("All Examples", 6)]
    (label,) = (f.num_stats for f in datasets[2].features if f.path.step == ["label"])
    assert (label.common_stats.num_non_missing, label.num_zeros) == (6, 4)


@pytest.mark.parametrize("shards", [1, 2], ids=["same names", "other names"])
def test_a_rerun_that_publishes_meanwhile_is_no_damage(
    cli, published, tmp_path, monkeypatch, shards
):
    out, launch = shutil.copytree(published / "out", tmp_path / "out"), run.run

    def publish_first(*arguments):
        monkeypatch.undo()
        shardmill.convert(published / "in", out, resize=8, shards=shards)
        return launch(*arguments)

    monkeypatch.setattr(run, "run", publish_first)
    done = cli("validate", out, "--report", tmp_path / "report")
    assert (done.code, (tmp_path / "report").exists()) == (3, False)
    assert "has changed" in done.err and "damaged" not in done.out + done.err


@pytest.mark.parametrize("size", [4, 1000])
def test_a_record_is_no_copy_of_its_own_file(tmp_path, size):
    def captions(path, count):
        image = encoded(photo(0))
        return [{"image": image, "path": path, "text": b"%d" % n} for n in range(count)]

    def copies(*rows):
        found = duplicates_in(criteria_of(replace(ROLES, path="path"), tmp_path), size, train=rows)
        return {code: finding.count for code, finding in found.items()}

    own = captions(b"a.jpg", 15)
    assert copies(*own) == {}
    assert copies(*own, own[12]) == {"duplicate": 1}
    assert copies(*own, *captions(b"b.jpg", 2)) == {"duplicate": 2}


def test_tfds_names_the_classes_and_may_withhold_labels(tmp_path):
    write_examples(tmp_path / "pets-train.tfrecord-00000-of-00001", {"label": 0}, {"label": 2})
    write_examples(tmp_path / "pets-test.tfrecord-00000-of-00001", {"label": -1})
    info = {"name": "pets", "splits": [{"name": "train"}, {"name": "test"}]}
    (tmp_path / "dataset_info.json").write_text(json.dumps(info))
    (tmp_path / "label.labels.txt").write_text("dog\ncat\n")
    report = shardmill.validate(tmp_path)
    assert codes(report.findings, "error") == {"invalid_label": 1}
    assert report.splits["train"]["classes"]["dog"] == 1


def test_ten_times_the_columns_make_no_more_chunks(tmp_path, monkeypatch):
    """Every chunk costs time for each feature, so more of both would be quadratic."""
    for module in (read, scan):
        monkeypatch.setattr(module, "CHUNK_BYTES", 100_000)
    monkeypatch.setattr(scan, "RANGE_BYTES", 200_000)

    def chunks(columns):
        row = serialized({f"c{number:04}": 1 for number in range(columns)})
        write_examples(tmp_path / "wide.tfrecord", *[row] * 100)
        (shard,) = find_dataset(tmp_path).shards
        return sum(1 for part in scan.scan_shard(shard) for _ in read.read_range(part))

    assert 1 < chunks(2000) <= chunks(200) + 1
