"""A folder of masks never passes for a class."""

import re

import pytest
from PIL import Image
from sources.annotated.box_reading import write
from sources.source_reading import read_source

from shardmill.errors import UsageError


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/a.jpg", "masks/a.png"),
        ("train/images/a.jpg", "train/labels/a.png"),
        ("images/training/a.jpg", "annotations/training/a.png"),
        ("covid/Images/a.png", "covid/Ground Truth/a.png"),
        ("road_images/a.jpg", "road_masks/a_gt.png"),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png"),
    ],
)
def test_masks_beside_images_are_refused_and_each_way_through_works(tmp_path, image, mask):
    write(tmp_path, dict.fromkeys([image, mask]))
    Image.new("L", Image.open(tmp_path / image).size, 1).save(tmp_path / mask)
    with pytest.raises(UsageError, match="folder of masks") as error:
        read_source(tmp_path)
    advice = r"give (.+) as SOURCE and pass --masks '?(.+?)'?\. .*--exclude '?(.+?)'?\. "
    source, masks, pattern = re.search(advice, str(error.value)).groups()
    assert len(read_source(source, masks=masks).images) == 1
    assert set(read_source(tmp_path, exclude=[pattern]).images) == {image}
    assert set(read_source(tmp_path, format="images").images) == {image, mask}


@pytest.mark.parametrize(
    "classes",
    [("mask", "no_mask"), ("mask_images", "no_mask_images"), ("face_images", "mask_images")],
)
def test_classes_may_be_about_masks(tmp_path, classes):
    files = dict.fromkeys(f"{name}/{name}1.jpg" for name in classes)
    assert set(read_source(write(tmp_path, files)).images) == set(files)


@pytest.mark.parametrize("mask", ["a_seg.png", "a_mask.tif", "a-GT.png"])
def test_masks_among_images_are_refused_and_the_advice_works(tmp_path, mask):
    source, images = tmp_path / "in", {"0.jpg", "a.jpg"}
    write(source, dict.fromkeys(images))
    Image.new("L", Image.open(source / "a.jpg").size, 1).save(source / mask)
    with pytest.raises(UsageError, match=f"{mask} looks like a mask") as error:
        read_source(source)
    pattern = re.search(r"--exclude '(.+?)'", str(error.value))[1]
    assert set(read_source(source, exclude=[pattern]).images) == images
    masks = source
    if "move them" in str(error.value):
        (masks := tmp_path / "masks").mkdir()
        (source / mask).rename(masks / mask)
    assert set(read_source(source, masks=str(masks)).images) == {"a.jpg"}
