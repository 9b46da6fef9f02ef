"""Whole runs of `validate`, on our shards and on others'."""

import json

import pytest
import tensorflow as tf
from image_inputs import encoded, photo
from support import save_images, shard_paths

import shardmill
from shardmill.validation import samples
from shardmill.validation.report import previews


def codes(findings, severity=None):
    return {f["code"]: f["count"] for f in findings if severity in (None, f["severity"])}


def write_examples(path, *rows):
    lists = {int: "int64_list", float: "float_list", bytes: "bytes_list"}
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in rows:
            if isinstance(row, dict):
                feature = {n: {lists[type(v)]: {"value": [v]}} for n, v in row.items()}
                row = tf.train.Example(features={"feature": feature}).SerializeToString()
            writer.write(row)


def test_clean_data_passes_and_is_only_read(cli, tmp_path):
    names = (f"{name}/{number}.jpg" for name in ("cat", "dog") for number in range(20))
    shards = tmp_path / "shards"
    shardmill.convert(
        save_images(tmp_path / "in", *names), shards, splits="train=.5,val=.5", shards=2
    )
    before = {path: path.stat().st_mtime_ns for path in shards.rglob("*")}
    done = cli("validate", shards, "--report", tmp_path / "report", "--json", "--workers", 2)
    assert (done.code, done.json["ok"], done.json["records"]) == (0, True, 40)
    assert done.json["findings"] == []
    assert done.json == json.loads((tmp_path / "report/report.json").read_text())
    written = {path.name for path in (tmp_path / "report").iterdir()}
    written = {name for name in written if not name.startswith(".")}
    assert written == {"report.json", "report.html", "stats.pb", "schema.pbtxt", "fixes.csv"}
    assert before == {path: path.stat().st_mtime_ns for path in shards.rglob("*")}
    repeat = ["--direct_runner_bundle_repeat=1"]
    assert vars(shardmill.validate(shards, workers=1, beam_args=repeat)) == done.json

    shard = shard_paths(shards, "val")[1]
    data = bytearray(shard.read_bytes())
    data[100] ^= 1
    shard.write_bytes(data)
    done = cli("validate", shards, "--quick")
    assert done.code == 1
    assert shard.name in done.out and "shardmill convert" in done.out


def test_faults_in_values_name_their_records(tmp_path):
    rows = [{"x": number, "y": 0.5 * number, "path": b"row%d" % number} for number in range(9)]
    rows[3]["x"], rows[5]["y"], rows[7] = b"three", float("nan"), b"\xff no protobuf"
    write_examples(tmp_path / "data.tfrecord", *rows)
    report = shardmill.validate(tmp_path / "data.tfrecord")
    assert (report.ok, report.records, list(report.splits)) == (False, 9, ["all"])
    assert codes(report.findings) == {"not_an_example": 1, "type_mismatch": 1, "non_finite": 1}
    examples = {finding["code"]: finding["examples"][0] for finding in report.findings}
    assert [example["record"] for example in examples.values()] == [7, 3, 5]
    assert examples["type_mismatch"]["path"] == "row3"


def test_a_warning_fails_only_when_asked(cli, tmp_path):
    write_examples(tmp_path / "data.tfrecord", {"y": float("inf")}, {"y": 1.0})
    assert cli("validate", tmp_path, "--fail-on", "drift").code == 0
    done = cli("validate", tmp_path, "--fail-on", "warning", "--json")
    assert (done.code, done.json["ok"]) == (1, False)


@pytest.mark.parametrize(
    ("folder", "splits", "errors"),
    [
        ("iris", {"train": 130, "eval": 20}, {}),
        ("taxi", {"train": 9_909, "eval": 5_091}, {}),
        ("taxi-with-schema", {"all": 3_750}, {"missing_shard": 3}),
        ("sequence", {"train": 10_500, "eval": 4_500}, {}),
        ("mnist", {"all": 1_000}, {}),
        # One of its boxes has the id 0.
        ("detection", {"train": 1, "val": 1, "test": 1}, {"invalid_label": 1}),
    ],
)
def test_real_shards(real_data, folder, splits, errors):
    report = shardmill.validate(real_data / "shards" / folder)
    assert {name: split["records"] for name, split in report.splits.items()} == splits
    assert all(split["features"] for split in report.splits.values())
    assert codes(report.findings, "error") == errors
    assert len(report.findings) <= 4


def test_a_manifest_that_miscounts_a_class_or_omits_a_feature(tmp_path):
    shards = tmp_path / "shards"
    shardmill.convert(save_images(tmp_path / "in", "cat/1.jpg", "cat/2.jpg", "dog/3.jpg"), shards)
    manifest = json.loads((shards / "manifest.json").read_text())

    def cause():
        (shards / "manifest.json").write_text(json.dumps(manifest))
        findings = shardmill.validate(shards, workers=1).findings
        assert codes(findings, "error") == {"manifest_mismatch": 1}
        return findings[0]["examples"][0]["detail"]

    manifest["splits"]["train"]["classes"] = {"cat": 1, "dog": 2}
    assert cause() == "it gives train 1 record of the class 'cat', and there are 2"
    del manifest["features"]["path"]
    assert cause() == "it doesn't list the feature 'path', which records of train have"


def test_records_too_large_to_show_still_give_their_paths_and_classes(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "MOST_BYTES", 100)
    monkeypatch.setattr(previews, "MOST_BYTES", 100)
    rows = (
        {"image": encoded(photo(0)), "label": label, "class_name": name, "path": name + b".jpg"}
        for label, name in enumerate([b"cat", b"dog"])
    )
    write_examples(tmp_path / "data.tfrecord", *rows)
    report = shardmill.validate(tmp_path / "data.tfrecord", report=tmp_path / "out", workers=1)
    (conflict,) = next(f for f in report.findings if f["code"] == "label_conflict")["examples"]
    assert conflict["detail"] == "it is 'dog' here, and 'cat' there"
    assert (conflict["path"], conflict["same_as"]["path"]) == ("dog.jpg", "cat.jpg")
    assert "data:image/jpeg" not in (tmp_path / "out/report.html").read_text()
