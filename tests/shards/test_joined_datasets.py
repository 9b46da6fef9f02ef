"""Shards of several data sets together, and shards that TFDS's files describe."""

import json
import shlex

import pytest
from shard_files import write_shard
from support import manifest, records, save_images
from tensorflow.core.example import example_pb2

import shardmill
from shardmill.errors import UsageError
from shardmill.records.schema import FLOAT, INT, TEXT, Schema
from shardmill.shards.compare import compare, join_classes
from shardmill.shards.locate import find_dataset
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Description
from shardmill.shards.naming import splits_of
from shardmill.sources.shards.joining import join


def example(**ids):
    feature = {name: {"int64_list": {"value": [value]}} for name, value in ids.items()}
    return example_pb2.Example(features={"feature": feature}).SerializeToString()


def described(folder, labels, **features):
    schema = Schema(features or {"label": INT}, labels)
    return Description(
        folder, {f"{folder}/s": "train"}, schema, Manifest(schema, {}, "", 0, {}, {})
    )


def test_two_outputs_are_refused_by_readers_and_joined_as_advised(cli, tmp_path):
    days = tmp_path / "all days"
    shardmill.convert(save_images(tmp_path / "a", "cat/1.jpg", "dog/2.jpg"), days / "one")
    shardmill.convert(save_images(tmp_path / "b", "ant/3.jpg", "cat/4.jpg"), days / "two")
    for call in (shardmill.load, shardmill.read, shardmill.validate):
        for location in (days, days / "*/train-*"):
            with pytest.raises(UsageError, match=r"'cat' is 0 in .*one and 1 in .*two") as refusal:
                call(location)
    command = shlex.split(str(refusal.value).partition(" with: shardmill ")[2])
    done = cli(*(tmp_path / "new" if word == "NEW" else word for word in command), "--json")
    assert "'cat' from 1 to 0" in " ".join(done.json["warnings"])
    new = manifest(tmp_path / "new")
    assert new["labels"] == ["cat", "dog", "ant"]
    assert new["splits"]["train"]["classes"] == {"ant": 1, "cat": 2, "dog": 1}
    pairs = sorted((r["label"][0], r["class_name"][0]) for r in records(tmp_path / "new"))
    assert pairs == [(0, b"cat"), (0, b"cat"), (1, b"dog"), (2, b"ant")]


def test_boxes_are_renumbered_and_get_one_label_map(tmp_path):
    for day, names in (("1", ["cup", "pen"]), ("2", ["pen", "ant"])):
        found = {
            "images": [{"id": 1, "file_name": "a.jpg", "width": 40, "height": 30}],
            "categories": [{"id": n, "name": name} for n, name in enumerate(names, 1)],
            "annotations": [
                {"id": n, "image_id": 1, "category_id": n, "bbox": [n, 1, 9, 9]} for n in (1, 2)
            ],
        }
        (save_images(tmp_path / day, "a.jpg") / "annotations.json").write_text(json.dumps(found))
        shardmill.convert(tmp_path / day, tmp_path / "days" / day)
    shardmill.convert(tmp_path / "days", new := tmp_path / "new")
    assert manifest(new)["splits"]["train"]["classes"] == {"ant": 1, "cup": 1, "pen": 2}
    assert sorted(r["image/object/class/label"] for r in records(new)) == [[1, 2], [2, 3]]
    assert 'id: 3\n  name: "ant"' in (new / "label_map.pbtxt").read_text()


def test_differences_name_both_sides():
    first = Schema({"x": INT, "y": FLOAT, "same": TEXT}, ("cat", "dog"))
    second = Schema({"x": TEXT, "same": TEXT}, ("cat", "emu", "dog"))
    found = compare(first, second, ("a", "b"))
    assert found.classes == (
        "the class 'dog' is 1 in a and 2 in b",
        "the class id 1 is 'dog' in a and 'emu' in b",
    )
    assert found.types == ("the feature 'x' is int64 in a and text in b",)
    assert found.layouts == ("the feature 'y' is float in a and absent in b",)
    assert not compare(first, Schema(labels=("cat", "dog", "emu")), ("a", "b")).classes
    assert join_classes([(None, "pen"), (None, "cup", "pen")]) == (None, "pen", None, "cup")


def test_a_rerun_keeps_its_ids_when_a_folder_goes():
    left = [described("b", ("ant", "cat")), described("c", ("cat",))]
    joined = join(left, ["b/s", "c/s"], earlier=("cat", "dog", "ant"))
    assert (joined.labels, list(joined.steps)) == (("cat", "dog", "ant"), ["b/s"])


def test_what_cannot_be_joined_is_named():
    first = described("a", ("cat",))
    with pytest.raises(UsageError, match="ids of b would have to change"):
        join([first, described("b", ("dog",), kind=INT)], ["a/s", "b/s"], ())
    with pytest.raises(UsageError, match="'label' is int64 in a and text in b"):
        join([first, described("b", (), label=TEXT)], ["a/s", "b/s"], ())
    joined = join([first], ["a/s", "other"], ())
    assert not joined.labels and "nothing says that other has" in joined.warnings[0]


@pytest.mark.parametrize(
    "splits",
    [
        {"validate0000": "validate", "validateXy": "validate", "trainaB": "train"},
        {"trainab": "train", "trainer": "train", "testzz": "test"},
        {"petsTrain": "train", "TestShard1": "test"},
        {"tester": "all", "value": "all", "testimony": "all"},
    ],
)
def test_a_split_that_runs_into_the_name(splits):
    named = {f"{stem}.tfrecord": split for stem, split in splits.items()}
    assert splits_of(named, "shards") == named


def test_tfds_files_give_the_splits_and_classes(tmp_path):
    source = tmp_path / "pets/1.0.0"
    for split, kind in (("train", 0), ("extra", 1), ("test_hard", 1)):
        write_shard(source / f"val_pets-{split}.tfrecord-00000-of-00001", [example(kind=kind)])
    splits = [{"name": name} for name in ("train", "extra", "test_hard")]
    (source / "dataset_info.json").write_text(json.dumps({"name": "val_pets", "splits": splits}))
    (source / "kind.labels.txt").write_text("dog\ncat\n")
    assert [s.split for s in find_dataset(source).shards] == ["train", "extra", "test_hard"]
    shardmill.convert(tmp_path / "pets", tmp_path / "new")
    new = manifest(tmp_path / "new")
    assert new["labels"] == ["dog", "cat"]
    assert new["splits"]["test_hard"]["classes"] == {"cat": 1}
