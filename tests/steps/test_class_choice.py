"""Renaming, keeping and dropping classes, and --min-box."""

import functools
import io
import json

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from support import manifest, parse, records, save_image, save_images
from tensorflow.core.example import example_pb2

import shardmill
from shardmill.config.convert import ConvertOptions
from shardmill.config.option import parse_options
from shardmill.errors import UsageError
from shardmill.records.batch import Batch, origins
from shardmill.records.plan import Plan
from shardmill.records.schema import FLOAT, INT, TEXT, Feature, Schema
from shardmill.sources import listing
from shardmill.sources.base import Survey
from shardmill.sources.labels import Numbering
from shardmill.sources.opening import open_source
from shardmill.steps.base import apply_steps
from shardmill.steps.layouts import build_examples
from shardmill.steps.relabel import Relabel
from shardmill.steps.reshaping import reshaped
from shardmill.steps.small_boxes import DropSmallBoxes

PETS = ("ant", "cat", "dog", "kitten")
ODD = ("<=50K", "=", "crane", "crane, bird", "tench, Tinca tinca")
VOID = ("background", "car", "sky", *[None] * 252, "void")
MASKS = {"masks": "masks"}


def options(**given):
    return ConvertOptions(**parse_options(ConvertOptions, given))


def planned(labels, earlier=(), **given):
    features = {"label": INT} if labels[:1] != (None,) and "masks" not in given else {}
    plan = Plan("image", 1, 0, {}, {}, Schema(features, labels), (), None)
    return reshaped(options(**given), earlier, plan).schema.labels


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        (PETS, {"keep_classes": "dog, cat"}, ("cat", "dog")),
        (PETS, {"rename_class": "kitten=cat", "drop_classes": ["ant"]}, ("cat", "dog")),
        (PETS, {"rename_class": "cat,kitten=puss", "keep_classes": {"puss"}}, ("puss",)),
        (PETS, {"rename_class": ["ant=cat", "cat=ant"]}, ("cat", "ant", "dog", "kitten")),
        (("0", "1", "2"), {"keep_classes": [1, 2], "rename_class": {0: "x"}}, ("1", "2")),
        (("café", "b"), {"keep_classes": "cafe\u0301"}, ("café",)),
        ((None, "a", None, "b", "c"), {"drop_classes": "c"}, (None, "a", "b")),
        ((None, "a", None, "b"), {"rename_class": "b=c"}, (None, "a", None, "c")),
        (ODD, {"keep_classes": "tench, Tinca tinca,crane, bird"}, ODD[3:]),
        (ODD, {"keep_classes": "crane,="}, ("=", "crane")),
        (ODD, {"rename_class": ["<=50K=low", "==eq", "crane=a=b"]}, ("low", "eq", "a=b", *ODD[3:])),
        (VOID, {"keep_classes": "sky", **MASKS}, ("background", "sky", *[None] * 253, "void")),
        (("road", "car", "sky"), {"drop_classes": "car", **MASKS}, ("background", "road", "sky")),
        (("road", "car", "sky"), {"rename_class": "sky=car", **MASKS}, ("road", "car")),
        # A rerun.
        (PETS, {"keep_classes": "ant,dog", "earlier": ("dog",)}, ("dog", "ant")),
        (PETS, {"keep_classes": "dog", "earlier": PETS}, PETS),
        (PETS[:2], {"rename_class": "cat=puss", "earlier": ("cat", "ant")}, ("puss", "ant")),
        (PETS[:2], {"rename_class": ["ant=cat", "cat=ant"], "earlier": PETS[1::-1]}, PETS[1::-1]),
    ],
)
def test_the_new_class_list(labels, given, expected):
    assert planned(labels, **given) == expected


@pytest.mark.parametrize(
    ("labels", "given", "message"),
    [
        (PETS, {"keep_classes": "cat,dgo"}, "no class 'dgo'. Did you mean dog"),
        (PETS, {"rename_class": "kiten=cat"}, "no class 'kiten'. Did you mean kitten"),
        (PETS, {"rename_class": "ant=a,cat=b"}, "Repeat the option"),
        (PETS, {"drop_classes": "zebra"}, "The classes are 'ant', 'cat'"),
        (ODD, {"keep_classes": "tench"}, "Did you mean tench, Tinca tinca"),
        (PETS, {"rename_class": "cat=puss", "keep_classes": "cat"}, "'cat' is now 'puss'"),
        (PETS, {"keep_classes": "cat", "drop_classes": "cat"}, "both kept and dropped"),
        (PETS, {"drop_classes": PETS}, "leaves no class"),
        ((), {"keep_classes": "cat"}, "--keep-classes needs classes"),
        ((), {"keep_classes": "1", **MASKS}, "in a file for --classes"),
        (VOID, {"drop_classes": "void", **MASKS}, "a loss ignores"),
        (PETS, {"drop_classes": "cat", "earlier": PETS, **MASKS}, "'ant' as id 0"),
        (("0", "1"), {"earlier": ("1",)}, "'1' as id 0, and it would now be 1"),
        (PETS, {"min_box": 4}, "--min-box needs boxes"),
    ],
)
def test_what_is_refused(labels, given, message):
    with pytest.raises(UsageError, match=message):
        planned(labels, **given)


def test_a_class_file_may_list_only_what_is_left(tmp_path):
    (file := tmp_path / "classes.txt").write_text("dog\npuss\n")
    given = {"classes": file, "rename_class": "cat,kitten=puss"}
    with pytest.raises(UsageError, match="lacks the class 'ant'"):
        Numbering.open(str(file), ()).choosing(options(**given)).labels(PETS)
    given["drop_classes"] = "ant"
    labels = Numbering.open(str(file), ()).choosing(options(**given)).labels(PETS)
    assert planned(labels, **given) == ("dog", "puss")
    with pytest.raises(UsageError, match="'puss' as id 0"):
        planned(labels, ("puss", "dog"), **given)


STEP = Relabel(PETS, ("cat", "dog"), {"kitten": "cat"}, {"ant": "drop_classes"})


def stored(step, features, columns, is_built):
    fields = {
        name: pa.array(cells, pa.list_(pa.float32()) if features[name] == FLOAT else None)
        for name, cells in columns.items()
    }
    count = len(next(iter(fields.values())))
    batch = Batch(origins(count, source=b"f"), fields, Schema(features))
    (batch,) = step(build_examples(batch) if is_built else batch)
    found = map(parse, build_examples(batch).examples.to_pylist() if len(batch) else [])
    return batch, [{name: v for name, v in record.items() if v} for record in found]


@pytest.mark.parametrize("is_built", [False, True])
def test_labels_and_lists_of_them(is_built):
    features = {"label": INT, "class_name": TEXT}
    columns = {"label": [0, 3, None, -1], "class_name": ["ant", "kitten", None, None]}
    batch, found = stored(STEP, features, columns, is_built)
    assert found == [{"label": [0], "class_name": [b"cat"]}, {}, {"label": [-1]}]
    assert batch.notes == {("filtered", "drop_classes"): 1}
    columns = {"label": [[2, 0], [0], []], "class_name": [["dog", "ant"], ["ant"], []]}
    assert stored(STEP, features, columns, is_built)[1] == [
        {"label": [1], "class_name": [b"dog"]},
        {},
    ]


def test_an_unnamed_id_never_passes_for_a_class():
    step = Relabel((None, "a", "b"), ("a", "b"))
    batch, found = stored(step, {"label": INT}, {"label": [0, 1]}, is_built=True)
    assert (found, [r.reason for r in batch.rejections]) == ([{"label": [0]}], ["unknown_class"])


@pytest.mark.parametrize("is_built", [False, True])
def test_stored_boxes_take_their_values_along(is_built):
    sides = {"xmin": [0, 0.1], "ymin": [0, 0], "xmax": [0.05, 0.2], "ymax": [1, 1]}
    columns = {f"image/object/bbox/{side}": [values] for side, values in sides.items()}
    features = dict.fromkeys(columns, FLOAT)
    ints = {"object/class/label": [0, 2], "object/own": [7, 8], "width": [100], "height": [50]}
    columns |= {f"image/{name}": [values] for name, values in ints.items()}
    features = dict.fromkeys(columns, INT) | features
    for step, label in ((STEP, 1), (DropSmallBoxes(10), 2)):
        batch, (found,) = stored(step, features, columns, is_built)
        assert (found["image/object/class/label"], found["image/object/own"]) == ([label], [8])
        assert found["image/object/bbox/xmax"] == pytest.approx([0.2])
        assert len(batch.dropped_boxes()) == 1
        uneven = columns | {"image/object/own": [[7, 8, 9]]}
        assert stored(step, features, uneven, is_built)[0].rejections[0].reason == "bad_value"


def test_the_steps_of_a_sequence_get_new_ids():
    steps = [{"int64_list": {"value": [number]}} for number in (3, 2)]
    record = example_pb2.SequenceExample(
        feature_lists={"feature_list": {"label": {"feature": steps}}}
    )
    examples = pa.array([record.SerializeToString()], pa.large_binary())
    schema = Schema({"label": Feature("int64", is_list=True)})
    (batch,) = STEP(Batch(origins(1), {}, schema, examples=examples))
    record.ParseFromString(batch.examples[0].as_py())
    steps = record.feature_lists.feature_list["label"].feature
    assert [list(step.int64_list.value) for step in steps] == [[0], [1]]


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)))


def test_boxes_and_a_rerun_that_drops_more(cli, tmp_path):
    source, out = save_images(tmp_path / "in", "1.jpg", "2.jpg"), tmp_path / "out"
    boxes = [(1, 1, 20), (1, 4, 18), (1, 3, 16), (1, 3, 15), (2, 1, 20)]
    found = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 40, "height": 30} for n in (1, 2)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(PETS, 1)],
        "annotations": [
            {"id": n, "image_id": image, "category_id": kind, "bbox": [0, 0, side, 20]}
            | {"segmentation": [[0, 0, side, 0, side, 20, 0, 20]]}
            for n, (image, kind, side) in enumerate(boxes)
        ],
    }
    (source / "annotations.json").write_text(json.dumps(found))
    call = ["convert", source, out, "--instance-masks", "--resize", "20x15", "--min-box", "8"]
    call += ["--rename-class", "kitten=cat", "--drop-classes", "ant"]
    done = cli(*call)
    assert "--drop-classes left out 2 boxes.\n--min-box left out 1 box.\n" in done.out + done.err
    first, second = sorted(records(out), key=lambda record: record["image/filename"])
    assert first["image/object/class/text"] == [b"cat", b"dog"]
    assert first["image/object/class/label"] == [1, 2]
    assert [pixels(mask).sum() for mask in first["image/object/mask"]] == [90, 80]
    assert "image/object/bbox/xmin" not in second

    call += ["--drop-classes", "cat"]
    done = cli(*call)
    assert done.code == 1 and "--min-box is meant to do that, pass --max-drop 100%" in done.err
    result = cli(*call, "--max-drop", "100%", "--json").json
    assert (result["reused"], result["dropped_boxes"]) == (2, 4)
    assert [n for record in records(out) for n in record.get("image/object/class/label", ())] == [2]


def test_mask_ids_from_files_and_from_shards(tmp_path):
    save_image(tmp_path / "images/a.png", size=(5, 1))
    (tmp_path / "masks").mkdir()
    Image.fromarray(np.uint8([[0, 1, 2, 3, 255]])).save(tmp_path / "masks/a.png")
    (tmp_path / "classes.txt").write_text("background\ncar\nsky\ntree\n")
    given = {"masks": tmp_path / "masks", "classes": tmp_path / "classes.txt"}
    shardmill.convert(tmp_path / "images", tmp_path / "one", drop_classes="car", **given)
    shardmill.convert(tmp_path / "one", tmp_path / "two", keep_classes="tree")
    for folder, ids in (("one", [0, 0, 1, 2, 255]), ("two", [0, 0, 0, 1, 255])):
        (record,) = records(tmp_path / folder)
        assert pixels(record["image/segmentation/class/encoded"][0]).tolist() == [ids]
    assert manifest(tmp_path / "two")["labels"] == ["background", "tree"]


def read_without_beam(path, **given):
    source = open_source(str(path), "", options(**given), ())
    units = list(listing.list_roots(source))
    survey = functools.reduce(Survey.merge, map(source.survey, units))
    plan = reshaped(options(**given), (), source.plan(survey))
    read = (batch for unit in units for batch in source.read(unit, plan.as_read))
    (batch,) = (result for batch in read for result in apply_steps(batch, plan.steps) if result)
    return batch.schema, list(map(parse, build_examples(batch).examples.to_pylist()))


def test_an_array_gives_the_classes(tmp_path):
    np.savez(path := tmp_path / "digits.npz", x=np.arange(4), y=np.uint8([5, 0, 3, 5]))
    schema, found = read_without_beam(path, keep_classes="5,3")
    assert schema.labels == ("3", "5")
    assert found == [{"x": [0], "y": [1]}, {"x": [2], "y": [0]}, {"x": [3], "y": [1]}]
    np.savez(path, y=np.array(["cat", "dog"]))
    assert read_without_beam(path, rename_class="cat=a", drop_classes="dog")[1] == [{"y": [b"a"]}]
    np.savez(path, y=np.zeros((2, 1), int))
    with pytest.raises(UsageError, match="ravel"):
        read_without_beam(path, keep_classes="0")


def test_anyones_shards_give_the_classes_of_their_boxes(tmp_path):
    import tensorflow as tf

    ids, names = "image/object/class/label", "image/object/class/text"
    feature = {
        ids: {"int64_list": {"value": [3, 1]}},
        names: {"bytes_list": {"value": [b"pen", b"cup"]}},
    }
    with tf.io.TFRecordWriter(str(path := tmp_path / "train.tfrecord")) as writer:
        writer.write(example_pb2.Example(features={"feature": feature}).SerializeToString())
    schema, found = read_without_beam(path, keep_classes="pen")
    assert (schema.labels, found) == ((None, "pen"), [{ids: [1], names: [b"pen"]}])
    assert schema.features[ids].shape is None
