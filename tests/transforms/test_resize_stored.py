"""`ReadShards | ResizeImages` never stores boxes, masks or sizes of the image as it was."""

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from support import manifest, records, save_images

import shardmill
from shardmill.config.convert import ConvertOptions
from shardmill.elements.stale import refuse_stale_keys
from shardmill.records.schema import Feature, Schema
from shardmill.transforms import BuildExamples, ReadShards, ResizeImages, WriteShards

SIDES = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]


def copy(source, out, change, resize, **options):
    with beam.Pipeline(FnApiRunner()) as pipeline:
        changed = pipeline | ReadShards(source) | beam.Map(change)
        changed | resize | BuildExamples() | WriteShards(out, **options)


def test_following_the_errors_moves_the_boxes(tmp_path, out):
    save_images(tmp_path / "in", "a.jpg")  # 40×30, so a square pads it above and below.
    (tmp_path / "in/boxes.csv").write_text(
        "filename,class,xmin,ymin,xmax,ymax\na.jpg,car,0,0,20,30"
    )
    shardmill.convert(tmp_path / "in", stored := tmp_path / "stored")

    def renamed(record):
        return {**record, "image": record["image/encoded"]}

    def as_arrays(record):
        return {
            "image": record["image/encoded"],
            "boxes": list(zip(*(record[side] for side in SIDES), strict=True)),
            "box_class_name": record["image/object/class/text"],
        }

    with pytest.raises(Exception, match=r"no key 'image', only 'image/encoded'"):
        copy(stored, out, dict, ResizeImages(16, fit="pad"))
    with pytest.raises(Exception, match=r"would make .*'image/object/bbox/ymin'.* wrong"):
        copy(stored, out, renamed, ResizeImages(16, fit="pad"))
    copy(stored, out, as_arrays, ResizeImages(16, fit="pad"))
    [found] = records(out)
    assert (found["ymin"], found["ymax"], found["height"]) == ([0.125], [0.875], [16])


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


@pytest.mark.parametrize(
    ("name", "value", "fit", "is_stale"),
    [
        ("left", [0.5], "crop", True),
        ("left", [0.5], "stretch", False),
        ("xmin", [0.5], "pad", True),
        ("xmin", [0.5], "within", False),
        ("xmin", 3, "pad", False),
        ("mask", b"png", "stretch", True),
        ("mask", 1, "stretch", False),
        ("image/object/mask", [b"png"], "stretch", True),
        ("image/height", [30], "stretch", True),
        ("height", 30, "stretch", False),
        ("area", 72.5, "stretch", False),
    ],
)
def test_only_what_would_be_wrong_is_refused(name, value, fit, is_stale):
    read = Schema({"left": Feature("float", is_list=True, field="xmin")})
    refuse_stale_keys({name: value}, read, ConvertOptions())
    options = ConvertOptions(resize=(16, 16), fit=fit)
    if is_stale:
        with pytest.raises(shardmill.UsageError, match=f"would make '{name}' wrong"):
            refuse_stale_keys({name: value}, read, options)
    else:
        refuse_stale_keys({name: value}, read, options)


def test_a_label_of_ones_own_is_never_replaced(out):
    with pytest.raises(Exception, match="has that column too"), beam.Pipeline(FnApiRunner()) as p:
        built = p | beam.Create([{"class_name": "cat", "label": 7}]) | BuildExamples()
        built | WriteShards(out, label_column="class_name")
