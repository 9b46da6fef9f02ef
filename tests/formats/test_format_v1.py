"""What an earlier release stored still opens and syncs. What a later one stores is refused."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import manifest, records, save_image, shard_bytes

import shardmill
from shardmill.errors import UsageError

SPLITS = ("train", "val")
SHARES = "--splits train=0.7,val=0.3"
COMMANDS = {
    "photos": "convert sources/photos photos --config photos.yaml",
    "trips": f"convert sources/trips.csv trips --label-column paid {SHARES} --compression gzip",
    "grids": f"convert sources/grids.npz grids {SHARES}",
}
GRIDS = np.arange(78, dtype=np.float32).reshape(13, 2, 3)  # The first 12 are stored.


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("v1"), tmp_path / "v1"))


def loaded(name):
    return [r for split in SPLITS for r in shardmill.load(name, split).as_numpy_iterator()]


def test_load_gives_the_photos():
    found = loaded("photos")
    stored = {record["path"][0]: record["image"][0] for record in records("photos")}
    assert len(found) == len(stored) == 12
    for record in found:
        assert record["label"] == [b"cat", b"dog"].index(record["path"][:3])
        pixels = np.asarray(Image.open(io.BytesIO(stored[record["path"]])))
        assert record["image"].shape == (8, 8, 3)
        assert np.abs(record["image"].astype(int) - pixels).mean() < 4  # JPEG decoders differ.


def test_load_gives_the_table():
    found = sorted((r["trip"], r["zip"], r["miles"], r["label"]) for r in loaded("trips"))
    assert found == [(n, b"%05d" % (501 + n), n / 4, n % 2) for n in range(12)]


def test_load_gives_the_arrays():
    found = sorted(loaded("grids"), key=lambda record: record["x"].sum())
    np.testing.assert_array_equal([record["x"] for record in found], GRIDS[:12], strict=True)
    assert [record["y"] for record in found] == [0, 1] * 6


@pytest.mark.parametrize("name", COMMANDS)
def test_tensorflow_validate_and_inspect_agree(cli, name):
    counts = {split: len(records(name, split)) for split in SPLITS}
    assert sum(counts.values()) == 12
    report = cli("validate", name, "--json")
    assert report.code == 0, report.out
    assert {split: found["records"] for split, found in report.json["splits"].items()} == counts
    shown = cli("inspect", name)
    assert shown.code == 0 and all(feature in shown.out for feature in records(name)[0])


def test_the_report_serves_as_a_baseline_and_a_schema(cli):
    against = ("--baseline", "report", "--schema", "report/schema.pbtxt", "--json")
    same = cli("validate", "photos", *against, "--fail-on", "drift")
    assert same.code == 0, same.out
    other = cli("validate", "trips", *against)
    assert {"drift", "schema_violation"} <= {finding["code"] for finding in other.json["findings"]}


def add_photos():
    """A class that sorts first, and enough of another to move its cut-point."""
    for number in range(12, 24):
        save_image(f"sources/photos/{'ant' if number < 15 else 'dog'}/{number}.jpg", number)
    return 12


def add_trip():
    with open("sources/trips.csv", "a") as file:
        file.write("12,00513,3.0,app\n")
    return 1


def add_grid():
    np.savez("sources/grids.npz", x=GRIDS, y=np.arange(13) % 2)
    return 1


def grid_of(record):
    return tf.io.parse_tensor(record["x"][0], tf.float32).numpy().tobytes(), record["y"][0]


@pytest.mark.parametrize(
    ("name", "grow", "describe", "labels"),
    [
        ("photos", add_photos, lambda r: (*r["path"], *r["label"]), ["cat", "dog", "ant"]),
        ("trips", add_trip, lambda r: (*r["trip"], *r["label"]), ["card", "cash", "app"]),
        ("grids", add_grid, grid_of, []),
    ],
    ids=COMMANDS,
)
def test_a_sync_keeps_ids_and_splits(cli, name, grow, describe, labels):
    """Other library versions may encode anew, so neither reuse nor the same bytes is required."""

    def placed():
        return {(split, describe(r)) for split in SPLITS for r in records(name, split)}

    before, features, added = placed(), manifest(name)["features"], grow()
    done = cli(*COMMANDS[name].split())
    assert done.code == 0, done.err
    assert before < placed() and len(placed()) == len(before) + added
    assert (manifest(name)["labels"], manifest(name)["features"]) == (labels, features)
    is_compressed = name == "trips"
    assert Path(name, "index").exists() == Path(name, "features.json").exists() != is_compressed


def make_newer(path, keeps_its_keys=True):
    found = json.loads(Path(path).read_text()) if keeps_its_keys else {}
    Path(path).write_text(json.dumps(found | {"format_version": 3}))


@pytest.mark.parametrize("keeps_its_keys", [True, False])
@pytest.mark.parametrize(
    "line",
    [
        COMMANDS["photos"],
        f"{COMMANDS['photos']} --overwrite",
        f"{COMMANDS['photos']} --dry-run",
        "convert photos other",
        "validate photos",
        "validate photos --quick",
        "inspect photos",
    ],
)
def test_every_command_refuses_a_newer_data_set(cli, line, keeps_its_keys):
    make_newer("photos/manifest.json", keeps_its_keys)
    before = shard_bytes("photos"), manifest("photos")
    done = cli(*line.split())
    assert done.code == 2
    assert "manifest.json has format version 3" in done.err and "Upgrade shardmill" in done.err
    assert (shard_bytes("photos"), manifest("photos")) == before


@pytest.mark.parametrize("read", [lambda f: shardmill.load(f, "train"), shardmill.feature_spec])
def test_python_refuses_a_newer_data_set(read):
    make_newer("photos/manifest.json")
    with pytest.raises(UsageError, match=r"format version 3.*Upgrade shardmill"):
        read("photos")


@pytest.mark.parametrize("line", ["validate photos", f"{COMMANDS['photos']} --validate"])
def test_a_newer_report_is_refused_as_a_baseline(cli, line):
    make_newer("report/report.json")
    done = cli(*line.split(), "--baseline", "report")
    assert done.code == 2 and "format_version 3" in done.err and "Upgrade shardmill" in done.err
