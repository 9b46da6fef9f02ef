"""Each refusal or warning, and then the same source with its advice followed."""

import json
import re
import shlex

import pytest
from box_reading import read_boxes, write
from PIL import Image

from shardmill.errors import UsageError
from shardmill.sources.labels import Numbering

LINE = "0 0.5 0.5 0.5 0.2"
XML = (
    "<annotation><object><name>pen</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax>"
    "<ymax>8</ymax></bndbox></object></annotation>"
)


def coco(name="a.jpg", id_=1):
    box = {"image_id": 1, "category_id": id_, "bbox": [1, 2, 8, 6]}
    images, categories = [{"id": 1, "file_name": name}], [{"id": id_, "name": "pen"}]
    return json.dumps({"images": images, "annotations": [box], "categories": categories})


def table(name="a.jpg"):
    return f"filename,class,xmin,ymin,xmax,ymax\n{name},pen,1,2,9,8"


FORMATS = {
    "yolo": {"a.jpg": None, "a.txt": LINE, "classes.txt": "pen"},
    "voc": {"a.jpg": None, "a.xml": XML},
    "coco": {"a.jpg": None, "x.json": coco()},
    "box-csv": {"a.jpg": None, "t.csv": table()},
}


def within(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def refusal(source, **options):
    with pytest.raises(UsageError) as caught:
        read_boxes(source, **options)
    return str(caught.value)


def value_of(flag, message):
    word = re.search(rf"""{flag} ((?:'[^']*'|"[^"]*"|[^\s'"])+)""", message)[1]
    return shlex.split(word.rstrip(".,"))[0]


def classes(found):
    return [box[0] for boxes in found.boxes.values() for box in boxes]


@pytest.mark.parametrize("own", FORMATS)
@pytest.mark.parametrize("added", FORMATS)
def test_from_keeps_its_boxes_or_is_refused(tmp_path, own, added):
    source, place = write(tmp_path / "a", FORMATS[own]), write(tmp_path / "b", FORMATS[added])
    options = {"from_": {"test": str(place)}}
    if own == added:
        found = read_boxes(source, **options)
        assert classes(found) == ["pen", "pen"] and set(found.splits.values()) == {"train", "test"}
    else:
        assert f"is {added}, but SOURCE is {own}" in refusal(source, **options)
        assert classes(read_boxes(place)) == ["pen"]


def test_from_with_other_classes_or_nothing_to_read(tmp_path):
    yolo, voc = write(tmp_path / "a", FORMATS["yolo"]), write(tmp_path / "v", FORMATS["voc"])
    place = write(tmp_path / "b", FORMATS["yolo"] | {"classes.txt": "cup\npen"})
    assert "different classes" in refusal(yolo, from_={"test": str(place)})
    bare = write(tmp_path / "c", {"train/a.jpg": None}) / "train"
    assert "gives no image" in refusal(voc, from_={"test": str(bare)})
    assert "is voc, but SOURCE is images" in refusal(bare, from_={"test": str(voc)})


def test_from_that_leaves_its_labels_out(tmp_path):
    source = write(tmp_path / "a", FORMATS["yolo"])
    place = write(tmp_path / "new set", {"images/b.jpg": None, "labels/b.txt": LINE})
    message = refusal(source, from_={"test": str(place / "images")})
    split, _, better = value_of("Pass --from", message).partition("=")
    assert classes(read_boxes(source, from_={split: better})) == ["pen", "pen"]


@pytest.mark.parametrize(
    "files",
    [
        within("train", FORMATS["voc"]) | within("Tom's [old]", FORMATS["voc"]),
        within("train", FORMATS["voc"]) | FORMATS["voc"],
        within("train", FORMATS["yolo"]) | {"images/b.jpg": None, "labels/b.txt": LINE},
        {"images/train/a.jpg": None, "labels/train/a.txt": LINE, "classes.txt": "pen"}
        | {"images/b.jpg": None, "labels/b.txt": LINE},
        {"a.jpg": None, "train.json": coco(), "Tom's [old].json": coco()},
        {"a.jpg": None, "train.csv": table(), "Tom's [old].csv": table()},
    ],
)
def test_what_belongs_to_no_split_can_be_excluded(tmp_path, files):
    pattern = value_of("--exclude", refusal(write(tmp_path, files)))
    found = read_boxes(tmp_path, exclude=[pattern])
    assert (classes(found), found.rejected) == (["pen"], {})


def test_many_images_of_no_split_are_left_out_at_once(tmp_path):
    loose = FORMATS["voc"] | {"b.jpg": None, "b.xml": XML}
    pattern = value_of("--include", refusal(write(tmp_path, within("train", loose) | loose)))
    found = read_boxes(tmp_path, include=[pattern])
    assert (list(found.images), found.rejected) == (["train/a.jpg", "train/b.jpg"], {})


def test_masks_of_no_split_can_be_excluded(tmp_path):
    names = ("train/a.png", "old/b.png")
    write(tmp_path, {f"images/{name}": None for name in names})
    for name in names:
        (tmp_path / "masks" / name).parent.mkdir(parents=True)
        Image.new("L", (40, 30)).save(tmp_path / "masks" / name)
    masks = str(tmp_path / "masks")
    pattern = value_of("--exclude", refusal(tmp_path / "images", masks=masks))
    found = read_boxes(tmp_path / "images", masks=masks, exclude=[pattern])
    assert (list(found.images), found.rejected) == (["train/a.png"], {})


@pytest.mark.parametrize("image_root", [None, "images"])
@pytest.mark.parametrize(("name", "content"), [("result.json", coco), ("t.csv", table)])
def test_a_path_with_a_folder_that_is_gone(tmp_path, name, content, image_root):
    write(tmp_path, {"images/a.jpg": None, name: content("images\\1/a.jpg")})
    found = read_boxes(tmp_path, image_root=image_root and str(tmp_path / image_root))
    assert classes(found) == ["pen"] and "by the end of its path" in found.warnings


def test_a_huge_category_id(tmp_path):
    source = write(tmp_path / "a", {"a.jpg": None, "x.json": coco(id_=9_999_999)})
    found = read_boxes(source)
    assert found.labels == (None, "pen") and "x.json: the category id 9999999" in found.warnings
    found = read_boxes(source, classes=str(write(tmp_path, {"c.csv": "3,pen"}) / "c.csv"))
    assert (found.labels, found.warnings) == ((None, None, None, "pen"), "")


def test_a_rerun_says_that_a_header_is_no_longer_a_class(tmp_path):
    names = str(write(tmp_path, {"c.csv": "id,name\n1,pen"}) / "c.csv")
    numbering = Numbering.open(names, (None, "id,name", "1,pen"), first=1)
    assert "had 'id,name' as id 1" in numbering.renamed_warning()[0]
    assert not Numbering.open(names, (None, "pen"), first=1).renamed_warning()


def test_yolo_lines_that_pass_for_polygons(tmp_path):
    def read(line, more=None):
        return read_boxes(write(tmp_path, FORMATS["yolo"] | {"a.txt": line} | (more or {})))

    box = [("pen", 0.25, 0.4, 0.75, 0.6)]
    for tail in ("0.91 1", "0.88 2", "0.9"):
        assert "keep the first 5 numbers" in read(f"{LINE} {tail}").rejected["a.jpg"]
    assert read(LINE).boxes["a.jpg"] == box
    for tail in ("0.91 1", "0.1 0.1 1 0.9 1 1"):
        assert "repeat its first point" in read(f"{LINE} {tail}").rejected["a.jpg"]
        assert read(f"{LINE} {tail} 0.5 0.5").boxes["a.jpg"][0][4] == 1
    pose = f"{LINE} 0.1 0.1 2 0 0 0"
    setting = re.search("`(.*)`", read(pose).rejected["a.jpg"])[1]
    assert read(pose, {"data.yaml": setting}).boxes["a.jpg"] == box


def test_rivals_can_be_excluded(tmp_path):
    write(tmp_path / "voc", FORMATS["voc"] | {"a.jpg.xml": XML})
    assert "--exclude all but one" in read_boxes(tmp_path / "voc").rejected["a.jpg"]
    assert classes(read_boxes(tmp_path / "voc", exclude=["a.xml"])) == ["pen"]
    write(tmp_path / "yolo", FORMATS["yolo"] | {"old.names": "cup"})
    assert "--exclude" in refusal(tmp_path / "yolo")
    assert classes(read_boxes(tmp_path / "yolo", exclude=["old.names"])) == ["pen"]
    write(tmp_path / "csv", FORMATS["box-csv"] | {"u.csv": table()})
    assert "--exclude" in refusal(tmp_path / "csv")
    assert classes(read_boxes(tmp_path / "csv", exclude=["u.csv"])) == ["pen"]


@pytest.mark.parametrize(
    "files",
    [
        {"set/data.yaml": "train: ../other\nnames: [pen]", "set/a.jpg": None, "set/a.txt": LINE}
        | {"other/a.jpg": None, "other/a.txt": LINE},
        within("set", FORMATS["yolo"] | {"a.yaml": "names: [pen]\nnc: 1"})
        | {"set/b.yaml": "names: [cup]\nnc: 1"},
    ],
)
def test_a_config_can_be_passed_as_source(tmp_path, files):
    message = refusal(write(tmp_path, files) / "set")
    assert "as SOURCE" in message
    assert classes(read_boxes(re.search(r"/\S+\.yaml", message)[0])) == ["pen"]


def test_a_class_that_the_list_lacks_can_be_added_or_excluded(tmp_path):
    cup = {"b.jpg": None, "b.xml": XML.replace("pen", "cup")}
    source = write(tmp_path / "a", FORMATS["voc"] | cup)
    names = str(write(tmp_path, {"c.txt": "pen"}) / "c.txt")
    assert "--exclude" in refusal(source, classes=names)
    assert classes(read_boxes(source, classes=names, exclude=["b.jpg"])) == ["pen"]
    write(tmp_path, {"c.txt": "pen\ncup"})
    assert classes(read_boxes(source, classes=names)) == ["pen", "cup"]


def test_from_in_another_format_with_no_boxes(tmp_path):
    rows = write(tmp_path / "rows", {"t.csv": "a,b\n1,2"})
    photos = write(tmp_path / "photos", {"a.jpg": None})
    assert "but SOURCE is table" in refusal(rows, from_={"test": str(photos)})
    assert "but SOURCE is images" in refusal(photos, from_={"test": str(rows)})
