"""What the messages about shards advise, followed to the letter."""

import shlex
import shutil

import pytest
from shard_files import damage_findings, flipped, write_shard
from support import manifest, records, shard_paths
from test_joined_datasets import example

import shardmill
from shardmill.errors import DataError, UsageError
from shardmill.readers import inferred

OPTIONS = {"label_column": "label", "splits": "train=0.8,val=0.2"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    rows = (f"{number},class{number % 16}\n" for number in range(80))
    (folder / "in.csv").write_text("x,label\n" + "".join(rows))
    shardmill.convert(folder / "in.csv", folder / "out", **OPTIONS)
    return folder


@pytest.fixture
def out(table, tmp_path):
    return shutil.copytree(table / "out", tmp_path / "out")


def test_converting_again_mends_a_cut_shard_and_a_wrong_index(table, out):
    shard, index = shard_paths(out, "train")[0], out / "index/val-00000-of-00001.idx"
    shard.write_bytes(shard.read_bytes()[:-9])
    index.write_bytes(flipped(index.read_bytes(), 0, bits=1))
    with pytest.raises(DataError, match="run convert again"):
        shardmill.read(out, "train")
    with pytest.warns(UserWarning, match="run convert again"):
        shardmill.read(out, "val")
    shardmill.convert(table / "in.csv", out, **OPTIONS)
    assert len([*shardmill.read(out, "train"), *shardmill.read(out, "val")]) == 80
    assert index.read_bytes() == (table / "out/index" / index.name).read_bytes()


def test_stratifying_puts_every_class_in_every_split(table, out):
    (finding,) = (f for f in shardmill.validate(out).findings if f["code"] == "missing_class")
    assert "add --stratify --overwrite" in finding["message"]
    shardmill.convert(table / "in.csv", out, **OPTIONS, stratify=True, overwrite=True)
    assert [len(split["classes"]) for split in manifest(out)["splits"].values()] == [16, 16]


def test_validate_gives_the_rescue_that_a_reader_promises(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shard = write_shard(tmp_path / "my data/a-00000-of-00002", [example(x=1), example(x=2)])
    shard.write_bytes(flipped(shard.read_bytes(), 14))
    with pytest.raises(DataError, match="validate`, which gives the command"):
        shardmill.read("my data")
    command = damage_findings("my data")[0].message.partition(" with: shardmill ")[2]
    assert cli(*shlex.split(command)).code == 0
    assert records(tmp_path / "NEW") == [{"x": [2]}]


def test_a_copy_of_large_compressed_shards_can_be_read(tmp_path, monkeypatch):
    shard = write_shard(tmp_path / "a.tfrecord.gz", [example(x=7)], "GZIP")
    monkeypatch.setattr(inferred, "SCANNED_BYTES", 1)
    with (
        pytest.warns(UserWarning, match="`shardmill convert` on it once"),
        pytest.raises(UsageError, match="uncompressed copy with `shardmill convert`"),
    ):
        shardmill.read(shard)
    shardmill.convert(shard, tmp_path / "copy")
    assert shardmill.read(tmp_path / "copy")[0] == {"x": 7}


def test_a_quick_check_passes_records_that_are_no_examples(tmp_path):
    shard = write_shard(tmp_path / "a.tfrecord", [b"\xff not an Example"])
    assert "with --quick" in shardmill.validate(shard).findings[0]["message"]
    assert shardmill.validate(shard, quick=True).ok
