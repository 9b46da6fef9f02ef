import errno
import os
import shutil

import pytest
from support import manifest, records, save_image, shard_paths

from shardmill import storage
from shardmill.output import lock


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def places(folder):
    return {
        record["path"][0]: (split, record["label"][0])
        for split in manifest(folder)["splits"]
        for record in records(folder, split)
    }


def test_a_rerun_replaces_its_own_files_and_no_others(convert, out):
    convert("--shards", 3)
    (out / "train-notes.txt").write_text("mine")
    convert("--shards", 2, "--compression", "gzip")
    assert set(contents(out)) == {
        *("manifest.json", "rejects.jsonl", "train-notes.txt"),
        *("train-00000-of-00002.tfrecord.gz", "train-00001-of-00002.tfrecord.gz"),
    }
    assert len(records(out)) == 20

    (out / "train-00000-of-00009.tfrecord").write_text("someone else's")
    before = contents(out)
    assert "train-00000-of-00009.tfrecord" in convert("--overwrite", code=2).err
    assert contents(out) == before


def test_new_data_moves_no_record_and_no_class_id_until_overwrite(convert, photos, out):
    convert("--splits", "train=0.7,val=0.3", "--stratify")
    before, cut_points = places(out), manifest(out)["cut_points"]
    assert manifest(out)["splits"]["val"]["classes"] == {"cat": 3, "dog": 3}
    for number in range(10):
        save_image(photos / f"ant/{number}.jpg")
        save_image(photos / f"cat/new-{number}.jpg")

    convert("--splits", "val=0.3,train=0.7", "--stratify")
    assert len(places(out)) == 40
    assert before.items() <= places(out).items()
    assert cut_points.items() <= manifest(out)["cut_points"].items()
    assert manifest(out)["labels"] == ["cat", "dog", "ant"]

    assert "--overwrite" in convert("--splits", "train=0.5,val=0.5", code=2).err
    convert("--overwrite")
    assert manifest(out)["labels"] == ["ant", "cat", "dog"]
    assert list(manifest(out)["splits"]) == ["train"]


@pytest.mark.parametrize(
    ("lost", "message"),
    [("train/cat/[012].jpg", "shrink from 22"), ("*/emu/*", "class emu"), ("val/*/*", "split val")],
)
def test_a_rerun_that_would_lose_data_changes_nothing(convert, photos, out, lost, message):
    (photos / "train").mkdir()
    for name in ("cat", "dog"):
        shutil.move(photos / name, photos / "train")
    save_image(photos / "train/emu/0.jpg")
    save_image(photos / "val/cat/0.jpg")
    convert()
    before = contents(out)
    for path in photos.glob(lost):
        path.unlink()
    assert message in convert(code=1).err
    assert contents(out) == before
    convert("--max-drop", "100%")
    assert len(records(out)) == len(list(photos.rglob("*.jpg")))


def test_an_option_may_change_a_features_type(convert, out):
    convert()
    convert("--image-encoding", "raw")
    assert len(records(out)[0]["image"][0]) == 40 * 30 * 3


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json", "train-00000-of-00001.tfrecord"])
def test_a_foreign_folder_is_refused_even_with_overwrite(convert, out, name):
    out.mkdir()
    (out / name).write_text("{}")
    assert name in convert("--overwrite", code=2).err
    assert os.listdir(out) == [name]


def test_an_output_named_like_a_file_is_refused(cli, photos, tmp_path):
    finished = cli("convert", photos, tmp_path / "data.tfrecord")
    assert (finished.code, "--shards 1" in finished.err) == (2, True)


def test_the_next_run_finishes_an_interrupted_publish_first(convert, photos, out, monkeypatch):
    convert("--shards", 3)
    save_image(photos / "ant/0.jpg")
    rename = storage.rename

    def failing(source, target):
        if target.endswith("manifest.json"):
            raise OSError(errno.EIO, "Input/output error", target)
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "rename", failing)
        assert "manifest.json" in convert("--shards", 2, code=3).err
    assert not (out / "manifest.json").exists()

    convert()
    assert manifest(out)["labels"] == ["cat", "dog", "ant"]
    assert (len(shard_paths(out)), len(records(out))) == (1, 21)
    assert sorted(os.listdir(out / ".shardmill")) == ["last-run.json", "origins", "reuse"]


def test_one_run_at_a_time(convert, out):
    with lock.held(str(out)):
        storage.write(str(out / ".shardmill/staging/other/part"), [b"in use"])
        for _ in range(2):
            assert f"process {os.getpid()}" in convert(code=3).err
        assert (out / ".shardmill/staging/other/part").exists()
    (out / ".shardmill/lock").write_text("left by a killed run")
    convert()
    assert sorted(os.listdir(out / ".shardmill")) == ["last-run.json", "origins", "reuse"]
