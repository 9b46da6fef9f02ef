"""Which mask each image gets, and which split. No file's content matters here."""

import os
import pickle
from dataclasses import dataclass, field

import pytest
from mask_samples import write
from support import save_images

from shardmill.config.call import convert_call
from shardmill.errors import UsageError
from shardmill.records.annotations import MASK
from shardmill.records.plan import Plan
from shardmill.sources.base import Survey
from shardmill.sources.opening import open_source
from shardmill.storage.tree import Folder


@dataclass
class Found:
    plan: Plan
    digest: int
    pairs: dict = field(default_factory=dict)  # Image → (split, mask).
    rejected: dict = field(default_factory=dict)


def touch(folder, names):
    return write(folder, dict.fromkeys(names.split(), b"x"))


def find(folder, masks, **options):
    call = convert_call(folder, "/no/such/output", None, {"masks": str(masks), **options})
    source = pickle.loads(pickle.dumps(open_source(call.source, call.output, call.options, ())))
    tree = source.tree
    units = [unit for key in tree.roots for unit in source.cut(tree.walk(Folder(key)))]
    survey = Survey()
    for unit in units:
        survey.merge(source.survey(unit))
    found = Found(source.plan(survey), survey.digest + source.digest_beside_units())
    for batch in (batch for unit in units for batch in source.read(unit, found.plan)):
        columns = batch.origin["source"], batch.origin["split"], batch.fields[MASK].field("path")
        for image, split, mask in zip(*(column.to_pylist() for column in columns), strict=True):
            found.pairs[os.fsdecode(image)] = split, os.fsdecode(mask).removeprefix(f"{masks}/")
        found.rejected |= {reject.source: reject.reason for reject in batch.rejections}
    assert len(found.pairs) + len(found.rejected) == found.plan.items
    return found


@pytest.mark.parametrize("is_inside", [True, False])
def test_paths_pair_first_and_then_unique_names(tmp_path, is_inside):
    touch(tmp_path / "images", "train/1.jpg val/1.jpg train/x/2.JPG train/lone.jpg notes.md")
    masks = touch(tmp_path / "masks", "train/1.png val/1.png y/2.png val/stray.png")
    found = find(tmp_path if is_inside else tmp_path / "images", masks)
    top = "images/" if is_inside else ""
    assert found.pairs == {
        f"{top}train/1.jpg": ("train", "train/1.png"),
        f"{top}val/1.jpg": ("val", "val/1.png"),
        f"{top}train/x/2.JPG": ("train", "y/2.png"),
    }
    assert found.rejected == {"masks/val/stray.png": "no_image"}
    assert found.plan.skipped == {".md": 1, ".jpg (no mask)": 1}
    assert found.plan.warnings == (f"Skipped 1 image with no mask: {top}train/lone.jpg.",)


@pytest.mark.parametrize(
    ("images", "masks", "doubtful"),
    [
        ("a/1.jpg b/1.jpg", "1.png", "a/1.jpg b/1.jpg"),
        ("1.jpg", "a/1.png b/1.png", "1.jpg"),
        ("1.jpg 1.png", "1.png", "1.jpg 1.png"),
        ("1.jpg", "1.png 1.bmp", "1.jpg"),
        ("a/1.jpg b/1.jpg", "a/1.png c/1.png", "b/1.jpg"),
        ("train/1.jpg", "val/1.png", "train/1.jpg"),
    ],
)
def test_a_doubtful_pair_is_never_guessed(tmp_path, images, masks, doubtful):
    found = find(touch(tmp_path / "in", images), touch(tmp_path / "m", masks))
    assert found.rejected == dict.fromkeys(doubtful.split(), "ambiguous_mask")


def test_an_excluded_image_takes_its_mask_along(tmp_path):
    images = touch(tmp_path / "in", "a/1.jpg a/2.jpg b/1.jpg b/3.jpg")
    found = find(images, touch(tmp_path / "m", "a/2.png b/1.png 3.png"), exclude="b")
    assert (found.pairs, found.rejected) == ({"a/2.jpg": ("train", "a/2.png")}, {})


@pytest.mark.parametrize("below", ["", "VOC2012", "VOC2012/JPEGImages"])
def test_voc_lists_give_the_splits(tmp_path, below):
    voc = tmp_path / "VOC2012"
    for folder in ("JPEGImages/{}.jpg", "SegmentationClass/{}.png", "SegmentationObject/{}.png"):
        touch(voc, " ".join(map(folder.format, "abcd")))
    lists = {"train.txt": "a\r\nd\r\n", "val.txt": "b \n\nd", "trainval.txt": "a\nb\nc"}
    write(voc / "ImageSets/Segmentation", lists)
    found = find(tmp_path / below, voc / "SegmentationClass")
    assert sorted(found.pairs.values()) == [("train", "a.png"), ("val", "b.png")]
    assert list(found.rejected.values()) == ["two_splits"]
    assert found.plan.skipped[".jpg (not listed)"] == 1


def test_from_adds_a_split(tmp_path):
    masks = touch(tmp_path / "m", "1.png val/1.png")
    more = {"val": str(touch(tmp_path / "more", "1.jpg"))}
    found = find(touch(tmp_path / "in", "photos/1.jpg"), masks, from_=more)
    assert found.pairs == {"photos/1.jpg": ("train", "1.png"), "val/1.jpg": ("val", "val/1.png")}


@pytest.mark.parametrize(
    ("files", "masks", "words"),
    [
        ("in/1.jpg", "m", "no such folder"),
        ("in/1.jpg m/1.npy", "m", "holds no image file"),
        ("in/1.jpg m/mask_1.png", "m", "such as mask_1.png"),
        ("in/1.jpg in/1.png", "in", "can't be told from masks"),
        ("in/train/1.jpg in/more/2.jpg m/1.png m/2.png", "m", "more/2.jpg lies in no folder"),
    ],
)
def test_a_call_that_cannot_work_is_refused(tmp_path, files, masks, words):
    with pytest.raises(UsageError, match=words):
        find(touch(tmp_path, files) / "in", tmp_path / masks)


def test_colour_masks_with_no_map_are_refused_before_launch(tmp_path):
    save_images(tmp_path, "in/1.jpg", "m/1.png")
    with pytest.raises(UsageError, match="--color-map"):
        find(tmp_path / "in", tmp_path / "m")


def test_masks_and_colours_reach_the_digest(tmp_path):
    touch(tmp_path, "in/1.jpg m/1.png")
    write(tmp_path, {"colors.txt": "a 0 0 0"})

    def digest():
        return find(tmp_path / "in", tmp_path / "m", color_map=str(tmp_path / "colors.txt")).digest

    digests = [digest()]
    assert digest() == digests[0]
    for change in ({"m/1.png": "other"}, {"m/2.png": "stray"}, {"colors.txt": "a 0 0 1"}):
        write(tmp_path, change)
        digests.append(digest())
    assert len(set(digests)) == 4


def test_masks_may_be_on_a_store(tmp_path, s3_bucket):
    s3_bucket.put("masks/deep/1.png", b"x")
    found = find(touch(tmp_path, "1.jpg"), s3_bucket / "masks")
    assert found.pairs == {"1.jpg": ("train", "deep/1.png")}


@pytest.mark.parametrize("suffix", ["_mask", "_L", "-gt_ids", ".seg"])
def test_a_suffix_of_every_mask_is_passed_over(tmp_path, suffix):
    images = touch(tmp_path / "images", "train/1_a.jpg val/1_a.jpg val/2_a.jpg")
    names = [f"{name}{suffix}.png" for name in ("train/1_a", "val/1_a", "x/2_a", "val/3_a")]
    found = find(images, touch(tmp_path / "masks", " ".join(names)))
    assert found.pairs == {
        "train/1_a.jpg": ("train", names[0]),
        "val/1_a.jpg": ("val", names[1]),
        "val/2_a.jpg": ("val", names[2]),
    }
    assert found.rejected == {f"masks/{names[3]}": "no_image"}


@pytest.mark.parametrize("masks", ["1_ids.png 1_color.png", "1_1.png"])
def test_other_suffixes_are_not_guessed(tmp_path, masks):
    with pytest.raises(UsageError, match="the same suffix"):
        find(touch(tmp_path / "images", "1.jpg"), touch(tmp_path / "masks", masks))


def test_masks_may_lie_among_their_images(tmp_path):
    touch(tmp_path, "train/1.rf.a.jpg train/1.rf.a_mask.png test/2.png test/2_mask.png")
    found = find(touch(tmp_path, "test/3_mask.png test/4.jpg"), tmp_path)
    assert found.pairs == {
        "train/1.rf.a.jpg": ("train", "train/1.rf.a_mask.png"),
        "test/2.png": ("test", "test/2_mask.png"),
    }
    assert found.rejected == {"test/3_mask.png": "no_image"}
    assert found.plan.skipped == {".jpg (no mask)": 1}


def test_masks_among_images_are_not_stored_as_images(tmp_path):
    call = convert_call(touch(tmp_path, "train/1.jpg train/1_mask.png"), "/no/output", None, {})
    with pytest.raises(UsageError, match=r"looks like a mask.*--masks"):
        open_source(call.source, call.output, call.options, ())
