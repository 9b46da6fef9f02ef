import gzip
import json
import math

import pytest
from format_reading import read_file

from shardmill import limits
from shardmill.errors import DataError, UsageError
from shardmill.sources.tables.formats import batches
from shardmill.sources.tables.formats.json import values

ROWS = [
    {"id": 2**53 + 1, "name": "Zoë 😀", "day": "2024-03-04", "tags": ["a", "b"]},
    {"id": 0, "name": "line\u2028break", "day": "00501", "tags": ["c"]},
    {"id": -7, "name": 'a "]},\n', "day": "x", "tags": ["d"]},
]
EACH = [json.dumps(row, ensure_ascii=False) for row in ROWS]
LAYOUTS = {
    "lines": "\n".join(EACH) + "\n",
    "blank lines": "\n\n" + "\n \n".join(EACH),
    "lines with commas": ",\n".join(EACH),
    "array": json.dumps(ROWS),
    "a row a line": "[\n" + ",\n".join(EACH) + "\n]",
    "hugging brackets": "[" + ",\n".join(EACH) + "]",
    "pretty array": json.dumps(ROWS, indent=2),
    "pretty objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped": json.dumps({"data": ROWS}, indent=1),
}
SAVED = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.json", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(tmp_path / name, **settings)

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_way_of_saving_gives_the_same_rows(read, layout):
    for saved, save in SAVED.items():
        for name in ("t.json", "t.jsonl"):
            table = read(save(LAYOUTS[layout]), name)
            assert (table.records, table.bad) == (ROWS, []), (saved, name)


@pytest.mark.parametrize("size", [1, 7, 50, 90])
def test_rows_and_lines_do_not_depend_on_where_the_file_is_cut(read, monkeypatch, size):
    monkeypatch.setattr(batches, "PIECE_BYTES", size)
    table = read(LAYOUTS["blank lines"])
    assert (table.records, table.lines) == (ROWS, [3, 5, 7])
    assert len(table.pieces) > 1
    table = read(LAYOUTS["a row a line"])
    assert (table.records, table.lines) == (ROWS, [2, 3, 4])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"a": 1', "invalid_json"),
        (b'{"a": 1} {"a": 2}', "invalid_json"),
        (b"[1, 2]", "not_an_object"),
        (b"null", "not_an_object"),
        (b'{"a": 1, "a": 2}', "duplicate_key"),
        (b'{"a": "\\ud83d"}', "undecodable"),
        (b'{"a": "\xff"}', "undecodable"),
        (b'{"a": 1e999}', "bad_value"),
        (b'{"a": ' + b"9" * 5000 + b"}", "bad_value"),
        (b'{"a":' * 33 + b"1" + b"}" * 33, "too_deep"),
        (b'{"a":' + b"[" * 5000, "too_deep"),
        (b'{"a": "' + b"x" * 20_000 + b'"}', "too_large"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_bad_line_costs_only_itself(read, monkeypatch, line, reason):
    monkeypatch.setattr(values, "MAX_ROW_SIZE", 10_000)
    monkeypatch.setattr(limits, "ROW_BYTES", 10_000)
    for place in range(3):
        lines = [b'{"a": 1}', b'{"a": 2}']
        lines.insert(place, line)
        table = read(b"\n".join(lines), "t.jsonl", encoding="utf-8")
        assert (table.records, table.bad) == ([{"a": 1}, {"a": 2}], [(place + 1, reason)])


def test_a_bad_item_of_an_array_costs_only_itself(read):
    table = read('[{"a": 1},\n5,\n{"a": 1, "a": 2},\n{"a": 3, "a": 3}]')
    assert table.records == [{"a": 1}, {"a": 3}]
    assert table.bad == [(2, "not_an_object"), (3, "duplicate_key")]


def test_an_array_of_several_megabytes_keeps_its_rows_and_lines(read):
    rows = [{"n": n / 7, "text": "é" * (n % 900 + 1)} for n in range(3000)]
    table = read(json.dumps(rows, indent=1))
    assert (table.records, table.lines) == (rows, list(range(2, 12_000, 4)))


def test_numbers_stay_exact(read):
    (row,) = read('[{"big": 18446744073709551615, "x": NaN, "y": -Infinity}]').records
    assert str(row["big"]) == "18446744073709551615"
    assert math.isnan(row["x"]) and row["y"] == -math.inf


def test_an_array_cut_anywhere_is_an_error(read):
    for layout in ("a row a line", "wrapped"):
        text = LAYOUTS[layout]
        for end in range(1, len(text), 3):
            with pytest.raises(DataError, match=r"t\.json, line \d+, column \d+: "):
                read(text[:end])


def test_damage_is_named_with_its_place(read):
    with pytest.raises(DataError, match="line 2, column 7: invalid JSON: expecting value"):
        read('[{"a": 1},\n{"a": oops},\n{"a": 3}]')
    with pytest.raises(DataError, match="cut short"):
        read(gzip.compress(LAYOUTS["lines"].encode())[:-12], "t.jsonl.gz")
    with pytest.raises(DataError, match="limit of 32 levels"):
        read("[" * 100_000)


def test_a_wrapper_with_several_arrays_needs_a_key(read):
    text = json.dumps({"count": 3, "train": ROWS, "test": ROWS[:1]})
    with pytest.raises(UsageError, match=r"'train', 'test'.*--worksheet"):
        read(text)
    assert read(text, worksheet="test").records == ROWS[:1]
    table = read(json.dumps({"count": 3, "data": ROWS, "tags": ["a"]}))
    assert table.records == ROWS
    assert "Not read: 'count', 'tags'" in table.warnings[0]


def test_one_object_is_one_row_unless_it_looks_like_columns(read):
    assert read('{"a": 1, "b": {"c": 2}}').records == [{"a": 1, "b/c": 2}]
    assert read('{"a": [1, 2]}\n', "t.jsonl").records == [{"a": [1, 2]}]
    with pytest.raises(UsageError, match='orient="records"'):
        read('{"a": {"0": 1, "1": 2}, "b": {"0": 3, "1": 4}}')


@pytest.mark.parametrize("text", ["", " \n", "[]"])
def test_an_empty_file_has_a_piece_and_no_rows(read, text):
    table = read(text)
    assert (len(table.pieces), table.records, table.bad) == (1, [], [])


def test_a_whole_table_on_the_only_line_of_a_jsonl_gets_a_warning(read):
    wrapper = '{"data": [{"a": 1}, {"a": 2}]}\n'
    for text in (wrapper, '{"a": {"0": 1, "1": 2}}'):
        for data in (text.encode(), gzip.compress(text.encode("utf-16"))):
            table = read(data, "t.jsonl")
            assert len(table.records) == 1 and "name the file .json" in table.warnings[0]
    assert read(wrapper * 2, "t.jsonl").warnings == []
    assert read('{"a": [1, 2]}', "t.jsonl").warnings == []
