"""Skipped files that describe the images are named, and so are patterns that match nothing."""

import json
import pickle
import re
import shlex

import numpy as np
import pytest
from sources.annotated.box_reading import read_boxes, write
from sources.source_reading import read_source

import shardmill
from shardmill.errors import UsageError
from shardmill.sources.unread.sightings import Sightings
from shardmill.storage.tree import File

PHOTOS = dict.fromkeys(["cat/a.jpg", "cat/b.jpg", "dog/c d.jpg", "dog/e.jpg"])
CVAT = '<annotations><image name="a.jpg"><box label="pen"/></image></annotations>'
VOC = (
    "<annotation><object><name>pen</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax>"
    "<ymax>9</ymax></bndbox></object></annotation>"
)
LABELME = json.dumps({"shapes": [{"label": "pen", "points": [[1, 1], [9, 9]]}]})
YOLO = {"classes.txt": "pen\n", "images/a.jpg": None, "labels/a.txt": "0 .5 .5 .2 .2\n"}


def excluded(message):
    lines = (line[line.index("--exclude") :] for line in str(message).splitlines())
    return [word for line in lines for word in shlex.split(line)[1::2]]


@pytest.mark.parametrize(
    ("files", "told"),
    [
        ({"a/b/c/d/e/f/annotations.xml": CVAT}, "annotations.xml.*--format cvat"),
        ({"dog/e.json": LABELME}, "e.json.*--format labelme"),
        ({f"x/y/z/{name}.txt": "a pet" for name in ("a", "b", "c d", "e")}, "a.txt"),
        ({"dog/e.jpg.cls": "3"}, "e.jpg.cls"),
        ({"meta/list.txt": "cat/a.jpg 3\ncat/b.jpg 1\ndog/c d.jpg 2\n"}, "list.txt"),
        ({"ids.txt": "a 3\nb 1\ne 2\n"}, "ids.txt"),
        ({"ages.csv": "id,age\na,1\nb,2\ne,3\n"}, "ages.csv.*--image-column id"),
        ({"tags.json": '{"a.jpg": 1, "b.jpg": 2, "e.jpg": 3}'}, "tags.json"),
        ({"k/a.txt": "Car 0 0 1.5 1 2 3 4 1 1 1 1 1 1 0.1\n"}, "a.txt.*KITTI"),
    ],
)
def test_lost_labels_are_refused_and_both_ways_through_work(tmp_path, files, told):
    write(tmp_path, PHOTOS | files)
    with pytest.raises(UsageError, match=f"{told}.*--format images") as error:
        read_source(tmp_path)
    left_out = read_source(tmp_path, exclude=excluded(error.value))
    assert (set(left_out.images), left_out.warnings) == (set(PHOTOS), ())
    alone = read_source(tmp_path, format="images")
    assert set(alone.images) == set(PHOTOS) and re.search(told, alone.warnings[0])


@pytest.mark.parametrize(
    "files",
    [
        {"test.txt": "cat/a.jpg\ndog/c d.jpg\ndog/e.jpg\n"},
        {"cat/a.xmp": "<x:xmpmeta/>"},
        {"settings.yaml": "preview: cat/a.jpg\nsize: 3\n"},
    ],
)
def test_anything_less_is_a_warning(tmp_path, files):
    [warning] = read_source(write(tmp_path, PHOTOS | files)).warnings
    assert next(iter(files)) in warning
    assert read_source(tmp_path, exclude=excluded(warning)).warnings == ()


def test_notes_stay_quiet(tmp_path):
    credits = "".join(f"{name} CC-BY by someone\n" for name in PHOTOS)
    sums = "".join(f"{'0f' * 16}  {name}\n" for name in PHOTOS)
    notes = {"README.md": credits, "LICENSE.txt": credits, "SHA256SUMS": sums, "files.txt": sums}
    assert read_source(write(tmp_path, PHOTOS | notes | {"todo.txt": "a\nmore\n"})).warnings == ()


def test_a_second_format_is_an_error_only_for_images_that_have_no_other(tmp_path):
    source = write(tmp_path / "yolo", YOLO | {"images/a.json": LABELME})
    assert "a.json" in read_boxes(source).warnings
    write(source, {"more/b.jpg": None, "more/b.xml": VOC})
    with pytest.raises(UsageError, match=r"b\.xml.*VOC") as error:
        read_boxes(source, format="yolo")
    found = read_boxes(source, exclude=excluded(error.value))
    assert set(found.images) == {"images/a.jpg", "more/b.jpg"}
    assert read_boxes(source / "more").boxes["b.jpg"]


def test_labels_beside_arrays(tmp_path):
    for name in "abc":
        np.save(tmp_path / f"{name}.npy", np.zeros(2))
    write(tmp_path, {"labels.txt": "a.npy 1\nb.npy 2\nc.npy 1\n"})
    with pytest.raises(UsageError, match=r"labels\.txt names arrays") as error:
        read_source(tmp_path)
    assert len(read_source(tmp_path, exclude=excluded(error.value)).images) == 3


def test_formats_with_no_reader_are_named(tmp_path):
    dota = {"data.yaml": "names: [pen]\ntrain: train/images\n", "train/images/a.jpg": None}
    write(tmp_path / "dota", dota | {"train/labelTxt/a.txt": "8 6 24 6 24 18 8 18 pen 0\n"})
    with pytest.raises(UsageError, match=r"a\.txt.*DOTA.*--format images"):
        read_source(tmp_path / "dota")
    assert len(read_source(tmp_path / "dota", format="images").images) == 1


@pytest.mark.parametrize("names", ["batches.meta data_batch_1 test_batch", "meta test train"])
def test_cifar_batches_are_refused_by_name(tmp_path, names):
    write(tmp_path / "cifar", dict.fromkeys(names.split(), pickle.dumps({"data": [1]}, 2)))
    for source in (tmp_path, tmp_path / "cifar", tmp_path / "cifar" / names.split()[1]):
        with pytest.raises(UsageError, match=r"CIFAR's pickled.*--image-column img"):
            read_source(source)


def test_what_is_kept_of_skipped_files_is_bounded():
    seen = Sightings()
    for number in range(20_000):
        seen.add_skipped(File(f"{number}/a.txt", 5))
        seen.add_skipped(File(f"a.{number % 500}", 5))
    seen.add_skipped(File("labels.txt", 1))
    assert dict(seen.by_extension())[".txt"][0].key == "labels.txt"
    assert len(pickle.dumps(seen)) < 300_000


def test_a_path_means_that_file_alone(tmp_path):
    write(tmp_path, dict.fromkeys(["img[1].jpg", "img1.jpg", "sub/img[1].jpg"]))
    options = {"label_from": "none"}
    assert len(read_source(tmp_path, exclude="img[1].jpg", **options).images) == 2
    assert set(read_source(tmp_path, include="img[1].jpg", **options).images) == {"img[1].jpg"}


def test_patterns_that_match_nothing(cli, tmp_path):
    source, out = write(tmp_path / "in", PHOTOS), tmp_path / "out"
    patterns = "--exclude typo.jpg --exclude e.jpg --include *.[jx]?[gp] --include *.png"
    done = cli("convert", source, out, *patterns.split(), "--json")
    assert [warning.partition(" matches nothing")[0] for warning in done.json["warnings"]] == [
        "--include '*.png'",
        "--exclude typo.jpg",
    ]
    write(source, {"cat/a.xmp": "<x:xmpmeta/>"})  # It changes no record, and is still news.
    assert "a.xmp" in cli("convert", source, out, *patterns.split()).err
    again = cli("convert", out, tmp_path / "copy", "--exclude", "cat/a.jpg", "--json", "--dry-run")
    assert again.json["records"] == 3 and "cat/a.jpg matches nothing" in again.err


def test_a_pattern_that_matches_no_array_in_memory(tmp_path):
    arrays = {"x": np.zeros((3, 2)), "y": np.zeros(3)}
    found = shardmill.convert(arrays, tmp_path / "out", exclude=["y", "*.npy"], dry_run=True)
    [warning] = found.warnings
    assert found.records == 3 and "--exclude '*.npy' matches nothing" in warning
