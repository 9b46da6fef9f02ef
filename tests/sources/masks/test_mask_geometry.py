"""A rectangle painted in an image and in its mask is stored at the same place in both."""

import io
import json
import zlib
from typing import get_args

import numpy as np
import pytest
import tensorflow as tf
from mask_samples import decoded, saved
from PIL import Image, ImageOps

from shardmill.imaging.frames import Frame
from shardmill.imaging.masks.prepare_masks import class_mask, instance_mask, prepare_instance_masks
from shardmill.imaging.prepare import prepare_image
from shardmill.imaging.settings import Fit, ImageSettings, Size

GROUND, THING = 3, 200  # Far apart, so that any blend of them shows.


def turned(pixels, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(pixels, exif=exif)


def as_seen(content):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))


def edges(is_inside):
    rows, columns = np.nonzero(is_inside)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def outline_of(is_inside):
    left, top, right, bottom = edges(is_inside).tolist()
    return json.dumps([[left, top, right, top, right, bottom, left, bottom]]).encode()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("fit", [*get_args(Fit), "none", "original"])
def test_masks_lie_on_their_image(fit, orientation):
    random = np.random.default_rng([orientation, *fit.encode()])
    for _ in range(4):
        height, width = random.choice(np.arange(40, 90), 2, replace=False)
        ids = np.full((height, width), GROUND, np.uint8)
        # Over the centre, so that a crop keeps some, and lopsided, so that a flip shows.
        top, left = random.integers(1, 6, 2)
        ids[
            top : height // 2 + random.integers(4, 9), left : width // 2 + random.integers(4, 9)
        ] = THING
        colors = np.where(ids[..., None] == THING, (255, 255, 0), (0, 255, 0)).astype(np.uint8)
        if fit in get_args(Fit):
            settings = ImageSettings(Size(*random.integers(24, 120, 2).tolist()), fit)
        else:
            settings = ImageSettings(encoding="original" if fit == "original" else "auto")
        image = prepare_image(turned(colors, orientation), settings)
        pixels = tf.io.decode_png(image.data).numpy()
        painted, padding = pixels[..., 0] > 127, pixels[..., 1] == 0
        frame = Frame(Size(image.source_width, image.source_height), image.orientation, settings)

        upright = as_seen(turned(ids, orientation))
        masks = [saved(upright), turned(ids, orientation)]
        masks += [saved(ids)] if orientation >= 5 else []  # Its size shows that it is unturned.
        for content in masks:
            mask = decoded(class_mask(content, frame, None, "uint8", "a.png"))
            assert set(mask[~padding].tolist()) <= {GROUND, THING}
            np.testing.assert_array_equal(mask == 255, padding)
            assert abs(edges(mask == THING) - edges(painted)).max() <= 1
        instance = decoded(instance_mask(zlib.compress(outline_of(upright == THING)), frame))
        np.testing.assert_array_equal(instance, mask == THING)


def test_a_box_with_no_outline_has_an_empty_mask_and_a_damaged_one_is_refused():
    frame = Frame(Size(8, 6), 1, ImageSettings(Size(4, 4), "pad"))
    damaged = zlib.compress(b"[[1, 2, 3]]")
    blank, damaged = prepare_instance_masks([([None, None], frame), ([damaged], frame)])
    assert [decoded(mask).tolist() for mask in blank] == [[[0] * 4] * 4] * 2
    assert damaged[0] == "bad_outline"
