"""How folders become splits and classes."""

import pytest
from source_reading import read_source, suggested
from support import save_images

from shardmill.errors import UsageError

SHAPES = {
    "classes": {"cat/1.jpg": "train cat", "dog/1.jpg": "train dog"},
    "one class": {"cat/1.jpg": "train cat"},
    "flat": {"1.jpg": "train"},
    "flat in a wrapper": {"images/1.jpg": "train"},
    "wrapped classes": {"a/b/cat/1.jpg": "train cat", "a/b/dog/1.jpg": "train dog"},
    "wrapped splits": {"a/Train/cat/1.jpg": "train cat", "a/VALID/dog/1.jpg": "valid dog"},
    "years": {"train2017/1.jpg": "train", "val2017/1.jpg": "val"},
    "doubled splits": {
        "seg_train/seg_train/sea/1.jpg": "train sea",
        "seg_train/seg_train/ice/1.jpg": "train ice",
        "seg_test/seg_test/sea/1.jpg": "test sea",
    },
    "a split with one nested class": {
        "train/cat/1.jpg": "train cat",
        "train/dog/1.jpg": "train dog",
        "val/dog/a/1.jpg": "val dog",
        "val/dog/b/1.jpg": "val dog",
    },
    "a class called train": {"train/train/1.jpg": "train train", "train/bus/1.jpg": "train bus"},
    "unlabelled test": {"train/cat/1.jpg": "train cat", "test/unknown/1.jpg": "test"},
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_shapes(tmp_path, shape):
    found = read_source(save_images(tmp_path, *shape))
    assert {path: " ".join(filter(None, at)) for path, at in found.images.items()} == shape
    assert len(found.warnings) == len({place for place in shape.values() if " " not in place})


def test_stray_images_are_rejected(tmp_path):
    save_images(tmp_path, "train/cat/1.jpg", "train/dog/1.jpg", "train/stray.jpg", "cover.jpg")
    assert read_source(tmp_path).rejected == {
        "train/stray.jpg": "no_label",
        "cover.jpg": "no_split",
    }


@pytest.mark.parametrize("other", ["bus [old]", "training"])
def test_a_mixture_is_refused_and_both_suggestions_work(tmp_path, other):
    save_images(tmp_path, "train/1.jpg", f"{other}/1.jpg")
    with pytest.raises(UsageError, match="pass --label-from folder") as error:
        read_source(tmp_path)
    assert set(read_source(tmp_path, label_from="folder").labels) == {"train", other}
    left = read_source(tmp_path, exclude=suggested("--exclude", error.value))
    assert set(left.images) == {"train/1.jpg"}


def test_a_wrapped_mixture_names_the_folder_to_convert(tmp_path):
    save_images(tmp_path, "cifar/train/1.jpg", "cifar/bus/1.jpg")
    with pytest.raises(UsageError, match="cifar as SOURCE and pass --label-from folder"):
        read_source(tmp_path)


def test_classes_that_differ_only_in_case_get_a_warning(tmp_path):
    found = read_source(save_images(tmp_path, "train/cat/1.jpg", "val/Cat/1.jpg"))
    assert "'Cat' and 'cat' are separate classes" in found.warnings[0]


def test_accents_from_macos_and_linux_are_one_class(tmp_path):
    save_images(tmp_path, "train/caf\u00e9/1.jpg", "val/cafe\u0301/1.jpg")
    assert read_source(tmp_path).labels == ("caf\u00e9",)


def test_imagenet(tmp_path):
    data = "ILSVRC/Data/CLS-LOC"
    names = "train/n01/n01_1.JPEG", "train/n02/n02_1.JPEG", "val/v_1.JPEG", "test/t_1.JPEG"
    save_images(tmp_path / data, *names)
    boxes = tmp_path / "ILSVRC/Annotations/CLS-LOC/val/v_1.xml"
    boxes.parent.mkdir(parents=True)
    boxes.write_text("<annotation/>")
    (tmp_path / "LOC_val_solution.csv").write_text("ImageId,PredictionString\nv_1,n02 1 2 3 4\n")
    with pytest.raises(UsageError, match="--format images"):
        read_source(tmp_path)
    images = read_source(tmp_path, format="images").images
    places = [("train", "n01"), ("train", "n02"), ("val", "n02"), ("test", None)]
    assert [images[f"{data}/{name}"] for name in names] == places


def test_tiny_imagenet(tmp_path):
    names = ["train/n01/images/n01_0", "train/n02/images/n02_0", "val/images/val_0"]
    names = [f"{name}.JPEG" for name in (*names, "test/images/test_0")]
    save_images(tmp_path, *names, "val/images/val_1.JPEG")
    (tmp_path / "train/n01/n01_boxes.txt").write_text("n01_0.JPEG\t0\t0\t9\t9\n")
    (tmp_path / "val/val_annotations.txt").write_text("val_0.JPEG\tn02\t0\t0\t9\t9\n")
    found = read_source(tmp_path, format="images")
    assert any("n01_boxes.txt" in warning for warning in found.warnings)
    places = [("train", "n01"), ("train", "n02"), ("val", "n02"), ("test", None)]
    assert [found.images[name] for name in names] == places
    assert found.rejected == {"val/images/val_1.JPEG": "no_label"}


@pytest.mark.parametrize("train", ["", "train/", "train/train/"])
def test_kaggle_names_work_with_the_option_that_the_warning_names(tmp_path, train):
    save_images(tmp_path, f"{train}cat.0.jpg", f"{train}dog.0.jpg", *["test1/1.jpg"] * bool(train))
    rule = suggested("--label-from", read_source(tmp_path).warnings[-1])
    found = read_source(tmp_path, label_from=rule)
    assert found.images[f"{train}dog.0.jpg"] == ("train", "dog")
    assert (found.labels, found.rejected) == (("cat", "dog"), {})


@pytest.mark.parametrize(
    ("rule", "labels"),
    [("folder", ("a", "b")), ("parent", ("x", "y")), ("none", ()), (r"(\d)\.jpg", ("1", "2"))],
)
def test_label_from(tmp_path, rule, labels):
    found = read_source(save_images(tmp_path, "a/x/1.jpg", "b/y/2.jpg"), label_from=rule)
    assert (found.labels, found.warnings, len(found.images)) == (labels, (), 2)


@pytest.mark.parametrize("place", ["elsewhere", "pets/val", "pets/held out"])
def test_from_adds_a_split_and_reads_it_once(tmp_path, place):
    save_images(tmp_path, "pets/train/cat/1.jpg", "pets/train/dog/1.jpg", f"{place}/dog/2.jpg")
    found = read_source(tmp_path / "pets", **{"from": f"val={tmp_path / place}"})
    assert (len(found.images), found.images["val/dog/2.jpg"]) == (3, ("val", "dog"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splits": "train=0.5,val=0.5"}, "already has the split val"),
        ({"splits": "train=0.5,val=0.5", "like": "monday"}, "so leave out --like"),
        ({"from": "val=pets/train"}, "exists too"),
        ({"from": "extra=pets"}, "already comes from"),
        ({"from": "extra=nowhere"}, "nowhere: no such file"),
        ({"label_from": "(zebra)"}, "finds no class"),
        ({"splits": "train=0.5,dev=0.5", "group_by": "zebra"}, "doesn't match train/cat/1.jpg"),
        ({"splits": "train=0.5,dev=0.5", "group_by": "("}, "not a regular expression"),
    ],
)
def test_calls_that_do_not_fit_the_source(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        read_source(save_images("pets", "train/cat/1.jpg", "val/cat/1.jpg"), **options)


def test_only_what_is_divided_needs_a_group(tmp_path):
    save_images(tmp_path, "train/cat/p1_1.jpg", "train/stray.jpg", "test/1.jpg")
    found = read_source(tmp_path, splits="train=0.5,val=0.5", group_by=r"p\d+")
    assert set(found.images) == {"train/cat/p1_1.jpg", "test/1.jpg"}
