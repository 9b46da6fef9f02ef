"""Our transforms, beside Beam's own and a user's steps, store what `convert` stores."""

import collections
import datetime as dt
import io
import json

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from own_pipelines import parquet_to_shards, photos_to_tfrecord, save_sales
from PIL import Image
from support import manifest, parse, records, save_images, serialized_records

import shardmill
from shardmill.transforms import BuildExamples, ReadShards, ReadSource, ResizeImages, WriteShards

SPLITS = {"splits": {"train": 0.6, "val": 0.4}}
Sale = collections.namedtuple("Sale", "id day")


def own_pipeline():
    return beam.Pipeline(FnApiRunner())


def same(label):
    return label >> beam.Map(lambda element: element)


def contents(folder):
    found = manifest(folder)
    splits = {
        name: (sorted(serialized_records(folder, name)), split.get("classes"))
        for name, split in found["splits"].items()
    }
    return found["features"], found["labels"], splits


def lines(folder, prefix):
    found = (path.read_text().splitlines() for path in folder.glob(f"{prefix}-*"))
    return [json.loads(line) for each in found for line in each]


def save_photos(folder, classes=("cat", "dog")):
    save_images(folder, *(f"{name}/{n}.jpg" for name in classes for n in range(8)))
    return folder


def save_boxes(folder):
    save_images(folder, *(f"{n}.jpg" for n in range(12)))
    rows = [
        f"{n}.jpg,{name},{n},3,{20 + n},15" for n in range(12) for name in ("car", "bus")[n % 2 :]
    ]
    (folder / "boxes.csv").write_text("\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))
    return folder / "boxes.csv"


def save_trips(folder):
    rows = (
        f"{n % 7},{n / 3},2024-01-{n % 28 + 1:02},{'x' * (n % 2)},{'ab'[n % 3 > 0]}"
        for n in range(60)
    )
    folder.mkdir()
    (folder / "trips.csv").write_text("\n".join(["driver,miles,day,note,paid", *rows]))
    return folder / "trips.csv"


@pytest.mark.parametrize(
    ("save", "reading", "size", "writing"),
    [
        (save_photos, {}, 16, {**SPLITS, "stratify": True}),
        (save_boxes, {}, 16, SPLITS),
        (save_trips, {"label_column": "paid", "column": {"miles": "float64"}}, None, SPLITS),
        (save_trips, {}, None, {**SPLITS, "label_column": "paid", "group_by": "driver"}),
    ],
)
def test_the_same_examples_and_splits_with_or_without_steps_between(
    tmp_path, save, reading, size, writing
):
    source = save(tmp_path / "source")
    shardmill.convert(source, tmp_path / "convert", resize=size, **reading, **writing)
    ways = {"direct": (), "read": ("read",), "all": ("read", "resized", "built")}
    with own_pipeline() as pipeline:
        read = pipeline | ReadSource(source, **reading)
        for way, places in ways.items():
            each = read | same(f"{way}1") if "read" in places else read
            if size:
                each = each | f"{way}Resize" >> ResizeImages(size)
            each = each | same(f"{way}2") if "resized" in places else each
            each = each | f"{way}Build" >> BuildExamples()
            each = each | same(f"{way}3") if "built" in places else each
            each | f"{way}Write" >> WriteShards(tmp_path / way, **writing)
    expected = contents(tmp_path / "convert")
    assert set(expected[2]) == {"train", "val"}
    for way in ways:
        assert contents(tmp_path / way) == expected, way


def test_photos_go_into_beams_own_sink(tmp_path):
    photos = save_photos(tmp_path / "photos", ("cat", "other", "pig"))
    with own_pipeline() as pipeline:
        photos_to_tfrecord(pipeline, photos, tmp_path / "out")
    files = [str(path) for path in (tmp_path / "out").glob("train-*")]
    found = [parse(record.numpy()) for record in tf.data.TFRecordDataset(files)]
    pairs = collections.Counter((r["class_name"][0], r["label"][0]) for r in found)
    assert pairs == {(b"cat", 0): 8, (b"pig", 2): 8}
    assert {Image.open(io.BytesIO(r["image"][0])).size for r in found} == {(224, 224)}


def test_parquet_rows_are_stored_as_convert_stores_them(tmp_path):
    shardmill.convert(save_sales(tmp_path / "good.parquet"), tmp_path / "convert")
    table = save_sales(tmp_path / "sales.parquet", with_bad_row=True)
    with own_pipeline() as pipeline:
        parquet_to_shards(pipeline, table, tmp_path / "own", tmp_path / "bad")
    expected = {r["id"][0]: r for r in records(tmp_path / "convert") if r["id"] != [7]}
    assert {r["id"][0]: r for r in records(tmp_path / "own")} == expected
    assert manifest(tmp_path / "own")["features"] == manifest(tmp_path / "convert")["features"]
    [reject] = lines(tmp_path, "bad")
    assert reject["element"]["id"] == 7
    assert "doesn't fit in int64" in reject["message"]


def test_a_step_may_invent_a_class_and_a_rerun_keeps_the_ids(tmp_path, out):
    photos = save_photos(tmp_path / "photos")

    def run(name):
        def rename(record):
            is_renamed = record["path"].endswith(("0.jpg", "1.jpg" if name == "bee" else "0.jpg"))
            new = "bee" if record["path"].endswith("1.jpg") else "yak"
            return {**record, "class_name": new if is_renamed else record["class_name"], "n": 1}

        with own_pipeline() as pipeline:
            pipeline | ReadSource(photos) | beam.Map(rename) | BuildExamples() | WriteShards(out)
        labels = manifest(out)["labels"]
        for record in records(out):
            assert (labels[record["label"][0]], record["n"]) == (
                record["class_name"][0].decode(),
                [1],
            )
        return labels

    assert run("yak") == ["cat", "dog", "yak"]
    assert run("bee") == ["cat", "dog", "yak", "bee"]


def test_a_bad_image_fails_the_job_or_is_a_reject(tmp_path, out):
    photos = save_photos(tmp_path / "photos")
    (photos / "cat/cut.jpg").write_bytes((photos / "cat/0.jpg").read_bytes()[:-200])
    with pytest.raises(Exception, match=r"cat/cut\.jpg: the JPEG"), own_pipeline() as pipeline:
        pipeline | ReadSource(photos) | ResizeImages(8) | BuildExamples() | WriteShards(out)
    with own_pipeline() as pipeline:
        good, bad = pipeline | ReadSource(photos) | same("Same") | ResizeImages(8).with_rejects()
        good | BuildExamples(classes=["dog", "cat"]) | WriteShards(out)
        bad | beam.Map(json.dumps) | beam.io.WriteToText(str(tmp_path / "bad"))
    assert [reject["source"] for reject in lines(tmp_path, "bad")] == ["cat/cut.jpg"]
    assert (len(records(out)), manifest(out)["labels"]) == (16, ["dog", "cat"])


def test_a_copy_through_read_shards_loses_nothing(tmp_path, caplog):
    sources = {"photos": save_photos(tmp_path / "p"), "boxes": save_boxes(tmp_path / "b")}
    for name, source in sources.items():
        raw = {"image_encoding": "raw"} if name == "photos" else {}
        shardmill.convert(source, tmp_path / name, **SPLITS, **raw)
    with own_pipeline() as pipeline:
        for name in sources:
            read = pipeline | f"Read {name}" >> ReadShards(tmp_path / name) | same(name)
            built = read | f"Build {name}" >> BuildExamples()
            built | f"Write {name}" >> WriteShards(tmp_path / f"{name}-copy")
        built | "Mix" >> WriteShards(tmp_path / "mixed", splits={"a": 0.5, "b": 0.5})
        shifted = pipeline | ReadShards(tmp_path / "photos", "val")
        shifted |= beam.Map(lambda record: {**record, "label": 1 - record["label"]})
        shifted | BuildExamples() | WriteShards(tmp_path / "shifted")
    for name in sources:
        assert contents(tmp_path / f"{name}-copy") == contents(tmp_path / name)
    assert set(manifest(tmp_path / "mixed")["splits"]) == {"a", "b"}
    assert "mixes them" in caplog.text
    assert manifest(tmp_path / "shifted")["labels"] == []
    assert "no longer agree" in caplog.text


def test_a_step_on_the_bytes_may_not_lose_the_splits(tmp_path, out):
    save_images(tmp_path / "photos", "train/cat/a.jpg", "val/cat/b.jpg")
    with pytest.raises(Exception, match="record is in val"), own_pipeline() as pipeline:
        built = pipeline | ReadSource(tmp_path / "photos") | BuildExamples()
        built | same("Same") | WriteShards(out)
    with own_pipeline() as pipeline:
        built = pipeline | ReadSource(tmp_path / "photos") | BuildExamples()
        built | beam.Reshuffle() | WriteShards(out)
    assert [record["path"] for record in records(out, "val")] == [[b"val/cat/b.jpg"]]


def test_rows_tuples_and_anyones_examples_join_in_one_data_set(tmp_path, out):
    pixels = np.zeros((4, 6, 3), np.uint8)
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
    theirs = tf.train.Example()
    theirs.features.feature["id"].int64_list.value.append(3)
    theirs.features.feature["photo"].bytes_list.value.append(png.getvalue())
    typed = [beam.Row(id=1, exact=0.1, scan=pixels, split="test"), {"id": 4, "scan": b"none"}]
    with own_pipeline() as pipeline:
        build = BuildExamples({"exact": "float64", "scan": "image"}).with_rejects()
        rows = pipeline | "Rows" >> beam.Create([0, 1]) | "Pick" >> beam.Map(lambda n: typed[n])
        first, bad = rows | "BuildRows" >> build
        second = pipeline | beam.Create([2]) | beam.Map(lambda n: Sale(n, dt.date(1970, 1, 2)))
        third = pipeline | "Theirs" >> beam.Create([theirs.SerializeToString()])
        (first, second | BuildExamples(), third) | beam.Flatten() | WriteShards(out, validate=True)
        bad | beam.Map(lambda r: r["element"]["id"]) | beam.io.WriteToText(str(tmp_path / "bad"))
    assert lines(tmp_path, "bad") == [4]
    assert [record["split"] for record in records(out, "test")] == [[b"test"]]
    assert {"id": [2], "day": [86_400]} in records(out, "train")
    assert theirs.SerializeToString() in serialized_records(out, "train")
    encodings = {name: f.get("encoding") for name, f in manifest(out)["features"].items()}
    assert (encodings["exact"], encodings["scan"], encodings["photo"]) == (
        "float64",
        "image",
        "image",
    )
