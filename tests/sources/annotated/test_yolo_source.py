import pytest
from box_reading import read_boxes, write

from shardmill.errors import UsageError

LINE = "1 0.5 0.5 0.5 0.2\n"
DOG = [("dog", 0.25, 0.4, 0.75, 0.6)]
NAMES = "names: [no, dog]\n"


def dataset(pattern="{kind}/{split}", splits=("train", "val")):
    return {
        f"{pattern.format(kind=kind, split=split)}/a.{extension}": content
        for split in splits
        for kind, extension, content in (("images", "jpg", None), ("labels", "txt", LINE))
    }


def one(folder, labels, config=""):
    files = {
        "images/a.jpg": None,
        "labels/a.txt": labels,
        "d.yaml": f"train: images\n{NAMES}{config}",
    }
    return read_boxes(write(folder, files) / "d.yaml")


@pytest.mark.parametrize("source", ["", "data.yaml"])
@pytest.mark.parametrize(
    ("config", "files"),
    [
        ("path: ../datasets/pets\ntrain: images/train\nval: [images/val]", dataset()),
        (
            "train: ../train/images\nval: ../valid/images",
            dataset("{split}/{kind}", ["train", "valid"]),
        ),
        ("path: C:\\pets\ntrain: C:\\pets\\images\\train\nval: images/val\ntest:", dataset()),
        (
            "train: t.txt\nval: v.txt",
            dataset() | {"t.txt": "./images/train/a.jpg", "v.txt": "/old/images/val/a.jpg\r\n"},
        ),
    ],
)
def test_ultralytics(tmp_path, source, config, files):
    config = f"{NAMES}{config}\ndownload: touch {tmp_path}/ran"
    found = read_boxes(write(tmp_path, files | {"data.yaml": config}) / source)
    assert list(found.splits.values()) == ["train", "val"] and not found.rejected
    assert list(found.boxes.values()) == [DOG, DOG] and found.labels == (None, "no", "dog")
    assert not (tmp_path / "ran").exists()


def test_a_yaml_apart_from_its_data(tmp_path):
    config = "path: ../pets\ntrain: images/train\nval: images/train\nnames: {0: cat, 1: dog}"
    write(tmp_path, dataset("pets/{kind}/{split}") | {"configs/pets.yaml": config})
    found = read_boxes(tmp_path / "configs/pets.yaml")
    assert found.splits == {"images/train/a.jpg": "train"}
    assert "train and val share 1 image" in found.warnings and "in no split" in found.warnings


def test_darknet(tmp_path):
    files = {"obj_train_data/a.jpg": None, "obj_train_data/a.txt": LINE, "obj.names": "cat\ndog\n"}
    files["obj.data"] = "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n"
    files["train.txt"] = "data/obj_train_data/a.jpg\ndata/obj_train_data/gone.jpg\n"
    found = read_boxes(write(tmp_path, files))
    assert found.boxes == {"obj_train_data/a.jpg": DOG}
    assert list(found.rejected) == ["data/obj_train_data/gone.jpg"]


def test_labelimg(tmp_path):
    files = {"a.jpg": None, "a.txt": LINE, "b.jpg": None, "c.txt": LINE, "notes.txt": "Hello"}
    data = write(tmp_path / "data", files)
    with pytest.raises(UsageError, match="--classes"):
        read_boxes(data)
    names = write(tmp_path, {"names.txt": "background\ndog"}) / "names.txt"
    assert read_boxes(data, classes=str(names)).boxes["a.jpg"] == DOG
    found = read_boxes(write(data, {"classes.txt": "cat\r\ndog\r\n"}))
    assert (found.boxes, list(found.rejected)) == ({"a.jpg": DOG, "b.jpg": []}, ["c.txt"])
    assert read_boxes(data, exclude=["a.txt"], format="yolo").boxes == {"b.jpg": []}
    assert read_boxes(data, include=["*.jpg"]).boxes == found.boxes


def test_a_label_never_goes_to_a_namesake_in_another_folder(tmp_path):
    files = {"images/x/1.jpg": None, "images/y/2.jpg": None, "labels/y/1.txt": LINE}
    found = read_boxes(write(tmp_path, files | {"classes.txt": "cat\ndog"}))
    assert not any(found.boxes.values()) and list(found.rejected) == ["labels/y/1.txt"]


def test_polygons_and_poses_give_their_boxes(tmp_path):
    assert one(tmp_path, "1 0.25 0.5 0.75 0.4 0.5 0.6").boxes["images/a.jpg"] == DOG
    posed = one(tmp_path, f"{LINE.strip()} 0.1 0.1", "kpt_shape: [1, 2]")
    assert posed.boxes["images/a.jpg"] == DOG and not posed.warnings
    assert posed.images["images/a.jpg"].boxes[0].extras["keypoint_visibility"] == (2,)


@pytest.mark.parametrize(
    ("point", "message"), [("20 15 2", "pixels"), (".1 .1 .93", "visibility is 0.93")]
)
def test_a_wrong_point_rejects_its_image(tmp_path, point, message):
    found = one(tmp_path, f"{LINE.strip()} {point}", "kpt_shape: [1, 3]")
    assert message in found.rejected["images/a.jpg"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 20 15 10 10", "pixels"),
        ("2 0.5 0.5 0.1 0.1", "no class has the id 2"),
        ("-1 0.5 0.5 0.1 0.1", "no class has the id -1"),
        ("1 0.5 0.5 0.1 0.1 0.93", "5 numbers"),
        ("1 0.5 0.5 0.1 0.1 0.5 0.5 1 0 0 0", "keypoints"),
        ("1 0.5 nan 0.1 0.1", "isn't a number"),
        ("1", "0 numbers"),
    ],
)
def test_bad_lines_reject_their_image(tmp_path, line, message):
    rejection = one(tmp_path, LINE + line).rejected["images/a.jpg"]
    assert "labels/a.txt, line 2: " in rejection and message in rejection


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("nc: 3", "counts 3"),
        ("train: gone", "isn't there"),
        ("a: [", "valid YAML"),
        ("names: {9999999: a}", "d.yaml: the class id 9999999 is over"),
    ],
)
def test_bad_configs(tmp_path, config, message):
    with pytest.raises(UsageError, match=message):
        one(tmp_path, LINE, config)


@pytest.mark.parametrize("source", ["", "data.yaml"])
@pytest.mark.parametrize(
    ("key", "place", "line"),
    [
        ("train", "images/autosplit_train.txt", "./all/a.jpg"),
        ("train", "lists/2024/t.txt", "images/all/a.jpg"),
        ("train", "lists/t.txt", "../images/all/a.jpg"),
        ("Train", "Train.txt", "data/images/all/a.jpg"),
        ("Training_set", "lists/t.txt", "/old/images/all/a.jpg"),
    ],
)
def test_labels_follow_their_images_wherever_the_list_lies(tmp_path, source, key, place, line):
    files = dataset(splits=["all"]) | {place: line, "data.yaml": f"{NAMES}{key}: {place}"}
    found = read_boxes(write(tmp_path / "images/pets", files) / source)
    assert (found.boxes, found.warnings) == ({"images/all/a.jpg": DOG}, "")


def test_a_list_of_images_elsewhere(tmp_path):
    files = {"config/d.yaml": f"{NAMES}train: t.txt", "config/t.txt": f"{tmp_path}/images/x/a.jpg"}
    write(tmp_path, dataset(splits=["x"]) | files)
    assert read_boxes(tmp_path / "config/d.yaml").boxes == {"images/x/a.jpg": DOG}


def test_an_extension_within_a_name(tmp_path):
    files = {"images/a.png.jpg": None, "labels/a.png.txt": LINE, "images/a.jpg": None}
    found = read_boxes(write(tmp_path, files | {"classes.txt": "cat\ndog"}))
    assert found.boxes == {"images/a.png.jpg": DOG, "images/a.jpg": []}


def test_a_polygon_along_the_edges_is_no_pose(tmp_path):
    found = one(tmp_path, "1 0 0 1 0 1 0.4 0 0.35 0 0")
    assert found.boxes["images/a.jpg"] == [("dog", 0, 0, 1, 0.4)]
    assert "polygons (1, as in labels/a.txt)" in found.warnings


@pytest.mark.parametrize("source", ["", "d.yaml"])
@pytest.mark.parametrize(("stored", "listed"), [("\xe9", "e\u0301"), ("e\u0301", "\xe9")])
def test_a_list_may_store_accents_in_the_other_form(tmp_path, source, stored, listed):
    files = {f"set/images/{stored}.jpg": None, f"set/labels/{stored}.txt": LINE}
    files |= {"d.yaml": f"{NAMES}val: lists/v.txt", "lists/v.txt": f"set/images/{listed}.jpg"}
    found = read_boxes(write(tmp_path, files) / source)
    assert (list(found.splits.values()), list(found.boxes.values())) == (["val"], [DOG])
    assert not found.rejected
