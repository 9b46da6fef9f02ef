import gzip
import random
import tracemalloc
import zlib

import pytest
from shard_files import flipped, read_all, sound_header, starts_of, write_shard

from shardmill.shards import scan
from shardmill.shards.locate import find_dataset
from shardmill.shards.read import fetch_records, first_records

PAYLOADS = [random.Random(n).randbytes(size) for n, size in enumerate([30, 0, 48, 48, 48, 7])]
STARTS = starts_of(PAYLOADS)
WHOLE = list(zip(range(6), STARTS, PAYLOADS, strict=False))


@pytest.fixture
def path(tmp_path):
    return write_shard(tmp_path / "data.tfrecord", PAYLOADS)


def read_bytes(path, data):
    path.write_bytes(data)
    return read_all(path)


def test_any_flipped_byte_costs_exactly_its_record(path):
    data = path.read_bytes()
    for number, start in enumerate(STARTS[:-1]):
        for place in range(start, STARTS[number + 1]):
            records, faults = read_bytes(path, flipped(data, place))
            assert faults == [("damaged_record", number, start)], place
            assert records == WHOLE[:number] + WHOLE[number + 1 :], place


def test_a_cut_names_its_record(path):
    data = path.read_bytes()
    for size in set(range(len(data))) - set(STARTS[1:]):
        number = sum(start <= size for start in STARTS) - 1
        expected = WHOLE[:number], [("truncated_shard", number, STARTS[number])]
        assert read_bytes(path, data[:size]) == expected


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_any_cut_in_compressed_data_is_one_fault(path, compress):
    data = compress(path.read_bytes())
    for size in range(len(data)):
        records, faults = read_bytes(path, data[:size])
        assert [code for code, *_ in faults] == ["truncated_shard"], size
        assert records == WHOLE[: len(records)]
    assert records == WHOLE


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
@pytest.mark.parametrize("tail", [b"some words at the end", bytes(100)])
def test_trailing_bytes(path, compress, tail):
    found = read_bytes(path, compress(path.read_bytes()) + tail)
    assert found == (WHOLE, [("damaged_record", 6, STARTS[6])])


@pytest.mark.parametrize("place", [0, 1, 2, -6, -2])
def test_a_wrong_gzip_signature_or_trailer_loses_no_record(path, place):
    found = read_bytes(path, flipped(gzip.compress(path.read_bytes()), place))
    assert found == (WHOLE, [("damaged_record", None, None)])


def test_joined_gzip_files(path):
    data = path.read_bytes()
    members = b"".join(map(gzip.compress, [data[:50], b"", data[50:]]))
    assert read_bytes(path, members) == (WHOLE, [])


@pytest.mark.parametrize("length", [0x0178, 0x9C78, 0x088B1F])
def test_a_length_that_spells_a_signature(path, length):
    data = write_shard(path, [b"x" * length, b"next"]).read_bytes()
    assert read_all(path) == ([(0, 0, b"x" * length), (1, length + 16, b"next")], [])
    for place in (5, 9) if length < 2**16 else (5,):
        found = read_bytes(path, flipped(data, place))
        assert found == ([(1, length + 16, b"next")], [("damaged_record", 0, 0)])


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_records_inside_a_payload_are_not_taken_for_the_shards_own(path, compress):
    inner = path.read_bytes()
    payloads = [b"first", inner, b"last"]
    data, (_, start, last, _) = write_shard(path, payloads).read_bytes(), starts_of(payloads)
    expected = [(0, 0, b"first"), (2, last, b"last")], [("damaged_record", 1, start)]
    for places in ([0], [6], [9], [20], range(12)):
        changed = flipped(data, *(start + place for place in places))
        assert read_bytes(path, compress(changed)) == expected
    for size in STARTS:
        found = read_bytes(path, compress(data[: start + 12 + size]))
        assert found == ([(0, 0, b"first")], [("truncated_shard", 1, start)])


@pytest.mark.parametrize("added", [b"", b"many more bytes than were lost"])
def test_lost_or_added_bytes_cost_one_record(path, added):
    data, place = path.read_bytes(), STARTS[2] + 20
    records, faults = read_bytes(path, data[:place] + added + data[place + 9 :])
    assert [(n, payload) for n, _, payload in records] == [
        (n, PAYLOADS[n]) for n in (0, 1, 3, 4, 5)
    ]
    assert faults == [("damaged_record", 2, STARTS[2])]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("length", [10**9, 2**40, 2**64 - 1])
def test_an_absurd_length_with_a_right_checksum(path, compress, length):
    data = path.read_bytes()
    changed = data[: STARTS[2]] + sound_header(length) + data[STARTS[2] + 12 :]
    expected = WHOLE[:2] + WHOLE[3:], [("damaged_record", 2, STARTS[2])]
    assert read_bytes(path, compress(changed)) == expected


def test_a_compression_bomb_is_never_held(path):
    zeros = gzip.compress(bytes(10**7))
    path.write_bytes(gzip.compress(sound_header(10**9)) + zeros * 8)
    tracemalloc.start()
    found = read_all(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == ([], [("truncated_shard", 0, 0)])
    assert peak < 55e6


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_very_long_record(path, compression):
    payloads = [b"a", bytes(20_000_000), b"b"]
    records, faults = read_all(write_shard(path, payloads, compression))
    assert ([payload for *_, payload in records] == payloads, faults) == (True, [])


def mangled(data, rng):
    for _ in range(rng.randint(1, 4)):
        place, size = rng.randrange(len(data) + 1), rng.choice([1, 3, 12, 200])
        new = rng.choice([b"", bytes(size), rng.randbytes(size), sound_header(size**4)])
        data = data[:place] + new + data[place + rng.choice([0, len(new), size]) :]
    return data


def test_fuzz_agrees_with_tensorflow_and_invents_no_record(path, monkeypatch):
    import tensorflow as tf

    rng = random.Random(0)
    for compression in ["", "GZIP", "ZLIB"] * 3:
        payloads = [rng.randbytes(rng.choice([0, 5, 376, 3000, 20_000])) for _ in range(30)]
        data = write_shard(path, payloads, compression).read_bytes()
        theirs = list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator())
        assert read_all(path) == (list(zip(range(30), starts_of(theirs), theirs, strict=False)), [])
        for _ in range(12):
            monkeypatch.setattr(scan, "RANGE_BYTES", 2**30)
            records, faults = read_bytes(path, mangled(data, rng))
            kept = [payload for *_, payload in records]
            assert set(kept) <= set(payloads)
            assert faults or kept == payloads
            monkeypatch.setattr(scan, "RANGE_BYTES", 1000)
            assert read_all(path) == (records, faults)


def test_ranges_number_their_records_exactly(path, monkeypatch):
    monkeypatch.setattr(scan, "RANGE_BYTES", 20_000)
    payloads = [b"%084d" % number for number in range(5000)]
    path.write_bytes(flipped(write_shard(path, payloads).read_bytes(), 1000, 30_050, 400_009))
    assert len(list(scan.scan_shard(find_dataset(path).shards[0]))) > 3
    records, faults = read_all(path)
    assert faults == [("damaged_record", n, 100 * n) for n in (10, 300, 4000)]
    assert records == [(n, 100 * n, payloads[n]) for n in range(5000) if n not in (10, 300, 4000)]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_fetching_leaves_damaged_records_out(path, compress):
    path.write_bytes(compress(flipped(path.read_bytes(), STARTS[2] + 20)))
    (shard,) = find_dataset(path).shards
    chunks = fetch_records(shard, {5: STARTS[5], 2: STARTS[2], 0: 0, 9: 10**6})
    found = [(chunk.numbers.tolist(), chunk.records.to_pylist()) for chunk in chunks]
    assert found == [([0], [PAYLOADS[0]]), ([5], [PAYLOADS[5]])]
    assert first_records(shard, 3).numbers.tolist() == [0, 1, 3]
    assert (len(first_records(shard, 0)), len(first_records(shard, 99))) == (0, 5)
