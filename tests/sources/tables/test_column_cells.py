"""Columns of untyped text, as a CSV gives them."""

import datetime as dt
import pickle
from functools import reduce

import numpy as np
import pytest
from column_steps import cells, stored, survey
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import csv

from shardmill.config.tables import TableSettings
from shardmill.errors import UsageError
from shardmill.sources.tables.columns import ColumnProfile, cell_texts

LONG = 2**53 + 1


@pytest.mark.parametrize(
    ("texts", "kind", "values"),
    [
        ([" 1 ", "0", "", "-3", None], "int", [1, 0, None, -3, None]),
        (["1", "NA", "nan", "+2", "−4"], "int", [1, None, None, 2, -4]),
        (["0", "2.5", "", "NaN"], "float", [0, 2.5, None, None]),
        (["1.0", "2"], "float", [1, 2]),
        ([".5", "5.", "1e3", "-inf", "25E-2"], "float", [0.5, 5, 1000, -np.inf, 0.25]),
        (["1.125", "2"], "float", [1.125, 2]),
        ([str(LONG), "7.0", str(-(2**63))], "int", [LONG, 7, -(2**63)]),
        (["TRUE", "false", "", "NA"], "int", [1, 0, None, None]),
        (["1,234", "1,234,567"], "int", [1234, 1234567]),
        (["1,234", "2.5"], "float", [1234, 2.5]),
        (["1\u00a0234", "1'234'567", "12\u202f000"], "int", [1234, 1234567, 12000]),
        ([" a ", "", "b\nc"], "text", ["a", None, "b\nc"]),
        (["2024-03-04"], "text", ["2024-03-04"]),
        (["1_000", "0x10", "١٢"], "text", ["1_000", "0x10", "١٢"]),
        (["", " "], "text", [None, None]),
        ([*"abcdefghij", "1984"], "text", [*"abcdefghij", "1984"]),
    ],
)
def test_clear_columns_give_no_warning(texts, kind, values):
    found = stored(cells(texts))
    assert (found.type, found.values, found.warnings, found.problems) == (kind, values, "", {})


@pytest.mark.parametrize(
    ("texts", "warning"),
    [
        (["12345", "00501"], "'00501' (t.csv, line 3) looks like a code"),
        (["+441234567890"], "looks like a code"),
        (["192.168.100.200"], "looks like a code"),
        (["123", "12E3"], "'12E3' (t.csv, line 3) may be an id"),
        (["1", str(2**63)], "doesn't fit in int64"),
        ([str(LONG), "0.5"], "holds both"),
        (["1", "2", "few", "many"], "'few' (t.csv, line 4) isn't a number"),
        (["1", "true", "2"], "'true' (t.csv, line 3)"),
        (["1.5", "2,5"], "same decimal mark"),
        (["5%", "7.5 %"], "percent or currency"),
        (["$1,200.50", "3"], "percent or currency"),
        (["DE", "NA"], "--missing NA"),
    ],
)
def test_doubtful_columns_stay_text_with_a_warning(texts, warning):
    found = stored(cells(texts))
    assert found.values == texts
    assert warning in found.warnings


def test_the_decimal_mark_is_chosen_for_the_whole_column():
    assert stored(cells(["1.234"], "\t"), cells(["2,5"], "\t")).values == [1234, 2.5]
    assert stored(cells(["1,125"], ";")).values == [1.125]
    assert stored(cells(["1.234,5", "−1 000,25"], ";")).values == [1234.5, -1000.25]
    assert stored(cells(["1,125"]), decimal=".").values == [1125]
    assert stored(cells(["1,125"]), decimal=",").values == [1.125]
    assert stored(cells(["1.5"]), decimal=",").values == ["1.5"]
    assert "decimal comma" in stored(cells(["1,2"])).warnings


@pytest.mark.parametrize(("text", "delimiter"), [("1,234", ","), ("1,234", "\t"), ("1.234", ";")])
def test_an_ambiguous_number_is_refused(text, delimiter):
    with pytest.raises(UsageError, match=f"t.csv, line 3: '{text}' in 'x'.*--decimal"):
        stored(cells(["5", text], delimiter))


def test_the_last_row_can_change_the_type():
    whole = cells([str(number) for number in range(5000)])
    assert stored(whole).values == list(range(5000))
    assert stored(whole, cells(["0.5"])).values == [*range(5000), 0.5]
    assert "'oops' (t.csv, line 5002)" in stored(whole, cells(["oops"])).warnings


def test_missing_words_are_absent_everywhere():
    assert stored(cells(["DE", " NA"]), missing=("NA",)).values == ["DE", None]
    assert stored(cells(["-999", "1"]), missing=("-999",)).values == [None, 1]


@pytest.mark.parametrize("text", ["41.92045214", "1e39", "1e-60", "16777217"])
def test_float32_losses_name_float64(text):
    assert "--column x:float64" in stored(cells(["0.1", text])).warnings
    exact = stored(cells(["0.1", text]), declared="float64")
    assert (exact.values, exact.warnings) == ([0.1, float(text)], "")


def test_cells_that_miss_a_declared_type_are_problems():
    found = stored(cells(["007", "2.0", "2.5", "x", "NA", str(2**63), "1e3"]), declared="int")
    assert found.values == [7, 2, None, None, None, None, 1000]
    assert set(found.problems) == {2, 3, 5}
    assert found.problems[3].startswith("'x' holds 'x', which isn't a whole number")
    assert set(stored(cells([str(LONG), "1e999", "1"]), declared="float64").problems) == {0, 1}
    assert stored(cells(["1", "NA"]), declared="text").values == ["1", "NA"]


def seconds(*fields):
    return int(dt.datetime(*fields, tzinfo=dt.UTC).timestamp())


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("2024-02-29", (2024, 2, 29)),
        ("20240229", (2024, 2, 29)),
        ("1969-12-31T23:59:59Z", (1969, 12, 31, 23, 59, 59)),
        ("2024-01-01 05:30:00+05:30", (2024, 1, 1)),
        ("13.04.2024 7:05", (2024, 4, 13, 7, 5)),
        ("4/13/2024 12:05 AM", (2024, 4, 13, 0, 5)),
        ("04/04/2024", (2024, 4, 4)),
    ],
)
def test_declared_dates(text, fields):
    found = stored(cells([text, "", "2023-02-29"]), declared="date")
    assert (found.values, list(found.problems)) == ([seconds(*fields), None, None], [2])


def test_the_order_of_day_and_month():
    with pytest.raises(UsageError, match=r"line 2: '03/04/2024'.*--date-format"):
        stored(cells(["03/04/2024"]), declared="date")
    with pytest.raises(UsageError, match="--date-format"):
        stored(cells(["13/04/2024", "04/13/2024"]), declared="date")
    later = stored(cells(["03/04/2024"]), cells(["13/04/2024"]), declared="date")
    assert later.values[0] == seconds(2024, 4, 3)


def test_a_date_format_takes_the_columns_that_wholly_match():
    found = stored(cells(["03/04/2024", "NA"]), date_format="%m/%d/%Y")
    assert found.values == [seconds(2024, 3, 4), None]
    assert stored(cells(["03/04/2024", "02/30/2024"]), date_format="%m/%d/%Y").type == "text"
    assert stored(cells(["202411"]), date_format="%Y%m%d").values == [202411]
    assert "whole seconds" in stored(cells(["2024-01-01 00:00:00.5"]), declared="date").warnings


def test_declared_lists():
    texts = ["a | b", "", '["c|d", "\\u00e9"]', "['it\\'s' 'x']", "[]", "[e, f]", "g"]
    lists = [["a", "b"], None, ["c|d", "é"], ["it's", "x"], None, ["e", "f"], ["g"]]
    assert stored(cells(texts), declared="list[text]", list_separator="|").values == lists
    assert cell_texts(cells(texts), TableSettings(list_separator="|"), True).to_pylist() == lists
    found = stored(cells([f"[1, {LONG}]", "[ 1  2]", "3", "[[1]]", "[1, x]"]), declared="list[int]")
    assert (found.values[:3], set(found.problems)) == ([[1, LONG], [1, 2], [3]], {3, 4})
    found = stored(cells(["1,5  2", "[0.5]"], ";"), declared="list[float]", list_separator=" ")
    assert found.values == [[1.5, 2], [0.5]]
    assert "no gaps" in stored(cells(["[1, null]"]), declared="list[int]").warnings
    with pytest.raises(UsageError, match="--list-separator"):
        stored(cells(["1,2"]), declared="list[float]")


SAMPLES = ["1", "0", "", "2.5", "1,234", "1.234", "2,5", "007", "NA", "x", "1e5", str(LONG), "5%"]


@given(st.lists(st.sampled_from(SAMPLES), max_size=12), st.integers(0, 12))
def test_a_profile_is_the_same_however_the_rows_are_cut(texts, cut):
    pieces = pickle.loads(pickle.dumps(survey([cells(texts[:cut]), cells(texts[cut:])])))
    assert reduce(ColumnProfile.merge, reversed(pieces)) == survey([cells(texts)])[0]


@given(st.lists(st.text("0123456789.,-+eE '−%", max_size=8), min_size=1, max_size=3))
def test_an_inferred_type_fits_every_cell(texts):
    assert stored(cells(texts), decimal=".").problems == {}
    assert stored(cells(texts), decimal=",").problems == {}


@given(st.lists(st.floats(allow_nan=False), min_size=1))
def test_float64_is_exact(numbers):
    assert stored(cells(list(map(repr, numbers))), declared="float64").values == numbers


def real_columns(path, *names):
    options = csv.ConvertOptions(column_types=dict.fromkeys(names, "string"))
    table = csv.read_csv(path, convert_options=options)
    return [stored(cells(table[name].to_pylist())) for name in names]


def test_real_tables(real_data):
    names = ["company", "trip_seconds", "fare", "dropoff_census_tract"]
    company, duration, fare, tract = real_columns(real_data / "tables/taxi.csv", *names)
    assert (company.values.count(None), duration.values.count(None)) == (5140, 6)
    assert (fare.type, tract.type) == ("float", "int")
    mass, sex = real_columns(real_data / "tables/penguins.csv", "body_mass_g", "sex")
    assert (mass.type, mass.values.count(None), sex.values.count("NA")) == ("int", 2, 11)
    assert "--missing NA" in sex.warnings
