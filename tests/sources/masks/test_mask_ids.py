"""However a mask was saved, TensorFlow gets its ids back exactly, or it is refused."""

import numpy as np
import pytest
from mask_samples import decoded, gray_png, random_ids, saved
from PIL import Image

from shardmill.errors import UsageError
from shardmill.imaging.errors import BadImage
from shardmill.imaging.frames import Frame
from shardmill.imaging.masks.prepare_masks import class_mask
from shardmill.imaging.masks.samples import is_deep
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.sources.masks.color_map import read_color_map

PALETTE = np.random.default_rng(1).permutation(768).reshape(256, 3) % 256
ROAD, SKY = (128, 64, 128), (70, 130, 180)


def stored(content, color_map=None, dtype="uint8", size=(40, 30)):
    frame = Frame(Size(*size), 1, ImageSettings())
    return decoded(class_mask(content, frame, color_map, dtype, "a.png"), dtype)


def color_map_of(tmp_path, text):
    (tmp_path / "colors.txt").write_text(text)
    return read_color_map(str(tmp_path / "colors.txt"))


def pgm(ids, largest):
    kind = ">u2" if largest > 255 else "u1"
    return b"P5\n# ids 1 2\n40 30\n%d\n" % largest + ids.astype(kind).tobytes()


WRITERS = {
    **{f"grey {n}": (2**n, lambda ids, n=n: gray_png(ids, n)) for n in (1, 2, 4, 8)},
    **{
        f"palette {n}": (2**n, lambda ids, n=n: saved(ids, palette=PALETTE[: 2**n], bits=n))
        for n in (1, 2, 4, 8)
    },
    "transparent index": (256, lambda ids: saved(ids, palette=PALETTE, transparency=0)),
    "transparent grey": (256, lambda ids: saved(ids, transparency=0)),
    "grey as RGB": (256, lambda ids: saved(np.dstack([ids] * 3))),
    "grey as RGBA": (256, lambda ids: saved(np.dstack([ids] * 3 + [np.minimum(ids, 1) * 255]))),
    "grey 16": (65536, saved),
    "GIF": (256, lambda ids: saved(ids, "GIF", PALETTE, optimize=False)),
    "BMP": (256, lambda ids: saved(ids, "BMP", PALETTE)),
    "1-bit BMP": (2, lambda ids: saved(ids > 0, "BMP")),
    "WebP": (256, lambda ids: saved(ids, "WEBP", lossless=True)),
    "TIFF": (256, lambda ids: saved(ids, "TIFF", compression="tiff_lzw")),
    "palette TIFF": (256, lambda ids: saved(ids, "TIFF", PALETTE)),
    # Pillow inverts as it writes, so the file holds the ids.
    "white-is-zero TIFF": (256, lambda ids: saved(~ids, "TIFF", tiffinfo={262: 0})),
    "16-bit TIFF": (65536, lambda ids: saved(ids, "TIFF")),
    "int32 TIFF": (1000, lambda ids: saved(ids.astype(np.int32), "TIFF")),
    "float TIFF": (1000, lambda ids: saved(ids.astype(np.float32), "TIFF")),
    "PGM to 20": (21, lambda ids: pgm(ids, 20)),
    "PGM to 999": (1000, lambda ids: pgm(ids, 999)),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_ids_are_kept_exactly(kind, tmp_path):
    count, writer = WRITERS[kind]
    dtype = "uint16" if count > 256 else "uint8"
    ids = random_ids(count, dtype)
    (tmp_path / "mask").write_bytes(content := writer(ids))
    assert is_deep(str(tmp_path / "mask")) == (count > 256)
    np.testing.assert_array_equal(stored(content, dtype=dtype), ids)
    np.testing.assert_array_equal(stored(content, dtype="uint16"), ids)


IDS = random_ids(3)
WHOLE = saved(IDS, palette=PALETTE)


@pytest.mark.parametrize(
    ("content", "reason", "words"),
    [
        (saved(IDS, "JPEG", quality=100), "lossy_mask", "JPEG"),
        (saved(IDS, "WEBP"), "lossy_mask", "WEBP"),
        (saved(IDS, "TIFF", compression="jpeg"), "lossy_mask", "TIFF"),
        (b"", "bad_mask", "empty"),
        (WHOLE[:-30], "bad_mask", "ends before"),
        (WHOLE[:-30] + b"\0" + WHOLE[-29:], "bad_mask", "checksum"),
        (saved(IDS, "BMP")[:-100], "bad_mask", "ends before"),
        (saved(np.dstack([IDS * 0, IDS * 100])), "bad_mask", "transparency"),
        (saved(IDS.astype(np.int32) - 1, "TIFF"), "bad_mask", "value -1"),
        (saved(IDS / np.float32(2), "TIFF"), "bad_mask", "value 0.5"),
        (
            saved(IDS, "TIFF", save_all=True, append_images=[Image.fromarray(IDS)]),
            "bad_mask",
            "2 pages",
        ),
        (saved(IDS.astype(np.uint16) * 150), "bad_mask", "id 300"),
        (saved(IDS[:15, :20]), "wrong_mask_size", "20×15, but the image is 40×30"),
        (saved(IDS.T), "wrong_mask_size", "30×40"),
    ],
)
def test_a_mask_that_cannot_be_trusted_is_refused(content, reason, words):
    with pytest.raises(BadImage) as refusal:
        stored(content)
    assert refusal.value.reason == reason
    assert words in refusal.value.message


def test_colours_need_a_map(tmp_path):
    colors = np.array([(0, 0, 0), SKY, ROAD], np.uint8)
    with pytest.raises(UsageError, match=r"a\.png holds colours.*--color-map"):
        stored(saved(colors[IDS]))
    color_map = color_map_of(tmp_path, "void 0 0 0\nsky 70 130 180\nroad 128 64 128")
    np.testing.assert_array_equal(stored(saved(colors[IDS]), color_map), IDS)
    # An optimiser turns colours into a palette, in an order of its own.
    np.testing.assert_array_equal(stored(saved(2 - IDS, palette=colors[::-1]), color_map), IDS)
    pixels = colors[IDS]
    pixels[0, :2], pixels[1, 0] = (255, 255, 255), (1, 2, 3)
    with pytest.raises(BadImage, match=r"colour 255 255 255 \(2 pixels\), and 1 other"):
        stored(saved(pixels), color_map)


@pytest.mark.parametrize("content", [saved(IDS % 2 * 255), gray_png(IDS % 2, 1)])
def test_a_map_renumbers_black_and_white(content, tmp_path):
    color_map = color_map_of(tmp_path, "0 land 0 0 0\n7 water 255 255 255")
    np.testing.assert_array_equal(stored(content, color_map), IDS % 2 * 7)


@pytest.mark.parametrize(
    "text",
    [
        "main road 128 64 128\nsky 70 130 180\n",
        "\ufeff# Classes\r\n\r\nmain road\t128\t64\t128\r\nsky  70 130 180",
        "name,r,g,b\nmain road, 128, 64, 128\nsky,70,130,180\n",
        '"name";"b";"g";"r"\n"main road";"128";"64";"128"\n"sky";"180";"130";"70"\n;;;\n',
        "# label:color_rgb:parts:actions\nmain road:128,64,128::\nsky:70,130,180:sun,moon:\n",
        "128 64 128\tmain road\n70 130 180\tsky\n",
        "id,name,r,g,b\n1,sky,70,130,180\n0,main road,128,64,128\n",
        "main road: (128, 64, 128)\nsky: #4682B4\n",
    ],
)
def test_the_usual_colour_maps_agree(text, tmp_path):
    color_map = color_map_of(tmp_path, text)
    assert (color_map.ids, color_map.labels) == ({ROAD: 0, SKY: 1}, ("main road", "sky"))


def test_a_class_may_have_no_colour_or_several(tmp_path):
    color_map = color_map_of(tmp_path, "a:::\n\xe9:1,1,1::\ne\u0301:2,2,2::\nc:0,0,0::")
    assert color_map.ids == {(1, 1, 1): 1, (2, 2, 2): 1, (0, 0, 0): 2}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "names no colour"),
        ("a 0 0 0\nb 1 1", "line 2"),
        ("a 0 0 0\nb 0 0 300", "line 2: 0 0 300"),
        ("a 0 0 0\nb 0 0 0", "both have the colour 0 0 0"),
        ("1 a 0 0 0\n1 b 1 1 1", "both have the id 1"),
        ("1 a 0 0 0\n2 a 1 1 1", "already has the id 1"),
        ("70000 a 0 0 0", "over 65,535"),
        ("a 0 0 0 255\nb 9 1 1 255", "fourth number"),
    ],
)
def test_a_doubtful_colour_map_is_refused(text, words, tmp_path):
    with pytest.raises(UsageError, match=rf"colors\.txt.*{words}"):
        color_map_of(tmp_path, text)


def test_the_voc_sample_holds_its_classes_as_colours(real_data, tmp_path):
    content = (real_data / "annotations/voc/SegmentationClass/2007_000001.png").read_bytes()
    with pytest.raises(UsageError, match="0 128 0"):
        stored(content, size=(20, 10))
    color_map = color_map_of(tmp_path, "background 0 0 0\naeroplane 128 0 0\nbicycle 0 128 0")
    assert stored(content, color_map, size=(20, 10)).tolist() == [[2] * 20] * 10
