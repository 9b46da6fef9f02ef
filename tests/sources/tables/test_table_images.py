"""--image-column: a labels file beside its images."""

from unicodedata import normalize

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import records, rejects, save_image, save_images
from table_reading import converted

import shardmill


def images_by_path(folder, split="*"):
    return {record["path"][0].decode(): record["image"][0] for record in records(folder, split)}


def test_each_split_finds_its_own_images_and_never_borrows(cli, tmp_path):
    source = save_images(tmp_path / "in", "train/001.jpg", "train/002.png", "test/001.jpg")
    (source / "train.csv").write_text("id,breed\n001,pug\n002,collie\n003,pug\n")
    (source / "test.csv").write_text("id\n001\n002\n")
    out = tmp_path / "out"

    unread = cli("convert", source, out)
    assert unread.code == 2 and "--image-column id" in unread.err

    done = cli("convert", source, out, "--image-column", "id", "--label-column", "breed", "--json")
    assert (done.json["splits"], done.json["skipped"]) == ({"train": 2, "test": 1}, 0)
    for path, data in images_by_path(out).items():
        assert data == (source / path).read_bytes()
    assert list(images_by_path(out, "test")) == ["test/001.jpg"]
    found = [(r["source"], r["line"], r["reason"]) for r in rejects(out)]
    assert found == [("test.csv", 3, "missing"), ("train.csv", 4, "missing")]
    image, label = next(iter(shardmill.load(out, "train", as_supervised=True)))
    assert image.shape == (30, 40, 3) and int(label) in (0, 1)


def test_paths_as_people_write_them(tmp_path):
    root = save_images(tmp_path / "pics", "a/1.jpg", "a/2.JPG", "b/3.jpg", "b/4.jpg", "b/4.png")
    (root / "b/5.jpg").write_bytes((root / "b/3.jpg").read_bytes()[:-200])
    table = tmp_path / "labels.csv"
    cells = [r"a\1.jpg", "./a/2", r"C:\Users\me\pics\b\3.jpg", "b/4", "b/5.jpg"]
    table.write_text("image,tags\n" + "".join(f"{cell},sky|sea\n" for cell in cells))
    options = {"label_column": "tags", "list_separator": "|", "resize": 8, "shuffle": False}
    shardmill.convert(table, tmp_path / "out", image_column="image", image_root=root, **options)
    found = records(tmp_path / "out")
    assert [record["path"] for record in found] == [[b"a/1.jpg"], [b"a/2.JPG"], [b"b/3.jpg"]]
    assert (found[0]["label"], found[0]["width"]) == ([1, 0], [8])
    ambiguous, cut = rejects(tmp_path / "out")
    assert (ambiguous["line"], ambiguous["reason"]) == (5, "ambiguous")
    assert (cut["line"], cut["reason"]) == (6, "truncated") and "b/5.jpg" in cut["message"]


@pytest.mark.parametrize("written", ["NFC", "NFD"])
@pytest.mark.parametrize("of_folder", ["NFC", "NFD"])
@pytest.mark.parametrize("of_name", ["NFC", "NFD"])
def test_accents_may_be_stored_in_either_form(tmp_path, written, of_folder, of_name):
    path = f"{normalize(of_folder, 'été')}/{normalize(of_name, 'café')}.jpg"
    image = save_image(tmp_path / "pics" / path).read_bytes()
    elsewhere = save_image(tmp_path / path, seed=1).read_bytes()
    cells = ["été/café.jpg", "été/café", "C:/old/été/café.jpg", f"{tmp_path}/été/café.jpg"]
    table = tmp_path / "labels.csv"
    table.write_text(normalize(written, "\n".join(["file", *cells, "été/cafe.jpg"])))
    found = converted(table, image_column="file", image_root=tmp_path / "pics")
    assert found.column("image") == [image, image, image, elsewhere]
    assert len(found.rejected) == 1


def test_a_clash_of_names_is_exit_2(cli, tmp_path):
    save_images(tmp_path / "in", "1.jpg")
    (tmp_path / "in/t.csv").write_text("file,width\n1.jpg,7\n")
    words = ["convert", tmp_path / "in/t.csv", tmp_path / "out", "--image-column", "file"]
    done = cli(*words)
    assert done.code == 2 and "--column width:skip" in done.err
    assert cli(*words, "--column", "width:skip").code == 0
    assert records(tmp_path / "out")[0]["width"] == [40]


def test_images_held_in_the_table(tmp_path):
    data = save_image(tmp_path / "1.png").read_bytes()
    images = [{"bytes": data, "path": "1.png"}, {"bytes": b"<html>", "path": "2.png"}]
    pq.write_table(pa.table({"image": images, "label": [3, 4]}), tmp_path / "t.parquet")
    result = shardmill.convert(tmp_path / "t.parquet", tmp_path / "out", image_column="image")
    (record,) = records(tmp_path / "out")
    assert (record["image"], record["label"], result.rejected) == ([data], [3], 1)


def test_a_table_that_names_no_image_is_skipped(tmp_path):
    source = save_images(tmp_path / "in", "cat/1.jpg", "dog/2.jpg")
    (source / "notes.csv").write_text("day,weather\nmonday,rain\n")
    (source / "settings.json").write_text('{"version": 1}')
    result = shardmill.convert(source, tmp_path / "out")
    assert (result.records, result.skipped) == (2, 2)
