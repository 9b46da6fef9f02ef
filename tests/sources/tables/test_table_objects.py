import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from support import manifest, records, save_image, save_images
from table_reading import converted

import shardmill
from shardmill.errors import UsageError

SIDES = ("xmin", "ymin", "xmax", "ymax")
BOX = [4, 6, 20, 9]  # In images of 40×30.
PLACED = pytest.approx([0.1, 0.2, 0.6, 0.5])


def folder(path, *objects, name="metadata.jsonl", as_text=json.dumps):
    rows = [{"file_name": f"{n}.jpg", "objects": each} for n, each in enumerate(objects)]
    save_images(path, *(row["file_name"] for row in rows))
    with open(path / name, "w", newline="") as file:
        if name.endswith(".csv"):
            cells = ([row["file_name"], as_text(row["objects"])] for row in rows)
            csv.writer(file).writerows([["file_name", "objects"], *cells])
        else:
            file.writelines(f"{json.dumps(row)}\n" for row in rows)
    return path


def read(path, **options):
    return converted(path, image_column="file_name", **options)


def first_box(row):
    return [row[side][0] for side in SIDES]


@pytest.mark.parametrize(
    "saved", [{}, {"name": "metadata.csv"}, {"name": "metadata.csv", "as_text": repr}]
)
@pytest.mark.parametrize(
    "objects", [{"bbox": [BOX], "categories": [0]}, [{"bbox": BOX, "categories": 0}]]
)
def test_metadata_gives_boxes(tmp_path, saved, objects):
    found = read(folder(tmp_path, objects, {"bbox": [], "categories": []}, None, **saved))
    assert first_box(found.rows[0]) == PLACED
    assert (found.labels, found.column("box_label")) == ((None, "0"), [[1], [], []])
    assert not found.warnings


def test_other_values_stay_in_step_with_their_boxes(tmp_path):
    objects = {"bbox": [[0, 0, 3, 3], [10, 6, 20, 9]], "label": ["pen", "cup"]}
    objects |= {"id": [7, 8], "area": [1481.3806499999994, 180], "note": ["a", "b"]}
    found = read(folder(tmp_path, objects), resize=15, fit="crop")
    [row] = found.rows
    assert first_box(row) == pytest.approx([5 / 30, 0.2, 25 / 30, 0.5])
    assert [row[n] for n in ("box_class_name", "box_id", "box_note", "area")] == [
        ["cup"],
        [8],
        ["b"],
        [45],
    ]
    assert not found.warnings
    assert [box.reason for box in found.dropped] == ["cropped"]


def test_a_row_whose_lists_make_no_sense_is_rejected(tmp_path):
    good = {"bbox": [BOX], "category": [1], "id": [5]}
    bad = [{"bbox": [[1, 2, 3]]}, {"category": [1, 2]}, {"category": [-1]}, {"id": [1, 2]}]
    found = read(folder(tmp_path, *(good | each for each in bad), good))
    assert found.column("box_id") == [[5]]
    causes = ["four numbers", "category lists 2", "no class", "id lists 2"]
    assert all(cause in told for cause, told in zip(causes, found.rejected, strict=True))


@pytest.mark.parametrize(
    ("box", "format", "told", "placed"),
    [
        ([20, 6, 36, 15], "xyxy", "corners", [0.5, 0.2, 0.9, 0.5]),
        ([0.35, 0.35, 0.5, 0.3], "cxcywh", "fractions", [0.1, 0.2, 0.6, 0.5]),
    ],
)
def test_other_numbers_are_refused_until_they_are_named(tmp_path, box, format, told, placed):
    folder(tmp_path, {"bbox": [box], "category": [0]})
    with pytest.raises(UsageError, match=f"{told}.*--box-format"):
        read(tmp_path)
    assert first_box(read(tmp_path, box_format=format).rows[0]) == pytest.approx(placed)


def test_a_class_list_names_the_ids_and_skipping_still_works(tmp_path):
    source = folder(tmp_path / "in", {"bbox": [BOX], "category": [1]})
    (tmp_path / "names.txt").write_text("pen\ncup\nmug\n")
    [row] = read(source, classes=tmp_path / "names.txt").rows
    assert (row["box_class_name"], row["box_label"]) == (["cup"], [2])
    [row] = read(source, column={"objects/bbox": "skip"}).rows
    assert row["objects/category"] == [1] and "xmin" not in row


@pytest.mark.parametrize("is_list", [False, True])
def test_parquet_with_its_images_and_class_names(tmp_path, is_list):
    save_image(tmp_path / "a.png")
    image = {"bytes": (tmp_path / "a.png").read_bytes(), "path": None}
    objects = [{"bbox": BOX, "category": 1}] if is_list else {"bbox": [BOX], "category": [1]}
    row = {"image_id": 15, "image": image, "width": 40, "height": 30, "objects": objects}
    kinds = {"category": {"names": ["pen", "cup"], "_type": "ClassLabel"}}
    kinds = [kinds] if is_list else {"feature": kinds, "_type": "Sequence"}
    note = {"huggingface": json.dumps({"info": {"features": {"objects": kinds}}})}
    pq.write_table(pa.Table.from_pylist([row], metadata=note), path := tmp_path / "train.parquet")
    if is_list:
        assert converted(path, image_column="image").column("box_class_name") == [["cup"]]
        return
    shardmill.convert(path, tmp_path / "out", image_column="image", resize=40, fit="pad")
    [record] = records(tmp_path / "out")
    sides = [record[f"image/object/bbox/{side}"][0] for side in SIDES]
    assert sides == pytest.approx([0.1, 11 / 40, 0.6, 0.5])
    assert (record["image/object/class/label"], record["image/source_id"]) == ([2], [b"15"])
    assert (record["image_id"], manifest(tmp_path / "out")["labels"]) == (
        [15],
        [None, "pen", "cup"],
    )


@pytest.mark.parametrize("as_text", [False, True])
def test_a_class_for_each_image_leaves_the_boxes_unread(tmp_path, as_text):
    objects = {"bbox": [[1, 1, 9, 9]], "category": [0]}
    row = {"file": "a.jpg", "scene": "sea", "objects": json.dumps(objects) if as_text else objects}
    table = save_images(tmp_path / "in", "a.jpg") / "rows.jsonl"
    table.write_text(json.dumps(row))
    options = {"image_column": "file", "label_column": "scene"}
    [warning] = shardmill.convert(table, tmp_path / "out", **options).warnings
    assert ("stored as text" if as_text else "isn't stored") in warning
    [record] = records(tmp_path / "out")
    assert record["class_name"] == [b"sea"] and ("objects" in record) == as_text


def test_like_repeats_the_box_format(tmp_path):
    source = folder(tmp_path / "in", {"bbox": [[4, 6, 12, 15]], "category": [0]})
    shardmill.convert(source, tmp_path / "first", image_column="file_name", box_format="xyxy")
    shardmill.convert(source, tmp_path / "second", like=tmp_path / "first")
    [record] = records(tmp_path / "second")
    sides = [record[f"image/object/bbox/{side}"][0] for side in SIDES]
    assert sides == pytest.approx([0.1, 0.2, 0.3, 0.5])


@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.csv"])
def test_a_source_id_follows_the_image_and_not_the_line(tmp_path, name):
    table = folder(tmp_path, *[{"bbox": [BOX], "category": [0]}] * 3, name=name) / name
    ids = [str(xxhash.xxh3_64_intdigest(b"%d.jpg" % n) >> 11) for n in range(3)]
    assert read(tmp_path).column("source_id") == ids
    *top, second, third = table.read_text().splitlines()
    table.write_text("\n".join([*top, "", third, "", second]))
    assert read(tmp_path).column("source_id") == [ids[0], ids[2], ids[1]]


def test_images_that_a_table_holds_get_distinct_source_ids(tmp_path):
    row = {"image": save_image(tmp_path / "a.png").read_bytes(), "objects": {"bbox": [BOX]}}
    pq.write_table(pa.Table.from_pylist([row, row]), path := tmp_path / "train.parquet")
    assert len(set(converted(path, image_column="image").column("source_id"))) == 2
