import datetime as dt
import struct
from decimal import Decimal

import numpy as np
import pytest
from support import parse

from shardmill.errors import DataError, UsageError
from shardmill.records import dicts
from shardmill.records.schema import FLOAT, FLOAT64, INT, Feature
from shardmill.steps.layouts import build_examples


def stored(records, schema=None):
    gatherer = dicts.Gatherer(dicts.parse_schema(schema or {}))
    for record in records:
        gatherer.add(gatherer.encode(record))
    return [parse(example) for example in build_examples(gatherer.to_batch()).examples.to_pylist()]


def test_types_come_from_the_values():
    record = {"n": -3, "ok": True, "x": np.float32(0.5), "in": {"t": "é"}, "l": [1, 2.5]}
    assert stored([record, {"n": None, "l": []}]) == [
        {"n": [-3], "ok": [1], "x": [0.5], "in/t": ["é".encode()], "l": [1.0, 2.5]},
        {},
    ]


def test_a_schema_sets_types():
    schema = {"x": "float", "exact": "float64", "ids": "list[int]"}
    assert stored([{"x": 1, "exact": 0.1, "ids": np.arange(2)}], schema) == [
        {"x": [1.0], "exact": [struct.pack("<d", 0.1)], "ids": [0, 1]}
    ]


def test_skip_covers_all_that_a_key_holds():
    record = {"secret": {"name": "x", 1: 2}, "in": {"kept": 1, "dropped": object()}}
    assert stored([record], {"secret": "skip", "in/dropped": "skip"}) == [{"in/kept": [1]}]


@pytest.mark.parametrize(
    ("records", "schema", "message"),
    [
        ([{"x": 1}, {"x": "one"}], None, "'x' is int64 in some records and text in others"),
        ([{"x": [1, "one"]}], None, "'x' is"),
        ([{"x": 1.5}], {"x": "int"}, "'x' is int64, but holds 1.5"),
        ([{"x": [1]}], {"x": "int"}, "holds a list"),
        ([{"x": 2**63}], None, "doesn't fit in int64"),
        ([{"x": [[[1]]]}], None, "can't store"),
        ([{"a/b": 1, "a": {"b": 2}}], None, "both a key"),
        ([(1, 2)], None, "Expected a dict"),
    ],
)
def test_values_that_would_be_misread_are_errors(records, schema, message):
    with pytest.raises(DataError, match=message):
        stored(records, schema)


def test_an_unknown_type_is_a_usage_error():
    with pytest.raises(UsageError, match="'x' has the type 'integer'"):
        dicts.parse_schema({"x": "integer"})


def test_a_schema_decides_how_times_and_decimals_are_stored():
    moment = dt.datetime(1970, 1, 1, 0, 0, 1, 500_000)
    record = {
        "at": moment,
        "exact": moment,
        "text": moment,
        "n": Decimal("2.00"),
        "d": Decimal("1.10"),
    }
    assert stored([record], {"exact": "float64", "text": "text", "n": "int", "d": "text"}) == [
        {
            "at": [1],
            "exact": [struct.pack("<d", 1.5)],
            "text": [b"1970-01-01 00:00:01.5"],
            "n": [2],
            "d": [b"1.10"],
        }
    ]


def test_a_remembered_type_gives_way_to_a_value_that_no_longer_fits():
    small = Feature("int64", dtype="uint8")
    gatherer = dicts.Gatherer({}, {"a": FLOAT64, "b": INT, "c": small, "d": small})
    gatherer.add(gatherer.encode({"a": 0.1, "b": 2.0, "c": 255, "d": 256}))
    assert gatherer.to_batch().schema.features == {"a": FLOAT64, "b": FLOAT, "c": small, "d": INT}
