"""--add: several sources as one."""

import functools
import json
import shutil

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from apache_beam.testing.util import assert_that, equal_to
from PIL import Image
from support import manifest, parse, records, save_images

import shardmill
from shardmill.config.call import convert_call
from shardmill.errors import SurroundingsError, UsageError
from shardmill.sources import changes, listing
from shardmill.sources.base import Survey, Unit
from shardmill.sources.merged.names import name_sources
from shardmill.sources.merged.opening import open_merged
from shardmill.transforms import ReadSource


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def voc(folder, *classes):
    for number, name in enumerate(classes):
        save_images(folder, f"JPEGImages/{number}.jpg")
        box = "<bndbox><xmin>5</xmin><ymin>4</ymin><xmax>20</xmax><ymax>15</ymax></bndbox>"
        write(
            folder / f"Annotations/{number}.xml",
            f"<annotation><filename>{number}.jpg</filename><object><name>{name}</name>"
            f"<difficult>1</difficult>{box}</object></annotation>",
        )
    return folder


def yolo(folder, *classes, split="train"):
    for number in range(len(classes)):
        save_images(folder, f"images/{split}/{number}.jpg")
        write(folder / f"labels/{split}/{number}.txt", f"{number} 0.5 0.5 0.5 0.5\n")
    write(folder / "classes.txt", "\n".join(classes))
    return folder


def coco(folder, name):
    save_images(folder, "train2017/0.jpg")
    content = {
        "images": [{"id": 1, "file_name": "0.jpg", "width": 40, "height": 30}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [4, 3, 8, 6], "iscrowd": 1}],
        "categories": [{"id": 1, "name": name}],
    }
    write(folder / "annotations/instances_train2017.json", json.dumps(content))
    return folder


def units_of(source):
    found = list(listing.list_roots(source))
    while subtrees := [each for each in found if not isinstance(each, Unit)]:
        found = [each for each in found if isinstance(each, Unit)]
        found += [each for tree in subtrees for each in listing.list_subtree(tree, source, False)]
    return found


def planned(first, *add, earlier=(), **options):
    call = convert_call(first, "out", None, {"add": list(add), **options})
    source = open_merged(call.source, "", call.options, earlier)
    units = units_of(source)
    surveys = (changes.survey(source, unit) for unit in units)
    return source, units, changes.plan(source, functools.reduce(Survey.merge, surveys, Survey()))


def read(*sources, **options):
    """The plan and the rows, in the order of --no-shuffle, with no pipeline."""
    source, units, plan = planned(*sources, shuffle=False, **options)
    rows = [
        origin | {name: column[row].as_py() for name, column in batch.fields.items()}
        for unit in units
        for batch in changes.read(source, unit, plan)
        for row, origin in enumerate(batch.origin.to_pylist())
    ]
    return plan, sorted(rows, key=lambda row: row["position"])


def column(rows, name):
    return [row[name] for row in rows]


def test_reruns_that_add_reorder_and_drop_sources_change_no_old_record(cli, tmp_path):
    voc(tmp_path / "voc", *["dog", "cat"] * 5)
    yolo(tmp_path / "b/data", "zebra", "dog", split="valid")
    coco(tmp_path / "a/data", "ant")

    def run(*words):
        done = cli("convert", "voc", "out", "--splits", "train=0.6,val=0.4", "--json", *words)
        assert done.code == 0, done.err
        found = {
            record["image/filename"][0].decode(): (split, record)
            for split in manifest("out")["splits"]
            for record in records("out", split)
        }
        return done.json, found

    _, first = run("--add", "b/data")
    split, zebra = first["data//images/valid/0.jpg"]
    assert (split, zebra["image/object/class/label"]) == ("val", [3])
    assert (zebra["image/object/difficult"], zebra["image/object/bbox/xmin"]) == ([0], [0.25])
    assert first["data//images/valid/1.jpg"][1]["image/object/class/label"] == [2]
    assert first["JPEGImages/0.jpg"][1]["image/object/difficult"] == [1]

    shutil.copytree("b", "mount/b")
    result, second = run("--add", "a/data", "--add", "mount/b/data")
    assert manifest("out")["labels"] == [None, "cat", "dog", "zebra", "ant"]
    assert (result["reused"], second.keys() - first.keys()) == (12, {"a/data//train2017/0.jpg"})
    for path, (split, record) in first.items():
        assert second[path][0] == split
        assert second[path][1].items() >= record.items()
        assert second[path][1]["image/object/is_crowd"] == [0]

    _, third = run("--add", "a/data", "--max-drop", "100%")
    assert len(third) == 11
    assert third.items() <= second.items()


def test_sources_keep_their_records_and_classes_join_by_name(tmp_path):
    save_images(tmp_path / "first", "train/dog/1.jpg", "val/fox/1.jpg")
    save_images(tmp_path / "x/train", "dog/1.jpg", "cat/1.jpg")
    save_images(tmp_path / "more", "validation/bee/1.jpg", "test/dog/1.jpg")
    plan, rows = read("first", "x/train", "more")
    assert plan.schema.labels == ("dog", "fox", "bee", "cat")
    assert [(row["path"], row["split"], row["label"]) for row in rows] == [
        (b"train/dog/1.jpg", "train", 0),
        (b"val/fox/1.jpg", "val", 1),
        (b"train//cat/1.jpg", "train", 3),
        (b"train//dog/1.jpg", "train", 0),
        (b"more//test/dog/1.jpg", "test", 0),
        (b"more//validation/bee/1.jpg", "val", 2),
    ]
    assert "The split validation of more joins val." in plan.warnings
    assert read("first", "more", "x/train")[0].schema == plan.schema
    earlier = ("cat", None, "gone", "fox")
    assert read("first", "more", earlier=earlier)[0].schema.labels == (*earlier, "bee", "dog")


def test_two_copies_of_one_layout_stay_distinct(tmp_path):
    _, rows = read(coco(tmp_path / "a", "cat"), coco(tmp_path / "b", "dog"))
    for name in ("path", "source_id", "identity", "position"):
        assert len(set(column(rows, name))) == 2
    assert rows[0]["source_id"] == "1"


@pytest.mark.parametrize(
    ("given", "earlier", "names"),
    [
        (["/x/a", "s3://bucket/b"], {}, ["a", "b"]),
        (["/x/a/data", "/x/b/data", "/c"], {}, ["a/data", "b/data", "c"]),
        (["/y/a/data", "/y/b/data"], {"data": "/x/b/data"}, ["a/data", "data"]),
        (["/y/b/data"], {"a/data": "a/data", "b/data": "b/data"}, ["b/data"]),
        (["a/data", "data"], {"data": "data"}, ["a/data", "data"]),
    ],
)
def test_a_source_keeps_its_name(given, earlier, names):
    assert name_sources(given, earlier) == names
    assert name_sources(given[::-1], earlier) == names[::-1]


def test_a_csv_file_joins_a_parquet_file(cli, tmp_path):
    write(tmp_path / "a.csv", "n;x;kind\n1;2;b\n2;3;c\n3\n")
    pq.write_table(pa.table({"n": [4], "x": [0.5], "kind": ["a"], "note": [7]}), "b.parquet")
    config = "add: [b.parquet]\nlabel_column: kind\ncolumn: {note: text}\nshuffle: false"
    done = cli("convert", "a.csv", "out", "--config", write(tmp_path / "c.yaml", config))
    assert "only b.parquet has 'note'" in done.err
    assert records("out") == [
        {"n": [1], "x": [2.0], "label": [0], "class_name": [b"b"]},
        {"n": [2], "x": [3.0], "label": [1], "class_name": [b"c"]},
        {"n": [4], "x": [0.5], "label": [2], "class_name": [b"a"], "note": [b"7"]},
    ]
    assert manifest("out")["features"]["x"]["type"] == "float"


def test_ids_that_name_themselves_stay(tmp_path):
    write(tmp_path / "a.csv", "x,y\n1,0\n2,2\n")
    write(tmp_path / "b.csv", "x,y\n1,1\n2,3\n")
    plan, rows = read("a.csv", "b.csv", label_column="y")
    assert (plan.schema.labels, column(rows, "label")) == (("0", "1", "2", "3"), [0, 2, 1, 3])


def test_folders_named_by_digits_join_by_name(tmp_path):
    save_images(tmp_path / "a", "0/x.jpg", "1/x.jpg")
    save_images(tmp_path / "b", "1/x.jpg", "2/x.jpg")
    assert column(read("a", "b")[1], "label") == [0, 1, 1, 2]


def test_shards_join_by_class_and_split(tmp_path):
    for folder, split, name in (("a", "train", "dog"), ("a", "val", "dog"), ("b", "valid", "cat")):
        label = tf.train.Feature(int64_list={"value": [1]})
        example = tf.train.Example(features={"feature": {"label": label}})
        write(tmp_path / folder / "label.labels.txt", f"ant\n{name}\n")
        info = {"name": "pets", "splits": [{"name": "train"}, {"name": split}]}
        write(tmp_path / folder / "dataset_info.json", json.dumps(info))
        with tf.io.TFRecordWriter(f"{folder}/pets-{split}.tfrecord-00000-of-00001") as writer:
            writer.write(example.SerializeToString())
    source, units, plan = planned("a", "b", splits="train=0.5,test=0.5")
    batches = [batch for unit in units for batch in changes.read(source, unit, plan)]
    assert plan.schema.labels == ("ant", "dog", "cat")
    assert sorted(
        (batch.origin["split"][0].as_py(), *parse(batch.examples[0].as_py()).values())
        for batch in batches
    ) == [("train", [1]), ("val", [1]), ("val", [2])]
    for folder in "ab":
        (tmp_path / folder / "label.labels.txt").unlink()
    assert "can't be joined by name" in " ".join(planned("a", "b")[2].warnings)


def test_a_labels_table_joins_class_folders(tmp_path):
    save_images(tmp_path / "photos", "dog/1.jpg", "pug/1.jpg")
    save_images(tmp_path / "more", "a.jpg")
    write(tmp_path / "more/labels.csv", "image,breed\na.jpg,pug\n")
    _, rows = read("photos", "more", image_column="image", label_column="breed")
    assert column(rows, "path") == [b"dog/1.jpg", b"pug/1.jpg", b"more//a.jpg"]
    assert column(rows, "label") == [0, 1, 1]


def test_each_source_has_its_own_masks(tmp_path):
    for folder, dtype in (("a", np.uint8), ("b", np.uint16)):
        save_images(tmp_path / folder, "images/1.jpg")
        (tmp_path / folder / "masks").mkdir()
        Image.fromarray(np.ones((30, 40), dtype)).save(f"{folder}/masks/1.png")
    source, units, plan = planned("a", "b", masks="a/masks")
    batches = [batch for unit in units for batch in changes.read(source, unit, plan)]
    assert {batch.schema.features[".mask"].dtype for batch in batches} == {"uint16"}
    assert sorted(batch.fields[".mask"][0]["path"].as_py().decode() for batch in batches) == [
        str(tmp_path / folder / "masks/1.png") for folder in "ab"
    ]


def test_options_are_for_the_sources_that_take_them(tmp_path):
    save_images(tmp_path / "a", "cat/1.jpg", "dog/1.jpg")
    save_images(tmp_path / "b", "cat/1.jpg", "dog/1.jpg", "dog/old.jpg")
    save_images(tmp_path / "held", "cat/1.jpg", "dog/1.jpg")
    plan, rows = read("a", "b", exclude=["old.jpg", "typo"], from_={"val": "held"})
    assert column(rows, "split") == ["train", "train", "val", "val", "train", "train"]
    assert [warning.partition(" matches")[0] for warning in plan.warnings] == ["--exclude typo"]


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        (["voc", "photos"], {}, r"SOURCE has images with boxes \(voc\), and photos has images wi"),
        (["photos", "a.csv"], {}, r"a.csv has no images \(table\)"),
        (["photos", "loose"], {}, "only SOURCE has 'class_name', 'label'"),
        (["a.csv", "text.csv"], {}, "'x' is int64 in SOURCE and text in text.csv.*--column x:text"),
        (["a.csv", "other.csv"], {}, "only SOURCE has 'x', 'y', and only other.csv has 'p', 'q'"),
        (["big.csv", "real.csv"], {}, "can't hold its value 16777217. Pass --column x:float64"),
        (["coco", "voc"], {"instance_masks": True}, "boxes and --instance-masks"),
        (["voc", "coco"], {"label_from": "parent"}, "--label-from can't be used"),
        (["a.csv", "text.csv"], {"column": {"z": "int"}}, "there is no column 'z'"),
        (["a.csv", "other.csv"], {"label_column": "y"}, "--add other.csv: --label-column: there"),
        (["voc", "coco", "./coco/"], {}, "coco is given twice"),
        (["a.csv", "a.csv"], {}, "a.csv is given twice"),
        (["a.csv", "*.csv"], {}, "read twice"),
        (["photos", "photos/cat"], {}, "--exclude /cat"),
        (["photos", "nowhere"], {}, "--add nowhere: .*no such file"),
        (["photos", "empty"], {}, "--add empty has no image to read"),
        (["photos", "lost"], {}, "--add lost: .*labels.csv"),
        (["val", "valid"], {"splits": "train=1"}, "the source has only val"),
    ],
)
def test_what_can_not_be_merged_is_refused(sources, options, message, tmp_path):
    voc(tmp_path / "voc", "cat")
    coco(tmp_path / "coco", "cat")
    save_images(tmp_path / "photos", "cat/1.jpg", "dog/1.jpg")
    save_images(tmp_path / "loose", "1.jpg")
    save_images(tmp_path / "lost", "1.jpg", "2.jpg")
    write(tmp_path / "lost/labels.csv", "image,label\n1.jpg,cat\n2.jpg,dog\n")
    (tmp_path / "empty").mkdir()
    for name in ("val", "valid"):
        write(tmp_path / name / f"{name}.csv", "x\n1\n")
    cells = {"a": "1", "text": "one", "big": "16777217", "real": "0.5"}
    for name, cell in cells.items():
        write(tmp_path / f"{name}.csv", f"x,y\n{cell},2\n")
    write(tmp_path / "other.csv", "p,q\n1,2\n")
    with pytest.raises(UsageError, match=message):
        read(*sources, **options)


def test_an_added_file_that_changes_during_the_run_is_noticed(tmp_path):
    source, units, plan = planned(*(write(tmp_path / f"{n}.csv", "x\n1\n") for n in "ab"))
    write(tmp_path / "b.csv", "x\n22\n")
    with pytest.raises(SurroundingsError, match=r"b\.csv"):
        [list(changes.read(source, unit, plan)) for unit in units]


def test_remote_workers_must_reach_every_source():
    with pytest.raises(UsageError, match=r"add \(2 of 2\) here is a local path"):
        shardmill.convert(
            "s3://a/b",
            "s3://a/out",
            add=["file:///mnt/data", "here"],
            runner="PortableRunner",
            beam_args=["--job_endpoint=localhost:1", "--environment_type=DOCKER"],
        )


def test_read_source_takes_add(tmp_path):
    voc(tmp_path / "voc", "dog")
    yolo(tmp_path / "yolo", "cat")
    with beam.Pipeline() as pipeline:
        found = pipeline | ReadSource("voc", add="yolo")
        found |= beam.Map(lambda record: (record["path"], *record["box_class_name"]))
        wanted = [("JPEGImages/0.jpg", "dog"), ("yolo//images/train/0.jpg", "cat")]
        assert_that(found, equal_to(wanted))
