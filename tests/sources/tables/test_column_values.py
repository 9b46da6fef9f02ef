"""Columns whose values have types of their own, from Arrow or from Python."""

import datetime as dt
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from column_steps import stored, survey
from hypothesis import given
from hypothesis import strategies as st

from shardmill.config.tables import TableSettings
from shardmill.errors import UsageError
from shardmill.sources.tables.columns import (
    ColumnProfile,
    cell_texts,
    column_from_values,
    columns_from_arrow,
    columns_from_records,
)

LONG = 2**53 + 1
NOON = dt.datetime(1970, 1, 2, 12)
EAST = dt.timezone(dt.timedelta(hours=2))


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["123", " a", ""], "text", ["123", " a", ""]),
        ([1, None, 2.5], "float", [1, None, 2.5]),
        ([LONG, 2.0], "int", [LONG, 2]),
        ([1, "NA", ""], "int", [1, None, None]),
        ([np.int8(1), np.uint64(2), 3], "int", [1, 2, 3]),
        ([np.float32(0.5), Decimal("0.25")], "float", [0.5, 0.25]),
        ([True, np.False_], "int", [1, 0]),
        ([b"\xff", "é"], "bytes", [b"\xff", "é".encode()]),
        ([NOON, NOON.date(), NOON.replace(tzinfo=EAST)], "date", [129600, 86400, 122400]),
        ([np.datetime64(NOON, "ns"), np.datetime64("NaT")], "date", [129600, None]),
        ([dt.time(1, 2, 30)], "text", ["01:02:30"]),
        ([[1, 2.5], None, [], 3, np.array([4])], "list[float]", [[1, 2.5], None, [], [3], [4]]),
        ([[], None], "list[text]", [[], None]),
        ([None], "text", [None]),
    ],
)
def test_python_values(values, kind, expected):
    for pieces in ([values], [[value] for value in values]):
        found = stored(*map(column_from_values, pieces))
        assert (found.type, found.values, found.warnings) == (kind, expected, "")


@pytest.mark.parametrize(
    ("values", "texts", "warning"),
    [
        ([LONG, 0.5], [str(LONG), "0.5"], "holds both"),
        ([1, 2**70], ["1", str(2**70)], "int64"),
        ([12345678901.0, "2"], ["12345678901", "2"], "'2' (t.csv, line 3)"),
        ([NOON, "soon"], ["1970-01-02 12:00:00", "soon"], "isn't a date"),
        (["a", float("nan")], ["a", "nan"], "--missing nan"),
    ],
)
def test_mixed_values_become_text(values, texts, warning):
    found = stored(column_from_values(values))
    assert found.values == texts == cell_texts(column_from_values(values), TableSettings()).tolist()
    assert warning in found.warnings


def test_values_that_cannot_be_stored_are_problems():
    found = stored(column_from_values(["a", 1j, "\ud800"]))
    assert (found.values[0], set(found.problems)) == ("a", {1, 2})
    found = stored(column_from_values([1, [2, 3], None, "4"]), declared="int")
    assert (found.values, set(found.problems)) == ([1, None, None, 4], {1})
    assert set(stored(column_from_values([b"a", b"\xff"]), declared="text").problems) == {1}


def test_only_lone_texts_are_split():
    found = stored(
        column_from_values(["a;b", ["c;d"], 1]), declared="list[text]", list_separator=";"
    )
    assert found.values == [["a", "b"], ["c;d"], ["1"]]


def test_nested_records_are_flattened_as_arrow_structs_are():
    records = [{"a": {"b": 1}, "c": [{"d": "x"}, {"d": "y"}]}, {"a": None, "c": []}, {}]
    expected = {"a/b": [1, None, None], "c/d": [["x", "y"], None, None]}
    batch = pa.RecordBatch.from_pylist(records)
    for columns in (columns_from_records(records), columns_from_arrow(batch)):
        found = {name: [v or None for v in stored(c).values] for name, c in columns.items()}
        assert found == expected
    assert set(columns_from_records([{"a/b": 1, "a": {"b": 2}}])["a/b"].problems) == {0}


def from_arrow(array):
    return columns_from_arrow(pa.record_batch({"x": array}))["x"]


@pytest.mark.parametrize(
    ("array", "kind", "values"),
    [
        (pa.array(["a", None, "a"]).dictionary_encode(), "text", ["a", None, "a"]),
        (pa.array(["1"], pa.string_view()), "text", ["1"]),
        (pa.array([b"ab"], pa.binary(2)), "bytes", [b"ab"]),
        (pa.array(np.array([0.5], np.float16)), "float", [0.5]),
        (pa.array([LONG], pa.uint64()), "int", [LONG]),
        (pa.array([2**64 - 1], pa.uint64()), "text", [str(2**64 - 1)]),
        (pa.array([Decimal("1.125"), 0], pa.decimal128(20, 10)), "float", [1.125, 0]),
        (pa.array([Decimal(LONG)], pa.decimal128(20, 0)), "int", [LONG]),
        (pa.array([-1000], pa.timestamp("ms", "Asia/Tokyo")), "date", [-1]),
        (pa.array([86_400_000], pa.date64()), "date", [86400]),
        (pa.array([None], pa.float64()), "float", [None]),
        (
            pa.array([[0, 0], None, [1, 2]], pa.list_(pa.uint8(), 2))[1:],
            "list[int]",
            [None, [1, 2]],
        ),
        (pa.array([[1], None, []], pa.list_view(pa.int8())), "list[int]", [[1], None, []]),
    ],
)
def test_arrow_types(array, kind, values):
    found = stored(from_arrow(array))
    assert (found.type, found.values, found.problems) == (kind, values, {})


def test_fractions_of_a_second():
    column = from_arrow(pa.array([1500], pa.timestamp("ms")))
    assert "--column x:float64" in stored(column).warnings
    assert stored(column, declared="float64").values == [1.5]


@pytest.mark.parametrize(
    "column",
    [
        column_from_values([None, [[[1]]]]),
        from_arrow(pa.array([None, [[[1]]]])),
        from_arrow(pa.array([None, [("a", 1)]], pa.map_(pa.string(), pa.int8()))),
    ],
)
def test_nested_lists_and_maps_are_refused(column):
    with pytest.raises(UsageError, match=r"line 3: 'x'.*--column x:skip"):
        stored(column)


SCALARS = st.sampled_from([None, 1, 1.0, 0.1234567891, LONG, 2**70, True, "a", "NA", NOON, b"b"])


@given(st.lists(SCALARS | st.lists(SCALARS, max_size=2), max_size=6), st.integers(0, 6))
def test_values_give_the_same_result_however_the_rows_are_cut(values, cut):
    pieces = [column_from_values(values[:cut]), column_from_values(values[cut:])]
    whole = column_from_values(values)
    assert reduce(ColumnProfile.merge, reversed(survey(pieces))) == survey([whole])[0]
    assert stored(*pieces) == stored(whole)
    assert stored(whole).problems == {}


def test_real_parquet_files(real_data):
    def read(name):
        batch = pq.read_table(real_data / "tables/parquet" / name).to_batches()[0]
        return batch, {name: stored(column) for name, column in columns_from_arrow(batch).items()}

    batch, found = read("int32_decimal.parquet")
    assert found["value"].values == batch["value"].to_pylist()
    batch, found = read("alltypes_plain.parquet")
    moments = batch["timestamp_col"].cast(pa.timestamp("s")).cast(pa.int64())
    assert found["timestamp_col"].values == moments.to_pylist()
    _, found = read("list_columns.parquet")
    assert found["int64_list"].values == [[1, 2, 3], [1], [4]]
    assert "no gaps" in found["int64_list"].warnings
    assert set(read("nulls.snappy.parquet")[1]["b_struct/b_c_int"].values) == {None}
