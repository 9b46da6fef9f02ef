"""What convert keeps about each record's source, and that it is never misread."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import shardmill
from shardmill.records import ids
from shardmill.shards.locate import find_dataset
from shardmill.shards.origins import read_origins
from shardmill.shards.parse import parse_examples
from shardmill.shards.read import read_shard


def origins_in(location):
    chunks = [chunk for shard in find_dataset(location).shards for chunk in read_shard(shard)]
    tables = (read_origins(c, parse_examples(c.records)).as_table() for c in chunks)
    return {row.pop("id"): tuple(row.values()) for table in tables for row in table.to_pylist()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    top, expected = tmp_path_factory.mktemp("origins"), {}
    (top / "in/a").mkdir(parents=True)
    for n in range(6):
        path, exif = top / f"in/a/{n}.jpg", Image.Exif()
        exif[0x0112] = 6 if n == 5 else 1
        Image.new("RGB", (20 + n, 40), (40 * n, 0, 0)).save(path, exif=exif)
        expected[f"a/{n}.jpg"] = (*((25, 40) if n == 5 else (40, 20 + n)), path.stat().st_size)
    shardmill.convert(top / "in", top / "out", resize=8, shards=3)
    assert shardmill.convert(top / "in", top / "out", resize=8, shards=2).reused == 6
    return top, expected


def test_reused_images_keep_their_upright_source_sizes(built):
    top, expected = built
    assert origins_in(top / "out") == expected
    assert len(list((top / "out/.shardmill/origins").iterdir())) == 2


def test_a_list_of_data_sets_has_them(built, tmp_path):
    top, expected = built
    shutil.copytree(top / "out", tmp_path / "copy")
    shutil.rmtree(tmp_path / "copy/.shardmill")
    assert origins_in([tmp_path / "copy", top / "out"]) == expected


@pytest.mark.parametrize(
    "spoil",
    [
        lambda own, other: other,
        lambda own, other: b"",
        lambda own, other: own[:-1],
        lambda own, other: own.replace(b".jpg", b".png"),
        lambda own, other: own[:8] + b"\xff" * 8 + own[16:],
    ],
)
def test_a_wrong_or_damaged_file_gives_way_to_the_path(built, tmp_path, spoil):
    top, expected = built
    out = shutil.copytree(top / "out", tmp_path / "out")
    files = list((out / ".shardmill/origins").iterdir())
    contents = [file.read_bytes() for file in files]
    for file, own, other in zip(files, contents, contents[::-1], strict=True):
        file.write_bytes(spoil(own, other))
    assert origins_in(out) == dict.fromkeys(expected, (None, None, None))


def test_anyones_shards_go_by_shard_and_record(built, tmp_path):
    shutil.copy(built[0] / "out/train-00000-of-00002.tfrecord", tmp_path / "x.tfrecord")
    assert list(origins_in(tmp_path)) == [f"x.tfrecord#{n}" for n in range(3)]


def test_the_form_and_check_of_an_id_are_fixed():
    keys = ids.row_keys(np.array([2, 3]), [pa.array(["a", "a"]), pa.array([1.5, 1.5])])
    found = ids.as_ids(pa.array([b"t.csv", b"\xff.csv"]), keys).to_pylist()
    assert found == ["t.csv#2:a416dd", "\\xff.csv#3:a416dd"]
    assert [ids.key_in(text) for text in found] == keys.tolist()


@pytest.mark.parametrize(
    "values",
    [
        ["", "a", "b", "a" * 8, "a" * 9, "a" * 8 + "b", "a" * 32, "a" * 33, "a" * 40 + "b"],
        [0, 1, -1, 2**62, None],
        [True, False, None],
        [[1, 2], [2, 1], [1], [], [1, 2, 0]],
        [{"a": ["x"], "b": 1}, {"a": ["y"], "b": 1}, {"a": ["x"], "b": 2}],
    ],
)
def test_a_check_follows_the_row_and_not_its_neighbours(values):
    column, lines = pa.array(values), np.ones(len(values), np.int64)
    keys = ids.row_keys(lines, [column]).tolist()
    assert len(set(keys)) == len(values)
    assert keys == [ids.row_keys(lines[:1], [column.slice(n, 1)])[0] for n in range(len(values))]
