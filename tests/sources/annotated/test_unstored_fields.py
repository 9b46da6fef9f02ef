import json
import math

import pytest
from box_reading import read_boxes, write

UPRIGHT, TURNED = ("pen", 12, 20, 52, 28), ("pen", 28, 4, 36, 44)
BNDBOX = "<bndbox><xmin>12</xmin><ymin>20</ymin><xmax>52</xmax><ymax>28</ymax></bndbox>"
HEADER, ROW = "filename,class,xmin,ymin,xmax,ymax", "a.jpg,pen,12,20,52,28"


def coco(image=None, top=None, **fields):
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [12, 20, 40, 8]} | fields
    images = [{"id": 1, "file_name": "a.jpg"} | (image or {})]
    document = {"images": images, "annotations": [box], "categories": [{"id": 1, "name": "pen"}]}
    return {"x.json": json.dumps(document | (top or {}))}


def voc(inside, head=""):
    return {"a.xml": f"<annotation>{head}<object><name>pen</name>{inside}</object></annotation>"}


def cvat(**values):
    each = (f"<attribute><name>{n}</name><value>{v}</value></attribute>" for n, v in values.items())
    return voc(f"{BNDBOX}<occluded>0</occluded><attributes>{''.join(each)}</attributes>")


def rolabelimg(angle):
    sizes = "<cx>32</cx><cy>24</cy><w>40</w><h>8</h>"
    return voc(f"<type>robndbox</type><robndbox>{sizes}<angle>{angle}</angle></robndbox>")


def read(folder, files, **options):
    return read_boxes(write(folder, files | {"a.jpg": None}), **options)


@pytest.mark.parametrize(
    "turned",
    [
        lambda degrees: coco(attributes={"occluded": False, "rotation": degrees}),
        lambda degrees: cvat(rotation=degrees),
        lambda degrees: rolabelimg(math.radians(degrees)),
    ],
)
def test_a_turned_box_gives_the_box_around_its_corners(tmp_path, turned):
    found = read(tmp_path, turned(0.0))
    assert (found.boxes["a.jpg"], found.warnings) == ([UPRIGHT], "")
    found = read(tmp_path, turned(90.0))
    assert found.boxes["a.jpg"] == [TURNED] and "rotated boxes (1, " in found.warnings
    corners = [complex(x, y) * complex(0.75**0.5, -0.5) for x in (-20, 20) for y in (-4, 4)]
    xs, ys = [32 + c.real for c in corners], [24 + c.imag for c in corners]
    (box,) = read(tmp_path, turned(330.0)).boxes["a.jpg"]
    assert box[1:] == pytest.approx((min(xs), min(ys), max(xs), max(ys)))


@pytest.mark.parametrize(
    ("files", "named"),
    [
        (coco(face_kpts=[1, 2, 2]), "face_kpts (1, as in x.json)"),
        (coco(attributes={"brand": "Bic"}), "attributes.brand"),
        (coco(rotation=30), "rotation"),
        (coco(segmentation=[[1, 2, 3, 4, 5, 6]], attributes={"rotation": 9}), "attributes.rot"),
        (coco(image={"caption": "A pen"}), "caption"),
        (coco(top={"relations": [{"a": 1}, {"a": 2}]}), "relations (2"),
        (cvat(brand="Bic"), "attributes.brand (1, as in a.xml)"),
        (voc(BNDBOX + "<polygon><x1>1</x1><y1>1</y1></polygon>"), "polygon"),
        (voc(BNDBOX + "<robndbox><cx>1</cx></robndbox>"), "robndbox"),
        (voc(BNDBOX.replace("<bndbox>", '<bndbox angle="30">')), "bndbox.angle"),
        (voc(BNDBOX, "<weather>rain</weather>"), "weather"),
        ({"t.csv": f"{HEADER},Angle\n{ROW},30"}, "Angle (1, as in t.csv)"),
    ],
)
def test_other_fields_are_named(tmp_path, files, named):
    found = read(tmp_path, files)
    assert found.boxes["a.jpg"] == [UPRIGHT] and f"aren't stored: {named}" in found.warnings


@pytest.mark.parametrize(
    "files",
    [
        coco({"license": 1, "extra": {"name": "a"}}, {"licenses": [{"name": "CC"}]}, ignore=0),
        coco(keypoints=[0, 0, 0], segmentation=[[12, 20, 52, 20, 52, 28]]),
        voc(BNDBOX, "<folder>x</folder><source><database>y</database></source>"),
        {"t.csv": f",{HEADER},angle,image_id\n7,{ROW},0.0,a"},
    ],
)
def test_bookkeeping_and_unset_fields_are_quiet(tmp_path, files):
    assert read(tmp_path, files).warnings == ""


def test_outlines_alone_give_their_boxes(tmp_path):
    points = "<x1>12</x1><y1>20</y1><x2>52</x2><y2>21</y2><x3>30</x3><y3>28</y3>"
    found = read(tmp_path / "voc", voc(f"<polygon>{points}</polygon>"))
    assert found.boxes["a.jpg"] == [UPRIGHT] and "polygons (1" in found.warnings
    files = coco(bbox=[], segmentation=[[12, 20, 52, 21, 30, 28]])
    assert "--instance-masks" in read(tmp_path / "coco", files).warnings
    assert read(tmp_path / "coco", files, instance_masks=True).warnings == ""


@pytest.mark.parametrize(
    "files", [coco(attributes={"rotation": "left"}), cvat(rotation="left"), rolabelimg(45)]
)
def test_a_rotation_that_makes_no_sense_rejects_its_image(tmp_path, files):
    assert list(read(tmp_path, files).rejected) == ["a.jpg"]
