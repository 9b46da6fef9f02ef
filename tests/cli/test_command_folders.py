"""Whole conversions of image folders, read back with TensorFlow."""

import ast
import os
from collections import Counter

import pytest
from support import manifest, records, rejects, save_images


def splits_by_path(folder):
    splits = manifest(folder)["splits"]
    return {r["path"][0].decode(): split for split in splits for r in records(folder, split)}


@pytest.mark.parametrize(
    "name",
    [
        "my photos [1] {a} *",
        "照片",
        os.fsdecode(b"caf\xe9"),
    ],
)
def test_odd_names_in_source_output_classes_and_files(cli, tmp_path, name):
    source = save_images(tmp_path / name, f"{name}/{name}.jpg", "0/1.jpg")
    (source / name / f"{name}.png").touch()
    output = tmp_path / f"{name} out"
    done = cli("convert", source, output)
    assert done.code == 0, done.err
    loaded = ast.parse(done.out.splitlines()[-1].strip()).body[0].value.args[0].value
    assert loaded == str(output)

    plain = output.rename(tmp_path / "plain")  # TensorFlow's paths must be UTF-8.
    text = os.fsencode(name).decode(errors="backslashreplace")
    assert {(r["path"][0], r["label"][0]) for r in records(plain)} == {
        (os.fsencode(f"{name}/{name}.jpg"), 1),
        (b"0/1.jpg", 0),
    }
    assert manifest(plain)["labels"] == ["0", text]
    assert [reject["source"] for reject in rejects(plain)] == [f"{text}/{text}.png"]


def test_label_ids_agree_across_splits(cli, tmp_path):
    names = "train/ant/1.jpg", "train/cat/1.jpg", "val/bee/1.jpg", "val/cat/1.jpg", "test/1.jpg"
    done = cli("convert", save_images(tmp_path / "in", *names), tmp_path / "out")
    assert "warning: No class was found in test" in done.err
    labels = {r["path"][0].decode(): r.get("label") for r in records(tmp_path / "out")}
    assert [labels[name] for name in names] == [[0], [2], [1], [2], None]


def test_a_label_map_gives_the_stored_ids(cli, tmp_path):
    source, file = save_images(tmp_path / "in", "cat/1.jpg", "dog/1.jpg"), tmp_path / "map.pbtxt"
    file.write_text("item { id: 1 name: 'dog' }\nitem { id: 3 name: 'cat' }\n")
    cli("convert", source, tmp_path / "out", "--classes", file)
    stored = {r["class_name"][0]: r["label"] for r in records(tmp_path / "out")}
    assert stored == {b"dog": [1], b"cat": [3]}
    assert manifest(tmp_path / "out")["labels"] == [None, "dog", None, "cat"]


def test_one_image(cli, tmp_path):
    cli("convert", save_images(tmp_path, "a.jpg") / "a.jpg", tmp_path / "out")
    [record] = records(tmp_path / "out")
    assert (record["path"], record["image"]) == ([b"a.jpg"], [(tmp_path / "a.jpg").read_bytes()])


@pytest.fixture
def divide(cli, tmp_path):
    names = [f"{name}/p{n // 4}_{n}.jpg" for name in ("cat", "dog") for n in range(40)]
    source = save_images(tmp_path / "in", *names)

    def run(*words):
        shares = "--splits", "train=0.75,val=0.25"
        assert cli("convert", source, tmp_path / "out", "--overwrite", *shares, *words).code == 0
        return splits_by_path(tmp_path / "out")

    return run


def test_only_the_seed_moves_a_file_to_another_split(divide):
    whole = divide()
    assert 8 <= Counter(whole.values())["val"] <= 32
    assert divide("--exclude", "p1_*", "--seed", 5).items() < whole.items()
    assert divide("--split-seed", 1) != whole


def test_a_group_stays_in_one_split(divide):
    found = divide("--group-by", r"(p\d+)_")
    assert len({(path[4:6], split) for path, split in found.items()}) == 10
    assert set(found.values()) == {"train", "val"}


def test_stratify_meets_the_shares_in_every_class(divide):
    held_out = Counter(path[:3] for path, split in divide("--stratify").items() if split == "val")
    assert held_out == {"cat": 10, "dog": 10}


@pytest.mark.parametrize(
    ("folder", "count", "bad"),
    [("orientation", 16, 0), ("pngsuite", 161, 14), ("formats", 23, 0), ("colour-profile", 2, 0)],
)
def test_real_folders(cli, real_data, tmp_path, folder, count, bad):
    out = tmp_path / "out"
    done = cli("convert", real_data / "images" / folder, out, "--max-rejects", bad, "--json")
    assert (done.code, done.json["records"], done.json["rejected"]) == (0, count, bad)
    assert len(records(out)) == count
    assert [reject["source"][0] for reject in rejects(out)] == ["x"] * bad


def test_bytes_that_are_not_utf8_in_source_class_and_file(cli, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    done = cli("convert", save_images(tmp_path / name, f"{name}/{name}.jpg"), tmp_path / "out")
    assert done.code == 0, done.err
    [record] = records(tmp_path / "out")
    assert (record["path"], record["class_name"]) == ([b"caf\xe9/caf\xe9.jpg"], [rb"caf\xe9"])


def test_splits_below_the_classes_get_a_warning(cli, tmp_path):
    source = save_images(tmp_path / "in", "cat/test/1.jpg", "cat/train/2.jpg", "dog/train/3.jpg")
    done = cli("convert", source, tmp_path / "out", "--dry-run", "--json")
    assert done.json["splits"] == {"train": 3}
    assert "only top folders are splits" in done.err
