"""Detection and segmentation records, written with TensorFlow's own classes."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from image_inputs import criteria_of, encoded, photo, serialized
from PIL import Image

from shardmill.records.schema import Feature
from shardmill.shards.model import Chunk, ShardFile
from shardmill.shards.parse import parse_examples
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.report.overlays import annotated, id_color
from shardmill.validation.roles import find_roles
from shardmill.validation.summary import Summary, decode_chunk

EDGES = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
LABEL, TEXT = "image/object/class/label", "image/object/class/text"
INSTANCES, MASK = "image/object/mask", "image/segmentation/class/encoded"
CAT, DOG = (0.125, 0.25, 0.375, 0.5, 1, b"cat"), (0.0, 0.0, 1.0, 1.0, 2, b"dog")
NAN = float("nan")


def record(*boxes, seed=0, more=()):
    lists = zip([*EDGES, LABEL, TEXT], map(list, zip(*boxes, strict=True)), strict=False)
    found = {"image/encoded": encoded(photo(seed, (128, 128))), **dict(lists), **dict(more)}
    return {name: value for name, value in found.items() if value is not None}


def mask_ids(id=3, size=128):
    ids = np.zeros((size, size), np.uint8)
    ids[64:, 64:], ids[0] = id, 255
    return ids


def png(ids, palette=None, **settings):
    image = Image.fromarray(ids)
    if palette:
        image.putpalette(palette)
    return encoded(image, "png", **settings)


def validated(rows, size=2, features=None, labels=()):
    """The split's figures and the findings, from chunks that are merged backwards."""
    records = pa.array(map(serialized, rows), pa.large_binary())
    manifest = criteria_of(features=features, labels=labels).manifest
    roles = find_roles([parse_examples(records[:1])], manifest)
    criteria, total = criteria_of(roles, features=features, labels=labels), Summary()
    for first in reversed(range(0, len(rows), size)):
        numbers = np.arange(first, min(first + size, len(rows)))
        shard, part = ShardFile("train", "train", "train", 0), Summary()
        part.observe(
            decode_chunk(Chunk(shard, records[first:][:size], numbers, numbers), criteria), criteria
        )
        total.merge(pickle.loads(pickle.dumps(part)))
    splits = total.statistics.figures(criteria)
    return splits["train"], total.findings(splits, criteria)


def only_finding(rows, **keywords):
    (finding,) = validated(rows, **keywords)[1]
    return finding.code, [example.record for example in finding.examples], finding


def test_clean_boxes_are_counted_and_measured():
    square = (0.5, 0.5, 0.625, 0.625, 1, b"cat")
    figures, findings = validated([record(), record(CAT, square, DOG), record(), record(CAT)])
    assert findings == []
    assert (figures["boxes"]["count"], figures["boxes"]["records"]) == (4, 2)
    sides = {"min": 0.125, "max": 0.25, "mean": pytest.approx(0.625 / 3)}
    assert figures["boxes"]["classes"]["cat"] == {
        "count": 3,
        "records": 2,
        "small": 1,
        "medium": 2,
        "large": 0,
        "width": sides,
        "height": sides,
    }
    assert figures["boxes"]["classes"]["dog"]["large"] == 1


@pytest.mark.parametrize(
    ("edges", "words"),
    [
        ((16.0, 32.0, 48.0, 64.0), "in pixels"),
        ((0.5, 0.5, 1.01, 0.75), "outside 0 to 1"),
        ((-0.01, 0.5, 0.75, 0.75), "outside 0 to 1"),
        ((0.5, 0.75, 0.75, 0.5), "beyond its maximum"),
        ((0.5, 0.5, 0.5, 0.75), "no width"),
        ((0.5, NAN, 0.75, 0.75), "NaN or infinity"),
        ((0.5, 0.5, float("inf"), 0.75), "NaN or infinity"),
    ],
)
def test_each_kind_of_invalid_box(edges, words):
    bad = (*edges, 1, b"cat")
    code, records, finding = only_finding([record(), record(CAT), record(CAT, bad, bad)])
    assert (code, records, finding.count) == ("invalid_box", [2], 1)
    assert words in finding.message
    assert finding.examples[0].detail.startswith("box 1 ('cat') has xmin")


def test_pixels_stored_as_integers():
    assert "in pixels" in only_finding([record((16, 32, 48, 64, 1, b"cat"))])[2].message


@pytest.mark.parametrize(
    "change",
    [
        {EDGES[2]: [0.5]},
        {EDGES[0]: None},
        {LABEL: [1]},
        {LABEL: None},
        {TEXT: [b"cat"] * 3},
        {"image/object/is_crowd": [0]},
        {INSTANCES: [png(mask_ids())]},
        {INSTANCES: None},
    ],
)
def test_lists_of_unequal_length(change):
    masks = {INSTANCES: [png(mask_ids())] * 2}
    rows = [record(CAT, DOG, more=masks), record(), record(CAT, DOG, more=masks | change)]
    code, records, finding = only_finding(rows)
    assert (code, records) == ("invalid_box", [2])
    assert next(iter(change)) in finding.examples[0].detail


@pytest.mark.parametrize("left_out", [LABEL, TEXT])
def test_ids_or_names_alone_are_enough(left_out):
    figures, findings = validated([record(CAT, DOG, more={left_out: None})])
    assert findings == []
    assert list(figures["boxes"]["classes"]) == (["1", "2"] if left_out == TEXT else ["cat", "dog"])


@pytest.mark.parametrize(
    ("label", "name", "detail"),
    [
        (0, b"bird", "it has the id 0 ('bird')"),
        (3, b"cat", "'cat' has the id 3 here, and 1 elsewhere"),
        (1, b"kitten", "the id 1 is 'kitten' here, and 'cat' elsewhere"),
    ],
)
def test_invalid_box_labels(label, name, detail):
    rows = [record(CAT, DOG), record(CAT), record((*CAT[:4], label, name))]
    code, records, finding = only_finding(rows)
    assert (code, records, finding.examples[0].detail) == ("invalid_label", [2], detail)


def test_imagenet_labels_count_from_1_and_follow_their_synsets():
    def image(label, synset):
        labels = {"label": label, "synset": synset, "text": b"crane"}
        return record(more={f"image/class/{name}": value for name, value in labels.items()})

    rows = [image(1, b"n02012849"), image(1, b"n02012849"), image(2, b"n03126707")]
    assert validated(rows)[1] == []
    assert only_finding([*rows, image(0, b"n01440764")])[:2] == ("invalid_label", [3])
    assert only_finding([*rows, image(3, b"n02012849")])[:2] == ("invalid_label", [3])
    assert validated([record(more={"image/class/label": n}) for n in (0, 1)])[1] == []


def test_mask_ids_are_counted_and_not_measured_as_light():
    rows = [record(more={MASK: png(mask_ids(id))}) for id in (3, 3, 7)] + [record(more={MASK: b""})]
    figures, findings = validated(rows)
    assert findings == []
    assert figures["masks"] == {
        "count": 3,
        "ids": {
            "0": {"pixels": 3 * (128 * 127 - 64 * 64), "records": 3},
            "3": {"pixels": 2 * 64 * 64, "records": 2},
            "7": {"pixels": 64 * 64, "records": 1},
            "255": {"pixels": 3 * 128, "records": 3},
        },
    }
    assert not {"image", "top"} & figures["features"][MASK].keys()


@pytest.mark.parametrize(
    ("ids", "save"),
    [
        (mask_ids(), lambda ids: png(ids, [n * 37 % 256 for n in range(768)])),
        (mask_ids(), lambda ids: png(ids, [n // 3 for n in range(768)])),
        (mask_ids(), lambda ids: png(np.dstack([ids, ids * 0, ids]))),
        (mask_ids(), lambda ids: png(np.dstack([ids] * 3))),
        (mask_ids() == 3, png),
        (mask_ids()[::-1] | np.eye(128, dtype=np.uint8), lambda ids: encoded(Image.fromarray(ids))),
    ],
)
def test_a_mask_is_reported_exactly_where_tensorflow_misreads_it(ids, save):
    is_misread = (tf.io.decode_image(save(ids), channels=1).numpy()[..., 0] != ids).any()
    findings = validated([record(more={MASK: save(ids)})])[1]
    assert [finding.code for finding in findings] == ["undecodable_image"] * int(is_misread)


@pytest.mark.parametrize("name", [MASK, INSTANCES])
def test_masks_of_another_size_and_damaged_ones(name):
    good, small = (record(CAT, more={name: png(mask_ids(size=size))}) for size in (128, 100))
    code, records, finding = only_finding([good, small])
    assert (code, records) == ("shape_mismatch", [1])
    assert finding.examples[0].detail == f"{name} is [100, 100], and its image [128, 128]"
    assert only_finding([good, good | {name: good[name][:-20]}])[:2] == ("undecodable_image", [1])


def test_renamed_features_are_known_by_their_fields():
    fields = ["xmin", "ymin", "xmax", "ymax", "box_label", "box_class_name"]
    kinds = ["float"] * 4 + ["int64", "bytes"]
    features = {
        name: Feature(kind, is_list=True, field=field)
        for name, kind, field in zip("abcdef", kinds, fields, strict=True)
    }
    features["photo"] = Feature("bytes", "image", "uint8", field="image")
    features["ids"] = Feature("bytes", "image", "uint8", field="mask")
    row = {"photo": record()["image/encoded"], "ids": png(mask_ids())}
    rows = [row | dict(zip("abcdef", box, strict=True)) for box in (CAT, DOG, (*CAT[:5], b"dog"))]
    figures, (finding,) = validated(rows, features=features, labels=(None, "cat", "dog", "unused"))
    assert finding.examples[0].detail == "the id 1 is 'cat', and the record says 'dog'"
    assert (figures["boxes"]["count"], figures["masks"]["count"]) == (3, 3)


def test_a_table_with_such_column_names_has_no_boxes_or_masks():
    features = {edge: Feature("float", is_list=True) for edge in ("xmin", "ymin", "xmax", "ymax")}
    row = dict.fromkeys(features, 50.0) | {"mask": record()["image/encoded"]}
    features["mask"] = Feature("bytes", "image", "uint8")
    figures, findings = validated([row], features=features)
    assert (findings, list(figures)) == ([], ["records", "features"])


def test_the_result_does_not_depend_on_the_chunks():
    random = np.random.default_rng(0)

    def box():
        return (
            *random.uniform(0, 1.1, 4).tolist(),
            int(random.integers(4)),
            random.choice([b"a", b"b"]).item(),
        )

    rows = [
        record(*(box() for _ in range(n % 5)), more={MASK: png(mask_ids(n))}) for n in range(30)
    ]
    assert validated(rows, size=1) == validated(rows, size=7) == validated(rows, size=30)


def write_shard(path, rows):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in rows:
            writer.write(serialized(row))
    return path


def test_the_sheet_draws_boxes_and_masks_in_their_places(cli, tmp_path):
    black = {"image/encoded": png(np.zeros((128, 128, 3), np.uint8))}
    instance = np.zeros((128, 128), np.uint8)
    instance[32:64, 16:48] = 1
    row = record(CAT, more=black | {MASK: png(mask_ids()), INSTANCES: png(instance)})
    shard, sheet = write_shard(tmp_path / "train.record", [row]), tmp_path / "sheet.png"
    assert cli("inspect", shard, "--sheet", sheet, "--extract", tmp_path / "out").code == 0
    pixels = np.asarray(Image.open(sheet))
    top, left = np.argwhere((pixels == 0).all(axis=2)).min(axis=0)
    tile = pixels[top - 2 :, left:]  # The mask's first row is ignored, and so white.
    assert tuple(tile[100, 35]) == tuple(tile[140, 70]) == id_color(1)
    assert tuple(tile[105, 70]) == tuple(n // 2 for n in id_color(1))
    assert tuple(tile[200, 200]) == tuple(n // 2 for n in id_color(3))
    assert tuple(tile[200, 70]) == (0, 0, 0)
    assert len(list((tmp_path / "out").rglob("*.png"))) == 3


def test_the_summary_and_the_report_of_anyones_shards(cli, tmp_path):
    boxes = [(), (CAT, DOG), (CAT, (16.0, 32.0, 48.0, 64.0, 2, b"dog"), CAT)]
    rows = [record(*each, seed=n, more={MASK: png(mask_ids())}) for n, each in enumerate(boxes)]
    shard = write_shard(tmp_path / "train.record", rows)
    done = cli("validate", shard, "--report", tmp_path / "report", "--workers", 1)
    report = json.loads((tmp_path / "report" / "report.json").read_text())
    assert (done.code, [finding["code"] for finding in report["findings"]]) == (1, ["invalid_box"])
    assert "5 boxes in 2 records: cat (3), dog (2)." in done.out
    assert "0 (74.2%), 3 (25%), 255 (0.8%)" in done.out
    assert done.out.count("mean =") == 1
    page = (tmp_path / "report" / "report.html").read_text()
    assert 'id="boxes"' in page
    assert 'id="masks"' in page
    assert page.count('class="photo annotated"') == 3
    assert page.count('"picture":"data:image/jpeg') == 1  # The invalid box, for review.


def posed(**changes):
    lists = {"x": [0.2, 9.0, 0.5, 0.6], "y": [0.3] * 4, "visibility": [2, 0, 1, 2], "num": [1, 2]}
    named = {f"image/object/keypoint/{name}": v for name, v in (lists | changes).items()}
    return record(CAT, DOG, more=named)


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"y": [0.3] * 3}, "keypoint/y has 3"),
        ({"x": [0.1] * 3, "y": [0.1] * 3, "visibility": None, "num": None}, "xmin has 2"),
        ({"text": [b"nose"]}, "text has 1"),
        ({"num": [1, 1]}, "box 1 has 2"),
        ({"visibility": [2, 0, 1, 3]}, "keypoint 3 has x 0.6, y 0.3, visibility 3"),
        ({"x": [1.1, 0.0, 0.5, 0.6]}, "keypoint 0 has x 1.1"),
        ({"x": [0.2, 0.0, 64.0, 0.6]}, "keypoint 2 has x 64"),
        ({"x": [0.1] * 2, "y": [0.1] * 2, "visibility": None, "num": None}, "each box has 1"),
    ],
)
def test_wrong_keypoints_are_found(changes, told):
    code, found, finding = only_finding([posed(), posed(num=[2, 2]), posed(**changes), record()])
    assert (code, found) == ("invalid_keypoint", [2]) and told in finding.examples[0].detail


def test_keypoints_are_drawn_where_they_lie():
    rows = pa.array([serialized(posed())], pa.large_binary())
    chunk = Chunk(ShardFile("train", "train", "train", 0), rows, np.arange(1), np.arange(1))
    decoded = DecodedChunk.of(chunk, find_roles([parse_examples(rows)], None))
    image = annotated(Image.new("RGB", (100, 100), "white"), decoded, 0, 100, ())
    seen, hidden, ring = (image.getpixel((x, 30)) for x in (20, 50, 52))
    assert (seen, hidden, ring) == (id_color(0), (255, 255, 255), id_color(0))
