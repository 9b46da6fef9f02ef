"""The WebDataset container, with tarfile as the independent reader and writer."""

import gzip
import io
import json
import pickle
import struct
import tarfile
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import shardmill
from shardmill import storage
from shardmill.errors import DataError
from shardmill.records import framing
from shardmill.records.arrays import ArrayProfile, array_features, encode_arrays
from shardmill.records.examples import serialize
from shardmill.records.schema import BYTES, FLOAT, FLOAT64, INT, TEXT, Feature, Schema
from shardmill.shards import scan
from shardmill.shards.containers import container
from shardmill.shards.containers.base import Target, joined
from shardmill.shards.model import ShardFile
from shardmill.shards.read import fetch_records, read_range, read_shard

TARS = container("webdataset")
NAME = "train-00000-of-00001.tar"
IMAGE = Feature("bytes", "image", "uint8")


def picture(format):
    Image.new("RGB", (6, 4), "red").save(file := io.BytesIO(), format)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


JPEG, PNG = picture("jpeg"), picture("png")
PHOTOS = Schema({"image": IMAGE, "label": INT, "path": TEXT})
RECORDS = serialize(
    {"image": pa.array([JPEG] * 5), "label": pa.array(range(5)), "path": pa.array(list("abcde"))}, 5
)


def content_of(records, schema, name=NAME):
    framed = framing.frame(records)[0]
    return b"".join(TARS.write([framed[:2], framed[2:]], Target(name, schema)))


def saved(folder, content, schema=None, name=NAME):
    (folder / name).write_bytes(content)
    return ShardFile(str(folder / name), name, "train", len(content), schema=schema)


def whole(shard):
    return joined(shard, list(read_shard(shard)))


def members_of(content):
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {info: archive.extractfile(info).read() for info in archive}


def tar_of(members, format=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format) as archive:
        for name, data in members.items():
            info = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            data = data if isinstance(data, bytes) else json.dumps(data).encode()
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def there_and_back(folder, fields, features):
    """The samples as tarfile reads them, once the records have come back the same."""
    schema, count = Schema(features), len(next(iter(fields.values())))
    records = serialize(fields, count)
    content = content_of(records, schema)
    found = whole(saved(folder, content, schema))
    assert (found.faults, found.records.to_pylist()) == ((), records.to_pylist())
    samples = {}
    for info, data in members_of(content).items():
        key, _, extension = info.name.partition(".")
        value = json.loads(data, parse_constant=pytest.fail) if extension == "json" else data
        samples.setdefault(key, {})[extension] = value
    assert len(samples) == count
    return list(samples.values())


def test_images_keep_their_bytes_under_their_true_extension(tmp_path):
    features = {
        "image/encoded": replace(IMAGE, field="image"),
        "image/class/label": replace(INT, field="label", optional=True),
        "a/segmentation": replace(IMAGE, field="mask"),
        "Masks": replace(IMAGE, is_list=True),
        "masks": BYTES,
    }
    columns = [JPEG, PNG], [7, None], [PNG, PNG], [[PNG, JPEG] * 6, []], [b"\xff", b""]
    fields = {name: pa.array(column) for name, column in zip(features, columns, strict=True)}
    first, second = there_and_back(tmp_path, fields, features)
    assert (first["jpg"], first["cls"], first["masks.10.png"]) == (JPEG, b"7", PNG)
    assert second == {"png": PNG, "mask.png": PNG, "masks-4.bin": b"", "json": {}}


def test_other_values_are_valid_json(tmp_path):
    odd = np.array([0x7FA00001, 0xFFC00000, 0xFF800000], "<u4").view("<f4")
    doubles = [struct.pack("<d", number) for number in (0.1, np.nan, -0.0)]
    given = {
        "a/text": (TEXT, ["é".encode(), b"\xff", None], ["é", {"base64": "/w=="}, None]),
        "double": (FLOAT64, doubles, [0.1, "NaN", -0.0]),
        "float": (FLOAT, odd, [{"base64": "AQCgfw=="}, "-NaN", "-Infinity"]),
        "flag": (replace(INT, dtype="bool"), [1, 0, None], [True, False, None]),
        "ids": (replace(INT, is_list=True), [[-(2**63)], [], [-1] * 99], None),
        "words": (replace(TEXT, is_list=True), [["NaN", ""], [], [""]], None),
    }
    fields = {name: pa.array(values) for name, (_, values, _) in given.items()}
    samples = there_and_back(tmp_path, fields, {name: each[0] for name, each in given.items()})
    for name, (_, values, expected) in given.items():
        assert [sample["json"][name] for sample in samples] == (expected or values)


@pytest.mark.parametrize("encoding", ["tensor", "raw", "list"])
@pytest.mark.parametrize("dtype", ["float16", "float64", "uint8", "bool"])
def test_arrays_are_npy(tmp_path, encoding, dtype):
    arrays = [np.arange(6).reshape(shape).astype(dtype) for shape in [(2, 3), (6, 1)]]
    profile = ArrayProfile.of(arrays)
    fields = encode_arrays("x", arrays, profile, encoding)
    samples = there_and_back(tmp_path, fields, array_features("x", profile, encoding))
    for sample, array in zip(samples, arrays, strict=True):
        np.testing.assert_array_equal(np.load(io.BytesIO(sample["x.npy"])), array, strict=True)


def test_keys_are_unique_and_headers_are_fixed():
    names = [f"{split}-0000{n}-of-00002.tar" for split in ("val", "é" * 60) for n in (0, 1)]
    infos = [info for name in names for info in members_of(content_of(RECORDS, PHOTOS, name))]
    assert len({info.name for info in infos}) == 4 * 5 * 3
    assert {(i.name.count("."), i.mtime, i.uid, i.gid, i.uname) for i in infos} == {
        (1, 0, 0, 0, "")
    }


def test_a_type_that_changes_is_refused():
    with pytest.raises(DataError, match=r"'label'.*--container tfrecord"):
        content_of(RECORDS, PHOTOS.with_features({"label": TEXT}))


def damaged(kind):
    """Record 2, in each of the ways that it can be."""
    content = content_of(RECORDS, PHOTOS)
    members = members_of(content)
    image, label, fields = [*members][6:9]

    def flipped(at):
        return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]

    del members[label]
    return {
        "data": flipped(image.offset_data + 100),
        "first name": flipped(image.offset + 3),
        "middle size": flipped(label.offset + 130),
        "last name": flipped(fields.offset + 3),
        "member": tar_of(members),
        "member and marks": tar_of({info.name: data for info, data in members.items()}),
        "cut in data": content[: image.offset_data + 9],
        "cut in header": content[: image.offset + 9],
        "cut between members": content[: label.offset],
        "cut between samples": content[: image.offset],
    }[kind]


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ("data", "data's checksum"),
        ("first name", "header"),
        ("middle size", "header"),
        ("last name", "header"),
        ("member", "lacks its cls"),
        ("member and marks", "lacks its cls"),
        ("cut in data", "ends inside train-00000-00000002.jpg"),
        ("cut in header", "ends inside a tar header"),
        ("cut between members", "end blocks"),
        ("cut between samples", "end blocks"),
    ],
)
def test_damage_names_its_record_and_spares_the_others(tmp_path, kind, cause):
    found = whole(saved(tmp_path, damaged(kind), PHOTOS))
    [fault] = found.faults
    code, kept = ("truncated_shard", [0, 1]) if "cut" in kind else ("damaged_record", [0, 1, 3, 4])
    assert (fault.code, fault.shard, fault.record) == (code, NAME, 2)
    assert cause in fault.cause
    assert found.numbers.tolist() == kept
    assert found.records.to_pylist() == RECORDS.take(kept).to_pylist()


@pytest.mark.parametrize("kind", ["data", "member", "last name", "cut between members"])
def test_damage_is_found_without_the_manifest(tmp_path, kind):
    assert [fault.record for fault in whole(saved(tmp_path, damaged(kind))).faults] == [2]


@pytest.mark.parametrize("is_ours", [True, False])
def test_ranges_fetch_and_index_give_the_same_records(tmp_path, monkeypatch, is_ours):
    content = content_of(RECORDS, PHOTOS)
    plain = tar_of({info.name: data for info, data in members_of(content).items()})
    shard = saved(tmp_path, content, PHOTOS) if is_ours else saved(tmp_path, plain)
    expected = whole(shard)
    records = expected.records.to_pylist()
    monkeypatch.setattr(scan, "RANGE_BYTES", 5000)
    ranges = list(scan.scan_shard(shard))
    found = joined(shard, [chunk for each in ranges for chunk in read_range(each)])
    assert len(ranges) > 2
    assert (found.faults, found.records.to_pylist()) == ((), records)
    [chunk] = fetch_records(shard, {3: int(expected.offsets[3])})
    assert chunk.records.to_pylist() == [records[3]]
    index = pickle.loads(pickle.dumps(TARS.index(shard, {})))
    read = lambda start, size: storage.read(shard.path, start, size)  # noqa: E731
    assert [index.record(number, read) for number in range(len(index))] == records


def test_ours_are_cut_and_indexed_from_their_last_bytes(tmp_path):
    content = content_of(RECORDS, PHOTOS)
    starts = [info.offset for info in members_of(content)][::3]
    shard = saved(tmp_path, bytes(len(content) - 1536) + content[-1536:], PHOTOS)
    assert [cut.offset for cut in TARS.cuts(shard)] == starts
    assert TARS.index(shard, {}).record(4, lambda _, size: bytes(size)).record == 4


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_anyones_members_get_natural_names(tmp_path, format):
    key, pickled = f"v1.0/{'deep/' * 30}é", npy(np.array([print], object))
    fields = {"label": "cat", "exif": {"iso": 100}, "tags": ["a"], "boxes": [[1, 2]], "no": None}
    members = {"JPG": JPEG, "seg.png": PNG, "cls": b"3\n", "txt": b"a cat", "json": fields}
    members |= {"emb.npy": npy(np.ones(2, ">f4")), "pth": b"\x80\x04.", "objects.npy": pickled}
    files = {"LICENSE": b"", "__meta__/a.json": b""}
    for extension, data in members.items():
        files |= {f"v1.0/._é.{extension}": b"\0\5", f"{key}.{extension}": data}
    content = tar_of(files, format)
    plain = whole(saved(tmp_path, content, name="0000.tar"))
    [record] = shardmill.read(tmp_path)
    for name in ("0.tar.gz", "0.tgz"):
        assert whole(saved(tmp_path, gzip.compress(content), name=name)).records == plain.records
    assert record.pop("image").shape == record.pop("seg").shape == (4, 6, 3)
    assert record.pop("emb").tolist() == [1, 1]
    assert (list(record.pop("tags")), list(record.pop("boxes"))) == ([b"a"], [b"[1, 2]"])
    assert record == {
        "__key__": key.encode(),
        "label": 3,
        "text": b"a cat",
        "json/label": b"cat",
        "exif/iso": 100,
        "pth": b"\x80\x04.",
        "objects": pickled,
    }
    stated = TARS.schema(plain.shard).features
    names = "seg", "text", "json/label", "pth"
    assert [stated[name].encoding for name in names] == ["image", "text", "text", None]


def test_types_are_the_same_in_every_sample_and_shard(tmp_path):
    rows = [(1, 1, [1], 2**60), (2, "a", [], 1), (0.1, None, [0.5], 2)]
    for number, row in enumerate(rows):
        (folder := tmp_path / ("train", "train", "val")[number]).mkdir(exist_ok=True)
        fields = dict(zip(("score", "mixed", "list", "big"), row, strict=True))
        saved(folder, tar_of({f"{number}.json": fields}), name=f"{number % 2:04d}.tar")
    found = [*shardmill.read(tmp_path, split="train"), *shardmill.read(tmp_path, split="val")]
    assert [repr(float(record["score"])) for record in found] == ["1.0", "2.0", "0.1"]
    assert all(isinstance(record["score"], float) for record in found)
    assert [record.get("mixed") for record in found] == [b"1", b"a", None]
    assert [record["big"] for record in found] == [2**60, 1, 2]


def test_joined_archives_are_read_to_the_end_and_bad_members_are_named(tmp_path):
    link = tarfile.TarInfo("d.json")
    link.type, link.linkname = tarfile.LNKTYPE, "a.json"
    content = tar_of({"a.json": {}, "b.json": b"{", "c.npy": b"\x93"}) + tar_of(
        {link: b"", "e.cls": 1}
    )
    found = whole(saved(tmp_path, content))
    assert (found.numbers.tolist(), [f.record for f in found.faults]) == ([0, 4], [1, 2, 3])


def test_a_cut_gzip_is_one_fault(tmp_path):
    noise = np.random.default_rng(0)
    content = gzip.compress(tar_of({f"{n}.bin": noise.bytes(4000) for n in range(5)}))
    [fault] = whole(saved(tmp_path, content[:10_000], name="0.tgz")).faults
    assert (fault.code, fault.record) == ("truncated_shard", 2)


def test_validate_names_anyones_sample_that_lacks_a_member(tmp_path):
    members = {}
    for n in range(6):
        members |= {f"{n}.cls": n % 2, f"{n}.json": {"a": n, "b": n or None}}
        members |= {f"{n}.txt": b"Half have one."} if n % 2 else {}
    del members["2.cls"], members["4.json"]
    saved(tmp_path, tar_of(members), name="0000.tar")
    errors = [f for f in shardmill.validate(tmp_path).findings if f["code"] == "damaged_record"]
    found = {(e["shard"], e["record"], e["detail"]) for f in errors for e in f["examples"]}
    assert found == {("0000.tar", 2, "it lacks its label"), ("0000.tar", 4, "it lacks its json")}
