"""Data given to `convert` from Python."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from array_reading import assert_same, read

from shardmill.errors import UsageError
from shardmill.sources.tables.formats import batches

COLUMNS = {"id": [2**60 + 1, 2], "name": ["007", None], "tags": [["a", "b"], []]}


@pytest.mark.parametrize(
    "make",
    [dict, pa.table, pd.DataFrame, lambda columns: iter(pa.table(columns).to_pylist())],
)
def test_every_kind_of_table_gives_the_same_records(make):
    expected = [{"id": [2**60 + 1], "name": [b"007"], "tags": [b"a", b"b"]}, {"id": [2]}]
    assert read(make(COLUMNS)).records == expected


def test_an_array_gives_rows_and_a_list_gives_items():
    stack = np.arange(12, dtype=np.int16).reshape(2, 2, 3).T
    assert_same(np.stack(read(stack).tensors("data", "int16")), stack)
    assert_same(*read(stack, records="files").tensors("data", "int16"), stack)
    assert [a.shape for a in read([stack, stack[0]]).tensors("data", "int16")] == [
        (3, 2, 2),
        (2, 2),
    ]


def test_keys_give_splits():
    found = read({"y_train": ["a", "b"], "y_test": np.array(["c"], object)})
    assert found.origin("split") == ["test", "train", "train"]
    assert found.values("y") == [[b"c"], [b"a"], [b"b"]]


def test_a_generator_may_reuse_its_values(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 3)

    def records():
        record = {"a": np.zeros(2), "inner": {}}
        for number in range(10):
            record["a"][:] = number / 3
            record["inner"]["n"] = np.int8(number)
            yield record

    found = read(records())
    assert [a[0] for a in found.tensors("a", "float64")] == [number / 3 for number in range(10)]
    assert found.values("inner/n") == [[number] for number in range(10)]


def test_a_label_column_beside_arrays():
    found = read({"x": np.ones((2, 3)), "y": np.array(["q", "p"])}, label_column="y")
    assert found.values("label") == [[1], [0]]
    assert_same(found.tensors("x", "float64")[0], np.ones(3))


def test_a_frames_own_types():
    frame = pd.DataFrame(
        {
            "mixed": [1, "two"],
            "gap": [np.nan, 0.5],
            "whole": pd.array([3, None], "Int64"),
            "kind": pd.Categorical(["a", None]),
            7: [True, False],
        }
    )
    found = read(frame)
    assert found.records == [
        {"mixed": [b"1"], "whole": [3], "kind": [b"a"], "7": [1]},
        {"mixed": [b"two"], "gap": [0.5], "7": [0]},
    ]
    assert any("mixed" in warning for warning in found.plan.warnings)


def test_an_index_is_kept_or_its_loss_is_told():
    frame = pd.DataFrame({"n": [1, 2]})
    assert read(frame).plan.warnings == ()
    assert read(frame.set_axis(["p", "q"])).values("index") == [[b"p"], [b"q"]]
    assert read(frame.rename_axis("id")).values("id") == [[0], [1]]
    assert "rename_axis" in read(frame.set_axis([10, 20])).plan.warnings[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (3, "source is of type int"),
        (["a.csv"], "record 1: Expected a dict"),
        ({"name": "Ann"}, r"pass \[source\]"),
        ({"x": np.ones(2), "y": np.ones(3)}, "differ in length"),
        ({"x": [1, 2], "y": [1]}, "differ in length"),
        ({"x_train": [1, "a"]}, "several shapes or types"),
        (np.ma.masked_equal([1, 2], 1), "mask"),
        ([{"a": np.ones(2)}, {"a": 1}], "array in some records"),
    ],
)
def test_what_cant_be_stored_is_refused(data, message):
    with pytest.raises(UsageError, match=message):
        read(data)
