"""Reruns over tables, arrays and shards."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import records, save_image
from syncing import Site, stamps

IMAGES = "--image-column", "file", "--label-column", "kind"


def test_a_table_that_names_images(site, tmp_path, monkeypatch):
    monkeypatch.setattr("shardmill.output.reuse.recall._ROWS_PER_BATCH", 1)
    photos, site.source = site.source, tmp_path / "labels.csv"
    flags = *IMAGES, "--image-root", photos, "--compression", "gzip"
    rows = "file,kind\ncat/0.jpg,a\ncat/0.jpg,b\ncat/1.jpg,b\ndog/0.jpg,a\nlate.jpg,a\n"
    site.source.write_text(rows)
    site.sync(*flags)
    before = stamps(site.out)
    assert (site.sync(*flags)["reused"], site.decoded, stamps(site.out)) == (4, [], before)

    for number, name in enumerate(["cat/1.jpg", "late.jpg"]):  # The table itself doesn't change.
        content = save_image(photos / name, 40 + number).read_bytes()
        assert (site.sync(*flags)["encoded"], site.decoded) == (1, [content])
    site.source.write_text(rows.replace("dog/0.jpg,a", "dog/0.jpg,b"))
    assert (site.sync(*flags)["reused"], site.decoded) == (5, [])
    site.check_is_as_fresh(*flags)


def test_a_table_that_holds_images(site, tmp_path):
    images = [path.read_bytes() for path in sorted(site.source.rglob("*.jpg"))]
    site.source = tmp_path / "data.parquet"
    for chosen in ([b"bad", *images[:6]], [*images[:7][::-1], b"bad"]):
        kinds = [f"kind {number % 2}" for number in range(len(chosen))]
        pq.write_table(pa.table({"file": chosen, "kind": kinds}), site.source)
        result = site.sync(*IMAGES)
    assert (result["reused"], result["rejected"], site.decoded) == (6, 1, [images[6]])
    site.check_is_as_fresh(*IMAGES)


def test_a_changed_table_is_encoded_again(cli, tmp_path):
    site = Site(cli, tmp_path / "rows.csv", tmp_path / "out", [], ())
    site.source.write_text("n\n1\n2\n")
    assert [site.sync()["reused"] for _ in range(2)] == [0, 2]
    site.source.write_text("n\n1\n3\n")
    assert site.sync()["encoded"] == 2
    assert sorted(record["n"][0] for record in records(site.out)) == [1, 3]


@pytest.mark.parametrize("changed", ["x_train", "y_train"])
def test_either_of_two_paired_arrays_is_noticed(cli, tmp_path, changed):
    site = Site(cli, tmp_path / "arrays", tmp_path / "out", [], ("--records", "rows"))
    site.source.mkdir()
    for name in ("x_train", "y_train"):
        np.save(site.source / name, np.arange(3))
    assert [site.sync()["reused"] for _ in range(2)] == [0, 3]
    np.save(site.source / changed, np.arange(3) + 5)
    assert site.sync()["encoded"] == 3
    site.check_is_as_fresh()


def test_copied_shards_are_left_alone(site, cli, tmp_path):
    site.sync()
    copy = Site(cli, site.out, tmp_path / "copy", [], ())
    assert [copy.sync()["reused"] for _ in range(2)] == [0, 12]
