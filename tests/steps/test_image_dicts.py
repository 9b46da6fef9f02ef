"""What a user's code sees of an image, and that giving it back changes nothing."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageOps

from shardmill.config.call import convert_call
from shardmill.elements.plain import plain_values
from shardmill.errors import DataError
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.records.batch import Batch, origins
from shardmill.records.schema import INT, TEXT, Schema
from shardmill.sources.base import Survey
from shardmill.sources.opening import open_source
from shardmill.steps.base import apply_steps, image_steps, steps_for
from shardmill.steps.image_dicts import open_images, split_record, to_batches, to_dicts
from shardmill.steps.layouts import build_in_layout
from shardmill.storage.tree import Folder

WIDTH, HEIGHT = 41, 27  # Upright. 7 / 41 * 41 is over 7, and a square crop starts at 7.
PER_BOX = "boxes", "box_class_name", "area", "is_crowd"
LAYOUTS = {"classes": "default", "coco": "object-detection", "masks": "deeplab"}


def write_source(root, kind):
    random, images, boxes = np.random.default_rng(0), [], []
    for orientation in range(1, 9):
        name, exif = f"{orientation}.jpg", Image.Exif()
        folder = root / "images" / ("ab"[orientation % 2] if kind == "classes" else "")
        folder.mkdir(parents=True, exist_ok=True)
        exif[0x0112], shape = orientation, (WIDTH, HEIGHT) if orientation >= 5 else (HEIGHT, WIDTH)
        Image.fromarray(random.integers(0, 256, (*shape, 3), np.uint8)).save(
            folder / name, exif=exif
        )
        (root / "masks").mkdir(exist_ok=True)
        ids = random.integers(0, 4, (HEIGHT, WIDTH), np.uint8)
        Image.fromarray(ids).save(root / "masks" / f"{orientation}.png")
        images.append({"id": orientation, "file_name": name, "width": WIDTH, "height": HEIGHT})
        for x in range(0, WIDTH, 7) if orientation != 2 else ():
            box = {
                "bbox": [x, 3, 11, 20],
                "segmentation": [[x, 3, x + 11, 3, x, 23]],
                "area": 110.1,
            }
            boxes.append(
                {"id": len(boxes), "image_id": orientation, "category_id": 1 + x % 2, **box}
            )
    if kind == "coco":
        categories = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
        coco = {"images": images, "annotations": boxes, "categories": categories}
        (root / "images" / "instances.json").write_text(json.dumps(coco))
    return {"coco": {"instance_masks": True}, "masks": {"masks": str(root / "masks")}}.get(kind, {})


def read(root, kind, **options):
    call = convert_call(root / "images", root / "out", None, write_source(root, kind) | options)
    source = open_source(call.source, call.output, call.options, ())
    units = [u for key in source.tree.roots for u in source.cut(source.tree.walk(Folder(key)))]
    survey = Survey()
    for unit in units:
        survey.merge(source.survey(unit))
    plan = source.plan(survey)
    return [b for unit in units for b in source.read(unit, plan)], call.options, plan.schema.labels


def through(steps, batches):
    return [result for batch in batches for result in apply_steps(batch, steps)]


def dicts_of(batches):
    return [
        r
        for batch in batches
        for opened in open_images(batch)
        for r in to_dicts(opened, plain_values)
    ]


def batches_of(records, labels=()):
    images, others = zip(*map(split_record, records), strict=True)
    columns = {
        name: (TEXT, pa.array([other[name] for other in others]))
        for name in others[0].keys() & {"class_name", "source_id"}
    }
    if "class_name" in columns:
        columns["label"] = INT, pa.array([labels.index(other["class_name"]) for other in others])
    batch = Batch(origins(len(images)), {}, Schema()).with_fields(columns)
    for boxes in (image.boxes for image in images if image.boxes and labels):
        ids = map(labels.index, boxes["box_class_name"].to_pylist())
        boxes["box_label"] = pa.array(ids, pa.int64())
    return list(to_batches(images, batch))


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.parametrize(
    "options",
    [{"resize": 20, "fit": "crop"}, {"resize": 64, "fit": "pad"}, {"image_encoding": "original"}],
    ids=str,
)
def test_a_round_trip_stores_the_same_examples(tmp_path, kind, options):
    batches, options, labels = read(tmp_path, kind, **options)
    steps = steps_for(options, LAYOUTS[kind])
    as_they_are = image_steps(ImageSettings(encoding="original"), steps[0].wanted)

    def examples(batches):
        built = (build_in_layout(batch, LAYOUTS[kind], None) for batch in batches)
        return sorted(example for batch in built for example in batch.examples.to_pylist())

    direct = through(steps, batches)
    assert len(examples(direct)) == 8
    assert examples(through(steps, batches_of(dicts_of(batches), labels))) == examples(direct)
    assert examples(through(as_they_are, batches_of(dicts_of(direct), labels))) == examples(direct)


def test_a_dict_has_the_files_bytes_and_its_boxes_on_the_upright_image(tmp_path):
    batches, _, _ = read(tmp_path, "coco")
    (tmp_path / "images" / "1.jpg").unlink()
    opened = [piece for batch in batches for piece in open_images(batch)]
    assert [(r.source, r.reason) for b in opened for r in b.rejections] == [("1.jpg", "missing")]
    records = {
        record["path"]: record for batch in opened for record in to_dicts(batch, plain_values)
    }
    turned, empty = records["6.jpg"], records["2.jpg"]
    assert turned.keys() == {"path", "split", "image", "source_id", *PER_BOX, "instance_masks"}
    assert turned["image"] == (tmp_path / "images" / "6.jpg").read_bytes()
    assert turned["boxes"][1] == pytest.approx([7 / WIDTH, 3 / HEIGHT, 18 / WIDTH, 23 / HEIGHT])
    assert (turned["box_class_name"][:2], turned["area"][0]) == (["a", "b"], pytest.approx(110.1))
    assert turned["instance_masks"].shape == (6, HEIGHT, WIDTH)
    assert turned["instance_masks"][1, 5, 8] and not turned["instance_masks"][1, 21, 16]
    assert (empty["boxes"].shape, empty["instance_masks"].shape) == ((0, 4), (0, HEIGHT, WIDTH))


PIXELS = np.zeros((20, 40, 3), np.uint8)
PIXELS[:, 20:] = 255
GOOD = {
    "image": PIXELS,
    "boxes": [[0, 0, 0.1, 1], [0.5, 0, 1, 1]],
    "box_class_name": ["lost", "white"],
    "box_score": np.array([0.25, 0.5]),
    "mask": PIXELS[..., 0] > 0,
}


def test_arrays_and_pil_images_are_resized_with_their_boxes_and_masks():
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(file, "PNG", exif=exif)
    assert np.array_equal(ImageOps.exif_transpose(Image.open(file)), PIXELS)
    records = [GOOD | {"image": image} for image in (PIXELS, Image.open(file), file.getvalue())]
    steps = image_steps(ImageSettings(Size(10, 10), "crop", "raw"))
    (batch,) = through(steps, batches_of(records))
    assert [box.reason for box in batch.dropped_boxes()] == ["cropped"] * 3
    found = list(to_dicts(batch, plain_values))
    assert len(found) == 3
    for record in found:
        assert record["boxes"].tolist() == [[0.5, 0, 1, 1]]
        assert (record["box_class_name"], record["box_score"]) == (["white"], [0.5])
        assert np.array_equal(record["mask"], record["image"][..., 0] > 127)
        assert record["mask"].sum() == 50


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("image", None),
        ("image", PIXELS / 255),
        ("image", PIXELS.transpose(2, 0, 1)),
        ("boxes", [0, 0, 1, 1]),
        ("boxes", [[0, 0, 1, 1], [0, 0, 1]]),
        ("boxes", [[0, 0, 4, 20], [20, 0, 40, 20]]),
        ("box_class_name", ["one"]),
        ("box_class_name", [1, 2]),
        ("box_class_name", None),
        ("box_score", [1, None]),
        ("is_crowd", [0.5, 1]),
        ("mask", PIXELS),
        ("mask", np.full((20, 40), 300)),
        ("instance_masks", [PIXELS[..., 0]]),
        ("split", 3),
    ],
)
def test_a_wrong_value_is_refused_by_its_key(key, value):
    with pytest.raises(DataError, match=f"^'{key}'"):
        split_record(GOOD | {key: value})


@pytest.mark.parametrize(("key", "shape"), [("mask", (5, 6)), ("instance_masks", (2, 5, 6))])
def test_a_mask_of_another_size_rejects_its_record(key, shape):
    records = [GOOD | {key: np.zeros(shape, np.uint8), "path": "bad"}, GOOD | {"path": "good"}]
    batches = through(image_steps(ImageSettings()), batches_of(records))
    (rejection,) = (rejection for batch in batches for rejection in batch.rejections)
    assert (rejection.source, sum(map(len, batches))) == ("bad", 1)
    assert f"'{key}'" in rejection.message and "6×5, but the image is 40×20" in rejection.message
