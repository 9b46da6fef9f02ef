"""A null in a fixed-size list column is an absent value, and no damage."""

import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardmill.config.tables import TableSettings
from shardmill.sources.tables import formats

PAIR = pa.list_(pa.float32(), 2)


@pytest.mark.parametrize("options", [{}, {"use_compliant_nested_type": False}, {"flavor": "spark"}])
def test_null_fixed_size_lists_are_read(tmp_path, options):
    pairs = [[1.0, 2.0], None, [3.0, 4.0], None, None]
    columns = {
        "top": pa.array(pairs, PAIR),
        "in": pa.array([pair and {"a": pair} for pair in pairs], pa.struct({"a": PAIR})),
        "kind": pa.array(list("ababa")).dictionary_encode(),
        "at": pa.array([datetime.datetime(2020, 1, 1)] * 5),
    }
    path, settings = str(tmp_path / "a.parquet"), TableSettings()
    pq.write_table(pa.table(columns), path, row_group_size=3, **options)
    rows = [r for p in formats.pieces(path, settings) for r in formats.read(path, p, settings)]
    for name in ("top", "in/a"):
        assert [cell for r in rows for cell in r.columns[name].values.to_pylist()] == pairs
        assert {r.columns[name].length for r in rows} == {2}
