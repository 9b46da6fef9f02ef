import csv
import functools
import gzip
import io
import pickle
import random
from types import SimpleNamespace

import pytest

from shardmill.config.tables import TableSettings
from shardmill.errors import UsageError
from shardmill.sources.tables import formats
from shardmill.sources.tables.formats.csv import cutting, parsing
from shardmill.sources.tables.formats.csv.syntax import MAX_ROW_BYTES
from shardmill.storage import text

CLEAN = "name,age\nZoë,3\nBob,4\n"
PEOPLE = {"name": ["Zoë", "Bob"], "age": ["3", "4"]}


@pytest.fixture
def read(tmp_path):
    def read_all(data, **given):
        path, settings = tmp_path / "t.csv", TableSettings(**given)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        got = SimpleNamespace(columns={}, lines=[], bad=[], warnings="", pieces=0)
        for piece in formats.pieces(str(path), settings):
            got.pieces += 1
            for rows in formats.read(str(path), pickle.loads(pickle.dumps(piece)), settings):
                for name, column in rows.columns.items():
                    got.columns.setdefault(name, []).extend(column.values.to_pylist())
                got.lines += rows.lines.tolist()
                got.bad += [(row.line, row.reason) for row in rows.bad]
                got.warnings += "\n".join(rows.warnings)
        return got

    return read_all


def cut_small(monkeypatch, size):
    monkeypatch.setattr(cutting, "BLOCK_BYTES", size)
    monkeypatch.setattr(text, "chunks", functools.partial(text.chunks, size=size))


@pytest.mark.parametrize(
    ("data", "lines", "warning"),
    [
        (CLEAN, [2, 3], ""),
        (CLEAN.rstrip(), [2, 3], ""),
        (CLEAN + "\x1a", [2, 3], ""),
        *((CLEAN.encode(name), [2, 3], "") for name in ("utf-8-sig", "utf-16", "utf-16-be")),
        (CLEAN.encode("cp1252"), [2, 3], "Windows-1252"),
        (gzip.compress(CLEAN.encode("utf-8-sig")), [2, 3], ""),
        *((CLEAN.replace("\n", end), [2, 3], "") for end in ("\r\n", "\r", ",\n", ",,\r\n")),
        *((CLEAN.replace(",", mark), [2, 3], "") for mark in ";\t|"),
        ("sep=;\n" + CLEAN.replace(",", ";"), [3, 4], ""),
        ("People\n\n" + CLEAN, [4, 5], "passed over line 1 ('People')"),
        ("Our people,\n,\n" + CLEAN, [4, 5], "passed over line 1"),
        ("People, by age\n" + CLEAN.replace(",", ";"), [3, 4], "passed over line 1"),
        ("People, by age\n" + CLEAN, [3, 4], "passed over line 1"),
        ("# made today, by us\n# v2\n" + CLEAN, [4, 5], "passed over lines 1 to 2"),
        ("# " + CLEAN, [2, 3], ""),
        ("name,age\nZoë,3\n\ufeffname,age\nBob,4\n", [2, 4], "repeat the header"),
        ("\nname,age\n\nZoë,3\n,\n  \n,,,\nBob,4\n\n", [4, 8], ""),
        (' name , "age"\n "Zoë" ,3\nBob, "4"\n', [2, 3], ""),
        ("name,age\nZoë,3,\nBob,4,\n", [2, 3], ""),
        ("name,age,\nZoë,3\nBob,4\n", [2, 3], ""),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, data, lines, warning):
    got = read(data)
    assert (got.columns, got.lines, got.bad) == (PEOPLE, lines, [])
    assert warning in got.warnings if warning else not got.warnings


@pytest.mark.parametrize(
    ("data", "columns"),
    [
        ("a,b\n", {"a": [], "b": []}),
        ("a,b", {"a": [], "b": []}),
        ("", {}),
        ("a\nx y\n\na\n", {"a": ["x y", "a"]}),
        ("tags\na|b\nc\nd\n", {"tags": ["a|b", "c", "d"]}),
        ("a;b\n1,5;2,5\n", {"a": ["1,5"], "b": ["2,5"]}),
        ("a;b, EUR\nx;2,5\n", {"a": ["x"], "b, EUR": ["2,5"]}),
        ('a,b\nx, "y, z"\n', {"a": ["x"], "b": ["y, z"]}),
        ('a,b\n5" nail,"x ""y"""\n', {"a": ['5" nail'], "b": ['x "y"']}),
        ('a\tb\n"Big" Joe\t\n', {"a": ['"Big" Joe'], "b": [None]}),
        ('a,b\nNA,""\n', {"a": ["NA"], "b": [None]}),
        (",a\n0,x\n", {"column_1": ["0"], "a": ["x"]}),
        (",0\n0,7\n", {"column_1": ["0"], "0": ["7"]}),
        ("a,a,a_2\n1,2,3\n", {"a": ["1"], "a_3": ["2"], "a_2": ["3"]}),
        ("#,a\n1,x\n", {"#": ["1"], "a": ["x"]}),
        ("land,2019,2020\nx,1,2\n", {"land": ["x"], "2019": ["1"], "2020": ["2"]}),
        ("名,价\n东|西,1\n".replace(",", "\t").encode("gbk"), {"名": ["东|西"], "价": ["1"]}),
    ],
)
def test_cells_and_names(read, data, columns):
    got = read(data)
    assert (got.columns, got.bad) == (columns, [])


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b"1", "wrong_cell_count"),
        (b"1,2,3", "wrong_cell_count"),
        (b"Doe, Jane,", "wrong_cell_count"),
        (b'1,"open', "unclosed_quote"),
        (b'"a \\"b\\" c",1', "unclosed_quote"),
        (b"1,\xff", "undecodable"),
    ],
)
@pytest.mark.parametrize("last", [b"z", b'"z"'])
def test_a_bad_row_takes_no_other_with_it(read, row, reason, last):
    got = read("a,b\n1,éé\n".encode() + row + b"\n2,y\n3," + last + b"\n", encoding="utf-8")
    assert (got.bad, got.lines) == ([(3, reason)], [2, 4, 5])
    assert got.columns["b"] == ["éé", "y", "z"]


def test_a_row_of_totals_is_kept_and_reported(read):
    got = read(CLEAN + "Total,7\n")
    assert got.lines == [2, 3, 4]
    assert "line 4: this looks like a row of totals" in got.warnings


def test_a_stray_quote_that_happens_to_close_is_reported(read):
    assert "line 2: a quoted cell holds lines" in read('a,b\n1,"x\n2,y\n3,5"\n').warnings


@pytest.mark.parametrize(
    ("cell", "reason", "next_line"),
    [(b"%s", "too_large", 4), (b'"x\n%s\n7,8\n"', "too_large", 7), (b'"x', "unclosed_quote", 4)],
)
def test_the_size_limit(read, cell, reason, next_line):
    filler = b"x" * (MAX_ROW_BYTES + (2 << 20))
    # An unclosed quote is given up on although more than the limit follows it.
    rest = b"" if b"%" in cell else (b"3," + filler[: 1 << 20] + b"\n") * 18
    got = read(b"a,b\n0,w\n1," + cell.replace(b"%s", filler) + b"\n2,y\n" + rest)
    assert got.bad == [(3, reason)]
    assert got.lines == [2, *range(next_line, next_line + 1 + rest.count(b"\n"))]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("1,2.5\n3,4.5\n", "line 1: .*--header none"),
        ("a.jpg,cat\nb.jpg,dog\n", "line 1: .*--header none"),
        ("Ann,red\nBob,red\nCy,red\n", "line 1: .*--header none"),
        ("a,b\n1,x,2\n2,y,3\n", "line 2: .*Line 1 doesn't name all"),
        ("name\nDoe, Jane\nRoe, Jim\n", "--header 2 or --header 1"),
        ("a,b;c\nx,y;z\n", "line 1: .*--delimiter"),
        ("price\n1,5\n2,5\n", "line 2: .*--decimal"),
        ("x y\n1 2\n3 4\n", "--delimiter ' '"),
        ('a,"b\n1,2\n', "line 1: "),
        (b"%PDF-1.7\n", "PDF"),
        ("\n<!DOCTYPE html>\n<html>", "HTML"),
        (bytes(range(256)), "binary"),
    ],
)
def test_what_is_unclear_names_the_file_and_the_remedy(read, data, message):
    with pytest.raises(UsageError, match=f"t.csv.*{message}"):
        read(data)


def test_options_settle_it(read):
    assert read("\ufeff1,2\n", header="none").columns == {"column_1": ["1"], "column_2": ["2"]}
    assert read("x,y\n\n1,2\n3,4\n", header=3).columns == {"1": ["3"], "2": ["4"]}
    assert read("a,b;c\nx,y;z\n", delimiter=";").columns == {"a,b": ["x,y"], "c": ["z"]}
    assert read("a\n1,5\n2,5\n", decimal=",").columns == {"a": ["1,5", "2,5"]}
    # The second byte of this character is a pipe.
    assert read("a|b\n東|x\n".encode("gbk"), encoding="gbk").columns == {"a": ["東"], "b": ["x"]}
    with pytest.raises(UsageError, match=r"line 9: .*--header"):
        read(CLEAN, header=9)


@pytest.mark.parametrize("seed", range(12))
def test_pieces_give_what_the_csv_module_wrote(read, monkeypatch, seed):
    rng = random.Random(seed)
    words = ["a", "é", ",", '"', "\n", "\r\n", " ", ";"]
    rows = [
        [str(n), *("".join(rng.choices(words, k=rng.randrange(5))) for _ in "bc")]
        for n in range(150)
    ]
    out, lines = io.StringIO(), []
    writer = csv.writer(out, quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
    for row in [["a", "b", "c"], *rows]:
        lines.append(out.getvalue().count("\n") + 1)
        writer.writerow(row)
    data = out.getvalue().encode(["utf-8", "utf-8-sig", "utf-16"][seed % 3])
    cut_small(monkeypatch, 200 + seed)
    got = read(gzip.compress(data) if seed % 4 == 3 else data)
    assert [[c or "" for c in row] for row in zip(*got.columns.values(), strict=True)] == rows
    assert (got.lines, got.bad) == (lines[1:], [])


@pytest.mark.parametrize("seed", range(40))
def test_neither_cuts_nor_arrow_change_how_messy_text_reads(read, monkeypatch, seed):
    rng = random.Random(seed)
    words = ["x,y\n"] * 20 + ['"p\nq",r\n', "\n", "\r", "\r\n", '5" n', ",", '"', ' "', '""', "x"]
    data = "a,b\n" + "".join(rng.choices(words, k=200))
    with monkeypatch.context() as patch:
        patch.setattr(parsing, "parse_regular", lambda *_: None)
        whole = read(data, delimiter=",", header=1)
    with monkeypatch.context() as patch:
        patch.setattr(parsing, "_SMALLEST_PART", 8)
        halved = read(data, delimiter=",", header=1)
    assert (halved.columns, halved.lines, halved.bad) == (whole.columns, whole.lines, whole.bad)
    cut_small(monkeypatch, 16 + seed)
    cut = read(data, delimiter=",", header=1)
    assert cut.pieces > 1
    assert (cut.columns, cut.lines, cut.bad) == (whole.columns, whole.lines, whole.bad)
