"""`info`, and `read` with no decoding."""

import gzip
import shutil
import subprocess
import sys

import pytest
from support import manifest, records, save_images, shard_paths

import shardmill

NAMES = ["train/cat/a.png", "train/cat/b.jpg", "train/dog/c.png", "val/dog/d.png"]
SPLITS = {"train": 3, "val": 1}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    shardmill.convert(save_images(tmp_path_factory.mktemp("photos"), *NAMES), folder)
    return folder


def test_info_tells_what_the_manifest_does_without_tensorflow(shards):
    expected = shardmill.DatasetInfo(["cat", "dog"], SPLITS, manifest(shards)["features"])
    assert shardmill.info(shards) == expected
    script = (
        "import shardmill, sys; shardmill.info(sys.argv[1]); print('tensorflow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, shards]).strip() == b"False"


def test_info_counts_shards_that_have_no_manifest(shards, tmp_path):
    train, val = shard_paths(shards)
    shutil.copy(train, tmp_path)
    (tmp_path / f"{val.name}.gz").write_bytes(gzip.compress(val.read_bytes()))
    found = shardmill.info(tmp_path)
    assert found.splits == SPLITS
    assert found.features["image"]["encoding"] == "image"


def test_info_takes_class_names_from_the_files_of_tfds(shards, tmp_path):
    copy = shutil.copytree(shards, tmp_path / "copy")
    (copy / "manifest.json").unlink()
    assert shardmill.info(copy).labels == ["cat", "dog"]


def test_info_names_a_missing_shard(shards, tmp_path):
    shard = shard_paths(shutil.copytree(shards, tmp_path / "copy"))[0]
    shard.unlink()
    with pytest.raises(shardmill.DataError, match=f"{shard.name} is missing"):
        shardmill.info(shard.parent)


def test_read_can_leave_images_as_they_are_stored(shards):
    found = [(r["image"], r["label"]) for r in shardmill.read(shards, "train", decode=False)]
    assert found == [(*r["image"], *r["label"]) for r in records(shards, "train")]
