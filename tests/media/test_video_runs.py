"""Folders of video, from the command to what is read back."""

import importlib.util
import json

import numpy as np
import pytest
import tensorflow as tf
from support import save_images
from video_files import save_video

import shardmill
from shardmill.errors import UsageError


@pytest.fixture
def moves(tmp_path):
    save_video(tmp_path / "moves/jump/a.mp4")
    save_video(tmp_path / "moves/run/b.webm", range(0, 400, 40))
    cut = save_video(tmp_path / "moves/run/cut.avi")
    cut.write_bytes(cut.read_bytes()[:-100])
    return tmp_path / "moves"


def test_clips_are_stored_for_dmvr_and_reused(moves, tmp_path):
    out, options = tmp_path / "out", {"fps": 5, "max_frames": 3, "resize": "24x16"}
    result = shardmill.convert(moves, out, **options, workers=2)
    assert (result.records, result.rejected) == (2, 1)
    assert "--max-frames shortened 1 clip." in result.warnings
    assert json.loads((out / "rejects.jsonl").read_text())["reason"] == "truncated"
    context, lists, lengths = tf.io.parse_sequence_example(
        list(tf.data.TFRecordDataset(list(map(str, out.glob("*.tfrecord"))))),
        {
            "clip/label/index": tf.io.FixedLenFeature([], tf.int64),
            "clip/label/text": tf.io.FixedLenFeature([], tf.string),
        },
        {"image/encoded": tf.io.FixedLenSequenceFeature([], tf.string)},
    )
    columns = context["clip/label/index"], context["clip/label/text"], lengths["image/encoded"]
    found = zip(*(column.numpy() for column in columns), strict=True)
    assert sorted(found) == [(0, b"jump", 3), (1, b"run", 2)]
    assert tf.io.decode_jpeg(lists["image/encoded"][0, 1]).shape == (16, 24, 3)

    ((frames, labels),) = shardmill.load(out, "train", batch_size=2, as_supervised=True)
    read = {r["clip/label/index"]: r["image/encoded"] for r in shardmill.read(out, "train")}
    assert read[0].shape == (3, 16, 24, 3)
    for clip, label in zip(frames, labels.numpy(), strict=True):
        np.testing.assert_array_equal(clip.numpy(), read[label])

    save_video(moves / "run/c.mkv")
    again = shardmill.convert(moves, out, **options)
    assert (again.reused, again.encoded) == (2, 1)
    kept = {r["video/filename"]: r["image/encoded"] for r in shardmill.read(out, "train")}
    assert any(np.array_equal(clip, read[0]) for clip in kept.values())


def test_like_repeats_the_frame_rate_and_the_limit(moves, tmp_path, cli):
    def times(out):
        return sorted(r["image/timestamp"].tolist() for r in shardmill.read(out, "train"))

    first = tmp_path / "first"
    shardmill.convert(moves, first, fps=5, max_frames=3)
    shardmill.convert(moves, tmp_path / "same", like=first)
    assert times(tmp_path / "same") == [[0, 200_000], [0, 200_000, 400_000]]
    own = cli("convert", moves, tmp_path / "own", "--like", first, "--max-frames", "2")
    assert "made with another --max-frames" in own.err
    assert times(tmp_path / "own") == [[0, 200_000]] * 2


def test_map_takes_and_gives_frames_as_an_array(moves, tmp_path):
    (tmp_path / "edit.py").write_text(
        "def crop(record):\n"
        "    return record | {'video': 255 - record['video'][::2, 16:, 8:], 'seen': 1}\n"
    )
    options = {"fps": 5, "map": f"{tmp_path}/edit.py:crop", "container": "arrayrecord"}
    shardmill.convert(moves, tmp_path / "out", **options)
    records = {r["clip/label/index"]: r for r in shardmill.read(tmp_path / "out", "train")}
    assert records[0]["image/encoded"].shape == (2, 16, 40, 3)
    assert [records[0][name] for name in ("clip/frames", "image/width", "seen")] == [2, 40, 1]
    np.testing.assert_allclose(records[0]["image/encoded"].mean((1, 2, 3)), [255, 175], atol=4)
    assert not len(records[0].get("image/timestamp", ()))


@pytest.mark.parametrize(
    "options", [{"container": "webdataset"}, {"container": "parquet"}, {"image_encoding": "raw"}]
)
def test_what_cannot_hold_video_is_refused_before_any_work(moves, tmp_path, options):
    with pytest.raises(UsageError, match="video"):
        shardmill.convert(moves, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_missing_extra_is_named(moves, tmp_path, cli, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n, *a: n != "av" and find(n, *a))
    done = cli("convert", moves, tmp_path / "out")
    assert done.code == 2
    assert "pip install 'shardmill[video]'" in done.err


def test_photos_with_some_videos_among_them_are_still_photos(moves, tmp_path):
    save_images(moves, "jump/a.jpg", "run/b.jpg")
    result = shardmill.convert(moves, tmp_path / "out", dry_run=True)
    assert (result.records, result.skipped) == (2, 3)
    assert any("3 video files" in text and "--format video" in text for text in result.warnings)
