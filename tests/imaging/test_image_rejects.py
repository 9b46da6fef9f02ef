import struct
import zlib

import numpy as np
import pytest
from image_samples import picture, png_file, prepared, psnr, reject_reason, saved, stored_pixels
from PIL import Image, ImageFile

from shardmill.imaging.errors import BadImage
from shardmill.imaging.settings import Size

FORMATS = [
    ("jpeg", {}),
    ("jpeg", {"progressive": True}),
    ("png", {}),
    ("webp", {}),
    ("gif", {}),
    ("gif", {"save_all": True, "append_images": [picture(seed=1)]}),
    ("bmp", {}),
    ("tiff", {}),
    ("tiff", {"compression": "tiff_lzw"}),
    ("ppm", {}),
    ("avif", {}),
]
MODES = [{}, {"size": Size(8, 8)}, {"encoding": "original"}]
JPEG = saved(picture(160, 120), "jpeg", quality=90)
END = b"\xff\xd9"


@pytest.mark.parametrize(("format", "options"), FORMATS)
def test_a_cut_file_is_truncated_whatever_the_caller_told_pillow(format, options, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = saved(picture(), format, **options)
    for length in (len(data) // 3, len(data) * 3 // 4, len(data) - 4):
        assert {reject_reason(data[:length], **mode) for mode in MODES} == {"truncated"}
    assert ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize(("format", "options"), FORMATS)
@pytest.mark.parametrize(
    "mode", [{"size": Size(99, 99), "fit": "within"}, {"encoding": "original"}]
)
def test_random_damage_is_rejected_or_stored_readably(format, options, mode):
    sound = np.frombuffer(saved(picture(32, 24), format, **options), np.uint8)
    random = np.random.default_rng(0)
    rejects = 0
    for attempt in range(150):
        data = sound.copy()
        data[random.integers(0, min(len(data), 30 + 8 * attempt), 2)] = random.integers(0, 256, 2)
        try:
            assert stored_pixels(data.tobytes(), **mode).size
        except BadImage:
            rejects += 1
    assert rejects


@pytest.mark.parametrize("mode", MODES)
def test_jpegs_with_lost_data(mode):
    third = len(JPEG) // 3
    assert reject_reason(JPEG[: 2 * third] + END, **mode) == "truncated"
    for wiped in (
        JPEG[:third] + bytes(third) + JPEG[2 * third :],
        JPEG[:third] + bytes(50_000) + END,
        JPEG[:third] + b"\xff\0" * 25_000 + END,
        JPEG[:-42] + b"\xff\0" * 20 + END,
    ):
        assert reject_reason(wiped, **mode) in ("truncated", "corrupt")
    progressive = saved(picture(), "jpeg", progressive=True)
    assert (
        reject_reason(progressive[: progressive.rindex(b"\xff\xda")] + END, **mode) == "truncated"
    )


def test_harmless_jpeg_quirks_are_accepted():
    tables, scan = JPEG.index(b"\xff\xdb"), JPEG.index(b"\xff\xda")
    for quirky in (
        JPEG + b"appended video \xff\xd8\xff",
        JPEG[:-2] + bytes(40) + END,
        *(JPEG[:-2] + b"\xff\0" * count + END for count in (1, 2, 5, 40)),
        JPEG[:-2] + bytes(40) + b"\xff\xff" + END,
        JPEG[:tables] + b"\0\0\0" + JPEG[tables:],
        JPEG.replace(b"JFIF\0\x01", b"JFIF\0\x02"),
        JPEG[: scan + 11] + b"\0\0\0" + JPEG[scan + 14 :],
    ):
        assert np.array_equal(stored_pixels(quirky), stored_pixels(JPEG))
        assert psnr(stored_pixels(quirky, encoding="raw"), stored_pixels(JPEG)) > 40


def test_unusual_chroma_subsampling_is_read_and_checked():
    # 270 blocks that share their tables are also 54 groups of five: 3×1 sampling, at 144×72.
    data = bytearray(saved(picture(120, 48), "jpeg", keep_rgb=True))
    frame = data.index(b"\xff\xc0")
    data[frame + 5 : frame + 9] = struct.pack(">HH", 72, 144)
    data[frame + 11] = 0x31
    data = bytes(data)
    assert prepared(data).data == data
    assert psnr(stored_pixels(data, encoding="raw"), stored_pixels(data)) > 35
    assert stored_pixels(data, size=Size(16, 16)).shape == (16, 16, 3)
    assert reject_reason(data[: len(data) // 2] + END) == "truncated"
    assert reject_reason(data[: len(data) // 2] + bytes(50_000) + END) == "corrupt"


@pytest.mark.parametrize("mode", MODES)
def test_png_data_is_checked(mode):
    rows = zlib.compress(bytes(4 * 13))
    sound = png_file(4, 4, 8, 2, rows)
    assert prepared(sound, **mode).channels == 3
    assert reject_reason(sound[:-16] + b"\0\0\0\0" + sound[-12:], **mode) == "corrupt"
    assert reject_reason(png_file(4, 4, 8, 2, rows[:-1] + b"?"), **mode) == "corrupt"
    assert reject_reason(png_file(4, 4, 8, 2, zlib.compress(b"\7" * 52)), **mode) == "corrupt"
    assert reject_reason(png_file(4, 5, 8, 2, rows), **mode) == "truncated"


def test_files_that_are_no_readable_image():
    assert reject_reason(b"") == "empty"
    assert reject_reason(b"<!DOCTYPE html><html>404</html>") == "not_an_image"
    assert reject_reason(b"8BPS\0\x01" + bytes(40)) == "unsupported_format"
    assert reject_reason(saved(Image.new("F", (4, 4), 0.5), "tiff")) == "unsupported_format"


@pytest.mark.parametrize("tags", [{50706: b"\x01\x04\0\0"}, {254: 1}])
def test_a_camera_raw_does_not_give_its_preview(tags):
    assert reject_reason(saved(picture(), "tiff", tiffinfo=tags)) == "unsupported_format"


def claiming_size(width, height):
    frame = JPEG.index(b"\xff\xc0")
    return JPEG[: frame + 5] + struct.pack(">HH", height, width) + JPEG[frame + 9 :]


def test_the_pixel_limit_is_read_from_the_header(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    for data in (
        claiming_size(20_000, 20_000),
        png_file(20_000, 20_000, 8, 2, b"x"),
        b"P6 20000 20000 255 ",
        b"P6 90000 90000 255 ",
    ):
        assert reject_reason(data, size=Size(8, 8)) == "too_large"
    # A 200 MP photo gets as far as its data, unless TensorFlow would have to decode it whole.
    assert reject_reason(claiming_size(16_320, 12_240), size=Size(8, 8)) == "truncated"
    assert reject_reason(claiming_size(16_320, 12_240)) == "too_large"
    assert prepared(saved(picture(), "bmp")).width == 96
