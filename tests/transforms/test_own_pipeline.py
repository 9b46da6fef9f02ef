"""`dicts | BuildExamples() | WriteShards(out)` in a user's pipeline."""

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from support import manifest, records, shard_bytes, shard_paths

from shardmill.errors import UsageError
from shardmill.transforms import BuildExamples, WriteShards

ROWS = [{"id": n, "tags": ["a"] * (n % 3), "score": n / 4 if n % 2 else None} for n in range(100)]


def write(rows, out, flags=(), schema=None, **options):
    with beam.Pipeline(FnApiRunner(), PipelineOptions(list(flags))) as pipeline:
        _ = pipeline | beam.Create(rows) | BuildExamples(schema) | WriteShards(out, **options)


def test_dicts_become_a_data_set_however_they_are_bundled(out, tmp_path):
    rows = [*ROWS, *[ROWS[1]] * 30]
    options = {"splits": {"train": 0.8, "val": 0.2}, "shards": 4}
    write(rows, out, **options)
    found = records(out)
    assert sorted(record["id"][0] for record in found) == sorted(row["id"] for row in rows)
    assert {"id": [5], "tags": [b"a", b"a"], "score": [1.25]} in found
    assert {"id": [0]} in found
    assert manifest(out)["features"]["score"] == {"type": "float", "optional": True}
    train, val = ({r["id"][0] for r in records(out, split)} for split in ("train", "val"))
    assert 10 <= len(val) <= 30
    assert not train & val

    flags = ["--direct_num_workers=3", "--direct_runner_bundle_repeat=1"]
    write(rows[::-1], tmp_path / "again", flags, **options)
    assert shard_bytes(tmp_path / "again") == shard_bytes(out)
    assert manifest(tmp_path / "again") == manifest(out)


def test_a_type_conflict_between_workers_fails_until_a_schema_settles_it(out):
    rows, flags = [{"price": 1}, {"price": 2.5}], ["--direct_num_workers=2"]
    with pytest.raises(Exception, match="'price' is float in some records and int64 in others"):
        write(rows, out, flags)
    assert not shard_paths(out)
    write(rows, out, flags, schema={"price": "float"})
    assert sorted(record["price"] for record in records(out)) == [[1.0], [2.5]]


@pytest.mark.parametrize(
    ("before", "after"), [(1, "one"), (np.zeros(2, np.int32), np.zeros(2, np.float32))]
)
def test_new_data_may_not_change_a_type(out, before, after):
    write([{"x": before}], out)
    first = shard_bytes(out)
    with pytest.raises(Exception, match="the new data would make it"):
        write([{"x": after}], out)
    assert shard_bytes(out) == first
    write([{"x": after}], out, overwrite=True)
    assert shard_bytes(out) != first


@pytest.mark.parametrize("workers", [1, 3])
def test_empty_input_publishes_nothing(out, workers):
    with pytest.raises(Exception, match="There are no records: none reached WriteShards"):
        write([], out, [f"--direct_num_workers={workers}"])
    assert not list(out.glob("[!.]*"))


def test_an_unknown_option_suggests_the_nearest(out):
    with pytest.raises(UsageError, match="Did you mean shards"):
        WriteShards(out, num_shards=2)
