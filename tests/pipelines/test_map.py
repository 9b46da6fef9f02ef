"""--map's data path. Most cases skip Beam, and run the steps that its transform calls."""

import io
import json
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image
from support import manifest, parse, records, rejects, save_image, save_images, shard_bytes

import shardmill
from shardmill.config.convert import ConvertOptions
from shardmill.elements import map_build
from shardmill.elements.map_call import Task
from shardmill.elements.map_results import map_batch
from shardmill.errors import DataError, UsageError
from shardmill.imaging.editing import OpenImage
from shardmill.imaging.prepare import prepare_image
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.output.destination import Destination
from shardmill.output.reuse.results import Index, earlier_files
from shardmill.output.tally import Tally
from shardmill.records.batch import Batch, origins
from shardmill.records.schema import FLOAT64, IMAGE_FILE, INT, TEXT, Schema
from shardmill.steps.base import image_steps
from shardmill.workers import helpers

CROPS = """
def crops(record):
    with open(__file__ + ".calls", "a") as file:
        print(record["path"], file=file)
    if record["path"] == "bad.jpg":
        raise KeyError("no")
    height, width, _ = record["image"].shape
    for box, name in zip(record["boxes"], record["box_class_name"]):
        left, top, right, bottom = (box * [width, height, width, height]).round().astype(int)
        yield {"image": record["image"][top:bottom, left:right], "class_name": name.upper()}
"""


def test_boxes_become_a_classification_set_and_a_rerun_calls_only_for_what_changed(tmp_path):
    source, out = save_images(tmp_path / "in", "a.png", "b.png", "bad.jpg"), tmp_path / "out"
    (script := tmp_path / "crops.py").write_text(CROPS)
    rows = ["a.png,car,4,3,20,15", "a.png,van,0,0,9,9", "b.png,van,1,1,8,8", "bad.jpg,car,1,1,8,8"]

    def convert():
        Path(f"{script}.calls").write_text("")
        lines = ["filename,class,xmin,ymin,xmax,ymax", *rows]
        (source / "boxes.csv").write_text("\n".join(lines))
        result = shardmill.convert(source, out, map=f"{script}:crops", max_rejects=1, workers=1)
        return result, sorted(Path(f"{script}.calls").read_text().split())

    result, called = convert()
    assert (result.records, result.rejected, called) == (3, 1, ["a.png", "b.png", "bad.jpg"])
    [reject] = rejects(out)
    assert (reject["source"], reject["message"]) == ("bad.jpg", "crops.py, line 6: KeyError: 'no'")
    [car] = [record for record in records(out) if record["class_name"] == [b"CAR"]]
    assert car.keys() == {"image", "label", "class_name", "path", "height", "width", "channels"}
    assert (car["label"], car["path"]) == ([0], [b"a.png"])
    whole = np.asarray(Image.open(source / "a.png"))
    assert np.array_equal(Image.open(io.BytesIO(car["image"][0])), whole[3:15, 4:20])

    save_image(source / "0.png", 7)
    rows[2:3] = ["b.png,van,1,1,9,9", "0.png,bus,1,1,8,8"]
    result, called = convert()
    assert (result.records, result.reused, called) == (4, 2, ["0.png", "b.png", "bad.jpg"])
    ids = {record["class_name"][0]: record["label"][0] for record in records(out)}
    assert ids == {b"CAR": 0, b"VAN": 1, b"BUS": 2}
    assert len(list((out / ".shardmill/mapped").iterdir())) == 1


def test_a_function_that_changes_nothing_gives_the_same_data_set(tmp_path):
    save_images(tmp_path / "photos", *(f"{n}.jpg" for n in range(6)))
    columns = {
        "file": [f"{n}.jpg" for n in range(6)],
        "kind": ["b", "a", None, "a", "b", "c"],
        "exact": [0.1234567890123, None, 1, 2, 3, 4],
        "tags": [["x"], [], None, ["y", "z"], [], []],
        "empty": pa.nulls(6, pa.string()),
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "rows.parquet")
    options = {"image_column": "file", "image_root": tmp_path / "photos", "label_column": "kind"}
    options |= {"column": {"exact": "float64"}, "splits": "train=0.5,val=0.5", "resize": 16}
    for name, function in {"plain": None, "mapped": lambda record: record}.items():
        shardmill.convert(
            tmp_path / "rows.parquet", tmp_path / name, map=function, workers=1, **options
        )
    assert shard_bytes(tmp_path / "mapped") == shard_bytes(tmp_path / "plain")
    plain, mapped = manifest(tmp_path / "plain"), manifest(tmp_path / "mapped")
    assert {key for key in mapped if mapped[key] != plain.get(key)} == {"options", "steps"}


@pytest.mark.parametrize("settings", [{}, {"size": Size(20, 20)}, {"encoding": "original"}])
@pytest.mark.parametrize("size", [(40, 30), (400, 300)])
def test_untouched_pixels_are_stored_as_their_file_would_be(tmp_path, settings, size):
    (exif := Image.Exif())[0x0112] = 6
    save_image(tmp_path / "a.jpg", size=size, exif=exif)
    data, settings = (tmp_path / "a.jpg").read_bytes(), ImageSettings(**settings)
    opened = OpenImage(data, settings)
    assert opened.pixels.shape == (*size, 3)
    assert opened.prepare(opened.pixels) == prepare_image(data, settings)
    opened.pixels[:] = 255
    white = opened.prepare(opened.pixels)
    assert white.format == "jpeg" and np.min(Image.open(io.BytesIO(white.data))) == 255


def _by_case(record):
    """One function for all the cases, since each takes a new process to check."""
    case, n = record.pop("case"), record.get("n")
    if case == "faults":
        if n == 5:
            os._exit(3)
        if n == 6:
            raise SystemExit("stop")
        faults = {0: 7, 1: [record, {"x": object()}], 2: record | {"split": "test"}, 3: None}
        return faults.get(n, [record] * 3)
    if case == "types":
        return {"x": "text" if n else 1}
    if case == "random":
        return record | {"x": os.urandom(8), "vector": np.ones(3, np.float16)}
    if case == "own ids":
        return {"label": n % 2}
    if case == "one class":
        return {"class_name": "b" if n else "new"}
    mask = np.zeros(record["image"].shape[:2], np.uint8)
    mask[:, :20] = 1
    if case == "boxes":
        return {"image": record["image"], "boxes": [[0, 0, 0.5, 1]], "box_class_name": ["left"]}
    return record | {"mask": mask[n:]} if case == "mask" else {"mean": record["image"].mean()}


@pytest.fixture(scope="module")
def function():
    from shardmill.config.function import user_function

    with helpers.started(0, ""):
        yield user_function(_by_case)


def rows_of(case, numbers, labels=(), **columns):
    count = len(numbers)
    origin = origins(
        count, source=b"rows", line=numbers, identity=numbers, position=numbers, split="train"
    )
    added = {"case": (TEXT, pa.array([case] * count)), "n": (INT, pa.array(numbers))}
    return Batch(origin, {}, Schema(labels=labels)).with_fields(added | columns)


def run(function, folder, *batches, settings=None, min_box=None):
    """The built batches, their records and their tally."""
    destination = Destination(str(folder), ConvertOptions(min_box=min_box), None)
    task = Task(
        function, settings, tuple(image_steps(settings, (), min_box)[1:]) if settings else ()
    )
    index, source = Index.of(earlier_files(destination)), batches[0].schema
    found, waiting, tally = map_build.Found(), [], Tally()
    for batch in batches:
        for mapped in map_batch(batch, task, source.labels, index, 9):
            each, survey = map_build.set_aside(mapped, destination, source)
            waiting.append(each)
            found.merge(survey)
    decided = map_build.decide(found, destination, "default", source)
    built = [batch for each in waiting for batch in map_build.build(each, decided, destination)]
    for batch in built:
        tally.add(batch)
    return built, [parse(e) for b in built if len(b) for e in b.examples.to_pylist()], tally


def test_a_fault_rejects_only_its_record_and_the_counts_add_up(function, tmp_path):
    built, found, tally = run(function, tmp_path, rows_of("faults", range(8)))
    problems = {r.line: (r.reason, r.message) for batch in built for r in batch.rejections}
    assert {line: reason for line, (reason, _) in problems.items()} == {
        **dict.fromkeys([0, 1, 2], "map_result"),
        5: "map_crashed",
        6: "map_error",
    }
    assert "not int" in problems[0][1] and "SystemExit: stop" in problems[6][1]
    assert "'x' holds <object" in problems[1][1] and "schema=" not in problems[1][1]
    assert Counter(record["n"][0] for record in found) == {4: 3, 7: 3}
    assert (tally.noted("filtered"), tally.noted("added")) == ({"map": 1}, {"map": 4})
    assert len({n for batch in built for n in batch.origin["identity"].to_pylist()}) == 6


@pytest.mark.parametrize("batches", [[[0, 1]], [[0], [1]], [[1], [0]]])
def test_two_types_fail_alike_whatever_the_batching(function, tmp_path, batches):
    with pytest.raises(DataError, match=r"--map.*'x' is int64 in some .* text in others.*type\.$"):
        run(function, tmp_path, *(rows_of("types", numbers) for numbers in batches))


def test_rows_are_reused_in_other_batches_until_a_file_or_the_function_changes(function, tmp_path):
    def values(function, *batches):
        exact = ((FLOAT64, pa.array([bytes(8)] * len(each))) for each in batches)
        batches = [rows_of("random", each, exact=next(exact)) for each in batches]
        _, found, tally = run(function, tmp_path, *batches)
        features = tally.schema.features
        assert (features["exact"], features["vector"].dtype) == (FLOAT64, "float16")
        return {record["n"][0]: record["x"][0] for record in found}

    first = values(function, range(200))
    second = values(function, range(100, 250), range(100))
    assert len(second) == 250 and first.items() <= second.items()
    for path in tmp_path.glob(".shardmill/mapped/*/*"):
        path.write_bytes(path.read_bytes().replace(first[0], bytes(8)))
    third = values(function, range(9))
    assert third[0] not in (first[0], bytes(8))
    assert values(replace(function, fingerprint=b"edited"), range(9))[0] != third[0]


@pytest.mark.parametrize(("case", "labels"), [("own ids", ()), ("one class", ("b", "new"))])
def test_the_class_list_holds_only_what_the_results_mean(function, tmp_path, case, labels):
    names = {"class_name": (TEXT, pa.array(["a", "b"])), "label": (INT, pa.array([0, 1]))}
    _, found, tally = run(function, tmp_path, rows_of(case, [0, 1], ("a", "b"), **names))
    assert tally.schema.labels == labels
    assert [record["label"] for record in found] == ([[1], [0]] if labels else [[0], [1]])


def photos_of(case, folder):
    paths = pa.array(map(os.fsencode, sorted(save_images(folder, "a.jpg", "b.jpg").glob("*.jpg"))))
    return rows_of(case, [0, 1], image=(IMAGE_FILE, paths), path=(TEXT, pa.array(["a", "b"])))


def test_new_boxes_and_masks_follow_the_resize_and_are_checked(function, tmp_path):
    settings = ImageSettings(Size(20, 20), "pad")
    _, found, tally = run(function, tmp_path, photos_of("boxes", tmp_path), settings=settings)
    assert tally.schema.labels == (None, "left")
    box = [found[0][f"image/object/bbox/{side}"][0] for side in ("xmin", "ymin", "xmax", "ymax")]
    assert box == pytest.approx([0, 0.1, 0.5, 0.85])
    assert (found[0]["image/object/class/label"], found[0]["image/format"]) == ([1], [b"jpeg"])

    _, [record], tally = run(function, tmp_path, photos_of("mask", tmp_path), settings=settings)
    assert np.asarray(Image.open(io.BytesIO(record["mask"][0])))[10].tolist() == [1] * 10 + [0] * 10
    assert tally.rejected == {"wrong_mask_size": 1}


def test_a_result_need_not_keep_its_image(function, tmp_path):
    _, found, _ = run(function, tmp_path, photos_of("mean", tmp_path), settings=ImageSettings())
    assert [sorted(record) for record in found] == [["mean", "path"]] * 2


def test_min_box_is_refused_where_the_function_gives_no_boxes(function, tmp_path):
    with pytest.raises(UsageError, match="--min-box comes after --map, which gives no boxes"):
        run(function, tmp_path, photos_of("mean", tmp_path), settings=ImageSettings(), min_box=8)


def test_small_boxes_and_renamed_classes_fare_as_they_do_without_a_function(tmp_path):
    source, out = save_images(tmp_path / "in", "a.png"), tmp_path / "out"
    rows = ["a.png,ant,0,0,3,3", "a.png,car,0,0,9,9", "a.png,van,0,0,20,20"]
    (source / "boxes.csv").write_text("\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))

    def classes(source, out, **options):
        shardmill.convert(source, out, map=lambda record: record, workers=1, **options)
        [record] = records(out)
        names, ids = (record[f"image/object/class/{key}"] for key in ("text", "label"))
        return dict(zip(names, ids, strict=True))

    assert classes(source, out, min_box=5) == {b"car": 2, b"van": 3}
    assert classes(source, out, min_box=5, rename_class="car=zip") == {b"zip": 2, b"van": 3}
    assert classes(out, tmp_path / "copy", min_box=10) == {b"van": 3}


def test_a_dry_run_says_that_it_calls_nothing(function, tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"case": "faults", "n": 6}))
    result = shardmill.convert(tmp_path / "rows.jsonl", tmp_path / "o", map=function, dry_run=True)
    assert (result.records, result.rejected) == (1, 0) and "doesn't call" in result.warnings[0]
    assert not (tmp_path / "o").exists()
