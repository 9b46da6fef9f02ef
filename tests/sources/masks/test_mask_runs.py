"""Whole runs, read back by TensorFlow and by `load`."""

import json

import numpy as np
from mask_samples import decoded, random_ids, saved, write
from support import records, rejects, save_images

import shardmill

MASK = "image/segmentation/class/encoded"


def masks_in(folder, dtype):
    return {r["image/filename"][0]: decoded(r[MASK][0], dtype).tolist() for r in records(folder)}


def test_masks_of_mixed_depth_keep_their_ids_and_a_rerun_sees_changes(tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    save_images(source, "a.jpg", "b.jpg", "c.jpg", "lone.jpg")
    small, large = random_ids(256), random_ids(1000, np.uint16)
    files = {"a.png": saved(small), "b.png": saved(large), "c.png": saved(small[:5])}
    masks = write(source / "masks", files | {"stray.png": saved(small)})

    result = shardmill.convert(source, output, masks=masks)
    assert (result.records, result.rejected, result.skipped) == (2, 2, 1)
    assert {(r["source"], r["reason"]) for r in rejects(output)} == {
        ("c.jpg", "wrong_mask_size"),
        ("masks/stray.png", "no_image"),
    }
    expected = {b"a.jpg": small.tolist(), b"b.jpg": large.tolist()}
    assert masks_in(output, "uint16") == expected
    loaded = shardmill.load(output, "train").as_numpy_iterator()
    assert {r["image/filename"]: r[MASK][..., 0].tolist() for r in loaded} == expected

    write(masks, {"b.png": saved(large // 2), "c.png": saved(small // 3)})
    assert shardmill.convert(source, output, masks=masks).reused == 2
    assert masks_in(output, "uint16") == expected | {
        b"b.jpg": (large // 2).tolist(),
        b"c.jpg": (small // 3).tolist(),
    }


def test_each_kept_box_has_an_instance_mask(tmp_path, capsys):
    save_images(tmp_path / "in", "1.jpg", "2.jpg", "3.jpg")
    square = {"bbox": [4, 2, 6, 8], "segmentation": [[4, 2, 10, 2, 10, 10, 4, 10]]}
    boxes = [
        {"image_id": 1, **square, "bbox": [4, 2, 0, 8]},
        {"image_id": 1, **square},
        {"image_id": 1, "bbox": [1, 1, 5, 5]},
        {"image_id": 3, **square, "segmentation": [[4, 2, 10]]},
    ]
    coco = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 40, "height": 30} for n in (1, 2, 3)
        ],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"id": n, "category_id": 1, **box} for n, box in enumerate(boxes, 1)],
    }
    write(tmp_path / "in", {"instances.json": json.dumps(coco)})
    output = tmp_path / "out"
    shardmill.convert(
        tmp_path / "in/instances.json", output, instance_masks=True, resize=40, fit="pad"
    )
    expected = np.zeros((2, 40, 40), np.uint8)
    expected[0, 7:15, 4:10] = 1
    stored = {r["image/filename"][0]: r.get("image/object/mask", []) for r in records(output)}
    np.testing.assert_array_equal(list(map(decoded, stored.pop(b"1.jpg"))), expected)
    assert stored == {b"2.jpg": []}
    assert [r["reason"] for r in rejects(output)] == ["bad_outline"]
    assert "no segmentation" in capsys.readouterr().err
    loaded = {
        r["image/filename"]: r["image/object/mask"]
        for r in shardmill.load(output, "train").as_numpy_iterator()
    }
    np.testing.assert_array_equal(loaded[b"1.jpg"], expected[..., None])
    assert loaded[b"2.jpg"].shape == (0, 40, 40, 1)
