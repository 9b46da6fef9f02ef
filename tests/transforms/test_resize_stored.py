"""`ReadShards | ResizeImages` never stores boxes, masks or sizes of the image as it was."""

import hashlib

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from support import manifest, records, save_images

import shardmill
from shardmill.transforms import BuildExamples, ReadShards, ResizeImages, WriteShards

SIDES = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]


def copy(source, out, change, resize, **options):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        changed = pipeline | ReadShards(source) | beam.Map(change)
        changed | resize | BuildExamples() | WriteShards(out, **options)


def test_stored_boxes_and_sizes_follow(tmp_path, out):
    save_images(tmp_path / "in", "a.jpg")  # 40×30, so a square pads it above and below.
    (tmp_path / "in/boxes.csv").write_text(
        "filename,class,xmin,ymin,xmax,ymax\na.jpg,car,0,0,20,30"
    )
    shardmill.convert(tmp_path / "in", stored := tmp_path / "stored")
    copy(stored, out, dict, ResizeImages(16, fit="pad"))
    [found] = records(out)
    assert [found[side] for side in SIDES] == [[0], [0.125], [0.5], [0.875]]
    assert (found["image/height"], found["image/object/class/text"]) == ([16], [b"car"])
    assert found["image/key/sha256"] == [hashlib.sha256(found["image"][0]).hexdigest().encode()]
    assert "image/encoded" not in found


def test_a_class_is_renamed_as_the_manual_says(tmp_path, out):
    save_images(tmp_path / "in", "cat/a.jpg", "dog/b.jpg")
    shardmill.convert(tmp_path / "in", tmp_path / "stored")

    def renamed(record):
        kept = {key: value for key, value in record.items() if key != "label"}
        return {**kept, "class_name": record["class_name"].replace("cat", "lynx")}

    copy(tmp_path / "stored", out, renamed, ResizeImages(16), label_column="class_name")
    assert manifest(out)["labels"] == ["dog", "lynx"]
    found = sorted((r["label"], r["class_name"], r["width"]) for r in records(out))
    assert found == [([0], [b"dog"], [16]), ([1], [b"lynx"], [16])]


def test_a_label_of_ones_own_is_never_replaced(out):
    with pytest.raises(Exception, match="has that column too"), beam.Pipeline(FnApiRunner()) as p:
        built = p | beam.Create([{"class_name": "cat", "label": 7}]) | BuildExamples()
        built | WriteShards(out, label_column="class_name")
