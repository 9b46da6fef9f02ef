import numpy as np
import pytest
import tensorflow as tf
from image_inputs import ROLES, SIZES, checked, chunks_of, criteria_of, encoded, photo, records_of

from shardmill.records.schema import FLOAT64, INT, Feature
from shardmill.validation.checks.decoding import ShapeMismatch, UndecodableImage
from shardmill.validation.pixels import add_rows, measure
from shardmill.validation.roles import Roles

RAW = Roles(raw_image="image", **SIZES)
JPEG = encoded(photo(0))


def totals(pixels):
    wide = pixels.astype(np.uint64).reshape(-1, pixels.shape[-1])
    return tuple(wide.sum(axis=0).tolist()), tuple((wide**2).sum(axis=0).tolist())


def tensor(shape, dtype="float32"):
    return tf.io.serialize_tensor(np.ones(shape, dtype)).numpy()


def pictures_of(criteria, *rows):
    (chunk,) = chunks_of({"train": rows}, criteria, 100)
    return chunk.pictures["image"]


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 300, 2), (227, 31, 3), (70_001, 2, 4)])
def test_sums_are_exact(shape, dtype):
    top = np.iinfo(dtype).max
    noise = np.random.default_rng(0).integers(0, top, shape, dtype, endpoint=True)
    white = np.full(shape, top, dtype)
    assert measure(add_rows(noise))[:2] == totals(noise)
    assert measure(add_rows(white)) == (*totals(white), b"\xff" * 16 * 16 * 3)


def test_real_files_are_seen_as_tensorflow_sees_them(real_data):
    images, compared = real_data / "images", 0
    for path in [*(images / "pngsuite").glob("*.png"), *(images / "formats").iterdir()]:
        if path.suffix == ".heic":  # Slow to decode. The small .heif stands for them.
            continue
        (picture,) = pictures_of(criteria_of(), {"image": path.read_bytes()})
        dtype = tf.uint8 if picture.full_scale == 255 else tf.uint16
        try:
            pixels = tf.io.decode_image(path.read_bytes(), 0, dtype, expand_animations=False)
        except tf.errors.InvalidArgumentError:
            assert picture.problem, path.name
            continue
        if picture.problem:  # TensorFlow passes over some damage, and ignores a BMP's palette.
            assert path.name[0] == "x" or path.suffix in (".bmp", ".webp"), path.name
            continue
        assert picture.shape == pixels.shape, path.name
        if picture.format == "png":
            assert (picture.sums, picture.squares) == totals(pixels.numpy()), path.name
        else:
            means = np.array(picture.sums) / (picture.height * picture.width)
            assert means == pytest.approx(pixels.numpy().mean(axis=(0, 1)), abs=1.5), path.name
        compared += 1
    assert compared > 165


def test_every_value_is_decoded_and_a_record_counts_once():
    rows = [
        {"image": JPEG},
        {"image": JPEG[:-200]},
        {"label": 1},
        {"image": [JPEG, b"", b"<html>"]},
        {"image": encoded(photo(1), "tiff")},
    ]
    finding = checked(UndecodableImage, criteria_of(), train=rows)
    assert (finding.count, records_of(finding)) == (3, [1, 3, 4])
    assert "TensorFlow refuses" in finding.examples[2].detail


def test_stated_sizes_are_compared_with_the_real_ones():
    right = {"image": JPEG, "height": 72, "width": 96, "channels": 3}
    rows = [right, right | {"height": 96, "width": 72}, {"image": JPEG}, right | {"channels": 1}]
    finding = checked(ShapeMismatch, criteria_of(), train=[*rows, right | {"image": b"broken"}])
    assert (finding.count, records_of(finding)) == (2, [1, 3])
    assert finding.examples[0].detail == "image is [72, 96, 3], and the record says [96, 72, 3]"


def test_others_raw_images_are_measured_only_where_the_dtype_is_sure():
    pixels, size = np.asarray(photo(0, (6, 4))), {"height": 4, "width": 6}
    rows = [
        {"image": pixels.tobytes(), **size},
        {"image": pixels.tobytes(), **size, "channels": 3},
        {"image": tf.io.serialize_tensor(pixels).numpy(), **size, "channels": 3},
        {"image": pixels[..., 0].astype("float32").tobytes(), **size},
        {"image": b"photos/cat.jpg", **size},
    ]
    found = [(p.row, p.shape, p.sums, p.squares) for p in pictures_of(criteria_of(RAW), *rows)]
    assert found == [(row, (4, 6, 3), *totals(pixels)) for row in range(3)]
    assert checked(ShapeMismatch, criteria_of(RAW), train=rows) is None


@pytest.mark.parametrize("sample_bytes", [1, 4])
def test_others_raw_byte_counts(sample_bytes):
    right = {"image": bytes(72 * sample_bytes), "height": 4, "width": 6, "channels": 3}
    changes = {"image": bytes(71)}, {"height": 2}, {"width": 0}, {"image": tensor((5, 6, 3))}
    rows = [right, right, *(right | change for change in changes), right | {"height": -4}]
    assert records_of(checked(ShapeMismatch, criteria_of(RAW), train=rows)) == [2, 3, 4, 5, 6]


def test_our_raw_images_take_the_manifests_shape_and_dtype():
    pixels = np.arange(60_000, 60_024, dtype="<u2").reshape(4, 6, 1)
    criteria = criteria_of(RAW, features={"image": Feature("bytes", "raw", "uint16", (4, 6))})
    (picture,) = pictures_of(criteria, {"image": pixels.tobytes()}, {"image": b"short"})
    assert (picture.sums, picture.squares, picture.full_scale) == (*totals(pixels), 65535)


@pytest.mark.parametrize(
    ("feature", "right", "wrong"),
    [
        (Feature("bytes", "tensor", "float32", (2, 3)), tensor((2, 3)), tensor((3, 2))),
        (Feature("bytes", "tensor", "float32", (2, 3)), tensor((2, 3)), tensor((2, 3), "int32")),
        (Feature("bytes", "tensor", "float32", (2, 3)), tensor((2, 3)), tensor((2, 3))[:-4]),
        (Feature("bytes", "tensor", "float32", (None, 3)), tensor((0, 3)), tensor((3,))),
        (Feature("bytes", "raw", "int16", (2, 3)), bytes(12), bytes(6)),
        (Feature("int64", "list", "int16", (2, 2)), [1, 2, 3, 4], [1, 2, 3]),
        (FLOAT64, [bytes(8)] * 2, [bytes(8), bytes(4)]),
        (Feature("bytes", "image", "uint8", (None, 96, 3)), JPEG, encoded(photo(0, (9, 72)))),
        (
            Feature("bytes", "image", "uint8", (None, None, 1)),
            encoded(photo(0).convert("L"), "png"),
            encoded(photo(0).convert("L").convert("I;16"), "png"),
        ),
    ],
    ids=lambda value: getattr(value, "encoding", ""),
)
def test_the_manifests_shape_and_dtype(feature, right, wrong):
    criteria = criteria_of(Roles(("x",) * (feature.encoding == "image")), features={"x": feature})
    rows = [{"x": right}, {"y": 1}, {"x": right}, {"x": wrong}, {"x": right}]
    assert records_of(checked(ShapeMismatch, criteria, train=rows)) == [3]


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("six", [bytes(24), [0.5] * 6])
def test_a_shape_feature(six, has_manifest):
    kind = ("bytes", "raw") if isinstance(six, bytes) else ("float", "list")
    features = {"x": Feature(*kind, "float32", (None, None), ("x/shape",)), "x/shape": INT}
    criteria = criteria_of(Roles(), features=features if has_manifest else None)
    rows = [{"x": six, "x/shape": shape} for shape in ([2, 3], [2, 5], [6, 1], [0, 3])]
    assert records_of(checked(ShapeMismatch, criteria, train=rows)) == [1, 3]


def test_an_encoded_image_against_its_shape_feature():
    rows = [{"image": JPEG, "image/shape": shape} for shape in ([72, 96, 3], [96, 72, 3], [72, 96])]
    assert records_of(checked(ShapeMismatch, criteria_of(ROLES), train=rows)) == [1]


@pytest.mark.parametrize(("name", "wrong"), [("image/channels", [1]), ("channels", [0, 1])])
def test_imagenets_layout_states_three_channels_for_gray_images(name, wrong):
    criteria = criteria_of(Roles(("image",), **SIZES | {"channels": name}))
    gray = {"image": encoded(photo(0).convert("L")), "height": 72, "width": 96, name: 3}
    assert records_of(checked(ShapeMismatch, criteria, train=[gray, gray | {"width": 9}])) == wrong
