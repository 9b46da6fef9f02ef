"""Boxes and layouts through the real command."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image
from support import manifest, records, rejects, save_image, save_images

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
SIDES = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]


def write_coco(folder, images):
    """`images` gives each file's stated size, and its boxes as x, y, width and height."""
    found = {"images": [], "annotations": [], "categories": [{"id": 3, "name": "car"}]}
    for number, (name, ((width, height), boxes)) in enumerate(images.items(), 7):
        found["images"].append({"id": number, "file_name": name, "width": width, "height": height})
        for box in boxes:
            ids = {"id": len(found["annotations"]), "image_id": number, "category_id": 3}
            found["annotations"].append({**ids, "bbox": box, "area": 100, "iscrowd": 0})
    (folder / "instances_train.json").write_text(json.dumps(found))


def box_of(record):
    return [value for side in SIDES for value in record[side]]


def test_a_rerun_places_edited_boxes_on_reused_images(cli, tmp_path):
    source, out = save_images(tmp_path / "in", "bare.jpg", "shrunk.jpg"), tmp_path / "out"
    exif = Image.Exif()
    exif[0x0112] = 6
    save_image(source / "turned.jpg", exif=exif)
    images = {
        "turned.jpg": ((40, 30), [[0, 0, 10, 15], *([n, 5, 0, 5] for n in range(7))]),
        "bare.jpg": ((40, 30), []),
        "shrunk.jpg": ((80, 60), [[0, 0, 10, 15]]),
        "gone.jpg": ((40, 30), []),
    }
    write_coco(source, images)
    command = "convert", source, out, "--resize", "60x80", "--no-shuffle"

    first = cli(*command)
    assert "Dropped 7 boxes (7 empty)" in first.out
    turned, bare = records(out)
    assert box_of(turned) == [0.5, 0, 1, 0.25]
    assert (turned["image/object/area"], turned["image/object/class/label"]) == ([400], [3])
    assert (turned["image/source_id"], turned["image/format"]) == ([b"7"], [b"jpeg"])
    digest = hashlib.sha256(bare["image/encoded"][0]).hexdigest()
    assert bare["image/key/sha256"] == [digest.encode()]
    assert manifest(out)["labels"] == [None, None, None, "car"]
    reasons = {line["source"]: line["reason"] for line in rejects(out)}
    assert reasons == {"gone.jpg": "missing", "shrunk.jpg": "size_mismatch"}
    lines = (out / "dropped_boxes.jsonl").read_text().splitlines()
    assert ["instances_train.json" in line for line in lines] == [True] * 7
    assert cli(*command, "--json").json["dropped_boxes"] == 7

    write_coco(source, images | {name: (size, []) for name, (size, _) in images.items()})
    assert "would lose the class car" in cli(*command).err

    edited = {"turned.jpg": ((30, 40), [[0, 0, 15, 10]]), "shrunk.jpg": ((40, 30), [[0, 0, 9, 9]])}
    write_coco(source, images | edited)
    result = cli(*command, "--json").json
    assert (result["records"], result["reused"], result["dropped_boxes"]) == (3, 3, 0)
    assert box_of(records(out)[0]) == [0, 0, 0.5, 0.25]
    assert not (out / "dropped_boxes.jsonl").exists()


def test_a_group_of_annotated_images_stays_in_one_split(cli, tmp_path):
    names = [f"clip{clip}_{frame}.jpg" for clip in range(8) for frame in range(3)]
    write_coco(save_images(tmp_path / "in", *names), dict.fromkeys(names, ((40, 30), [])))
    flags = "--splits", "train=0.5,val=0.5", "--group-by", r"clip(\d)"
    assert cli("convert", tmp_path / "in", tmp_path / "out", *flags).code == 0
    for split in ("train", "val"):
        clips = Counter(r["image/filename"][0][:5] for r in records(tmp_path / "out", split))
        assert set(clips.values()) == {3}


def test_the_imagenet_layout_counts_from_1(cli, tmp_path):
    source, out = save_images(tmp_path / "in", "cat/a.png", "dog/b.jpg"), tmp_path / "out"
    assert (
        cli("convert", source, out, "--config", CONFIGS / "imagenet.yaml", "--no-shuffle").code == 0
    )
    cat, dog = records(out)
    assert cat.pop("image/encoded")[0].startswith(b"\xff\xd8")
    assert cat == {
        "image/format": [b"jpeg"],
        "image/colorspace": [b"RGB"],
        "image/filename": [b"cat/a.png"],
        "image/height": [30],
        "image/width": [40],
        "image/channels": [3],
        "image/class/label": [1],
        "image/class/synset": [b"cat"],
        "image/class/text": [b"cat"],
    }
    assert (dog["image/class/label"], manifest(out)["labels"]) == ([2], [None, "cat", "dog"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--layout imagenet", "needs a folder of images with classes"),
        ("--layout deeplab", "needs images and --masks"),
        ("--format images --layout object-detection", "needs boxes"),
        ("--format images --instance-masks", "can't be used with the format images"),
        ("--format images --image-root .", "--image-root needs"),
        ("--format coco --masks .", "can't be used with the format coco"),
        ("--color-map colors.txt", "needs --masks"),
        ("--splits train=0.5,val=0.5 --stratify", "one class for each image"),
        ("--image-encoding raw", "holds encoded images"),
        ("--label-from parent", "can't be used with the format coco"),
    ],
)
def test_a_call_that_does_not_fit_the_source_is_refused(cli, tmp_path, flags, message):
    write_coco(save_images(tmp_path / "in", "a.jpg"), {"a.jpg": ((40, 30), [])})
    finished = cli("convert", tmp_path / "in", tmp_path / "out", *flags.split())
    assert finished.code == 2
    assert message in finished.err


def test_several_formats_are_refused(cli, tmp_path):
    source = save_images(tmp_path / "in", "a.jpg")
    write_coco(source, {"a.jpg": ((40, 30), [])})
    (source / "a.xml").write_text("<annotation><filename>a.jpg</filename></annotation>")
    finished = cli("convert", source, tmp_path / "out")
    assert finished.code == 2
    assert "--format coco or --format voc" in finished.err


def test_a_yolo_class_named_background_shifts_no_other(cli, tmp_path):
    source, classes = save_images(tmp_path / "in", "a.jpg"), tmp_path / "names"
    (source / "a.txt").write_text("1 0.5 0.5 0.5 0.5\n")
    classes.write_text("background\ncat\ndog\n")
    assert cli("convert", source, tmp_path / "out", "--classes", classes).code == 0
    (record,) = records(tmp_path / "out")
    assert (record["image/object/class/text"], box_of(record)) == (
        [b"cat"],
        [0.25, 0.25, 0.75, 0.75],
    )


def test_the_summary_says_that_it_counts_records_and_not_boxes(tmp_path, cli):
    for name in ("cat", "dog"):
        save_image(tmp_path / "in" / f"{name}.jpg")
    rows = ["cat.jpg,cat", "cat.jpg,cat", "cat.jpg,dog", "dog.jpg,dog"]
    lines = [f"{row},{n},0,{n + 5},5" for n, row in enumerate(rows)]
    header = "filename,class,xmin,ymin,xmax,ymax"
    (tmp_path / "in/boxes.csv").write_text("\n".join([header, *lines]))

    printed = " ".join(cli("convert", tmp_path / "in", tmp_path / "out").out.split())

    assert "records with train cat 1 dog 2 records 2" in printed
