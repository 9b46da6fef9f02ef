"""Quality notices, which judge each image against its set."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from image_inputs import checked, chunks_of, criteria_of, encoded
from PIL import Image, ImageFilter, ImageOps

from shardmill.validation.checks.image_quality import ImageQuality
from shardmill.validation.flags import read_flags
from shardmill.validation.statistics import Statistics


def scene(seed, size=(120, 80)):
    blocks = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST)


def lit(image, gain):
    return image.point(lambda level: min(255, round(level * gain)))


def blurred(image):
    return image.filter(ImageFilter.GaussianBlur(4))


SOUND = [scene(seed) for seed in range(30)]
SPOILED = [Image.new("RGB", (120, 80), "white"), lit(scene(40), 0.2), lit(scene(41), 8)]
SPOILED += [blurred(scene(42))]
EXPECTED = {"blank": [30], "dark": [31], "overexposed": [32], "blurry": [33]}


def chunks(images, criteria, size=7, format="jpeg", sources=None):
    rows = [{"image": encoded(image, format, quality=95)} for image in images]
    for chunk in chunks_of({"train": rows}, criteria, size):
        if sources:
            sides = pa.array([sources[number] for number in chunk.numbers], pa.int32())
            origins = chunk.origins.set_column(1, "height", sides).set_column(2, "width", sides)
            vars(chunk).update(origins=origins, origins_of=origins.take)
        yield chunk


@pytest.fixture
def findings(tmp_path):
    criteria = replace(criteria_of(scratch=tmp_path), report="report")

    def find(images, **how):
        total = ImageQuality()
        for chunk in chunks(images, criteria, **how):
            part = ImageQuality()
            part.observe(chunk, criteria)
            total.merge(part)
        return list(total.findings({}, criteria))

    return find


def flags_of(finding):
    return [row for rows in read_flags(finding.flags) for row in rows.to_pylist()]


def named(findings):
    return {f.code: sorted(row["record"] for row in flags_of(f)) for f in findings}


def test_each_fault_gets_its_own_notice(findings):
    odd = [scene(43, (24, 16)), scene(44, (900, 600))]
    assert named(findings(SOUND + SPOILED + odd)) == EXPECTED | {"odd_size": [34, 35]}


@pytest.mark.parametrize("size", [(128, 128), (256, 81), (120, 83), (120, 400)])
def test_padding_hides_no_fault_and_makes_none(findings, size):
    padded = [ImageOps.pad(image, size) for image in SOUND + SPOILED]
    assert named(findings(padded, format="png")) == EXPECTED


def test_a_padded_frame_of_any_colour_is_blank_as_a_jpeg(findings):
    sizes, colours = [(500, 333), (375, 500)], ["red", "blue", "white", "gray"]
    frames = [Image.new("RGB", size, colour) for size in sizes for colour in colours]
    padded = [ImageOps.pad(frame, (224, 224)) for frame in frames]
    assert named(findings(padded)) == {"blank": list(range(8))}


@pytest.mark.parametrize(
    "change",
    [
        lambda i: lit(i, 0.1),
        lambda i: i.point(lambda v: 215 + v // 7),
        blurred,
        lambda i: i.resize((8, 8)),
    ],
    ids=["dark", "bright", "soft", "tiny"],
)
def test_what_all_images_share_is_no_fault_but_a_black_frame_is(findings, change):
    images = [change(image) for image in SOUND]
    assert named(findings([*images, Image.new("RGB", images[0].size)])) == {"blank": [30]}


def test_motion_is_blur_and_a_white_ground_is_no_overexposure(findings):
    product = Image.new("RGB", (120, 80), "white")
    product.paste(lit(scene(60, (40, 30)), 0.5), (40, 25))
    smeared = scene(61).filter(ImageFilter.GaussianBlur((5, 0)))
    assert named(findings([*SOUND, product, smeared])) == {"blurry": [31]}


def test_a_small_set_has_only_blanks(findings):
    assert named(findings(SOUND[:5] + SPOILED)) == {"blank": [5]}


def test_faint_and_sparse_pictures_are_not_blank(findings):
    star, icon = Image.new("L", (300, 300)), Image.new("RGBA", (120, 80))
    star.putpixel((151, 149), 255)
    icon.putalpha(scene(1).convert("L"))
    ten_bits = Image.fromarray(np.asarray(scene(2).convert("L")).astype(np.uint16) * 4)
    assert findings([star, icon, ten_bits, scene(3, (1, 9))], format="png") == []


def test_every_record_is_flagged_and_the_worst_are_shown_however_it_is_cut(findings):
    dark = [lit(scene(50), 0.35 - 0.02 * step) for step in range(12)]
    images = SOUND * 2 + dark + [Image.new("RGB", (120, 80))] * 80
    blank, found = findings(images, size=5)
    assert [blank, found] == findings(images, size=1000)
    assert (blank.count, found.count) == (80, 12)
    assert [example.record for example in found.examples] == list(range(71, 61, -1))
    flags = sorted(flags_of(found), key=lambda row: row["score"])
    assert [row["record"] for row in flags] == list(range(60, 72))
    assert all(0.5 < row["score"] <= 1 and row["id"] for row in flags)


def test_size_is_the_sources_where_it_is_known(findings):
    sources = [*range(100, 128), 20, None]
    (found,) = findings(SOUND, sources=sources)
    assert [(e.record, e.detail) for e in found.examples] == [
        (28, "it is 20×20, about 1/6 of the usual size")
    ]
    statistics, criteria = Statistics(), criteria_of()
    for chunk in chunks(SOUND, criteria, sources=sources):
        statistics.observe(chunk, criteria)
    sizes = statistics.figures(criteria)["train"]["source_sizes"]
    assert (sizes["count"], sizes["height"]["min"], sizes["width"]["max"]) == (29, 20, 127)
    assert sizes["shorter_side"] == {
        "edges": [16, 24, 32, 48, 64, 96, 128],
        "counts": [1, 0, 0, 0, 0, 28],
    }


def test_a_clip_may_fade_to_black(tmp_path):
    clip = {"image": [encoded(SOUND[0]), encoded(Image.new("RGB", (120, 80)))]}
    assert checked(ImageQuality, criteria_of(scratch=tmp_path), train=[clip]) is None
