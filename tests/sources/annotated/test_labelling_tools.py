"""labelme's JSON and CVAT's XML."""

import base64
import io
import json
import re

import numpy as np
import pytest
from box_reading import read_boxes, write
from PIL import Image
from support import manifest, records, save_image, shard_bytes

import shardmill
from shardmill.errors import DataError, UsageError
from shardmill.imaging.masks.drawings import draw
from shardmill.imaging.settings import Size

SIZE = Size(40, 30)
Y, X = np.mgrid[:30, :40] + 0.5
BOX = '<box label="pen" xtl="8" ytl="6" xbr="24" ybr="18" occluded="0" z_order="0"/>'
PEN = [("pen", 8, 6, 24, 18)]
ELL = np.array([[1, 0, 0], [1, 1, 1]], bool)


def inside(left, top, right, bottom):
    return (left < X) & (right > X) & (top < Y) & (bottom > Y)


def shape(kind="rectangle", points=((24, 6), (8, 18)), label="pen", **rest):
    return {"label": label, "points": points, "shape_type": kind, "flags": {}, **rest}


def labelme(*shapes, path="a.jpg", **rest):
    content = {"version": "5.5.0", "shapes": shapes, "imagePath": path, "imageData": None}
    return json.dumps(content | {"imageHeight": 30, "imageWidth": 40} | rest, ensure_ascii=False)


def image(body=BOX, name="a.jpg", more=""):
    return f'<image id="0" name="{name}" width="40" height="30" {more}>{body}</image>'


def cvat(*images, labels=(), subset=""):
    names = "".join(f"<label><name>{name}</name></label>" for name in labels)
    meta = f"<meta><task><subset>{subset}</subset><labels>{names}</labels></task></meta>"
    return f"<annotations><version>1.1</version>{meta}{''.join(images)}</annotations>"


def in_labelme(*shapes, **rest):
    return {"a.jpg": None, "a.json": labelme(*shapes, **rest)}


def in_cvat(body):
    return {"a.jpg": None, "annotations.xml": cvat(image(body))}


def as_base64(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return base64.b64encode(file.getvalue()).decode()


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)))


def ell_at(left, top):
    return np.pad(ELL, ((top, 28 - top), (left, 37 - left)))


ALONG, ACROSS = (X - 20 + Y - 15) / 2**0.5, (Y - 15 - X + 20) / 2**0.5  # Turned 45° clockwise.
FIGURES = [
    (in_labelme(shape()), (8, 6, 24, 18), inside(8, 6, 24, 18)),
    (
        in_labelme(shape(points=[[8, 6], [24, 6], [24, 18], [8, 18]])),
        (8, 6, 24, 18),
        inside(8, 6, 24, 18),
    ),
    (in_labelme(shape(None, [[0, 0], [40, 0], [0, 20]])), (0, 0, 40, 20), X + 2 * Y < 40),
    (
        in_labelme(shape("circle", [[20, 15], [26, 23]])),
        (10, 5, 30, 25),
        np.hypot(X - 20, Y - 15) < 10,
    ),
    (
        in_labelme(shape("mask", [[4, 5], [6, 6]], mask=as_base64(ELL.astype(np.uint8)))),
        (4, 5, 7, 7),
        ell_at(4, 5),
    ),
    (
        in_labelme(shape(group_id=0), shape(points=[[30, 20], [35, 25]], group_id=0)),
        (8, 6, 35, 25),
        inside(8, 6, 24, 18) | inside(30, 20, 35, 25),
    ),
    (
        in_cvat('<box label="pen" xtl="10" ytl="12" xbr="30" ybr="18" rotation="45"/>'),
        (10.8076, 5.8076, 29.1924, 24.1924),
        (abs(ALONG) < 10) & (abs(ACROSS) < 3),
    ),
    (
        in_cvat('<ellipse label="pen" cx="20" cy="15" rx="14" ry="2" rotation="45"/>'),
        (10, 5, 30, 25),
        np.hypot(ALONG / 14, ACROSS / 2) < 1,
    ),
    (
        in_cvat('<mask label="pen" rle="0, 1, 2, 3" left="4" top="5" width="3" height="2"/>'),
        (4, 5, 7, 7),
        ell_at(4, 5),
    ),
    (
        in_cvat(
            '<box label="pen" xtl="0" ytl="0" xbr="40" ybr="22" group_id="1"/>'
            '<polygon label="pen" points="0,0;40,0;0,20" group_id="1"/>'
        ),
        (0, 0, 40, 22),
        X + 2 * Y < 40,
    ),
]


@pytest.mark.parametrize(("files", "box", "mask"), FIGURES)
def test_each_shape_gives_its_box_and_its_mask(tmp_path, files, box, mask):
    [found] = read_boxes(write(tmp_path, files), instance_masks=True).images["a.jpg"].boxes
    assert found.box == pytest.approx(box, abs=1e-4)
    assert (draw(found.outline, SIZE) != mask).sum() <= mask.sum() // 12


@pytest.mark.parametrize(
    ("files", "told"),
    [
        (in_labelme(shape(), shape("point", [[1, 1]])), "point shapes (1, as in a.json)"),
        (in_labelme(shape(flags={"worn": True, "new": False})), ": flags.worn (1, as in a.json)."),
        (in_labelme(shape(description="blue")), "description"),
        (in_labelme(shape(), flags={"night": True}), "flags.night"),
        (in_labelme(shape(), shape(label="__ignore__")), "shapes labelled __ignore__"),
        (in_labelme(shape(), path="b.jpg"), "its imagePath names b.jpg"),
        (in_labelme(shape()) | {"b.jpg": None}, "Skipped 1 image with no .json"),
        (in_cvat(BOX + '<tag label="day"/>'), "<tag> (1, as in annotations.xml)"),
        (in_cvat(BOX + '<polyline label="x" points="1,1;2,2"/>'), "<polyline>"),
        (in_cvat(BOX.replace('occluded="0"', 'occluded="1"')), "occluded"),
        (in_cvat(BOX[:-2] + '><attribute name="ink">red</attribute></box>'), "attributes.ink"),
        (in_cvat('<polygon label="pen" points="8,6;24,6;9,18"/>'), "around each: polygons"),
        (in_cvat(BOX) | {"b.jpg": None}, "Skipped 1 image that no .xml lists"),
    ],
)
def test_what_is_not_stored_is_told(tmp_path, files, told):
    found = read_boxes(write(tmp_path, files))
    assert found.boxes == {"a.jpg": PEN} and told in found.warnings


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (in_labelme(shape(points=[[1, "x"], [2, 2]])), "a.json, shape 1: its y has 'x'"),
        (in_labelme(shape("circle", [[1, 1]])), "wrong number of points"),
        (in_labelme(shape(label=None)), "no label"),
        ({"a.jpg": None, "a.json": labelme(shape())[:-9]}, "broken JSON"),
        ({"a.json": labelme(shape(), path="../a.jpg")}, "../a.jpg, isn't within SOURCE"),
        (in_cvat(BOX.replace('xtl="8"', "")), "annotations.xml, shape 1.*no xtl"),
        (in_cvat('<mask label="p" rle="1" left="0" top="0" width="3" height="2"/>'), "3×2"),
        ({"a.jpg": None, "annotations.xml": cvat(image(), image(name="b.jpg"))}, "no such image"),
        ({"a.jpg": None, "annotations.xml": cvat(image(), image())}, "more than once"),
    ],
)
def test_a_bad_annotation_rejects_its_image(tmp_path, files, cause):
    found = read_boxes(write(tmp_path, files), format="labelme" if "a.json" in files else "cvat")
    [message] = found.rejected.values()
    assert re.search(cause, message)


@pytest.mark.parametrize(
    ("text", "error", "told"),
    [
        (cvat('<track id="0" label="pen"/>'), UsageError, "CVAT for video"),
        ('<!DOCTYPE a [<!ENTITY e "x">]>' + cvat(image()), DataError, "never expanded"),
        (cvat(image())[:-5], DataError, "line 1.*broken XML"),
        (cvat(image(name="b.jpg")), UsageError, "Save images"),
    ],
)
def test_an_export_that_cannot_be_read_is_refused(tmp_path, text, error, told):
    with pytest.raises(error, match=f"annotations.xml.*{told}"):
        read_boxes(write(tmp_path, {"a.jpg": None, "annotations.xml": text}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_labelme_finds_its_images_and_class_list(tmp_path, encoding):
    files = dict.fromkeys(["train/pics/é.jpg", "val/b.jpg", "val/b.png"]) | {
        "train/json/1.json": labelme(shape(), path="..\\pics\\é.jpg").encode(encoding),
        "val/b.json": labelme(shape(), path="b.png"),
        "labels.txt": "__ignore__\r\n_background_\r\npen\r\ncup\r\n",
    }
    found = read_boxes(write(tmp_path, files))
    assert found.splits == {"train/pics/é.jpg": "train", "val/b.png": "val"}
    assert found.labels == (None, "pen", "cup")
    assert read_boxes(tmp_path, classes=tmp_path / "labels.txt").labels == found.labels
    less = read_boxes(tmp_path, exclude=["pics"])
    assert (list(less.images), less.rejected) == (["val/b.png"], {})


def test_cvat_subsets_are_splits(tmp_path):
    subsets = {"Train": "train", "Validation": "validation", "batch2": "train"}
    text = cvat(*(image(more=f'subset="{name}"') for name in subsets), labels=["pen", "cup"])
    files = {f"images/{name}/a.jpg": None for name in subsets} | {"annotations.xml": text}
    found = read_boxes(write(tmp_path / "project", files))
    assert found.splits == {f"images/{name}/a.jpg": split for name, split in subsets.items()}
    assert found.labels == (None, "pen", "cup") and "in train: batch2" in found.warnings
    text = cvat(image(name="frame_000000"), subset="Test")
    task = write(tmp_path / "task", {"images/frame_000000.PNG": None, "annotations.xml": text})
    found = read_boxes(task)
    assert (found.splits, found.warnings) == ({"images/frame_000000.PNG": "test"}, "")


def test_a_cvat_export_without_images_takes_them_from_image_root(tmp_path):
    text = cvat(image(), image(name="b.jpg"), labels=["cup", "pen"], subset="Test")
    export = write(tmp_path / "export", {"annotations.xml": text})
    with pytest.raises(UsageError, match="--image-root"):
        read_boxes(export)
    found = read_boxes(export, image_root=write(tmp_path / "photos", {"a.jpg": None}))
    assert (found.splits, found.labels) == ({"a.jpg": "test"}, (None, "cup", "pen"))
    assert len(found.rejected) == 1


def test_an_embedded_image_is_stored_as_its_file_would_be(tmp_path):
    source, out = tmp_path / "source", tmp_path / "out"
    exif = Image.Exif()
    exif[274] = 6
    data = save_image(source / "a.jpg", size=(30, 40), exif=exif).read_bytes()
    text = labelme(shape(), imageData=base64.b64encode(data).decode())
    write(source, {"a.json": text, "b.jpg": None, "b.json": labelme(path="b.jpg")})
    options = {"instance_masks": True, "resize": 40, "fit": "pad"}
    shardmill.convert(source, out, **options)
    [record] = [each for each in records(out) if each["image/filename"] == [b"a.jpg"]]
    assert record["image/object/bbox/ymin"] == pytest.approx([11 / 40])
    expected = np.pad(inside(8, 6, 24, 18), ((5, 5), (0, 0)))
    assert (pixels(record["image/object/mask"][0]) == expected).all()
    before = shard_bytes(out)
    (source / "a.jpg").unlink()
    shardmill.convert(source, out, **options)
    assert shard_bytes(out) == before


def test_class_masks_from_both_tools_with_a_class_dropped(tmp_path):
    def box(label, right, z):
        return f'<box label="{label}" xtl="0" ytl="0" xbr="{right}" ybr="30" z_order="{z}"/>'

    text = cvat(image(box("pen", 10, 1) + box("cup", 20, 0) + box("mat", 30, -1)), labels=["pen"])
    first = write(tmp_path / "cvat", {"images/a.jpg": None, "annotations.xml": text})
    rights = {"cup": 30, "__ignore__": 20, "_background_": 10}
    shapes = (shape(points=[[0, 0], [right, 30]], label=name) for name, right in rights.items())
    text = labelme(*shapes, imageData=as_base64(np.zeros((30, 40, 3), np.uint8)))
    second, out = write(tmp_path / "labelme", {"a.json": text}), tmp_path / "out"
    options = {"layout": "deeplab", "keep_classes": ["pen", "cup"], "where": "path <> 'x'"}
    for _ in range(2):
        shardmill.convert(first, out, add=[second], **options)
        assert manifest(out)["labels"] == ["background", "pen", "cup"]
        masks = (pixels(each["image/segmentation/class/encoded"][0]) for each in records(out))
        assert sorted(mask[0, 5::10].tolist() for mask in masks) == [[0, 255, 2, 0], [1, 2, 0, 0]]
        save_image(second / "a.jpg", seed=1)
