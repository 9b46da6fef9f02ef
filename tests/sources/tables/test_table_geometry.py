"""What a row says about its image stays true of the image that is stored."""

import io

import numpy as np
import pytest
from PIL import Image
from table_reading import converted

import shardmill

SIDES = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]


def encoded(pixels, kind="PNG", orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, exif=exif)
    return file.getvalue()


def painted():
    """80×40, and white in the box that `row` gives."""
    pixels = np.zeros((40, 80), np.uint8)
    pixels[10:20, 24:40] = 255
    return pixels


def row(image, *boxes, **others):
    sides = zip(*(boxes or [(0.3, 0.25, 0.5, 0.5)]), strict=True)
    return {"image/encoded": image, **dict(zip(SIDES, map(list, sides), strict=True)), **others}


def bright(data, above=127, below=256):
    pixels = np.asarray(Image.open(io.BytesIO(data)).convert("L")).astype(int)
    rows, columns = np.nonzero((pixels > above) & (pixels < below))
    box = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    return np.divide(box, pixels.shape[::-1] * 2)


@pytest.fixture
def convert(tmp_path_factory):
    def run(rows, **options):
        scratch = tmp_path_factory.mktemp("rows") / "in"
        return converted(rows, scratch, **{"image_column": "image/encoded", **options})

    return run


@pytest.mark.parametrize("fit", [None, "stretch", "pad", "crop"])
def test_boxes_masks_and_sizes_lie_on_the_stored_image(convert, fit):
    mask = encoded(painted() // 255)
    others = {"image/object/mask": [mask], "image/segmentation/class/encoded": mask}
    others |= {"image/width": 80, "image/height": 40}
    rows = [row(encoded(painted(), "JPEG", turn), **others) for turn in range(1, 9)]
    found = convert(rows, **({"resize": 64, "fit": fit} if fit else {}))
    assert len(found.rows) == 8 and not found.warnings
    for stored in found.rows:
        box = [stored[side][0] for side in SIDES]
        assert box == pytest.approx(bright(stored["image"]), abs=0.02)
        for moved in (stored["image/object/mask"][0], stored["image/segmentation/class/encoded"]):
            assert box == pytest.approx(bright(moved, 0, 2), abs=0.02)
        size = Image.open(io.BytesIO(stored["image"])).size
        assert (stored["image/width"], stored["image/height"]) == size


def test_boxes_that_state_the_upright_size_are_not_turned_again(convert):
    given = row(encoded(painted(), "JPEG", 6), **{"image/width": 40, "image/height": 80})
    [stored] = convert([given]).rows
    assert [stored[side][0] for side in SIDES] == pytest.approx([0.3, 0.25, 0.5, 0.5])


def test_a_box_that_is_cut_away_takes_its_class_along(convert):
    others = {"image/object/class/text": ["gone", "kept"], "image/object/area": [1.0, 160.0]}
    given = row(encoded(painted()), (0, 0, 0.1, 1), (0.3, 0.25, 0.5, 0.5), **others)
    pixels = row(encoded(painted()), (24, 10, 40, 20))
    found = convert([given, pixels], resize=20, fit="crop")
    assert found.column("image/object/class/text") == [["kept"]]
    assert found.column("image/object/area") == [[pytest.approx(40)]]
    assert [box.reason for box in found.dropped] == ["cropped"]
    assert "divide pixels" in found.rejected[0]


def test_what_cannot_follow_is_named(convert):
    given = {"image/encoded": encoded(painted()), "objects": {"bbox": [24, 10, 16, 10]}, "inbox": 1}
    assert not convert([given]).warnings
    [warning] = convert([given], resize=8).warnings
    assert "but 'objects/bbox' stays" in warning
    arrays = {k: np.array(v) if k in SIDES else v for k, v in row(encoded(painted())).items()}
    with pytest.raises(shardmill.UsageError, match="can't follow its image"):
        convert([arrays], resize=8, fit="pad")


def test_pixels_in_the_image_column(convert):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 6, 5, 3), np.uint8)
    for data in ([{"x": pixels[0]}, {"x": Image.fromarray(pixels[1])}], {"x": pixels}):
        stored = convert(data, image_column="x").column("image")
        assert np.array_equal([np.asarray(Image.open(io.BytesIO(s))) for s in stored], pixels)
    with pytest.raises(shardmill.UsageError, match=r"record 1: 'x' must be .* not float64"):
        convert([{"x": pixels[0] / 255}], image_column="x")
