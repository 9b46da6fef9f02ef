"""Data sets of format version 2, as they were first written, still open whole and sync."""

import shutil
from pathlib import Path

import pytest
from support import manifest, save_image

import shardmill

HERE = Path(__file__).parent


def placed(folder):
    splits = {name: shardmill.read(folder, name) for name in ("train", "val")}
    return {
        (name, record["path"], int(record["label"]), record["image"].shape)
        for name, found in splits.items()
        for record in found
    }


@pytest.mark.parametrize("container", ["arrayrecord", "webdataset", "parquet"])
def test_it_opens_whole_and_a_sync_keeps_ids_and_splits(cli, tmp_path, container):
    folder = shutil.copytree(HERE / "v2" / container, tmp_path / container)
    photos = shutil.copytree(HERE / "v1/sources/photos", tmp_path / "photos")
    checked = cli("validate", folder, "--quick")
    assert checked.code == 0, checked.out
    before = placed(folder)
    assert len(before) == 12 and before == placed(HERE / "v1/photos")

    for number in range(12, 18):  # A class that sorts first.
        save_image(photos / f"ant/{number}.jpg", number)
    config = HERE / "v1/photos.yaml"
    done = cli("convert", photos, folder, "--config", config, "--container", container)
    assert done.code == 0, done.err
    assert before < placed(folder) and len(placed(folder)) == 18
    assert manifest(folder)["labels"] == ["cat", "dog", "ant"]


@pytest.mark.parametrize(
    ("name", "words", "feature", "lengths"),
    [
        ("audio", "sounds", "audio", [200, 200, 220, 220, 240, 240]),
        ("video", "moves", "image/encoded", [2, 2, 3, 3, 4, 4]),
        (
            "sequences",
            "visits.csv --sequence-by user --order-by time --label-column plan",
            "page",
            [1, 2, 2, 3],
        ),
    ],
)
def test_clips_and_sequences_open_whole_and_sync(cli, tmp_path, name, words, feature, lengths):
    def values():
        splits = {split: shardmill.read(folder, split) for split in ("train", "val")}
        return [(split, r[feature].tolist()) for split, found in splits.items() for r in found]

    folder = shutil.copytree(HERE / "v2" / name, tmp_path / name)
    before, labels = values(), manifest(folder)["labels"]
    assert sorted(len(value) for _, value in before) == lengths

    source, *flags = words.split()
    flags += ["--splits", "train=0.6,val=0.4", "--shards", "train=2"]
    done = cli("convert", HERE / "v2/sources" / source, folder, *flags)
    assert done.code == 0, done.err
    assert (values(), manifest(folder)["labels"]) == (before, labels)
