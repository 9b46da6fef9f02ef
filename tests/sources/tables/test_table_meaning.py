"""Class names, splits and the order of lists survive a table's conversion."""

import json
import math

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from support import manifest, records, save_images
from table_reading import converted

import shardmill


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def class_label(*names):
    return {"names": names, "_type": "ClassLabel"}


def hugging_face(columns, **features):
    note = json.dumps({"info": {"features": features}})
    return pa.table(columns, metadata={"huggingface": note})


@pytest.mark.parametrize("kind", ["parquet", "arrow", "memory"])
def test_class_labels_keep_their_ids_and_names(tmp_path, kind):
    table = hugging_face(
        {
            "label": [1, -1, 0, 7],
            "tags": [[0, -1, 1], [-1], [], [0]],
            "objects": [{"kind": [1]}, {"kind": []}, {"kind": [0, 0]}, {"kind": [0]}],
        },
        label=class_label("pos", "neg", "unused"),
        tags=[class_label("O", "PER")],
        objects={"feature": {"kind": class_label("pen", "cup")}, "_type": "Sequence"},
    )

    def convert(label):
        if kind == "memory":
            return converted(table, tmp_path / label, label_column=label)
        write = pq.write_table if kind == "parquet" else pyarrow.feather.write_feather
        write(table, tmp_path / f"t.{kind}")
        return converted(tmp_path / f"t.{kind}", label_column=label, column={"label": "int"})

    found = convert("label")
    assert (found.labels, found.column("label")) == (("pos", "neg", "unused"), [1, None, 0])
    assert found.column("tags/name") == [["O", "", "PER"], None, None]
    assert found.column("objects/kind/name") == [["cup"], None, ["pen", "pen"]]
    assert "the id 7" in found.rejected[0]
    table = table.drop_columns("label").append_column("n", [[0] * 4])
    pq.write_table(table, tmp_path / "tags.parquet")
    found = converted(tmp_path / "tags.parquet", label_column="tags")
    assert (found.labels, found.column("label")[:2]) == (("O", "PER"), [[0, -1, 1], []])


def test_files_and_class_lists_are_matched_by_name(tmp_path):
    (source := tmp_path / "in").mkdir()
    for name, classes in (("a", ("cat", "dog")), ("b", ("dog", "cat"))):
        pq.write_table(
            hugging_face({"y": [0]}, y=class_label(*classes)), source / f"{name}.parquet"
        )
    found = converted(source, label_column="y")
    assert found.column("label") == [0, 1] and "b.parquet gives" in found.warnings[0]
    with pytest.raises(shardmill.UsageError, match="Pass --classes with OUTPUT's ids"):
        converted(source, label_column="y", earlier=("dog", "cat"))
    (classes := tmp_path / "classes.txt").write_text("dog\ncat\n")
    found = converted(source, label_column="y", earlier=("dog", "cat"), classes=classes)
    assert (found.labels, found.column("label")) == (("dog", "cat"), [1, 0])


def test_ids_get_their_names_on_a_rerun_and_fixed_lists_load_dense(tmp_path, out):
    pairs = pa.list_(pa.float64(), 2)
    columns = {"y": [0, 1, -1], "v": [[1.0, 2.0]] * 3, "holes": [[1.0, 2.0], None, [3.0, 4.0]]}
    options = {"label_column": "y", "shuffle": False, "column": {"w": "float64"}}
    columns["w"] = columns["v"]
    pyarrow.feather.write_feather(pa.table(columns).slice(0, 2), path := tmp_path / "t.arrow")
    shardmill.convert(path, out, **options)
    columns |= {name: pa.array(columns[name], pairs) for name in ("v", "w", "holes")}
    pyarrow.feather.write_feather(hugging_face(columns, y=class_label("b", "a")), path)
    shardmill.convert(path, out, **options)
    assert manifest(out)["labels"] == ["b", "a"]
    assert [record.get("label") for record in records(out)] == [[0], [1], None]
    batch = next(iter(shardmill.load(out, "train", batch_size=3)))
    assert batch["v"].numpy().tolist() == batch["w"].numpy().tolist() == [[1, 2]] * 3
    assert [batch[name].shape[1] for name in ("v", "w", "holes")] == [2, 2, None]


@pytest.mark.parametrize("cell", ["{}/a/1.jpg", r"C:\test\{}\a\1.jpg", "ROOT/{}/a/1.jpg", "{}.jpg"])
def test_rows_take_the_split_of_their_images_folder(tmp_path, cell):
    splits = ["train", "valid", "test"]
    root = save_images(tmp_path / "test", *(f"{s}/{n}.jpg" for s in splits for n in ("a/1", s)))
    cells = [cell.format(split).replace("ROOT", str(root)) for split in splits]
    (root / "birds.csv").write_text("file,n\n" + "".join(f"{cell},1\n" for cell in cells))
    assert converted(root, image_column="file").splits == splits


def test_a_rerun_moves_no_row_to_its_images_split(cli, tmp_path, out):
    root = save_images(tmp_path / "in", "a/1.jpg", "blood_test/2.jpg", "train/1.jpg", "test/2.jpg")
    (root / "t.csv").write_text("file,n\na/1.jpg,1\nblood_test/2.jpg,2\n")
    words = ["convert", root, out, "--image-column", "file", "--json"]
    assert cli(*words).json["splits"] == {"train": 2}
    (root / "t.csv").write_text("file,n\ntrain/1.jpg,1\ntest/2.jpg,2\n")
    refused = cli(*words)
    assert refused.code and "Pass --overwrite" in refused.err
    assert cli(*words, "--overwrite").json["splits"] == {"train": 1, "test": 1}


def test_an_image_is_looked_for_beside_its_own_table(tmp_path):
    root = save_images(
        tmp_path / "in", "train/cat/0.jpg", "train/dog/0.jpg", "train/0.jpg", "x.jpg"
    )
    (root / "train/cat/metadata.csv").write_text("file,n\n0.jpg,1\n../../x.jpg,2\n")
    (root / "train/dog/metadata.csv").write_text("file,n\n0.jpg,3\n")
    found = converted(root, image_column="file", splits={"train": 0.5, "val": 0.5})
    assert found.column("path") == [b"train/cat/0.jpg", b"x.jpg", b"train/dog/0.jpg"]
    assert len(set(found.groups)) == 3


def test_lists_stay_in_step_as_the_user_chooses(tmp_path):
    events = [[{"item": 10, "price": None}, {"item": 11, "price": 5.5}], [{"item": 20, "price": 1}]]
    (path := tmp_path / "t.jsonl").write_text("".join(json.dumps({"e": e}) + "\n" for e in events))
    with pytest.raises(shardmill.UsageError, match=r"'e/price' .*line 1.* step with 'e/item'"):
        converted(path)
    filled, rejected, closed = (
        converted(path, list_gaps=how, splits={"train": 0.5, "val": 0.5})
        for how in ("fill", "reject", "close")
    )
    [[gap, price], _] = filled.column("e/price")
    assert math.isnan(gap) and price == 5.5 and filled.groups == closed.groups
    assert rejected.column("e/item") == [[20]] and "line 1" in rejected.rejected[0]
    assert closed.column("e/price") == [[5.5], [1]]
    assert not (filled.warnings or rejected.warnings or closed.warnings)


def test_a_key_that_every_object_leaves_out_is_a_gap_too(tmp_path):
    (source := tmp_path / "in").mkdir()
    (source / "a.jsonl").write_text('{"e": [{"i": 1, "n": 5}]}\n{"e": [{"i": 2}]}\n{"e": []}\n')
    (source / "b.jsonl").write_text('{"e": [{"i": 3}, {"i": 4}]}\n')
    assert converted(source, list_gaps="fill").column("e/n") == [[5], [-1], None, [-1, -1]]
    assert converted(source, list_gaps="reject").column("e/i") == [[1], None]
