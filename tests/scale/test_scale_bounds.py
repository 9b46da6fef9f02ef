"""What reaches a single process stays small, and gives the same answers as the whole would."""

import itertools
import json
import pickle
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardmill import storage
from shardmill.output import lists, sharding
from shardmill.output.parts import Slice
from shardmill.output.tally import SplitTally
from shardmill.records.batch import Rejection, rows_by_value
from shardmill.steps.ranks import Borders, count_buckets
from shardmill.steps.splits import Splitter

POINTS = st.sampled_from([0, 1, 2**41, 2**52, 2**53 - 1]) | st.integers(0, 2**53 - 1)


def cut_in_two_passes(shares, points):
    splitter = Splitter({f"s{n}": share for n, share in enumerate(shares)}, 0)
    pieces = np.array_split(np.array(points, np.uint64) << np.uint64(11), 3)
    borders = Borders.of(sum(map(count_buckets, pieces), Counter()), splitter.ranks_beside_cuts)
    kept = [borders.keep(piece) for piece in pieces]
    return splitter.stratified_cuts(borders.ranked(kept)), sum(map(len, kept))


def cut_from_all_points(shares, points):
    fences, cuts = [-1, *sorted(points), 2**53], []
    for running in itertools.accumulate(shares[:-1]):
        share = running / sum(shares)
        below = int(share * len(points) + 0.5)
        cuts.append(min(max(round(share * 2**53), fences[below] + 1), fences[below + 1]))
    return list(itertools.accumulate(cuts, max))


@given(st.lists(st.integers(1, 99), min_size=1, max_size=4), st.lists(POINTS, min_size=1))
def test_cut_points_are_those_of_the_whole_class(shares, points):
    assert cut_in_two_passes(shares, points)[0] == cut_from_all_points(shares, points)


def test_a_large_class_is_cut_from_a_thousandth_of_its_points():
    points = np.random.default_rng(0).integers(0, 2**53, 200_000)
    cuts, gathered = cut_in_two_passes([80, 10, 10], points)
    assert [(points < cut).sum() for cut in cuts] == [160_000, 180_000]
    assert gathered < 200


@pytest.mark.parametrize("count", [3, 500])
def test_rows_are_found_among_few_values_and_among_many(count):
    values = [None if n % 7 == 0 else str(n * 31 % count) for n in range(2000)]
    found = {value: rows.tolist() for value, rows in rows_by_value(pa.array(values))}
    assert found == {v: [n for n, x in enumerate(values) if x == v] for v in set(values) - {None}}


@pytest.mark.parametrize("counts", [{}, {0: 1, 65535: 255}, {9: 256, 300: 2**40}])
def test_a_tally_sends_only_the_buckets_in_use(counts):
    tally = SplitTally(records=5, classes=Counter(cat=5))
    tally.histogram[list(counts)] = list(counts.values())
    sent = pickle.dumps(tally)
    received = pickle.loads(sent)
    assert len(sent) < 1000
    assert (received.records, received.classes) == (5, {"cat": 5})
    assert np.array_equal(received.histogram, tally.histogram)


def test_a_slice_survives_packing_at_the_largest_sizes():
    span = sharding.Span("train-0", 70_000, 65534, 65535, 2**33, sharding.SPAN_RECORDS)
    piece = Slice("s3://b/staging/ab.part", 2**20, 2**24, 2**33)
    packed = sharding.pack_slice(span, piece)
    assert sharding.unpack_slices("train-0", [packed], "s3://b/staging") == [(span, piece)]


@pytest.mark.parametrize("block_bytes", [1, 61, 10_000])
def test_rejects_merge_in_passes_and_blocks(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(lists, "FILES_PER_MERGE", 3)
    monkeypatch.setattr(lists, "BLOCK_BYTES", block_bytes)
    names = [f"é\u2028\r{n:03}.jpg" for n in range(50)]
    paths = [str(tmp_path / f"{n}.rejects") for n in range(11)]
    for number, path in enumerate(paths):
        lists.write(
            path, [Rejection(name, "empty", "no bytes").to_json() for name in names[number::11]]
        )
    for target in ("first.jsonl", "retry.jsonl"):
        lists.merge(paths, str(tmp_path / target))
        lines = (tmp_path / target).read_bytes().splitlines()
        assert [json.loads(line)["source"] for line in lines] == names


def test_a_staged_rejects_file_that_was_cut_short_is_a_failure(tmp_path):
    path = str(tmp_path / "0.rejects")
    lists.write(path, [Rejection("a.jpg", "empty", "no bytes").to_json()])
    storage.write(path, [storage.read(path)[:-5]])
    with pytest.raises(OSError, match="shorter"):
        lists.merge([path], str(tmp_path / "rejects.jsonl"))
