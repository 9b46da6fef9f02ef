"""A dot is painted under each keypoint, so the stored pixels say where it must be."""

import io
import json

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageDraw
from support import records

import shardmill
from shardmill.errors import DataError
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.records.batch import Batch, origins
from shardmill.records.schema import FLOAT, IMAGE_DATA, INT, Feature, Schema
from shardmill.steps import image_dicts
from shardmill.steps.base import apply_steps, image_steps

POINT = "image/object/keypoint/"
COLORS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
DOTS = [(50, 14), (72, 44), (10, 30)]  # In 120×60. A square crop loses the last.
SHARES = [(x / 120, y / 60, 2) for x, y in DOTS]
TURN = Image.Transpose
UNDO = {
    2: TURN.FLIP_LEFT_RIGHT,
    3: TURN.ROTATE_180,
    4: TURN.FLIP_TOP_BOTTOM,
    5: TURN.TRANSPOSE,
    6: TURN.ROTATE_90,
    7: TURN.TRANSVERSE,
    8: TURN.ROTATE_270,
}
FITS = ("crop", "pad", "stretch", "within", "shorter-side")
SETTINGS = [ImageSettings(size=Size(48, 48), fit=fit) for fit in FITS]
SETTINGS += [ImageSettings(), ImageSettings(encoding="original")]


def painted(orientation=1):
    image, exif = Image.new("RGB", (120, 60)), Image.Exif()
    for (x, y), color in zip(DOTS, COLORS, strict=True):
        ImageDraw.Draw(image).rectangle((x - 5, y - 5, x + 4, y + 4), color)
    exif[0x0112] = orientation
    image = image.transpose(UNDO[orientation]) if orientation > 1 else image
    image.save(file := io.BytesIO(), "PNG", exif=exif)
    return file.getvalue()


def dots_in(data):
    """The middle of each colour in the pixels as they are stored, or None."""
    pixels = np.asarray(Image.open(io.BytesIO(data)).convert("RGB")).astype(int)
    found = []
    for color in COLORS:
        ys, xs = np.nonzero(np.abs(pixels - color).max(axis=2) < 128)
        size = np.array(pixels.shape[1::-1])
        found.append((np.array([xs.mean(), ys.mean()]) + 0.5) / size if len(xs) else None)
    return found


def assert_on_dots(data, xs, ys, marks):
    for dot, *point, mark in zip(dots_in(data), xs, ys, marks, strict=True):
        assert bool(mark) == (dot is not None)
        assert point == pytest.approx(dot if mark else (0, 0), abs=0.025)


def as_batch(**more):
    record = {"image": painted(), "boxes": [[0, 0, 1, 1]], "box_class_name": ["a"], **more}
    return next(image_dicts.to_batches([image_dicts.split_record(record)[0]]))


def stepped(batch, settings):
    (batch,) = apply_steps(batch, image_steps(settings, (), 0))
    return batch, {name: column[0].as_py() for name, column in batch.fields.items()}


@pytest.mark.parametrize("orientation", range(1, 9))
def test_points_stay_on_their_dots(orientation):
    for settings in SETTINGS:
        batch, got = stepped(as_batch(image=painted(orientation), box_keypoints=[SHARES]), settings)
        assert_on_dots(got["image"], *(got[f"keypoint_{n}"] for n in ("x", "y", "visibility")))
        assert got["keypoint_count"] == [2 if settings is SETTINGS[0] else 3]
    (record,) = image_dicts.to_dicts(batch, lambda _, column: column.to_pylist())
    assert record["box_keypoints"] == pytest.approx(np.array([SHARES]))  # Upright, as its image.


@pytest.mark.parametrize("orientation", range(1, 9))
def test_stored_points_follow_from_the_unturned_pixels(orientation):
    image = painted(orientation)
    xs, ys = np.transpose(dots_in(image)).tolist()
    lists = {"x": (FLOAT, xs), "y": (FLOAT, ys), "visibility": (INT, [2, 1, 2]), "num": (INT, [3])}
    fields = {
        POINT + name: (Feature(feature.type, is_list=True), pa.array([values]))
        for name, (feature, values) in lists.items()
    }
    fields["image"] = IMAGE_DATA, pa.array([image], pa.large_binary())
    for settings in SETTINGS:
        batch, got = stepped(
            Batch(origins(1, source=[b"a"]), {}, Schema()).with_fields(fields), settings
        )
        assert_on_dots(got["image"], *(got[POINT + name] for name in ("x", "y", "visibility")))
        assert got[POINT + "num"] == [2 if settings is SETTINGS[0] else 3]
        assert not any(kind == "warning" for kind, _ in batch.notes)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"box_keypoints": [SHARES] * 2}, "must be 1×K×3.*Keep the same rows"),
        ({"box_keypoints": [[(0.5, 0.5)]]}, "must be 1×K×3"),
        ({"box_keypoints": [[(50, 14, 2)]]}, "Divide pixels"),
        ({"box_keypoints": [[(0.5, 0.5, 0.9)]]}, "visibility"),
        ({"box_keypoints": [SHARES], "box_keypoint_name": [["a"]]}, "box_keypoint_name"),
    ],
)
def test_a_records_wrong_points_are_named(more, message):
    with pytest.raises(DataError, match=message):
        as_batch(**more)


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    """COCO and YOLO together, through --map."""
    root = tmp_path_factory.mktemp("poses")
    whole, dots = [0, 0, 120, 60], [n for dot in DOTS for n in (*dot, 2)]
    objects = [
        (1, 2, [5, 5, 0, 9], [5, 5, 2]),  # An empty box.
        (1, 3, whole, None),
        (1, 1, [50, 20, 4, 4], [51, 21, 2, 52, 22, 2, 53, 23, 2]),
        (1, 1, whole, dots),
        (1, 2, whole, [60, 15, 1]),
        (2, 1, whole, dots[:6]),
        (3, 2, whole, [60, 15, 3]),
    ]
    keys = ("image_id", "category_id", "bbox", "keypoints")
    document = {
        "images": [{"id": n, "file_name": f"{n}.png"} for n in (1, 2, 3, 4)],
        "annotations": [dict(zip(keys, each, strict=True)) for each in objects],
        "categories": [
            {"id": 1, "name": "dots", "keypoints": ["red", "green", "blue"]},
            {"id": 2, "name": "pin", "keypoints": ["tip"]},
            {"id": 3, "name": "sky"},
        ],
    }
    files = {f"coco/{n}.png": painted(6) for n in (1, 2, 3, 4)} | {
        "coco/train.json": json.dumps(document).encode(),
        "yolo/images/5.png": painted(),
        "yolo/labels/5.txt": b"0 .5 .5 1 1 .25 .75 0 0\n",
        "yolo/data.yaml": b"names: [pin]\nkpt_shape: [2, 2]\nkpt_names: {0: [tip, head]}",
    }
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    options = {"add": [root / "yolo"], "map": "builtins:dict", "image_encoding": "png"}
    shardmill.convert(root / "coco", root / "out", **options)
    return root / "out"


def points_by_image(folder):
    return {
        record["image/filename"][0].decode()[-5:]: {
            name.removeprefix(POINT): values for name, values in record.items()
        }
        for record in records(folder)
    }


def test_every_box_gets_equally_many_points(converted):
    found = points_by_image(converted)
    coco, yolo = found["1.png"], found["5.png"]
    assert coco["visibility"] == [0, 0, 0, 2, 2, 2, 2, 2, 2, 1, 0, 0]
    assert coco["text"] == [b""] * 3 + [b"red", b"green", b"blue"] * 2 + [b"tip", b"", b""]
    assert coco["num"] == [0, 3, 3, 1] and (coco["x"][9], coco["y"][9]) == (0.5, 0.25)
    assert_on_dots(coco["image/encoded"][0], *(coco[n][6:9] for n in ("x", "y", "visibility")))
    assert [yolo[n] for n in ("x", "y", "visibility")] == [[0.25, 0, 0], [0.75, 0, 0], [2, 0, 0]]
    assert yolo["text"] == [b"tip", b"head", b""] and not found["4.png"].get("x")
    assert found["2.png"]["num"] == found["3.png"]["num"] == [0]  # Their points are unusable.


def test_a_box_that_is_cropped_from_stored_lists_takes_its_points():
    sides = {"xmin": [0.0, 0.0], "ymin": [0.0, 0.0], "xmax": [0.1, 1.0], "ymax": [1.0, 1.0]}
    lists = {f"image/object/bbox/{side}": values for side, values in sides.items()}
    lists |= {POINT + axis: [0.5] * 3 + [p[n] for p in SHARES] for n, axis in enumerate("xy")}
    fields = {name: (Feature("float", is_list=True), pa.array([v])) for name, v in lists.items()}
    fields["image"] = IMAGE_DATA, pa.array([painted()], pa.large_binary())
    _, got = stepped(
        Batch(origins(1, source=[b"a"]), {}, Schema()).with_fields(fields), SETTINGS[0]
    )
    assert got[POINT + "x"] == pytest.approx([1 / 3, 0.7, np.nan], nan_ok=True)


def test_dropped_boxes_of_shards_take_their_points(converted, tmp_path):
    shardmill.convert(converted, tmp_path / "out", min_box=8, keep_classes=["dots"])
    found = points_by_image(tmp_path / "out")
    coco = found["1.png"]
    assert_on_dots(coco["image/encoded"][0], coco["x"], coco["y"], coco["visibility"])
    assert (coco["num"], coco["text"]) == ([3], [b"red", b"green", b"blue"])
    assert not found["5.png"].get("x")
