"""Which side files a folder has. tests/ecosystem opens them with the tools they are for."""

import hashlib
import json
import os
import shutil
import struct
from dataclasses import replace

import numpy as np
import pytest
from support import manifest, shard_paths

import shardmill
from shardmill.output.label_map import BOX_LABEL, label_map_files
from shardmill.output.sidecars import open_sidecars
from shardmill.output.tfds import tfds_files
from shardmill.records.schema import INT, Schema
from shardmill.shards.manifest import Manifest, Shard, Split
from shardmill.sources.labels import read_classes

TFDS = {"dataset_info.json", "features.json"}
INDEXES = {f"index/train-0000{n}-of-00002.idx" for n in range(2)}
OPTIONS = {"shards": 2, "label_column": "kind"}


def convert(top, **options):
    return shardmill.convert(top / "t.csv", top / "out", workers=1, **options)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    top = tmp_path_factory.mktemp("side")
    rows = "".join(f"{'x' * (1 + 40 * n)},{'ab'[n % 2]}\n" for n in range(9))
    (top / "t.csv").write_text(f"text,kind\n{rows}")
    convert(top, **OPTIONS)
    return top


@pytest.fixture
def top(built, tmp_path):
    return shutil.copytree(built, tmp_path / "copy")


def side_files(out):
    found = {str(p.relative_to(out)): p.read_bytes() for p in out.rglob("*") if p.is_file()}
    others = (".shardmill", "manifest.json", "rejects.jsonl", "train-")
    return {name: data for name, data in found.items() if not name.startswith(others)}


def test_the_manifest_lists_each_with_its_hash(built):
    found = side_files(built / "out")
    assert set(found) == {*TFDS, *INDEXES, "label.labels.txt"}
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in found.items()}
    assert manifest(built / "out")["side_files"] == hashes


def test_an_index_follows_the_framing(built):
    for shard in shard_paths(built / "out"):
        data, offset, expected = shard.read_bytes(), 0, ""
        while offset < len(data):
            length = struct.unpack_from("<Q", data, offset)[0] + 16
            expected, offset = f"{expected}{offset} {length}\n", offset + length
        assert (built / f"out/index/{shard.stem}.idx").read_text() == expected


def test_an_index_runs_on_across_windows_and_past_4_gb():
    index = open_sidecars("a-00000-of-00001.tfrecord")["index/a-00000-of-00001.idx"]
    index.add(np.array([20, 2**32]), None)
    index.add(np.array([2**32 + 17]), None)
    assert b"".join(index.chunks) == b"0 20\n20 4294967276\n4294967296 17\n"


@pytest.mark.parametrize(
    ("name", "damage"),
    [(min(INDEXES), os.remove), ("label.labels.txt", lambda path: path.write_text("b\na\n"))],
)
def test_a_rerun_restores_one(built, top, name, damage):
    damage(top / "out" / name)
    convert(top, **OPTIONS)
    assert side_files(top / "out") == side_files(built / "out")


def test_stale_ones_go_and_other_files_stay(top):
    out = top / "out"
    mine = dict.fromkeys(["index/mine.idx", "label_map.pbtxt", "my.labels.txt"], b"mine")
    for name, data in mine.items():
        (out / name).write_bytes(data)
    listed = manifest(out)
    listed["side_files"] |= {"../t.csv": "", "index/mine.idx": ""}
    (out / "manifest.json").write_text(json.dumps(listed))

    convert(top, shards=1, overwrite=True)
    assert set(side_files(out)) == {*mine, *TFDS, "index/train-00000-of-00001.idx"}
    convert(top, compression="gzip")
    assert side_files(out) == mine and (top / "t.csv").exists()


def test_an_older_data_set_gains_them_but_keeps_its_owners_file(built, top, cli):
    out, fresh = top / "out", side_files(built / "out")
    older = manifest(out)
    for name in older.pop("side_files").keys() - {min(INDEXES)}:
        (out / name).unlink()
    (out / "manifest.json").write_text(json.dumps(older))
    (out / "features.json").write_text("mine")

    done = cli("convert", top / "t.csv", out, "--shards", 2, "--label-column", "kind")
    assert done.code == 0 and "features.json can't be written" in done.err
    assert side_files(out) == fresh | {"features.json": b"mine"}
    (out / "features.json").unlink()
    convert(top, **OPTIONS)
    assert side_files(out) == fresh


def described(labels, name="label", split="train"):
    schema = Schema({name: replace(INT, field="label")}, labels)
    splits = {split: Split((Shard(f"{split}-00000-of-00001.tfrecord", 1, 20, ""),))}
    return tfds_files(Manifest(schema, splits, "none", 0, {}, {}), {})


@pytest.mark.parametrize("labels", [("a", "a "), ("a\nb",), ("a\rb",), ("",), (None, "<unused 0>")])
def test_names_that_tfds_would_shift_are_left_out(labels):
    files = described(labels)
    assert set(files) == TFDS and b"ClassLabel" not in files["features.json"]


@pytest.mark.parametrize("name", ["../up", "train-label", "x" * 300, "a\0"])
def test_a_feature_name_that_suits_no_file(name):
    assert set(described(("a", "b"), name)) == TFDS


def test_tfds_would_read_every_split_for_one_named_all():
    assert described(("a",), split="all") == {}


def test_the_label_map_is_read_back_by_protobuf_and_by_classes(tmp_path):
    from google.protobuf import text_encoding

    labels = (None, 'a "b" \\n', "żółw's {#}", None, "two\nlines\t1", "/m/01", "id", "猫")
    assert label_map_files(Schema({"label": INT}, labels)) == {}
    data = label_map_files(Schema({BOX_LABEL: INT}, labels))["label_map.pbtxt"]
    lines = [line for line in data.decode().split("\n") if line.startswith("  name: ")]
    names = [text_encoding.CUnescape(line[9:-1]).decode() for line in lines]
    assert names == list(filter(None, labels))
    (tmp_path / "map").write_bytes(data)
    assert read_classes(str(tmp_path / "map")) == labels
