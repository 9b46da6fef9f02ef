"""Random access: the values that `load` gives, and no record that can't be trusted."""

import io
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from readers.likeness import assert_read_is_load, assert_same
from support import save_image, serialized_records, shard_paths

import shardmill
from shardmill import DataError
from shardmill.readers.numpy_features import decode_pixels, parse_record
from shardmill.readers.tf_features import ExampleParser
from shardmill.records.schema import INT, Feature

V1 = Path(__file__).resolve().parents[1] / "formats/v1"
SECOND = "train-00001-of-00003"


def row(n):
    always = {"id": n, "price": n / 7 + 1e-12, "grid": np.full((2, n % 3), n, np.int16)}
    extra = {"age": n, "town": "Åre\0", "tags": ["a"] * n, "mask": np.arange(3) > n}
    return always | (extra if n % 2 else {})


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    rows = map(row, range(12))
    shardmill.convert(rows, folder, shards=3, shuffle=False, column={"price": "float64"})
    return folder


@pytest.fixture
def shards(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def ids(records):
    return [record["id"] for record in records]


def flip(path, place):
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)


def start_of(shards, number):
    return int((shards / f"index/{SECOND}.idx").read_text().splitlines()[number].split()[0])


def test_values_are_those_of_load(original):
    records = assert_read_is_load(original)
    assert records[3]["price"] == 3 / 7 + 1e-12
    assert (records[2]["age"].tolist(), records[3]["age"].tolist()) == ([], [3])


def test_indices(original):
    records = shardmill.read(original, "train")
    assert len(records) == 12
    wanted = [0, 11, -1, -12, np.uint8(4), np.int64(-5), np.array(8)]
    assert ids(records[i] for i in wanted) == [0, 11, 11, 0, 4, 7, 8]
    for index in (12, -13):
        with pytest.raises(IndexError, match="its length is 12"):
            records[index]
    for index in (1.0, "id", slice(2)):
        with pytest.raises(TypeError):
            records[index]


def test_a_sound_index_spares_the_scan(original, monkeypatch):
    monkeypatch.delattr("shardmill.shards.containers.tfrecord.index.walk")
    assert ids(shardmill.read(original)) == list(range(12))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda lines: lines[::-1],
        lambda lines: lines[:-1],
        lambda lines: [lines[0], *lines[:-1]],
        lambda lines: [],
        lambda lines: ["\xff"],
    ],
)
def test_a_wrong_index_is_not_used(shards, spoil):
    index = shards / f"index/{SECOND}.idx"
    index.write_text("".join(spoil(index.read_text().splitlines(keepends=True))))
    with pytest.warns(UserWarning, match=f"{SECOND}.idx isn't the index"):
        assert ids(shardmill.read(shards)) == list(range(12))


@pytest.mark.parametrize("name", ["photos", "grids"])
def test_data_from_before_there_were_indexes(name):
    assert_read_is_load(V1 / name, "train")


def test_shards_with_no_manifest(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "theirs.tfrecord")) as writer:
        for n in range(3):
            example = tf.train.Example()
            feature = example.features.feature
            feature["id"].int64_list.value.append(n)
            feature["pair"].float_list.value.extend([n, 0.1])
            feature["blob"].bytes_list.value.append(bytes(n * 2**20))
            writer.write(example.SerializeToString())
    assert ids(assert_read_is_load(tmp_path)) == [0, 1, 2]


@pytest.mark.parametrize(("has_index", "place"), [(True, 0), (True, 9), (True, 30), (False, 30)])
def test_damage_is_named_and_spoils_only_its_record(shards, has_index, place):
    start = start_of(shards, 2)
    flip(shards / f"{SECOND}.tfrecord", start + place)
    if not has_index:
        shutil.rmtree(shards / "index")
    records = shardmill.read(shards)
    with pytest.raises(DataError, match=f"{SECOND}.tfrecord, record 2, byte {start:,}: the"):
        records[6]
    assert ids([records[5], records[7]]) == [5, 7]


def test_damaged_framing_fails_the_scan(shards):
    start = start_of(shards, 1)
    flip(shards / f"{SECOND}.tfrecord", start)
    shutil.rmtree(shards / "index")
    with pytest.raises(DataError, match=f"{SECOND}.tfrecord, record 1, byte {start:,}"):
        shardmill.read(shards)


def test_gzip_is_refused(original, tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "a.tfrecord"), "GZIP") as writer:
        writer.write(serialized_records(original)[0])
    with pytest.raises(shardmill.UsageError, match=r"compressed with gzip.*shardmill\.load"):
        shardmill.read(tmp_path)


def test_a_rerun_beneath_it_is_noticed(shards):
    records = shardmill.read(shards)
    before = repr(records)
    shardmill.convert(map(row, range(12)), shards, shards=3, column={"price": "float64"})
    with pytest.raises(DataError, match="has changed since it was loaded"):
        records[0]
    assert repr(shardmill.read(shards)) != before


def test_a_touched_shard_is_read_but_a_replaced_one_is_not(shards):
    records, (first, second, third) = shardmill.read(shards), shard_paths(shards)
    os.utime(first, (0, 0))
    assert records[0]["id"] == 0
    second.write_bytes(second.read_bytes()[::-1])
    third.unlink()
    with pytest.raises(DataError, match=f"{second.name} has changed since"):
        records[4]
    with pytest.raises(DataError, match=f"{third.name} has gone since"):
        records[8]


def test_a_pickle_reads_with_neither_tensorflow_nor_beam():
    records = shardmill.read(V1 / "photos", "train")
    script = (
        "import pickle, sys, shardmill\n"
        "records = pickle.load(sys.stdin.buffer)\n"
        "assert repr(records) == repr(shardmill.read(sys.argv[1], 'train'))\n"
        "pickle.dump(records[-1], sys.stdout.buffer)\n"
        "assert not {'tensorflow', 'apache_beam'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", script, V1 / "photos"]
    assert_same(
        pickle.loads(subprocess.check_output(command, input=pickle.dumps(records))), records[-1]
    )


def test_on_a_store(original, bucket):
    bucket.upload(original, "set")
    records = pickle.loads(pickle.dumps(shardmill.read(bucket / "set")))
    assert ids(records) == list(range(12))
    key = f"set/{SECOND}.tfrecord"
    bucket.put(key, bucket.get(key)[::-1])
    with pytest.raises(DataError, match=f"{SECOND}.tfrecord has changed since"):
        records[4]


@pytest.mark.parametrize(
    ("mode", "keywords", "change"),
    [
        ("RGB", {}, bytes),
        ("RGB", {"progressive": True, "subsampling": 1}, bytes),
        ("RGB", {}, lambda data: data[:-2] + bytes(40) + data[-2:]),
        ("L", {}, bytes),
        ("CMYK", {}, bytes),
        ("CMYK", {}, lambda data: data.replace(b"Adobe", b"Other")),
    ],
)
def test_jpegs_decode_as_in_tensorflow(tmp_path, mode, keywords, change):
    file = io.BytesIO()
    with Image.open(save_image(tmp_path / "a.png", size=(37, 21))) as image:
        image.convert(mode).save(file, "JPEG", **keywords)
    data = change(file.getvalue())
    expected = tf.io.decode_image(data).numpy()
    np.testing.assert_array_equal(decode_pixels(data, "uint8"), expected, strict=True)


def test_every_kind_of_png_decodes_as_in_tensorflow(real_data):
    paths = sorted((real_data / "images/pngsuite").glob("[!x]*.png"))
    assert len(paths) == 161
    for path in paths:
        expected = tf.io.decode_png(path.read_bytes(), dtype=tf.uint16).numpy()
        np.testing.assert_array_equal(decode_pixels(path.read_bytes(), "uint16"), expected, path)


def example(**features):
    built = tf.train.Example()
    for name, values in features.items():
        kind = {int: "int64", float: "float"}.get(type(values[0]) if values else None, "bytes")
        getattr(built.features.feature[name], f"{kind}_list").value.extend(values)
    return built.SerializeToString()


PNG = tf.io.encode_png(np.arange(6, dtype=np.uint8).reshape(2, 3, 1)).numpy()
MASKS = Feature("bytes", "image", "uint8", (None, None, 1), is_list=True)


@pytest.mark.parametrize(
    ("feature", "values"),
    [
        (MASKS, [PNG, PNG]),
        (MASKS, []),
        (Feature("bytes", "image", "uint16", (2, 3, 1), optional=True), [PNG]),
        (Feature("bytes", "raw", "uint32", (2,)), [bytes(range(248, 256))]),
        (Feature("bytes", "raw", "float64", ()), [bytes(range(8))]),
        (Feature("bytes", "list", "string", (1, 2)), [b"a\0", b""]),
        (Feature("int64", "list", "bool", (2, 1)), [0, 1]),
        (Feature("int64", dtype="uint8"), [200]),
        (Feature("float", dtype="float16"), [0.5]),
    ],
)
def test_each_encoding_parses_as_in_tensorflow(feature, values):
    payload, parser = example(x=values), ExampleParser({"x": feature}, {})
    expected = parser.decode_arrays({"x": parser.parse([payload])["x"][0]})["x"].numpy()
    assert_same(parse_record(payload, {"x": feature}), {"x": expected})


@pytest.mark.parametrize(
    ("feature", "payload", "clause"),
    [
        (INT, example(x=[1, 2]), "x has 2 values"),
        (INT, example(y=[1]), "x has 0 values"),
        (INT, example(x=[1.5]), "x is float"),
        (INT, b"\xff", "no Example"),
        (MASKS, example(x=[PNG[:-20]]), "x can't be decoded"),
        (Feature("bytes", "image", "uint8", (9, 9, 1)), example(x=[PNG]), "x has the shape"),
    ],
)
def test_a_record_that_does_not_fit_is_refused(feature, payload, clause):
    with pytest.raises(ValueError, match=clause):
        parse_record(payload, {"x": feature})
