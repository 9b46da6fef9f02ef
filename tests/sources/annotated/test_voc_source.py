import pytest
from box_reading import read_boxes, write

from shardmill.errors import UsageError

BOX = "<bndbox><xmin>1.5</xmin><ymin>2</ymin><xmax>30</xmax><ymax>20</ymax></bndbox>"
CAT = [("cat", 1.5, 2, 30, 20)]


def xml(name="cat", head="", inside=""):
    return f"<annotation>{head}\n<object><name>{name}</name>{inside}{BOX}</object></annotation>"


def one(folder, content):
    return read_boxes(write(folder, {"a.jpg": None, "a.xml": content}), format="voc")


def devkit(ids, prefix="", **lists):
    files = {f"JPEGImages/{n}.jpg": None for n in ids} | {
        f"Annotations/{n}.xml": xml() for n in ids
    }
    files |= {f"ImageSets/Main/{name}.txt": "\r\n".join(each) for name, each in lists.items()}
    return {prefix + name: content for name, content in files.items()}


@pytest.mark.parametrize(
    ("image", "annotation", "split"),
    [
        ("a.jpg", "a.xml", "train"),
        ("a.1.JPG", "a.1.JPG.xml", "train"),
        ("valid/a.png", "valid/a.xml", "valid"),
        ("images/a.jpg", "annotations/xmls/a.xml", "train"),
        ("set/test/images/a.jpg", "set/test/annots/a.xml", "test"),
        ("shots/A.jpg", "drawn/a.xml", "train"),
    ],
)
def test_folder_shapes(tmp_path, image, annotation, split):
    stale = xml(head="<filename>b.jpg</filename>")
    found = read_boxes(write(tmp_path, {image: None, annotation: stale}))
    assert (found.format, found.boxes, found.splits) == ("voc", {image: CAT}, {image: split})


def test_parts_flags_and_sizes(tmp_path):
    part = f"<part><name>head</name>{BOX.replace('30', '9')}</part>"
    inside = f"{part}<difficult>1</difficult><pose>Left</pose>"
    found = one(
        tmp_path, xml(head="<size><width>0</width><height>0</height></size>", inside=inside)
    )
    image = found.images["a.jpg"]
    assert found.boxes["a.jpg"] == CAT and image.stated_size is None
    assert image.boxes[0].extras == {"difficult": 1, "truncated": 0, "view": "Left"}
    sized = xml(head="<size><width>40.0</width><height>30</height></size>")
    assert one(tmp_path, sized).images["a.jpg"].stated_size == (40, 30)


@pytest.mark.parametrize(
    ("name", "declared", "encoding"),
    [
        ("安全帽", "GB2312", "gbk"),
        ("安全帽", None, "gbk"),
        ("安全帽", "utf-8", "gbk"),
        ("café", None, "cp1252"),
        ("кошка", None, "cp1251"),
        ("кошка", "windows-1251", "cp1251"),
        ("猫", "utf-16", "utf-16"),
        ("cats", "utf-16", "utf-8"),
        ("猫", "utf-8", "utf-8-sig"),
    ],
)
def test_encodings(tmp_path, name, declared, encoding):
    head = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
    assert one(tmp_path, (head + xml(name)).encode(encoding)).labels == (None, name)


def test_undecodable_bytes_matter_only_in_a_name(tmp_path):
    def damaged(text):
        return text.encode("utf-8-sig").replace(b"?", b"\xff")

    assert one(tmp_path, damaged(xml(head="<path>?</path>"))).boxes["a.jpg"] == CAT
    assert "unknown encoding" in one(tmp_path, damaged(xml("c?t"))).rejected["a.jpg"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY e "cat">]>' + xml("&e;"), "line 1: it has the entity &e;"),
        ('<!DOCTYPE a SYSTEM "a.dtd">' + xml("c&e;t"), "line 2: it has the entity &e;"),
        (xml()[:-5], "line 2, column"),
        ("", "broken XML"),
        (xml().replace("1.5", "nan"), "line 2: <xmin> is 'nan'"),
        (xml().replace(BOX, ""), "no <bndbox>"),
        (xml(""), "no <name>"),
        ("<doc/>", "not VOC's"),
    ],
)
def test_bad_files_are_rejected(tmp_path, content, message):
    rejection = one(tmp_path, content).rejected["a.jpg"]
    assert rejection.startswith("bad_annotation: a.xml, ") and message in rejection


def test_files_without_a_partner(tmp_path):
    files = {"a.jpg": None, "a.xml": xml(), "b.jpg": None, "c.xml": xml(), "d.jpg": None}
    files |= {"7.xml": xml("dog", "<filename>C:\\d.jpg</filename>"), "pom.xml": "<project/>"}
    found = read_boxes(write(tmp_path, files))
    assert [boxes[0][0] for boxes in found.boxes.values()] == ["cat", "dog"]
    assert list(found.rejected) == ["c.xml"] and "1 image with no .xml: b.jpg" in found.warnings
    found = read_boxes(tmp_path, include=["a.jpg"])
    assert (found.boxes, found.rejected) == ({"a.jpg": CAT}, {})


def test_lists_give_the_splits(tmp_path):
    files = devkit(
        "abcd", "VOCdevkit/VOC2007/", train="ab", val="bcx", trainval="abc", cat_test="d"
    )
    files |= devkit("abc", "VOCdevkit/VOC2012/", trainval="ab", test="c")
    found = read_boxes(write(tmp_path, files))
    splits = {path[13:17] + path[-5]: split for path, split in found.splits.items()}
    assert splits == {
        "2007a": "train",
        "2007b": "train",
        "2007c": "val",
        "2012a": "train",
        "2012b": "train",
        "2012c": "test",
    }
    for warning in ("train and val share 1 image", "1 image that no list", "be found: x"):
        assert warning in found.warnings


def test_split_folders_beside_others(tmp_path):
    write(tmp_path, {"train/a.jpg": None, "train/a.xml": xml(), "x/a.jpg": None, "x/a.xml": xml()})
    with pytest.raises(UsageError, match="--exclude x"):
        read_boxes(tmp_path)


def test_a_rerun_notices_annotations_and_lists(tmp_path):
    digests = [read_boxes(write(tmp_path, devkit("ab", train="ab"))).digest]
    for change in ({}, {"Annotations/a.xml": xml("dog")}, {"ImageSets/Main/train.txt": "a"}):
        digests.append(read_boxes(write(tmp_path, change)).digest)
    assert digests[0] == digests[1] and len(set(digests)) == 3
