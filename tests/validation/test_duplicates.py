import numpy as np
import pytest
from image_inputs import criteria_of, duplicates_in, encoded, photo, places_of, records_of
from PIL import Image, ImageDraw, ImageFont
from tensorflow.core.example import example_pb2

from shardmill.records.schema import Feature
from shardmill.validation.duplicates import looks, near, spill
from shardmill.validation.duplicates.fingerprints import EXACT
from shardmill.validation.roles import Roles


def counts(findings):
    return {code: finding.count for code, finding in findings.items()}


def images(*files):
    return [{"image": file} for file in files]


def test_rows_are_equal_whatever_the_order_of_their_features(tmp_path):
    rows = [
        {"a": 1, "b": [b"x", b"y"], "c": 0.5},
        {"a": 1, "b": [b"y", b"x"], "c": 0.5},
        {"a": 1, "b": b"xy", "c": 0.5},
        {"a": 1, "b": [b"x", b"y"]},
        *({"a": 1, "d": 2}, {"a": 2, "d": 1}, {"a": 0}, {"a": [0, 0]}, {"a": 0.0}),
        *(b"\xff one", b"\xff two"),
        {"c": 0.5, "b": [b"x", b"y"], "a": 1},
    ]
    for size in (1, 5, 100):
        found = duplicates_in(criteria_of(Roles(), tmp_path), size, train=rows)
        assert counts(found) == {"duplicate": 1}
        (example,) = found["duplicate"].examples
        assert (example.record, example.offset, example.same_as.record) == (11, 1100, 0)


def test_a_copy_is_found_under_another_partition_or_value_of_the_split_column(tmp_path):
    features = {
        "day": Feature("int64", is_partition=True),
        "label": Feature("int64", is_partition=True),
        "set": Feature("bytes", "text", field="part"),
        "x": Feature("int64"),
    }
    criteria = criteria_of(Roles(label="label"), tmp_path, features)
    criteria.manifest.options["split_column"] = "part"

    def rows(split, *values):
        return [{"set": split, "day": day, "label": label, "x": x} for day, label, x in values]

    train = rows(b"train", (1, 0, 7), (1, 0, 8), (2, 0, 8), (1, 1, 8))
    found = duplicates_in(criteria, train=train, val=rows(b"val", (3, 0, 9), (3, 0, 7)))
    assert {code: records_of(each) for code, each in found.items()} == {
        "duplicate": [2],
        "leakage": [1],
    }
    assert "same values, apart from 'day', 'set', as" in found["leakage"].message


def test_sequences_that_differ_only_in_their_steps_are_not_duplicates(tmp_path):
    def sequence(*steps):
        steps = {"feature": [{"int64_list": {"value": step}} for step in steps]}
        lists = {"feature_list": {"x": steps}}
        return example_pb2.SequenceExample(feature_lists=lists).SerializeToString()

    rows = [sequence([1, 2], [3]), sequence([1], [2, 3]), sequence([1, 2], [3])]
    assert records_of(duplicates_in(criteria_of(Roles(), tmp_path), train=rows)["duplicate"]) == [2]


def test_counts_of_repeated_rows_are_exact_however_the_work_is_cut(tmp_path, monkeypatch):
    train, test = np.random.default_rng(0).zipf(1.5, (2, 600)).tolist()
    splits = {"test": [{"n": n} for n in test], "train": [{"n": n} for n in train]}
    found = duplicates_in(criteria_of(Roles(), tmp_path), **splits)
    assert counts(found) == {
        "duplicate": 1200 - len(set(train)) - len(set(test)),
        "leakage": sum(n in train for n in test),
    }
    assert records_of(found["leakage"]) == [at for at, n in enumerate(test) if n in train][:10]
    monkeypatch.setattr(spill, "PIECE_BYTES", 2000)
    assert (
        duplicates_in(criteria_of(Roles(), tmp_path, stored_bytes=30_000), 70, -1, **splits)
        == found
    )


def test_a_row_repeated_throughout_takes_little_room(tmp_path):
    ((_, place),) = places_of(criteria_of(Roles(), tmp_path), train=[{"n": 1}] * 1000)
    assert place.span.size == 11 * EXACT.itemsize


def test_each_code_counts_each_record_once(tmp_path, monkeypatch):
    a, b, c, d = (photo(seed, (192, 144)) for seed in range(4))
    train = [encoded(a), encoded(b), encoded(c), encoded(a), encoded(b, "png"), encoded(b, "png")]
    test = [encoded(a)] * 14 + [encoded(c.reduce(2), quality=60), encoded(d)]
    splits = {
        "test": [{"image": f, "label": n} for f, n in zip(test, [-1] * 14 + [0, 0], strict=True)],
        "train": [
            {"image": file, "label": label, "path": b"%d" % at}
            for at, (file, label) in enumerate(zip(train, [0, 1, 2, 1, 1, 1], strict=True))
        ],
    }
    found = duplicates_in(criteria_of(scratch=tmp_path), **splits)
    assert counts(found) == {
        "duplicate": 2 + 13,
        "near_duplicate": 1,
        "leakage": 15,
        "label_conflict": 2,
    }
    (near,) = found["near_duplicate"].examples
    assert (near.record, near.same_as.record, near.feature) == (4, 1, "image")
    assert [e.detail for e in found["label_conflict"].examples] == [
        "it is class 0 here, and class 2 there",
        "it is class 1 here, and class 0 there",
    ]
    monkeypatch.setattr(spill, "PIECE_BYTES", 500)
    assert (
        duplicates_in(criteria_of(scratch=tmp_path, stored_bytes=10**5), 3, -1, **splits) == found
    )


def test_records_without_their_image_and_lists_of_images(tmp_path):
    one, two, three = (encoded(photo(seed)) for seed in range(3))
    rows = [{"label": 0}, {"label": 1}, *({"image": b"", "label": n} for n in (0, 1))]
    rows += images([one, two], [one, three], [one, two], b"broken", b"broken")
    found = duplicates_in(criteria_of(scratch=tmp_path), 2, train=rows)
    assert list(found) == ["duplicate"]
    assert records_of(found["duplicate"]) == [6, 8]


def test_flat_images_and_drawn_shapes_are_not_near_duplicates(tmp_path):
    files, random = set(), np.random.default_rng(0)
    for number in range(600):
        image = Image.new("RGB", (64, 64), "white")
        draw, (x, y, side) = ImageDraw.Draw(image), random.integers(16, 28, 3)
        shape = draw.ellipse if number % 2 else draw.rectangle
        shape((x, y, x + side, y + side), ("red", "green", "black")[number % 3])
        files.add(encoded(image, "bmp"))
    flat = [encoded(Image.new("L", (20 + level, 20), level // 2)) for level in range(40)]
    assert duplicates_in(criteria_of(scratch=tmp_path), train=images(*sorted(files), *flat)) == {}


@pytest.mark.parametrize("size", [20, 40])
def test_a_turned_or_mirrored_character_is_another_character(size, tmp_path):
    files = []
    for character in "6b4":
        image, font = Image.new("L", (28, 28)), ImageFont.load_default(size)
        ImageDraw.Draw(image).text((14, 14), character, 255, font, "mm", stroke_width=size // 40)
        files += [encoded(each) for each in (image, *map(image.transpose, Image.Transpose))]
    assert duplicates_in(criteria_of(scratch=tmp_path), train=images(*files)) == {}


def test_frames_in_which_the_camera_or_a_thing_moves_are_not_crops(tmp_path):
    scene = photo(1, (220, 200))
    frames = [scene.crop((left, 0, left + 200, 200)) for left in (0, 10, 20)]
    for left in (40, 90, 140):
        frames.append(frames[0].copy())
        frames[-1].paste("black", (left, 90, left + 14, 110))
    assert duplicates_in(criteria_of(scratch=tmp_path), train=images(*map(encoded, frames))) == {}


def test_thousands_of_similar_photos_take_few_fits(tmp_path, monkeypatch):
    fitted, score_edits = [], near.score_edits
    monkeypatch.setattr(near, "score_edits", lambda *a: fitted.append(len(a[0])) or score_edits(*a))
    noise = np.random.default_rng(0).integers(0, 64, (1000, 16, 16, 3), np.uint8)
    files = [
        encoded(Image.fromarray(each), "png") for each in noise + np.array(photo(1, (16, 16))) // 2
    ]
    assert duplicates_in(criteria_of(scratch=tmp_path), train=images(*files)) == {}
    assert 0 < sum(fitted) <= 24 * len(files)


@pytest.mark.parametrize(("noise", "groups"), [(1, 1), (20, 2000)])
def test_thousands_in_one_band_take_few_comparisons(noise, groups, monkeypatch):
    crowd, compared, are_alike = np.zeros(2000, looks.LOOK), [], looks.are_alike
    crowd["grey"] = np.random.default_rng(0).integers(100, 100 + noise, (2000, 256), endpoint=True)
    monkeypatch.setattr(looks, "are_alike", lambda a, b: compared.append(len(a)) or are_alike(a, b))
    assert len(set(looks.group_alike(np.zeros(2000, np.uint64), crowd)[0].tolist())) == groups
    assert sum(compared) <= 24 * 2000
