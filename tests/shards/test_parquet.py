"""The Parquet container, with PyArrow as the independent reader and writer."""

import datetime as dt
import html
import io
import json
import pickle
import re
import struct
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image

import shardmill
from shardmill.errors import DataError, UsageError
from shardmill.records import framing
from shardmill.records.arrays import ArrayProfile, array_features, encode_arrays
from shardmill.records.examples import serialize
from shardmill.records.schema import BYTES, FLOAT, FLOAT64, INT, TEXT, Feature, Schema
from shardmill.shards import scan
from shardmill.shards.containers import container
from shardmill.shards.containers.base import Target, joined
from shardmill.shards.dicts import stored_records
from shardmill.shards.locate import find_dataset
from shardmill.shards.manifest import Manifest, Shard, Split
from shardmill.shards.model import Fault, ShardFile
from shardmill.shards.parse import parse_examples
from shardmill.shards.read import fetch_records, read_range, read_shard

PARQUET = container("parquet")
NAME = "train-00000-of-00001.parquet"
IMAGE = Feature("bytes", "image", "uint8")


def content_of(records, schema, batch=1000):
    framed = framing.frame(records)[0]
    batches = (framed[start : start + batch] for start in range(0, len(framed), batch))
    return b"".join(PARQUET.write(batches, Target(NAME, schema)))


def saved(folder, content, schema=None):
    (folder / NAME).write_bytes(content)
    return ShardFile(str(folder / NAME), NAME, "train", len(content), schema=schema)


def whole(shard):
    return joined(shard, list(read_shard(shard)))


def there_and_back(folder, fields, features, labels=()):
    """The file as PyArrow reads it, once its records have come back with and without a manifest."""
    schema = Schema(features, labels)
    records = serialize(fields, len(next(iter(fields.values()))))
    content = content_of(records, schema)
    for known in (schema, None):
        found = whole(saved(folder, content, known))
        assert not found.faults
        assert found.records.to_pylist() == records.to_pylist()
    assert PARQUET.schema(saved(folder, content)) == schema
    return pq.read_table(folder / NAME)


def test_plain_features_are_ordinary_columns(tmp_path):
    doubles = [struct.pack("<d", 0.1), None, struct.pack("<d", -0.0)]
    given = {
        "a/text": (TEXT, pa.array(["é", None, ""]), pa.string(), ["é", None, ""]),
        "blob": (BYTES, pa.array([b"\xff", b"", None]), pa.binary(), [b"\xff", b"", None]),
        "double": (FLOAT64, pa.array(doubles), pa.float64(), [0.1, None, -0.0]),
        "flag": (replace(INT, dtype="bool"), pa.array([1, 0, None]), pa.bool_(), [1, 0, None]),
        "small": (replace(INT, dtype="int8"), pa.array([-3, 0, 9]), pa.int8(), [-3, 0, 9]),
        "never": (FLOAT, pa.nulls(3), pa.float32(), [None] * 3),
        "tags": (
            replace(TEXT, is_list=True),
            pa.array([["a", ""], None, ["b"]]),
            pa.list_(pa.string()),
            [["a", ""], [], ["b"]],
        ),
    }
    table = there_and_back(
        tmp_path, {n: each[1] for n, each in given.items()}, {n: e[0] for n, e in given.items()}
    )
    assert {name: (table[name].type, table[name].to_pylist()) for name in table.column_names} == {
        name: each[2:] for name, each in given.items()
    }


def test_each_nan_keeps_its_bits(tmp_path):
    bits = pa.array([0x7FC00000, 0x7FC00001, 0xFFC00000, 0x80000000, 0], pa.uint32())
    there_and_back(tmp_path, {"x": bits.view(pa.float32())}, {"x": FLOAT})


def test_text_that_is_not_utf8_is_valid_text_and_comes_back(tmp_path):
    texts = [b"caf\xe9.jpg", "caf\U0010ffe9.jpg".encode(), "café".encode(), None, b"\xf4\x8f"]
    table = there_and_back(tmp_path, {"path": pa.array(texts)}, {"path": TEXT})
    table.validate(full=True)
    assert table["path"].to_pylist()[::2][:2] == ["caf\U0010ffe9.jpg", "café"]


SHAPES = {
    "fixed": [(2, 3), None, (2, 3)],
    "first varies": [(2, 3), (0, 3), None, (1, 3)],
    "all vary": [(2, 3), (0, 5), None, (4, 0), (1, 1)],
    "axes vary": [(2,), (2, 2), (), None],
    "empty": [(0, 2), (0, 2)],
    "scalars": [(), None, ()],
}


@pytest.mark.parametrize("shapes", SHAPES)
@pytest.mark.parametrize("encoding", ["tensor", "raw", "list"])
def test_arrays_are_nested_lists_of_their_dtype(tmp_path, encoding, shapes):
    dtypes = ["bool", "uint8", "int16", "float16", "float64", "uint64", "U2"]
    given, fields, features = {}, {"id": pa.array(range(len(SHAPES[shapes])))}, {"id": INT}
    for dtype in dtypes + ["complex64"] * (encoding != "list"):
        given[dtype] = arrays = [
            None
            if shape is None
            else np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
            for shape in SHAPES[shapes]
        ]
        features |= array_features(dtype, ArrayProfile.of(arrays), encoding)
        fields |= encode_arrays(dtype, arrays, ArrayProfile.of(arrays), encoding)
    table = there_and_back(tmp_path, fields, features)
    for dtype in dtypes:
        kind = table[dtype].type
        while pa.types.is_list(kind):
            kind = kind.value_type
        assert kind == pa.from_numpy_dtype(dtype)
        flat = shapes == "axes vary"
        wanted = [a if a is None else (a.ravel() if flat else a).tolist() for a in given[dtype]]
        assert table[dtype].to_pylist() == wanted


@pytest.mark.parametrize(
    ("feature", "values", "cause"),
    [
        (INT, pa.array(["a"]), "the type of 'x' changes"),
        (INT, pa.array([[1, 2]]), "several values"),
        (replace(INT, dtype="uint8"), pa.array([256]), "out of its range"),
        (FLOAT64, pa.array([b"short"]), "'x' isn't float64"),
        (Feature("bytes", "raw", "uint8", (2, 2)), pa.array([b"abc"]), "doesn't fill its shape"),
        (Feature("int64", "steps", is_list=True), pa.array([[1]]), "isn't a feature list"),
    ],
)
def test_records_that_no_column_holds_are_refused(feature, values, cause):
    with pytest.raises(UsageError, match=f"{cause}.*--container tfrecord"):
        content_of(serialize({"x": values}, 1), Schema({"x": feature}))


@pytest.fixture(scope="module")
def photos():
    """Sixty records, in six row groups."""
    random = np.random.default_rng(0)
    images = [random.bytes(10) * 11_000 for _ in range(60)]
    records = serialize({"image": pa.array(images), "label": pa.array(range(60))}, 60)
    schema = Schema({"image": IMAGE, "label": INT})
    return records, schema, content_of(records, schema), images


def test_images_are_stored_as_they_are_however_records_are_batched(photos):
    records, schema, content, images = photos
    assert all(image in content for image in images[::20])
    table = pq.read_table(pa.BufferReader(content))
    assert table["image"].to_pylist() == [{"bytes": image, "path": None} for image in images]
    assert content_of(records, schema, 1) == content_of(records, schema, 7) == content


def test_a_shard_is_handed_on_while_its_records_still_come(photos):
    framed = iter(framing.frame(photos[0])[0][n : n + 1] for n in range(60))
    assert len(next(PARQUET.write(framed, Target(NAME, photos[1])))) > 2**20
    assert len(list(framed)) == 50


def test_ranges_and_numbers_find_every_record(tmp_path, photos, monkeypatch):
    records, shard = photos[0].to_pylist(), saved(tmp_path, photos[2], photos[1])
    monkeypatch.setattr(scan, "RANGE_BYTES", 2**21)
    ranges = list(scan.scan_shard(shard))
    found = joined(shard, [chunk for each in ranges for chunk in read_range(each)])
    assert [each.first_record for each in ranges] == [0, 20, 40]
    assert (found.records.to_pylist(), found.numbers.tolist()) == (records, list(range(60)))
    fetched = joined(shard, list(fetch_records(shard, {59: -1, 10: -1, 9: -1, 60: -1})))
    assert fetched.records.to_pylist() == [records[9], records[10], records[59]]

    index, sizes = pickle.loads(pickle.dumps(PARQUET.index(shard, {}))), []

    def read(start, size):
        sizes.append(size)
        return photos[2][start : start + size]

    assert (len(index), index.record(33, read)) == (60, records[33])
    assert len(sizes) == 1 and sizes[0] < shard.size / 5


def test_a_flipped_bit_loses_only_its_row_group(tmp_path, photos):
    _, schema, content, images = photos
    damaged = bytearray(content)
    damaged[content.index(images[25]) + 5] ^= 1
    shard = saved(tmp_path, bytes(damaged), schema)
    found = whole(shard)
    assert found.numbers.tolist() == [*range(20), *range(30, 60)]
    (fault,) = found.faults
    assert (fault.code, fault.shard, fault.record) == ("damaged_record", NAME, 20)
    assert "records 20 to 29" in fault.cause
    index = PARQUET.index(shard, {})
    assert isinstance(index.record(21, lambda at, size: bytes(damaged[at : at + size])), Fault)


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda content: content[:-100], "truncated_shard"),
        (lambda content: content[:2], "truncated_shard"),
        (lambda content: b"", "truncated_shard"),
        (lambda content: content[:-8] + b"\x10\0\0\0PAR1", "damaged_record"),
        (
            lambda content: content[:-9000] + content[-9000:].replace(b"label", b"lbael"),
            "damaged_record",
        ),
    ],
)
def test_a_cut_file_or_a_bad_footer_is_one_fault(tmp_path, photos, damage, code):
    found = whole(saved(tmp_path, damage(photos[2]), photos[1]))
    assert (len(found), [(f.code, f.shard) for f in found.faults]) == (0, [(code, NAME)])


def foreign(folder, columns, features=None, **options):
    note = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns, metadata=note), sink, **options)
    return saved(folder, sink.getvalue().to_pybytes())


def test_anyones_columns_are_the_records_that_convert_stores(tmp_path):
    columns = {
        "id": pa.array([1, 2, 3], pa.uint64()),
        "flag": [True, None, False],
        "double": [0.1, float("nan"), None],
        "price": [Decimal("1.10"), None, Decimal("-3.00")],
        "when": pa.array([-1500, 2500, None], pa.timestamp("ms")),
        "day": [dt.date(2024, 2, 29), None, None],
        "time": [dt.time(9, 30), None, dt.time(0, 0, 1, 500)],
        "kind": pa.array(["a", None, ""]).dictionary_encode(),
        "blob": [b"\xff", b"", None],
        "nothing": pa.nulls(3),
        "vector": pa.array([[1, 2], None, [3, 4]], pa.list_(pa.int8(), 2)),
        "parts": [[{"x": 1, "y": "a"}, {"x": 2, "y": "b"}], [], None],
        "label": [1, -1, 0],
        "tags": [[0, -100], None, [1]],
    }
    classes = {"_type": "ClassLabel", "names": ["no", "yes"]}
    features = {"label": classes, "tags": {"_type": "List", "feature": classes}}
    shard = foreign(tmp_path, columns, features, row_group_size=2)
    shardmill.convert(shard.path, tmp_path / "out", label_column="label")
    (converted,) = find_dataset(tmp_path / "out").shards

    def records(shard):
        found = stored_records(parse_examples(whole(shard).records))
        return sorted(repr({n: r[n] for n in r if n != "class_name"}) for r in found)

    assert records(shard) == records(converted)
    assert PARQUET.schema(shard).labels == converted.schema.labels == ("no", "yes")


def test_a_hugging_face_file_gives_its_images_and_class_names(tmp_path):
    png = io.BytesIO()
    Image.new("RGB", (3, 2), (9, 8, 7)).save(png, "PNG")
    columns = {"img": [{"bytes": png.getvalue(), "path": "a.png"}] * 2, "kind": [2, 0]}
    classes = {"_type": "ClassLabel", "names": ["cat", "<unused 1>", "dog"]}
    shard = foreign(tmp_path, columns, {"img": {"_type": "Image"}, "kind": classes})
    first = shardmill.read(shard.path)[0]
    assert (first["img"].tolist(), first["kind"]) == ([[[9, 8, 7]] * 3] * 2, 2)
    schema = PARQUET.schema(shard)
    assert (schema.labels, schema.name_of("label")) == (("cat", None, "dog"), "kind")


def test_ours_is_anyones_once_another_program_has_changed_its_columns(tmp_path):
    table = there_and_back(tmp_path, {"a": pa.array([1])}, {"a": INT})
    pq.write_table(table.append_column("b", [["new"]]), tmp_path / NAME)
    found = whole(saved(tmp_path, (tmp_path / NAME).read_bytes()))
    assert found.records == serialize({"a": pa.array([1]), "b": pa.array(["new"])}, 1)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([[[[1]]]], "three or more levels.*--column x:skip"),
        (pa.array([{"k": 1}], pa.map_(pa.string(), pa.int8())), "a map"),
        ([[1], [2, None]], "an absent item, in record 1.*--list-gaps"),
        (pa.array([2**63], pa.uint64()), "too large"),
        ([1e300], "too large"),
    ],
)
def test_a_column_that_is_no_feature_is_named(tmp_path, values, cause):
    with pytest.raises(DataError, match=f"{NAME}: 'x' holds .*{cause}"):
        whole(foreign(tmp_path, {"x": values}))


def test_doubles_that_lose_digits_are_named(tmp_path):
    columns = {"tract": [17031832200.0, None], "short": [0.1, float("nan")]}
    shard = foreign(tmp_path, {**columns, "single": pa.array([0.1, 1 / 3], pa.float32())})
    with pytest.warns(UserWarning, match="digits of 'tract'\\. .*--column tract:float64"):
        shardmill.read(shard.path)


def test_users_names_stay_text_in_the_data_card():
    labels = ("<img src=x>", None, "[a](http://b)", "x|y\n# z", "_a_ *b* `c`", "a_b &amp; www.c.de")
    splits = {name: Split((Shard(f"data/{name}", 2, 0, ""),)) for name in ("no", "007", "null")}
    manifest = Manifest(Schema({"label": INT}, labels), splits, "none", 0, {}, {})
    _, header, text = PARQUET.side_files(manifest)["README.md"].decode().split("---\n", 2)
    (config,) = yaml.safe_load(header)["configs"]
    assert [each["split"] for each in config["data_files"]] == ["no", "007", "null"]
    cells = [line.split("|")[2].strip() for line in text.splitlines()[-5:]]
    assert [html.unescape(cell) for cell in cells] == [name for name in labels if name]
    assert not re.search(r"[<\[*`:.]|\b_", "".join(cells))


def _days(folder, **columns):
    for day in (1, 2):
        (folder / f"day={day}").mkdir(parents=True)
        pq.write_table(pa.table({"x": [day], **columns}), folder / f"day={day}/part-0.parquet")
    return folder


@pytest.mark.parametrize("place", ["", "sales", "sales/day=1", "sales/*/*.parquet"])
def test_a_delta_table_is_not_read_as_shards(tmp_path, place):
    (_days(tmp_path / "sales") / "_delta_log").mkdir()
    with pytest.raises(UsageError, match=r"sales is a Delta table.*convert \S+sales NEW"):
        list(shardmill.read(tmp_path / place))


@pytest.mark.parametrize("place", ["", "sales", "sales/*/*/*.parquet"])
@pytest.mark.parametrize(
    ("name", "marker"),
    [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")],
)
def test_nor_is_an_iceberg_or_hudi_table(tmp_path, place, name, marker):
    log = _days(tmp_path / "sales/data", day=[0]).parent / marker
    log.parent.mkdir()
    log.write_text("{}")
    with pytest.raises(UsageError, match=f"sales is an? {name} table.*Export"):
        shardmill.validate(tmp_path / place)


def test_any_other_folder_named_metadata_is_no_table(tmp_path):
    (_days(tmp_path, day=[0]) / "metadata").mkdir()
    (tmp_path / "metadata/about.json").write_text("{}")
    assert sorted(row["x"] for row in shardmill.read(tmp_path)) == [1, 2]


def test_columns_that_only_folders_give_are_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="folders give are left out: day"):
        assert sorted(row["x"] for row in shardmill.read(_days(tmp_path / "lacking"))) == [1, 2]
    assert not find_dataset(_days(tmp_path / "holding", day=[0])).warnings


def test_a_split_that_datasets_refuses_is_warned_of(tmp_path):
    options = {"container": "parquet", "splits": {"all": 1}, "dry_run": True}
    result = shardmill.convert([{"x": 1}], tmp_path / "out", **options)
    assert any("refuses a split named all" in warning for warning in result.warnings)
