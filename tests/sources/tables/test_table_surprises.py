"""Sources that could pass for something else: each gives the meant records, or says so."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import manifest, records, save_images

ROWS = "a,b\n1,x\n"


@pytest.fixture
def convert(cli, tmp_path):
    def run(files, *words):
        (tmp_path / "in").mkdir(exist_ok=True)
        for name, text in files.items():
            (tmp_path / "in" / name).write_text(text)
        return cli("convert", tmp_path / "in", tmp_path / "out", "--no-shuffle", *words)

    return run


@pytest.mark.parametrize(("name", "text"), [("t.csv", ROWS), ("t.jsonl", '{"a": 1}\n')])
def test_a_stray_json_file_is_not_taken_for_rows(convert, name, text):
    done = convert({name: text, "meta.json": '[{"title": "x"}]'})
    assert done.code == 2 and f"meta.json and {name} share few columns" in done.err


def test_files_that_may_not_belong_get_warnings(convert):
    files = {"train.csv": ROWS, "train.jsonl": '{"a": 1}\n{"b": "x"}\n'}
    done = convert(files | {"val.csv": "c,d\n1,2\n", "test.csv": "a,b\n"})
    assert done.code == 0
    assert "train.csv and train.jsonl are both read" in done.err
    assert "train.csv and val.csv are splits that share few columns" in done.err
    assert "test.csv has no rows, so there is no split test" in done.err


def test_ids_that_pandas_wrote_as_decimals(convert, tmp_path):
    save_images(tmp_path / "in", "1.png", "2.png", "2.0.png", "3.png")
    table = "id,y\n1.0,0.0\n2.0,1.0\n3.0,\n"
    done = convert({"t.csv": table}, "--image-column", "id", "--label-column", "y")
    found = records(tmp_path / "out")
    assert [record["path"] for record in found] == [[b"1.png"], [b"2.0.png"], [b"3.png"]]
    assert repr([record.get("label") for record in found]) == "[[0], [1], None]"
    assert manifest(tmp_path / "out")["labels"] == ["0", "1"]
    assert "--column y:float" in done.err and "y has no value in 1 row" in done.err


@pytest.mark.parametrize(("last", "words"), [("2.5", []), ("2.0", ["--column", "y:float"])])
def test_a_regression_target_stays_float(convert, tmp_path, last, words):
    convert({"t.csv": f"y\n1.0\n{last}\n"}, "--label-column", "y", *words)
    assert repr([r["label"] for r in records(tmp_path / "out")]) == f"[[1.0], [{last}]]"


def test_labels_written_as_lists_name_the_option_that_reads_them(convert, tmp_path):
    files = {"t.csv": "n,y\n1,\"['a', 'b']\"\n2,['b']\n3,\n"}
    assert "--column 'y:list[text]'" in convert(files, "--label-column", "y").err
    done = convert(files, "--label-column", "y", "--column", "y:list[text]", "--overwrite")
    assert [record.get("label") for record in records(tmp_path / "out")] == [[0, 1], [1], None]
    assert "warning" not in done.err  # An empty cell is no gap in a list.


def test_one_hot_labels_stay_floats(convert, tmp_path):
    convert({"t.jsonl": '{"y": [0.0, 1.0]}\n'}, "--label-column", "y")
    assert repr(records(tmp_path / "out")[0]["label"]) == "[0.0, 1.0]"


def test_a_place_in_a_file_with_no_lines_is_a_row(convert, tmp_path):
    (tmp_path / "in").mkdir()
    pq.write_table(pa.table({"a": [[1], [2, None]]}), tmp_path / "in/t.parquet")
    assert "t.parquet, row 2" in convert({}).err
