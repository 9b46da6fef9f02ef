"""Staging, laying out and merging, without a runner."""

import hashlib
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import records, shard_bytes

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.output import merge, sharding
from shardmill.output.destination import Destination
from shardmill.output.parts import PartBuffer
from shardmill.output.tally import Tally
from shardmill.records import wav
from shardmill.records.batch import Batch, origins
from shardmill.records.schema import INT, Feature, Schema
from shardmill.steps.layouts import build_examples

# Ranks that tie, that share a bucket, and that lie anywhere.
RANKS = st.sampled_from([0, 1, 2**48, 2**64 - 1]) | st.integers(0, 2**64 - 1)
ROWS = st.lists(st.tuples(RANKS, st.sampled_from(["train", "val"])), min_size=1, max_size=40)


def write(folder, numbered_rows, rows_per_part, options):
    destination, tally, paths = Destination(str(folder), options, None), Tally(), []
    for start in range(0, len(numbered_rows), rows_per_part):
        numbers, rows = zip(*numbered_rows[start : start + rows_per_part], strict=True)
        ranks, splits = zip(*rows, strict=True)
        origin = origins(len(rows), position=ranks, split=splits)
        fields = {"n": pa.array(numbers), "padding": pa.array([b"x" * n for n in numbers])}
        buffer = PartBuffer(destination)
        schema = Schema({"n": INT, "padding": Feature("bytes")})
        buffer.add(build_examples(Batch(origin, fields, schema)))
        path, counted = buffer.write()
        paths.append(path)
        tally.merge(counted)
    planned, slices = sharding.plan_spans(tally, options), defaultdict(list)
    for path in paths:
        for name, piece in sharding.slice_part(path, planned):
            slices[name].append(piece)
    shards = []
    for name, pieces in slices.items():
        with open(folder / name, "wb") as file:
            shards.append(merge.write_shard(merge.ShardPlan(name, pieces), file.write))
    return shards


@given(
    rows=ROWS,
    rows_per_part=st.integers(1, 9),
    shards=st.integers(1, 5),
    span_records=st.integers(1, 9),
    window_bytes=st.integers(1, 400),
    compression=st.sampled_from(["none", "gzip"]),
)
def test_shards_are_even_sorted_and_independent_of_the_staging(
    rows, rows_per_part, shards, span_records, window_bytes, compression
):
    options = ConvertOptions(shuffle=False, shards=shards, compression=compression)
    numbered = list(enumerate(rows))
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        whole, pieced = Path(scratch, "whole"), Path(scratch, "pieced")
        write(whole, numbered[::-1], len(rows), options)
        patch.setattr(sharding, "SPAN_RECORDS", span_records)
        patch.setattr(merge, "WINDOW_BYTES", window_bytes)
        written = write(pieced, numbered, rows_per_part, options)

        assert shard_bytes(pieced) == shard_bytes(whole)
        for shard in written:
            data = (pieced / shard.file).read_bytes()
            assert (shard.bytes, shard.sha256) == (len(data), hashlib.sha256(data).hexdigest())
        for split in {split for _, split in rows}:
            expected = [n for n, row in numbered if row[1] == split]
            found = [record["n"][0] for record in records(pieced, split)]
            assert sorted(found) == expected
            assert [rows[n][0] for n in found] == sorted(rows[n][0] for n in expected)
            counts = [shard.records for shard in written if shard.file.startswith(split)]
            assert (len(counts), sum(counts)) == (min(shards, len(expected)), len(expected))
            assert max(1, max(counts) - 1) <= min(counts)


def test_a_second_sample_rate_is_refused_as_it_is_staged(tmp_path):
    def clip(rate):
        fields = {"audio": pa.array([wav.encode([np.zeros((9, 1), np.int16)], rate)])}
        origin = origins(1, position=[0], split=["train"], source=[b"%d.wav" % rate])
        return build_examples(Batch(origin, fields, Schema({"audio": Feature("bytes", "audio")})))

    buffer = PartBuffer(Destination(str(tmp_path), ConvertOptions(shuffle=False), None))
    buffer.add(clip(8000))
    buffer.add(clip(8000))
    with pytest.raises(UsageError, match=r"8000.wav has 8000 Hz, and 16000.wav has 16000 Hz"):
        buffer.add(clip(16_000))
