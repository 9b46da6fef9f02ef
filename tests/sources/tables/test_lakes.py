"""Partitioned folders, Spark's leftovers and Delta tables."""

import datetime as dt
import json
import sys

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from sources.source_reading import read_source
from support import manifest, records, save_images
from table_reading import converted

import shardmill
from shardmill.errors import DataError, UsageError

NULL = "__HIVE_DEFAULT_PARTITION__"


def save(folder, name, **columns):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if not columns:
        path.write_bytes(b"PAR1 cut short")
    elif path.suffix == ".parquet":
        pq.write_table(pa.table(columns), path)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, pa.table(columns).to_pylist())))
    else:
        lines = [columns, *zip(*columns.values(), strict=True)]
        path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


def by_id(rows):
    def plain(value):
        return value.decode() if isinstance(value, bytes) else value

    return sorted(({n: plain(v) for n, v in row.items()} for row in rows), key=lambda r: r["id"])


@pytest.mark.parametrize(
    "values",
    [["01", "-2", NULL], ["1", "x"], ["1", "3000000000"], ["1.5"], ["a%2Fb+c", "%C3%A9=", "NA"]],
)
def test_folders_are_the_columns_that_pyarrow_reads(tmp_path, values):
    for number, value in enumerate(values):
        save(tmp_path, f"a%20key={value}/plain/n={number}/z=1.parquet", id=[number])
    expected = ds.dataset(tmp_path, partitioning="hive").to_table().to_pylist()
    found = converted(tmp_path)
    assert by_id(found.rows) == by_id(expected)
    assert {name for name, f in found.features.items() if f.is_partition} == {"a key", "n"}


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_a_partition_column_takes_any_role(tmp_path, extension):
    save(tmp_path, f"part=train/kind=cat/month=01/a.{extension}", id=[1, 2])
    save(tmp_path, f"part=test/kind=dog/month=02/a.{extension}", id=[3])
    found = converted(tmp_path, label_column="kind", split_column="part", column=["month:text"])
    assert found.labels == ("cat", "dog") and found.splits == ["test", "train", "train"]
    assert [(r["label"], r["month"]) for r in by_id(found.rows)] == [(0, "01")] * 2 + [(1, "02")]
    grouped = converted(tmp_path, group_by="month", splits="train=0.5,val=0.5")
    assert grouped.groups[0] != grouped.groups[1] == grouped.groups[2]


@pytest.mark.parametrize(
    "where, ids",
    [
        ("day > '2024-01-01'", [1, 2, 3]),
        ("id > 1 AND year(day) = 2024 AND n >= 9", [2, 3]),
        ("(n = 9 AND id = 2) OR (n > 9 AND id > 0)", [2, 3]),
        ("NOT (n < 9) -- late", [1, 2, 3]),
        ("day IN (DATE '2024-01-03') AND n BETWEEN 9.5 AND 1e3", [3]),
    ],
)
def test_where_opens_no_file_that_it_rules_out(tmp_path, where, ids):
    save(tmp_path, "day=2024-01-01/n=1/a.parquet")
    save(tmp_path, f"day={NULL}/n={NULL}/a.parquet")
    save(tmp_path, "day=2024-01-02/n=9/a.parquet", id=[1, 2])
    save(tmp_path, "day=2024-01-03/n=10/a.parquet", id=[3])
    assert converted(tmp_path, where=where).column("id") == ids


def test_where_keeps_every_folder_in_which_a_row_may_pass(tmp_path):
    save(tmp_path, "n=1/day=2024-01-01/a.csv", id=[1, 2])
    save(tmp_path, "n=2/day=late/a.csv", id=[3])
    for where, ids in [
        ("n = 2 OR id = 1", [1, 3]),
        ("NOT (n = 1 AND id = 1)", [2, 3]),
        ("n = id", [1]),
        ("day LIKE '2024%'", [1, 2]),
    ]:
        assert converted(tmp_path, where=where).column("id") == ids
    assert converted(tmp_path, derive={"n": "id"}, where="n = 2").column("id") == [2]


def test_a_files_own_column_wins(tmp_path):
    save(tmp_path, "n=01/a.parquet", id=[1], n=[1])
    save(tmp_path, "n=02/a.parquet", id=[2], n=[2])
    agreeing = converted(tmp_path, where="n = 2")
    assert agreeing.column("n") == [2] and not agreeing.warnings
    save(tmp_path, "n=02/a.parquet", id=[2], n=[7])
    found = converted(tmp_path)
    assert found.column("n") == [1, 7] and "n=02/a.parquet has a column 'n'" in found.warnings[0]
    with pytest.raises(UsageError, match="""--derive 'own="n"'"""):
        converted(tmp_path, where="n > 1")
    assert converted(tmp_path, derive={"own": '"n"'}, where="own > 2").column("id") == [2]


def test_underscores_hide_files_only_in_a_lake(tmp_path):
    save(tmp_path, "a.csv", id=[1])
    save(tmp_path, "_b.csv", id=[2])
    assert sorted(converted(tmp_path).column("id")) == [1, 2]
    save(tmp_path, "_temporary/0/k=1/a.csv", id=[3])
    assert converted(tmp_path).rows == [{"id": 1}]


def test_a_released_data_set_keeps_its_splits_as_it_gains_the_columns(tmp_path):
    lake, output = tmp_path / "lake", tmp_path / "out"
    for day in (0, 1):
        columns = {"id": range(day * 15, day * 15 + 15), "kind": ["a", "b", "c"] * 5}
        save(lake, f"day-2024-01-0{day + 1}/shop-0{day + 1}/part-0.parquet", **columns)
    released = [0, 1, 3, 4, 5, 6, 10, 15, 20, 22, 27]  # Its val, with = in the folders' names.
    options = {"splits": "train=0.5,val=0.5", "label_column": "kind", "quiet": True}
    shardmill.convert(lake, output, **options)
    for folder in [*lake.glob("*/*"), *lake.glob("*")]:
        folder.rename(folder.with_name(folder.name.replace("-", "=", 1)))
    save(lake, "day=2023-12-31/shop=01/part-0.parquet")
    result = shardmill.convert(lake, output, where="day >= '2024-01-01'", **options)
    val = records(output, "val")
    assert sorted(record["id"][0] for record in val) == released and result.skipped == 1
    assert all(record["shop"] == [record["id"][0] // 15 + 1] for record in val)
    assert manifest(output)["features"]["day"]["is_partition"]


@pytest.fixture
def delta(tmp_path):
    days = [dt.date(2024, 1, 1)] * 2 + [dt.date(2024, 1, 2)] * 2
    table = pa.table({"id": [1, 2, 3, 4], "code": ["01", "01", "a b/%41", None], "day": days})
    write_deltalake(tmp_path / "my table", table, partition_by=["day", "code"])
    DeltaTable(tmp_path / "my table").delete("id = 1")
    return tmp_path / "my table"


def test_a_delta_table_is_its_current_version(delta, tmp_path):
    found = by_id(converted(delta).rows)
    assert [(row["id"], row["code"]) for row in found] == [(2, "01"), (3, "a b/%41"), (4, None)]
    assert found[0]["day"] == dt.datetime(2024, 1, 1, tzinfo=dt.UTC).timestamp()
    for part in (delta / "day=2024-01-01", f"{delta}/*01/*/*.parquet"):
        assert converted(part).column("id") == [2]
    save(tmp_path, "more.csv", id=[9], code=["x"])
    assert sorted(converted(delta, from_={"val": tmp_path / "more.csv"}).column("id"))[-1] == 9
    [path] = delta.glob(f"*/code={NULL}/*.parquet")
    path.write_bytes(b"damaged")
    assert converted(delta, where="day < '2024-01-02'").column("id") == [2]
    assert sum(read_source(delta, where="day < '2024-01-02'").skipped.values()) == 5
    path.unlink()
    with pytest.raises(DataError, match="current version, but isn't there"):
        converted(delta)


def test_delta_features_that_change_a_files_meaning_are_refused(tmp_path, monkeypatch):
    table = pa.table({"id": range(40)})
    write_deltalake(tmp_path / "a", table, configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(UsageError, match="column mapping"):
        converted(tmp_path / "a")
    write_deltalake(tmp_path / "b", table, configuration={"delta.enableDeletionVectors": "true"})
    assert len(converted(tmp_path / "b").rows) == 40
    [log] = (tmp_path / "b/_delta_log").glob("*.json")
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    next(action["add"] for action in actions if "add" in action)["deletionVector"] = {
        "storageType": "i",
        "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L",
        "sizeInBytes": 44,
        "cardinality": 6,
    }
    log.write_text("\n".join(map(json.dumps, actions)))
    with pytest.raises(UsageError, match="deletion vectors"):
        converted(tmp_path / "b")
    log.write_text("{")
    with pytest.raises(DataError, match="log can't be read"):
        converted(tmp_path / "b")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(UsageError, match=r"shardmill\[delta\]"):
        converted(tmp_path / "b")


@pytest.mark.parametrize(
    "name, marker",
    [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")],
)
def test_other_table_formats_are_refused_by_name(tmp_path, name, marker):
    save(tmp_path, "t/data/a.parquet", image=["a.jpg"])
    save(tmp_path, f"t/{marker}", version=[1])
    for source in (tmp_path, tmp_path / "t"):
        with pytest.raises(UsageError, match=f"{name} table"):
            converted(source)
    with pytest.raises(UsageError, match=name):
        converted(save_images(tmp_path, "a.jpg"), image_column="image")
