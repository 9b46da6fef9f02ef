"""A rerun says how the data set has changed, and a run says which groups leak."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import save_images, shard_bytes

import shardmill
from shardmill.errors import DataError, UsageError

SPLITS = {"train": 0.8, "val": 0.2}


def table(path, rows, header="id,qty"):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *rows, ""]))
    return path


def test_a_retyped_column_moves_no_row_until_overwrite(tmp_path):
    source, out = table(tmp_path / "t.csv", [f"{n},{n}" for n in range(50)]), tmp_path / "out"
    shardmill.convert(source, out, splits=SPLITS)
    before, retyped = shard_bytes(out), {"splits": SPLITS, "column": {"qty": "float"}}
    with pytest.raises(UsageError, match=r"'qty' would move rows.*--overwrite.*--group-by"):
        shardmill.convert(source, out, **retyped)
    assert shard_bytes(out) == before
    grouped = shardmill.convert(source, out, **retyped, group_by="id", overwrite=True)
    back = shardmill.convert(source, out, splits=SPLITS, group_by="id")
    assert back.splits == grouped.splits
    assert [w.partition(".")[0] for w in back.warnings] == ["'qty' changed from float to int64"]


def test_moved_rows_and_a_first_null_are_announced_once(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    table(source / "train.csv", ["1,1", "2,2", "3,3"])
    table(source / "test.csv", ["4,4"])
    shardmill.convert(source, out)
    table(source / "train.csv", ["4,4", "1,1", "2,2", "5,"])
    table(source / "test.csv", ["3,3"])
    sparse, moved = shardmill.convert(source, out).warnings
    assert "'qty' changed from int64 to int64 that some records lack" in sparse
    assert "2 records changed split: 1 from test to train, 1 from train to test" in moved
    assert shardmill.convert(source, out).warnings == []


def test_moved_images_and_leaking_groups(tmp_path):
    names = "train/cat/p1_a.jpg train/cat/p2_a.jpg train/cat/p2_b.jpg test/cat/p3_a.jpg"
    source, out = save_images(tmp_path / "in", *names.split(), "test/cat/x.jpg"), tmp_path / "out"
    options = {"splits": {"train": 1.0}, "group_by": r"(p\d)_"}
    assert shardmill.convert(source, out, **options).warnings == []
    (source / "train/cat/p2_b.jpg").rename(source / "test/cat/p2_b.jpg")
    with pytest.raises(DataError, match="leakage: --group-by finds 1 group"):
        shardmill.convert(source, out, **options, validate=True, fail_on="leakage")
    leak, moved = shardmill.convert(source, out, **options).warnings
    assert "1 group in more than one split (train, test)" in leak
    assert "1 record changed split: 1 from train to test" in moved


def test_leaking_groups_of_arrays(tmp_path):
    for name, patients in (("train", [1, 2, 3]), ("test", [2, 3, 4])):
        np.savez(tmp_path / f"{name}.npz", x=np.zeros((3, 2)), patient=patients)
    options = {"splits": {"train": 1.0}, "group_by": "patient", "dry_run": True}
    assert "2 groups" in shardmill.convert(tmp_path, tmp_path / "out", **options).warnings[0]


def test_a_released_data_set_is_read_again(tmp_path):
    source, out = table(tmp_path / "t.csv", ["1,1", "2,2"]), tmp_path / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shardmill.steps.versions.READER_VERSION", 1)
        shardmill.convert(source, out)
    same = shardmill.convert(source, out)
    assert (same.reused, same.warnings) == (0, [])

    released = Path(__file__).parents[2] / "formats/v1"
    out = shutil.copytree(released / "grids", tmp_path / "grids")
    np.savez(
        tmp_path / "grids.npz",
        **{k: v[:-1] for k, v in np.load(released / "sources/grids.npz").items()},
    )
    options = json.loads((out / "manifest.json").read_text())["options"]
    changed = shardmill.convert(tmp_path / "grids.npz", out, **options)
    assert "another version of shardmill" in changed.warnings[-1]
