"""Whole runs on tables: splits, labels, rejected rows, and the real files' right answers."""

import pytest
from support import manifest, records, rejects, shard_bytes

import shardmill


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def numbered(count, start=0):
    return "id,kind\n" + "".join(f"{n},{'abc'[n % 3]}\n" for n in range(start, start + count))


def ids(folder, split="*"):
    return [record["id"][0] for record in records(folder, split)]


def test_files_named_by_split_are_splits_and_share_types_and_class_ids(cli, tmp_path):
    write(tmp_path / "in/train.csv", "x,pet\n1,dog\n2,cat\n")
    write(tmp_path / "in/val.tsv", "x\tpet\n2.5\tdog\n")
    write(tmp_path / "in/test.csv", "x\n4\n")
    write(tmp_path / "in/README.md", "notes")
    out = tmp_path / "out"
    done = cli("convert", tmp_path / "in", out, "--label-column", "pet", "--json", "--no-shuffle")
    assert (done.json["splits"], done.json["skipped"]) == ({"train": 2, "val": 1, "test": 1}, 1)
    assert manifest(out)["labels"] == ["cat", "dog"]
    assert records(out, "train")[0] == {"x": [1.0], "label": [1], "class_name": [b"dog"]}
    assert records(out, "val") == [{"x": [2.5], "label": [1], "class_name": [b"dog"]}]
    assert records(out, "test") == [{"x": [4.0]}]


@pytest.mark.parametrize(
    ("files", "words", "message"),
    [
        ({"train.csv": "a\n1\n", "sample.csv": "a\n1\n"}, [], "--exclude 'sample.csv'"),
        ({"x.csv": "a,b\n1,2\n", "y.csv": "c,d\n1,2\n"}, [], "share few columns"),
        ({"x.csv": "price\n1\n"}, ["--label-column", "prize"], "Did you mean price?"),
        ({"x.csv": "y,label\na,1\n"}, ["--label-column", "y"], "--column label:skip"),
        ({"x.csv": "a\n1\n"}, ["--resize", "8"], "--image-column"),
        ({"x.csv": "a\n1\n"}, ["--splits", "a=.5,b=.5", "--stratify"], "--label-column"),
        ({"x.csv": "a\n1\n", "x.npy": ""}, [], "--format"),
    ],
)
def test_an_unclear_call_names_what_settles_it(cli, tmp_path, files, words, message):
    for name, text in files.items():
        write(tmp_path / "in" / name, text)
    done = cli("convert", tmp_path / "in", tmp_path / "out", *words)
    assert done.code == 2
    assert message in done.err


def test_a_glob_takes_only_what_it_matches(tmp_path):
    write(tmp_path / "in[1]/2024/a.csv", numbered(2))
    write(tmp_path / "in[1]/2025/b.csv", numbered(2, start=2))
    write(tmp_path / "in[1]/2025/old/c.csv", numbered(2, start=4))
    write(tmp_path / "in[1]/d.csv", numbered(2, start=6))
    result = shardmill.convert(tmp_path / "in[1]/20*/*.csv", tmp_path / "out", shuffle=False)
    assert (ids(tmp_path / "out"), result.skipped) == ([0, 1, 2, 3], 0)


def test_a_bad_row_is_rejected_with_its_file_and_line(tmp_path):
    source = write(tmp_path / "t.csv", 'id,note\n1,"two\nlines"\n\n2,a,b\nx,c\n4,d\n')
    shardmill.convert(source, tmp_path / "out", column={"id": "int"})
    assert sorted(ids(tmp_path / "out")) == [1, 4]
    found = [(reject["source"], reject["line"]) for reject in rejects(tmp_path / "out")]
    assert found == [("t.csv", 5), ("t.csv", 6)]


def test_late_values_set_the_type_and_pieces_keep_their_order(tmp_path):
    rows = "".join(f"{n},{n % 7},{n % 5},{'x' * 100}\n" for n in range(90_000))
    source = write(tmp_path / "t.csv", f"id,late_float,late_word,pad\n{rows}90000,0.5,many,x\n")
    result = shardmill.convert(source, tmp_path / "out", shuffle=False, column="pad:skip")
    found = records(tmp_path / "out")
    assert [record["id"][0] for record in found] == list(range(90_001))
    assert found[1] == {"id": [1], "late_float": [1.0], "late_word": [b"1"]}
    assert any("line 90002" in text.replace(",", "") for text in result.warnings)
    for workers in (1, 2):
        shardmill.convert(source, tmp_path / str(workers), workers=workers, shards=3)
    assert shard_bytes(tmp_path / "1") == shard_bytes(tmp_path / "2")


def test_new_rows_and_classes_move_no_row_to_another_split(tmp_path):
    options = {"splits": "train=0.7,val=0.3", "label_column": "kind"}
    shardmill.convert(write(tmp_path / "a.csv", numbered(300)), tmp_path / "a", **options)
    grown = numbered(300).replace("id,kind\n", "id,kind\n900,A\n901,b\n")
    shardmill.convert(write(tmp_path / "b.csv", grown), tmp_path / "b", **options)
    assert 60 < len(ids(tmp_path / "a", "val")) < 120
    assert set(ids(tmp_path / "b", "val")) - {900, 901} == set(ids(tmp_path / "a", "val"))


def test_stratify_and_group_by(tmp_path):
    source = write(tmp_path / "t.csv", numbered(60))
    halves = "train=0.5,val=0.5"
    shardmill.convert(source, tmp_path / "s", splits=halves, label_column="kind", stratify=True)
    assert manifest(tmp_path / "s")["splits"]["val"]["classes"] == {"a": 10, "b": 10, "c": 10}
    rows = "".join(f"{n},{n // 4}\n" for n in range(200))
    source = write(tmp_path / "g.csv", f"id,user\n{rows}")
    shardmill.convert(source, tmp_path / "g", splits=halves, group_by="user")
    train, val = ({n // 4 for n in ids(tmp_path / "g", split)} for split in ("train", "val"))
    assert train and val and not train & val


def test_split_column(tmp_path):
    source = write(tmp_path / "t.csv", "id,part\n1,TRAIN\n2,val\n3,\n4,train\n")
    result = shardmill.convert(source, tmp_path / "out", split_column="part")
    assert result.splits == {"train": 2, "val": 1}
    assert [(r["line"], r["reason"]) for r in rejects(tmp_path / "out")] == [(4, "no_split")]


@pytest.mark.parametrize(
    ("cells", "options", "stored", "labels"),
    [
        (["2", "0"], {}, [[2], [0]], ["0", None, "2"]),
        (["1.5", "-2"], {}, [[1.5], [-2.0]], []),
        (["b a", "b"], {"list_separator": " "}, [[1, 0], [1]], ["a", "b"]),
        (["3 0", "3"], {"list_separator": " "}, [[3, 0], [3]], ["0", None, None, "3"]),
    ],
)
def test_kinds_of_label(tmp_path, cells, options, stored, labels):
    source = write(tmp_path / "t.csv", "x,y\n" + "".join(f"7,{cell}\n" for cell in cells))
    shardmill.convert(source, tmp_path / "out", label_column="y", shuffle=False, **options)
    assert [record["label"] for record in records(tmp_path / "out")] == stored
    assert manifest(tmp_path / "out")["labels"] == labels


def test_a_rerun_may_not_change_a_type(cli, tmp_path):
    assert cli("convert", write(tmp_path / "t.csv", "a\n1\n"), tmp_path / "out").code == 0
    done = cli("convert", write(tmp_path / "t.csv", "a\n1\n1.5\n"), tmp_path / "out")
    assert (done.code, records(tmp_path / "out")) == (1, [{"a": [1]}])


def test_real_taxi_rows(real_data, tmp_path):
    shardmill.convert(real_data / "tables/taxi.csv", tmp_path / "out")
    rows, features = records(tmp_path / "out"), manifest(tmp_path / "out")["features"]
    assert (len(rows), len(features)) == (15_002, 18)
    absent = {name: sum(name not in row for row in rows) for name in features}
    assert (absent["company"], absent["trip_seconds"]) == (5_140, 6)
    assert absent["pickup_census_tract"] == 15_001
    assert features["fare"]["type"] == "float"
    assert features["dropoff_census_tract"]["type"] == "int64"
    assert max(row.get("dropoff_census_tract", [0])[0] for row in rows) > 2**32


def test_real_penguins(real_data, tmp_path):
    source = real_data / "tables/penguins.csv"
    result = shardmill.convert(source, tmp_path / "a")
    rows = records(tmp_path / "a")
    assert (len(rows), sum("body_mass_g" not in row for row in rows)) == (344, 2)
    assert manifest(tmp_path / "a")["features"]["body_mass_g"]["type"] == "int64"
    assert sum(row["sex"] == [b"NA"] for row in rows) == 11
    assert any("sex" in text and "--missing" in text for text in result.warnings)
    shardmill.convert(source, tmp_path / "b", missing="NA")
    assert sum("sex" not in row for row in records(tmp_path / "b")) == 11
    assert shardmill.convert(source.with_stem("penguins_raw"), tmp_path / "c").records == 344


def test_real_quoted_line_breaks_and_nested_lists(real_data, cli, tmp_path):
    shardmill.convert(real_data / "tables/multi-line.csv", tmp_path / "a", shuffle=False)
    cells = [row["B"][0] for row in records(tmp_path / "a")]
    assert len(cells) == 3 and b"\n" in cells[1] and b'"' in cells[1]
    nested = real_data / "tables/parquet/nested_lists.snappy.parquet"
    done = cli("convert", nested, tmp_path / "b")
    assert done.code == 2 and "--column a:skip" in done.err
    assert cli("convert", nested, tmp_path / "b", "--column", "a:skip").code == 0


def test_a_column_that_is_not_stored_gets_no_warning(tmp_path):
    source = write(tmp_path / "t.csv", "id,latitude\n1,41.920451512\n")
    assert shardmill.convert(source, tmp_path / "out", features=["id"]).warnings == []


def test_a_folder_with_nothing_usable_says_what_it_holds(cli, tmp_path):
    write(tmp_path / "in/notes.pdf", "%PDF")
    done = cli("convert", tmp_path / "in", tmp_path / "out")
    assert done.code == 1 and "1 .pdf" in done.err
