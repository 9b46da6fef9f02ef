"""Paint a rectangle, annotate it, and find it again in the image that TensorFlow decodes."""

import io
import math

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from shardmill.imaging.frames import Frame, WrongSize
from shardmill.imaging.geometry import Box
from shardmill.imaging.prepare import prepare_image
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.steps.boxes import place_box

FITS = ["stretch", "crop", "pad", "within", "shorter-side"]


def painted_file(random, orientation):
    width, height = random.choice(np.arange(40, 120), 2, replace=False)
    left, top = random.integers(0, width - 12), random.integers(0, height - 12)
    right, bottom = random.integers(left + 12, width + 1), random.integers(top + 12, height + 1)
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[top:bottom, left:right] = 255
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(file, "JPEG", quality=95, exif=exif)
    return file.getvalue()


def bounds(is_painted):
    rows, columns = np.nonzero(is_painted)
    return Box(columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if len(rows) else None


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("how", [*FITS, "unresized", "original"])
def test_a_rectangle_is_where_its_box_and_its_mask_say(how, orientation):
    random, compared = np.random.default_rng([orientation, *how.encode()]), 0
    for turn in range(12):
        data = painted_file(random, orientation)
        settings = ImageSettings(encoding="original" if how == "original" else "auto")
        if how in FITS:
            settings = ImageSettings(Size(*random.integers(40, 130, 2).tolist()), how)
        seen = Image.open(io.BytesIO(data))
        ignores_exif = orientation >= 5 and turn % 2
        seen = seen if ignores_exif else ImageOps.exif_transpose(seen)
        mask = (np.asarray(seen)[..., 0] > 127).astype(np.uint8)
        in_fractions = turn % 3 == 0
        box = np.divide(bounds(mask), seen.size * 2) if in_fractions else bounds(mask)

        stored = prepare_image(data, settings)
        frame = Frame(Size(stored.source_width, stored.source_height), stored.orientation, settings)
        frame = frame.stating(Size(*seen.size))
        kept = place_box(Box(*box), frame, in_fractions)
        ids = frame.map_ids(mask, 255)

        pixels = tf.io.decode_image(stored.data).numpy()[..., 0]
        assert ids.shape == pixels.shape
        assert pixels[ids == 255].mean() < 8 if (ids == 255).any() else set(ids.flat) <= {0, 1}
        found = bounds(pixels > 127)
        if isinstance(kept, str):
            assert (how, kept, found) == ("crop", "cropped", None)
            continue
        placed = Box(*np.multiply(kept[0], pixels.shape[::-1] * 2))
        if min(placed.right - placed.left, placed.bottom - placed.top) > 2:
            tolerance = 1 if how in FITS else 1e-6
            assert placed == pytest.approx(found, abs=tolerance)
            assert bounds(ids == 1) == pytest.approx(found, abs=tolerance)
            assert kept[1] * mask.sum() == pytest.approx(placed.area)
            compared += 1
    assert compared >= 6


def test_only_a_box_with_nothing_left_is_dropped():
    frame = Frame(Size(200, 100), 1, ImageSettings(Size(50, 50), "crop"))
    faults = {
        "non_finite": (0, 0, math.nan, 5),
        "inverted": (90, 50, 80, 40),
        "empty": (80, 10, 80, 20),
        "outside": (200, 0, 210, 10),
        "cropped": (0, 0, 50, 100),
    }
    assert [place_box(Box(*box), frame) for box in faults.values()] == list(faults)
    assert place_box(Box(25, -3, 75, 104), frame) == ((0, 0, 0.25, 1), 0.125)


@pytest.mark.parametrize("size", [Size(100, 200), Size(100, 50)])
def test_a_size_that_fits_neither_frame_is_refused(size):
    with pytest.raises(WrongSize, match="but the image is 200×100"):
        Frame(Size(200, 100), 1, ImageSettings()).stating(size)
