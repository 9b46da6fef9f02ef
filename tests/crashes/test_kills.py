import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from crashes.killing import kill_at_every_step
from support import manifest, records, save_image, save_images, shard_bytes

import shardmill
from shardmill.errors import SurroundingsError
from shardmill.output import journal, lease

INTERRUPTED = "was interrupted"


def everything(folder):
    """Each file and folder, with the content of all that is published."""
    return {
        str(path.relative_to(folder)): path.is_file()
        and ".shardmill" not in path.parts
        and path.read_bytes()
        for path in Path(folder).rglob("*")
    }


def published(folder):
    return {name: data for name, data in everything(folder).items() if data is not False}


def write_rows(path, start):
    path.write_text("n\n" + "".join(f"{n}\n" for n in range(start, start + 6)))
    return path


def state_of(cli, folder, copy, old, new):
    """`copy` holds on a disk what `folder` does."""
    if (copy / "dataset_info.json").exists() and not (copy / "manifest.json").exists():
        # All that TensorFlow Datasets reads is whole.
        rest = [{n: data for n, data in f.items() if n != "manifest.json"} for f in (old, new)]
        assert published(copy) in rest
    if (copy / "manifest.json").exists():
        assert published(copy) in (old, new)
        return "old" if published(copy) == old else "new"
    with pytest.raises(SurroundingsError, match=INTERRUPTED):
        shardmill.load(folder)
    for words in (["validate", folder], ["inspect", folder], ["inspect", f"{folder}/*.tfrecord"]):
        finished = cli(*words)
        assert (finished.code, INTERRUPTED in finished.err) == (3, True), finished.err
    return "interrupted"


@pytest.mark.parametrize(
    ("place", "before", "after"),
    [
        ("disk", "tfrecord", "tfrecord"),
        ("s3", "tfrecord", "tfrecord"),
        ("disk", "webdataset", "parquet"),
    ],
)
def test_a_kill_at_any_step_of_publishing(
    place, before, after, cli, tmp_path, request, monkeypatch
):
    """TFRecords keep their names and their sizes, so only their content tells old from new."""
    monkeypatch.setattr(lease, "SECONDS", 1)  # Each rerun on a store waits out the killed one's.
    bucket = request.getfixturevalue("s3_bucket") if place == "s3" else None
    for name, start, container in (("old", 10, before), ("new", 20, after)):
        flags = ["--shards", 2, "--workers", 1, "--container", container]
        rows = write_rows(tmp_path / "rows.csv", start)
        assert cli("convert", rows, tmp_path / name, *flags).code == 0
    assert sorted(r["n"] for r in shardmill.read(tmp_path / "new", "train")) == list(range(20, 26))
    old, new = published(tmp_path / "old"), published(tmp_path / "new")

    def on_disk(folder, name):
        key = folder.removeprefix(bucket / "") if bucket else None
        return bucket.download(key, tmp_path / name / key) if bucket else Path(folder)

    top = bucket / "killed" if bucket else tmp_path / "killed"
    states = []
    for step, folder in enumerate(kill_at_every_step(tmp_path / "old", top, rows, *flags)):
        states.append(state_of(cli, folder, on_disk(folder, "before"), old, new))
        if step % (8 if bucket else 4):  # Most take only a run's first step, which costs far less.
            journal.finish(folder)
            assert published(on_disk(folder, "finished")) in (
                (old, new) if states[-1] == "old" else (new,)
            )
            continue
        finished = cli("convert", rows, folder, *flags)
        assert finished.code == 0, finished.err
        assert everything(on_disk(folder, "after")) == everything(tmp_path / "new"), folder
    assert states == sorted(states, key=["old", "interrupted", "new"].index)
    assert min(map(states.count, ["old", "interrupted", "new"])) > 1


def staged(folder, pattern):
    try:
        return list(folder.glob(f".shardmill/staging/*/{pattern}"))
    except FileNotFoundError:
        return []


def test_the_command_killed_at_random_moments(cli, tmp_path):
    names = [f"{kind}/{number}.png" for kind in ("cat", "dog") for number in range(20)]
    photos, out, fresh = save_images(tmp_path / "photos", *names), tmp_path / "out", tmp_path / "a"
    flags = ["--resize", "64", "--shards", "6", "--workers", "2"]
    assert cli("convert", photos, out, *flags).code == 0
    old = published(out)
    for number in range(20, 40):
        save_image(photos / f"cat/{number}.png", 100 + number)
    assert cli("convert", photos, fresh, *flags).code == 0

    chance = random.Random(6)
    moments = [
        (lambda: (out / ".shardmill/lock").exists(), 0.5),
        (lambda: staged(out, "*.part"), 0.01),
        (lambda: staged(out, "*.shard"), 0.05),
    ]
    for has_come, seconds in moments:
        command = [sys.executable, "-m", "shardmill", "convert", photos, out, *flags]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None and not has_come():
                time.sleep(0.002)
            time.sleep(chance.uniform(0, seconds))
            run.kill()
        assert run.returncode in (0, -signal.SIGKILL)
        state_of(cli, str(out), out, old, published(fresh))

    finished = cli("convert", photos, out, *flags, "--json")
    assert finished.code == 0, finished.err
    assert everything(out) == everything(fresh)
    assert (len(records(out)), finished.json["reused"]) == (60, 60)


def test_data_is_flushed_before_the_manifest_names_it(cli, tmp_path, monkeypatch):
    photos, out = save_images(tmp_path / "photos", "a/1.jpg", "a/2.jpg"), tmp_path / "out"
    assert cli("convert", photos, out).code == 0
    events, fsync, replace = [], os.fsync, os.replace

    def flush(descriptor):
        fsync(descriptor)
        events.append(("flushed", os.fstat(descriptor).st_ino))

    def move(source, target):
        replace(source, target)
        events.append(("moved", Path(target)))

    monkeypatch.setattr(os, "fsync", flush)
    monkeypatch.setattr(os, "replace", move)
    assert cli("convert", photos, out, "--shards", 2).code == 0

    journal = events.index(("moved", out / ".shardmill/journal.json"))
    named = events.index(("moved", out / "manifest.json"))
    arrivals = [at for at in range(journal + 1, named) if events[at][0] == "moved"]
    assert {events[at][1].name for at in arrivals} >= {*shard_bytes(out), "rejects.jsonl"}
    for at in [*arrivals, named]:
        path = events[at][1]
        assert ("flushed", path.stat().st_ino) in events[:journal]
        assert ("flushed", path.parent.stat().st_ino) in events[at : named if at < named else None]
    assert ("flushed", (out / ".shardmill").stat().st_ino) in events[journal : arrivals[0]]


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_a_load_under_way_notices_a_change_and_no_other_rerun(place, cli, tmp_path, request):
    import tensorflow as tf

    out = request.getfixturevalue("s3_bucket") / "out" if place == "s3" else tmp_path / "out"

    def convert(start):
        assert cli("convert", write_rows(tmp_path / "a.csv", start), out, "--shards", 2).code == 0

    convert(10)
    data = shardmill.load(out, repeat=True, batch_size=6)
    epochs = data.as_numpy_iterator()
    next(epochs)
    convert(10)
    for _ in range(20):
        assert sorted(next(epochs)["n"]) == list(range(10, 16))

    convert(20)
    with pytest.raises(tf.errors.OpError, match="has changed since it was loaded"):
        for _, epoch in zip(range(10_000), epochs, strict=False):
            assert sorted(epoch["n"]) == list(range(10, 16))
    if place == "disk":
        assert manifest(out)["splits"]["train"]["records"] == 6
        data = shardmill.load(out, shuffle=True)
        shutil.rmtree(out)
        with pytest.raises(tf.errors.OpError, match="has changed since it was loaded"):
            list(data)
