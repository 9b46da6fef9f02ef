"""The figures in docs/benchmarks.md. Run with -s to print them."""

import io
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from image_inputs import SIZES, criteria_of, duplicates_in, encoded
from PIL import Image, ImageEnhance

from shardmill.imaging.decode import open_image
from shardmill.validation.roles import Roles

PHOTOS = (
    *("formats/flower.jpg", "formats/flower2.jpg", "formats/hopper.png"),
    *("formats/pil_sample_rgb.jpg", "formats/sugarshack.mpo"),
    *("orientation/Landscape_1.jpg", "orientation/Portrait_1.jpg"),
)
COPIES = {
    "quality 95": lambda image: encoded(image, quality=95),
    "quality 75": lambda image: encoded(image, quality=75),
    "quality 50": lambda image: encoded(image, quality=50),
    "half size": lambda image: encoded(image.resize((image.width // 2, image.height // 2))),
    "PNG": lambda image: encoded(image, "png", compress_level=0),
}
EDITS = {
    **{turn.name: lambda image, turn=turn: image.transpose(turn) for turn in Image.Transpose},
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.8),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "corner": lambda image: cropped(image, 0.1, 0),
    "off centre": lambda image: cropped(image, 0.03, 0.06),
    "cropped and turned": lambda image: cropped(image, 0, 0.06).rotate(90, expand=True),
}


def cropped(image, left, top):
    return image.crop(tuple(np.array([left, top, left + 0.9, top + 0.9]) * (image.size * 2)))


def records(files):
    return [{"image": file} for file in files]


@pytest.fixture(scope="module")
def frames(real_data):
    return [path.read_bytes() for path in sorted(real_data.glob("annotations/bccd/JPEGImages/*"))]


@pytest.fixture(scope="module")
def photos(real_data):
    files = ((real_data / "images" / name).read_bytes() for name in PHOTOS)
    whole = [Image.fromarray(open_image(file).read(1)) for file in files]
    return [image.reduce(1 + max(image.size) // 800) for image in whole]


def crops(photos, side):
    random = np.random.default_rng(1)
    for image in photos * 10:
        size = int(min(image.size) * random.uniform(0.4, 0.9))
        x, y = (int(random.integers(length - size)) for length in image.size)
        yield image.resize((side, side), box=(x, y, x + size, y + size))


@pytest.mark.parametrize(("kind", "least"), [("whole", 0.95), (224, 0.95), (32, 0.7)])
def test_copies_of_real_photos_are_found(kind, least, photos, frames, tmp_path):
    if kind == "whole":
        originals = [encoded(image, quality=92) for image in photos] + frames[::28]
    else:
        originals = [encoded(image, quality=92) for image in crops(photos, kind)]
    decoded = [Image.open(io.BytesIO(file)) for file in originals]
    criteria = criteria_of(scratch=tmp_path)
    cycle = len(originals) if kind == "whole" else len(photos)  # Crops of one photo may overlap.
    for finding in duplicates_in(criteria, train=records(originals)).values():
        assert finding.count < 10
        assert all((e.record - e.same_as.record) % cycle == 0 for e in finding.examples)
    for name, copy in COPIES.items():
        found = duplicates_in(criteria, train=records(originals), test=records(map(copy, decoded)))
        print(kind, name, found["leakage"].count, "of", len(originals))
        assert all((e.record - e.same_as.record) % cycle == 0 for e in found["leakage"].examples)
        assert found["leakage"].count >= least * len(originals)


@pytest.mark.parametrize("edit", EDITS)
def test_edited_photos_are_found(edit, photos, tmp_path):
    small = [image.reduce(2) for image in photos[:3] + photos[4:]]  # The fourth is a drawing.
    copies = [encoded(EDITS[edit](image).resize((224, 224))) for image in small]
    train, test = records(map(encoded, small)), records(copies)
    found = duplicates_in(criteria_of(scratch=tmp_path), train=train, test=test)["leakage"]
    assert all(e.record == e.same_as.record for e in found.examples)
    assert found.count >= len(small) - (not edit.isupper())


def test_frames_from_one_microscope_are_told_apart(frames, tmp_path):
    found = duplicates_in(criteria_of(scratch=tmp_path), train=records(frames))
    pairs = [(e.record, e.same_as.record) for f in found.values() for e in f.examples]
    assert pairs == [(36, 35)]  # One field of cells, taken again with another focus.


def test_the_demos_shapes_are_told_apart(tmp_path):
    sample = runpy.run_path(str(Path(__file__).parents[2] / "examples/make_sample.py"))
    chance = random.Random(0)
    shapes = [sample["draw"](shape, chance) for shape in sample["SHAPES"] for _ in range(60)]
    files = [encoded(shape.resize((224, 224)), quality=90) for shape in shapes]
    assert duplicates_in(criteria_of(scratch=tmp_path), train=records(files)) == {}


def test_digits_are_told_apart(real_data, tmp_path):
    rows = []
    for record in tf.data.TFRecordDataset(real_data / "shards/mnist/mnist.tfrecord").batch(1000):
        spec = {"image_floats": tf.io.FixedLenFeature([784], tf.float32)}
        floats = tf.io.parse_example(record, spec)["image_floats"].numpy()
        digits = np.round(255 * (floats - floats.min()) / np.ptp(floats)).astype(np.uint8)
        rows += [{"image": digit.tobytes(), "height": 28, "width": 28} for digit in digits]
    assert len(rows) == 1000
    assert duplicates_in(criteria_of(Roles(raw_image="image", **SIZES), tmp_path), train=rows) == {}
