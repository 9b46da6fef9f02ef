"""Damage to a data set of ours, and converting shards into new ones."""

import json
import random
import shlex
import shutil
from collections import Counter

import pytest
from shard_files import damage_findings, flipped, starts_of, write_shard
from support import manifest, records, rejects, serialized_records, shard_paths

import shardmill
from shardmill.errors import UsageError
from shardmill.shards import scan


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A table's shards, and the same converted to gzip."""
    folder = tmp_path_factory.mktemp("originals")
    rows = (f"{n},{n / 7},{'ab'[n % 4 == 0]},{'x' * (n % 2)},u{n // 5}\n" for n in range(60))
    (folder / "t.csv").write_text("n,exact,kind,note,user\n" + "".join(rows))
    options = {"label_column": "kind", "column": ["exact:float64"]}
    shardmill.convert(folder / "t.csv", folder / "none", shards=2, **options)
    shardmill.convert(folder / "none", folder / "gzip", shards=2, compression="gzip", shuffle=False)
    return folder


@pytest.fixture
def ours(originals, tmp_path):
    return shutil.copytree(originals / "none", tmp_path / "my shards")


def codes(location):
    return [(finding.code, finding.count) for finding in damage_findings(location)]


def test_recompressing_keeps_bytes_order_and_manifest(originals):
    old, new = originals / "none", originals / "gzip"
    assert serialized_records(new) == serialized_records(old)
    before, after = manifest(old), manifest(new)
    assert (after["features"], after["labels"]) == (before["features"], ["a", "b"])
    assert after["features"]["note"]["optional"]
    assert after["splits"]["train"]["classes"] == {"a": 45, "b": 15}
    assert codes(old) == codes(new) == []


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_no_flipped_byte_or_cut_goes_unreported(originals, tmp_path, compression):
    folder, rng = shutil.copytree(originals / compression, tmp_path / "d"), random.Random(0)
    path = shard_paths(folder)[0]
    data = path.read_bytes()
    places = [*range(20), *range(len(data) - 12, len(data)), *rng.sample(range(len(data)), 150)]
    boundaries = starts_of(serialized_records(folder)[:29]) if compression == "none" else []
    for place in places + boundaries:
        path.write_bytes(flipped(data, place, bits=rng.randint(1, 255)))
        ((code, count),) = codes(folder)
        if compression == "none":
            assert (code, count) == ("damaged_record", 1), place
        else:  # Only the hash shows a change to gzip's time stamp.
            assert code in ("damaged_record", "manifest_mismatch"), place
        path.write_bytes(data[:place])
        assert codes(folder) == [("truncated_shard", 1)], place


def test_damage_explains_the_hash_in_another_range(ours, monkeypatch):
    monkeypatch.setattr(scan, "RANGE_BYTES", 100)
    path = shard_paths(ours)[0]
    path.write_bytes(flipped(path.read_bytes(), 0))
    assert codes(ours) == [("damaged_record", 1)]


def test_missing_stray_and_exchanged_shards(ours):
    first, second = shard_paths(ours)
    shutil.copy(first, ours / "train-00000-of-00005.tfrecord")
    second.replace(first)
    (missing, mismatch) = damage_findings(ours)
    assert [example.shard for example in missing.examples] == [second.name]
    assert [e.shard for e in mismatch.examples] == [first.name, "train-00000-of-00005.tfrecord"]
    assert codes(first) == []


def test_a_damaged_manifest_never_passes(ours):
    path = ours / "manifest.json"
    text = path.read_text()
    (ours / "rejects.jsonl").unlink()
    shutil.rmtree(ours / ".shardmill", ignore_errors=True)
    changes = [
        ("format_version", "format_versiom"),
        ('"records": 60', '"records": 61'),
        ('"records": 30', '"records": "30"'),
        ('"none"', '"gzip"'),
        ('"int64"', '"int65"'),
        ('"train": {', '"trains": {'),
        ('"sha256": "', '"sha256": "0'),
        ('"splits": {', '"splits": {}, "x": {'),
    ]
    cuts = [text[:size] for size in (0, 5, 30, 45, 60, 200, len(text) - 2)]
    for changed in [*cuts, *(text.replace(*change, 1) for change in changes)]:
        path.write_text(changed)
        assert [code for code, _ in codes(ours)] == ["manifest_mismatch"], changed
    path.write_text(json.dumps(json.loads(text) | {"format_version": 3}))
    with pytest.raises(UsageError, match="Upgrade"):
        codes(ours)


def test_the_printed_command_rescues_every_whole_record(ours, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (first, second), payloads = shard_paths(ours), serialized_records(ours)
    starts, lost = starts_of(payloads), range(0, 24, 2)
    first.write_bytes(flipped(first.read_bytes(), *(starts[n] + n for n in lost)))
    second.write_bytes(second.read_bytes()[:-3])
    command = shlex.split(damage_findings(ours)[0].message.partition(" with: ")[2])
    assert command[:4] == ["shardmill", "convert", str(ours), "NEW"]
    assert cli(*command[1:]).code == 0
    whole = [payload for n, payload in enumerate(payloads[:-1]) if n not in lost]
    assert sorted(serialized_records("NEW")) == sorted(whole)
    assert [(r["source"], r["record"], r["offset"], r["reason"]) for r in rejects("NEW")] == [
        *((first.name, n, starts[n], "damaged_record") for n in lost),
        (second.name, 29, starts[59] - starts[30], "truncated_shard"),
    ]
    assert codes("NEW") == []


def test_anyones_shards_get_features_labels_and_splits(originals, tmp_path):
    payloads = serialized_records(originals / "none")
    write_shard(tmp_path / "old/part-0-of-3.z", payloads[:20], "ZLIB")
    write_shard(tmp_path / "old/part-2-of-3.z", payloads[20:], "ZLIB")
    (tmp_path / "old/dataset_info.json").write_text("{}")
    new = tmp_path / "new"
    result = shardmill.convert(tmp_path / "old", new, splits="train=0.8,val=0.2", stratify=True)
    assert [(r["source"], r["reason"]) for r in rejects(new)] == [
        ("part-1-of-3.z", "missing_shard")
    ]
    assert (result.splits, manifest(new)["labels"]) == ({"train": 48, "val": 12}, ["a", "b"])
    assert sorted(serialized_records(new)) == sorted(payloads)
    loaded = Counter(int(record["label"]) for record in shardmill.load(new, "val"))
    assert loaded == {0: 9, 1: 3}


def test_a_group_stays_in_one_split(originals, tmp_path):
    shardmill.convert(originals / "gzip", tmp_path, splits="train=0.5,val=0.5", group_by="user")
    train, val = ({r["user"][0] for r in records(tmp_path, split)} for split in ("train", "val"))
    assert train and val and not train & val


def test_other_payloads_keep_their_bytes_and_order(tmp_path):
    import tensorflow as tf

    sequence = tf.train.SequenceExample()
    sequence.feature_lists.feature_list["steps"].feature.add().int64_list.value.append(3)
    payloads = [b"\xff not a protobuf", b"", sequence.SerializeToString()]
    write_shard(tmp_path / "old/part-2", payloads[:2])
    write_shard(tmp_path / "old/part-10", payloads[2:], "GZIP")
    held_out = write_shard(tmp_path / "old/extra.record", [b"held out"])
    new = tmp_path / "new"
    result = shardmill.convert(tmp_path / "old", new, shuffle=False, from_={"val": held_out})
    assert serialized_records(new, "train") == payloads
    assert serialized_records(new, "val") == [b"held out"]
    assert "no Examples" in result.warnings[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--resize", "8"], "can't be used with the format tfrecord"),
        (["--array-encoding", "raw"], "copied unchanged"),
        (["--splits", "train=0.5,val=0.5", "--group-by", "usr"], "Did you mean user?"),
    ],
)
def test_options_that_cannot_work_are_refused(ours, cli, tmp_path, words, message):
    done = cli("convert", ours, tmp_path / "new", *words)
    assert (done.code, message in done.err) == (2, True), done.err
