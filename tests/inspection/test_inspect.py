import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from shards.foreign_shards import flip_byte, picture, write

from shardmill.inspection import look


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


@pytest.fixture
def numbered(tmp_path):
    for shard in range(2):
        records = [{"n": 3 * shard + n} for n in range(3)]
        write(tmp_path / f"train-0000{shard}-of-00002.tfrecord", records, ["", "GZIP"][shard])
    write(tmp_path / "test.tfrecord", [{"n": 9}])
    return tmp_path


def test_counts_and_chosen_records(cli, numbered, monkeypatch):
    def shown(*flags):
        found = cli("inspect", numbered, "--json", *flags).json
        return [record["features"]["n"] for record in found["records"]]

    splits = cli("inspect", numbered, "--json").json["splits"]
    assert {name: split["records"] for name, split in splits.items()} == {"train": 6, "test": 1}
    assert shown() == [0, 1, 2, 9]
    assert shown("--split", "test") == [9]
    assert shown("--limit", 0) == []
    assert shown("--index", 4) == [4]
    assert shown("--index", 2, "--limit", 3) == [2, 3, 4]
    for flags, message in (
        (["--index", 6], "train has 6"),
        (["--split", "tset"], "Did you mean test"),
        (["--sheet", numbered / "a.png"], "needs images"),
        (["--sheet", numbered / "a.jpg"], "must end in .png"),
    ):
        finished = cli("inspect", numbered, *flags)
        assert (finished.code, message in finished.err) == (2, True)
    monkeypatch.setattr(look, "COUNTED_BYTES", 50)
    assert "records not counted" in cli("inspect", numbered).out


def test_a_damaged_record_keeps_its_index(cli, numbered):
    flip_byte(numbered / "train-00000-of-00002.tfrecord", -6)
    found = cli("inspect", numbered, "--json", "--index", 1, "--limit", 3).json
    assert [(r["index"], r["features"]["n"]) for r in found["records"]] == [(1, 1), (3, 3)]
    [warning] = found["warnings"]
    assert "train-00000-of-00002.tfrecord, record 2" in warning
    assert cli("inspect", numbered, "--index", 2).code == 1


def test_values_are_shown_as_text_without_beam_or_tensorflow(cli, tmp_path):
    record = {
        "\x1b[2Jname\n": "\x9b\u202ered\nline",
        "image": picture("red"),
        "grid": tf.io.serialize_tensor(np.eye(3, dtype=np.int8)).numpy(),
        "odd": [0.1, float("nan")],
        "blob": b"\xff\0",
    }
    path = write(tmp_path / "data.tfrecord", [record, b"just text"])
    script = (
        "import sys; from shardmill.cli.command import run; run(sys.argv[1:]);"
        "assert not {'tensorflow', 'apache_beam'} & set(sys.modules)"
    )
    text = subprocess.check_output([sys.executable, "-c", script, "inspect", path], text=True)
    assert text.replace("\n", "").isprintable()
    for expected in (
        r'\x1b[2Jname\n  "\x9b\u202ered\nline"',
        "PNG, 8 wide, 6 high, 3 channels",
        "int8 3×3 [1, 0, 0, 0, 1, 0, 0, 0, …]",
        "[0.1, nan]",
        "2 bytes: ff 00",
        'no Example  "just text"',
    ):
        assert expected in text
    json.loads(cli("inspect", path, "--json").out, parse_constant=pytest.fail)


def test_the_sheet_shows_each_image(cli, tmp_path):
    colors = [(200, 0, 0), (0, 200, 0), (0, 0, 200)]
    images = [picture(color) for color in colors] + [b"broken"]
    path = write(tmp_path / "a.tfrecord", [{"image": i, "class_name": "猫\n" * 99} for i in images])
    assert cli("inspect", path, "--sheet", tmp_path / "sheet.png").code == 0
    pixels = np.asarray(Image.open(tmp_path / "sheet.png"))
    places = [np.nonzero((pixels == color).all(axis=2))[1] for color in colors]
    assert [len(columns) for columns in places] == [160 * 120] * 3
    assert places[0].max() < places[1].min() <= places[1].max() < places[2].min()


def test_extract_stays_inside_and_loses_nothing(cli, tmp_path):
    out, elsewhere = tmp_path / "deep/out", tmp_path / "elsewhere"
    out.mkdir(parents=True)
    elsewhere.mkdir()
    (out / "linked").symlink_to(elsewhere)
    (out / "dangling.png").symlink_to(elsewhere / "target.png")
    (out / "mine.png").write_bytes(b"mine")
    expected = [
        ("cat/a.png", "cat/a.png"),
        ("cat/a.png", "cat/a-2.png"),
        ("cat/a.jpg", "cat/a-3.png"),
        ("cat/a.png/b.png", "cat/a.png-2/b.png"),
        ("../up.png", "up.png"),
        ("..\\back.png", "back.png"),
        (f"{elsewhere}/whole.png", f"{str(elsewhere)[1:]}/whole.png"),
        ("linked/c.png", "linked-2/c.png"),
        ("dangling.png", "dangling-2.png"),
        ("mine.png", "mine-2.png"),
        ("nul\0.png", "nul_.png"),
        (b"caf\xe9.png", os.fsdecode(b"caf\xe9.png")),
        ("x" * 300, "x" * 200 + ".png"),
        ("..", "train/7/000013.png"),
    ]
    images = [picture((number, 0, 0)) for number in range(len(expected))]
    pairs = list(zip(images, expected, strict=True))
    records = [{"image": image, "path": path, "label": 7} for image, (path, _) in pairs]
    shard = write(tmp_path / "train.tfrecord", records)
    assert cli("inspect", shard, "--extract", out, "--json").json["extracted"] == len(images)
    assert files(out) == {"mine.png": b"mine"} | {name: image for image, (_, name) in pairs}
    assert (list(elsewhere.iterdir()), list(out.parent.iterdir())) == ([], [out])


def test_raw_images_are_extracted_with_their_values(cli, tmp_path):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    sized = {"height": 2, "width": 4, "depth": 3}
    records = [{"image_raw": data, **sized} for data in (pixels.tobytes(), b"short")]
    out = tmp_path / "out"
    found = cli("inspect", write(tmp_path / "train.tfrecord", records), "--extract", out)
    assert np.array_equal(Image.open(out / "train/000000.png"), pixels)
    assert (out / "train/000001.bin").read_bytes() == b"short"
    assert "1 value fit no image" in found.out
