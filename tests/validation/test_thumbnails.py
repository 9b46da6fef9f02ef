import io
import struct
import zlib
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image, ImageFile
from report_inputs import decoded_of, encoded
from support import save_image

from shardmill.records.schema import Feature, Schema
from shardmill.shards.manifest import Manifest
from shardmill.validation.report.thumbnails import thumbnail
from shardmill.validation.roles import Roles

RAW = Roles(raw_image="image", height="height", width="width", channels="channels")


def of_file(data):
    return thumbnail(decoded_of([{"image": data}]), 0, "image", 64)


def of_raw(pixels, manifest=None, **sizes):
    chunk = decoded_of([{"image": pixels.tobytes(), **sizes}], RAW)
    return thumbnail(chunk, 0, "image", 64, manifest)


@pytest.mark.parametrize(
    ("format", "mode", "color", "seen"),
    [
        *((f, "RGB", (200, 30, 90), (200, 30, 90)) for f in ("png", "jpeg", "webp", "gif", "bmp")),
        ("jpeg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("png", "I;16", 0x8000, (128, 128, 128)),
        ("png", "1", 1, (255, 255, 255)),
        ("png", "LA", (40, 255), (40, 40, 40)),
        ("png", "RGBA", (0, 0, 0, 0), (221, 221, 221)),
    ],
)
def test_a_thumbnail_keeps_the_colour_and_the_proportions(format, mode, color, seen):
    image = of_file(encoded(color, format=format, mode=mode))
    assert (image.mode, image.size) == ("RGB", (64, 32))
    assert image.getpixel((30, 15)) == pytest.approx(seen, abs=3)


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_cut_image_shows_its_top_and_leaves_pillow_strict(tmp_path, name):
    whole = save_image(tmp_path / name, size=(256, 256)).read_bytes()
    limit, cut = Image.MAX_IMAGE_PIXELS, whole[: len(whole) // 2]
    difference = np.abs(np.asarray(of_file(cut), int) - np.asarray(of_file(whole), int))
    assert difference[:8].max() <= 2
    assert difference[-8:].mean() > 20
    assert (ImageFile.LOAD_TRUNCATED_IMAGES, limit) == (False, Image.MAX_IMAGE_PIXELS)
    with pytest.raises(OSError, match="truncated"):
        Image.open(io.BytesIO(cut)).load()


def test_there_is_none_of_what_is_no_image_or_over_the_pixel_limit():
    small = encoded("red")
    header = b"IHDR" + struct.pack(">II", 20_000, 15_000) + small[24:29]
    huge = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    for data in (b"", b"<html>", b"\xff\xd8\xff\xe0", encoded("red", format="eps"), huge):
        assert of_file(data) is None
    assert thumbnail(decoded_of([{"image": small}]), 0, None, 64) is None


def test_raw_pixels_take_the_stated_sizes():
    pixels = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(4, 5, 3)
    assert np.array_equal(of_raw(pixels, height=4, width=5), pixels)
    assert np.array_equal(of_raw(pixels / 255, height=4, width=5, channels=3), pixels)
    assert np.array_equal(of_raw(pixels[..., 0], height=4, width=5).convert("L"), pixels[..., 0])


def test_a_serialized_tensor_is_shown_and_bytes_with_two_readings_are_not():
    import tensorflow as tf

    pixels = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(4, 5, 3)
    tensor = np.frombuffer(tf.io.serialize_tensor(pixels).numpy(), np.uint8)
    assert np.array_equal(of_raw(tensor, height=4, width=5), pixels)
    assert of_raw(np.ones((4, 5), np.float32), height=4, width=5) is None  # Or RGBA.


def test_raw_pixels_take_the_shape_and_type_in_the_manifest():
    pixels = np.arange(4 * 5, dtype=np.uint16).reshape(4, 5, 1)
    manifest = Mock(Manifest)
    manifest.schema = Schema({"image": Feature("bytes", "raw", "uint16", (4, 5, 1))})
    assert np.array_equal(of_raw(pixels << 8, manifest).convert("L"), pixels[..., 0])


@pytest.mark.parametrize("sizes", [(4, 7, 3), (-4, -5, 3), (4, 5, -3), (0, 5, 3), (2**40, 5, 3)])
def test_raw_pixels_that_do_not_fit_their_sizes_are_not_shown(sizes):
    stated = dict(zip(("height", "width", "channels"), sizes, strict=True))
    assert of_raw(np.zeros((4, 5, 3), np.uint8), **stated) is None
