"""ArrayRecord files, with the library's own writer and reader on the other side."""

import concurrent.futures
import os
import pickle
import random
import subprocess
import sys

import pytest
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from shards.shard_files import flipped, read_all
from support import serialized_records

import shardmill
from shardmill.errors import DataError
from shardmill.shards.containers import container
from shardmill.shards.locate import find_dataset
from shardmill.shards.messages import Sequence
from shardmill.shards.read import fetch_records

NAME = "name-train.array_record-00000-of-00001"
BLOCK = 2**16


def example(number, size):
    record = Sequence()
    record.context.feature["id"].int64_list.value.append(number)
    record.context.feature["data"].bytes_list.value.append(random.Random(number).randbytes(size))
    return record.SerializeToString()


RECORDS = [example(n, 150_000 if n == 7 else 5_000) for n in range(20)]


def write(folder, options="group_size:1,uncompressed", records=RECORDS):
    writer = ArrayRecordWriter(str(folder / NAME), options)
    for record in records:
        writer.write(record)
    writer.close()
    return folder / NAME


def read(location):
    records, faults = read_all(location)
    return {number: record for number, _, record in records}, [fault[:2] for fault in faults]


def by_number(path, number):
    (shard,) = find_dataset(path).shards
    index = container(shard.container).index(shard, {})
    return index.record(number, lambda start, size: path.read_bytes()[start : start + size])


def without(*numbers):
    return {n: record for n, record in enumerate(RECORDS) if n not in numbers}


@pytest.fixture(autouse=True)
def several_ranges(monkeypatch):
    monkeypatch.setattr("shardmill.shards.scan.RANGE_BYTES", 40_000)


def test_it_holds_the_same_examples_in_the_same_bytes_each_time(tmp_path):
    rows = [{"id": n, "text": "é" * n} for n in range(300)]
    shardmill.convert(rows, tmp_path / "plain", workers=1)
    for workers in (1, 2):
        shardmill.convert(rows, tmp_path / str(workers), container="arrayrecord", workers=workers)
    first, second = (tmp_path / name / "train-00000-of-00001.array_record" for name in "12")
    reader = ArrayRecordReader(str(first))
    assert reader.read_all() == list(serialized_records(tmp_path / "plain"))
    assert "group_size:1," in reader.writer_options_string()
    assert "uncompressed" in reader.writer_options_string()
    assert first.read_bytes() == second.read_bytes()

    first.write_bytes(write(tmp_path).read_bytes())
    with pytest.raises(DataError, match="manifest"):
        shardmill.read(tmp_path / "1")[0]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "group_size:1",
        "group_size:3,brotli:1",
        "group_size:6,snappy,pad_to_block_boundary:true",
        "group_size:2,transpose:true",
    ],
)
def test_any_grouping_and_compression(tmp_path, options):
    path = write(tmp_path, options)
    assert read(tmp_path) == (without(), [])
    (shard,) = find_dataset(tmp_path).shards
    fetched = fetch_records(shard, {19: -1, 7: -1, 8: -1, 20: -1})
    assert [chunk.records[0].as_py() for chunk in fetched] == [RECORDS[n] for n in (7, 8, 19)]
    records = shardmill.read(tmp_path)
    assert [records[n]["id"].item() for n in (19, 0, 7)] == [19, 0, 7]

    os.truncate(path, path.stat().st_size - BLOCK)  # The footer mustn't pass for records.
    assert read(tmp_path) == (without(), [("damaged_record", None)])


def test_a_flipped_bit_costs_only_its_record(tmp_path):
    path = write(tmp_path)
    data, starts = path.read_bytes(), [offset for _, offset, _ in read_all(tmp_path)[0]]
    places = [(n, starts[n] + step) for n in (0, 7, 19) for step in (0, 9, 15, 24, 25, 30, 41, 99)]
    for number, place in [*places, (7, BLOCK + 9)]:
        path.write_bytes(flipped(data, place))
        assert read(tmp_path) == (without(number), [("damaged_record", number)])
    fault = by_number(path, 7)
    assert (fault.shard, fault.record, fault.offset) == (NAME, 7, starts[7])
    assert by_number(path, 8) == RECORDS[8]


def test_a_flipped_bit_in_a_group_costs_the_group(tmp_path):
    path = write(tmp_path, "group_size:3")
    path.write_bytes(flipped(path.read_bytes(), 100_000))
    assert read(tmp_path) == (without(6, 7, 8), [("damaged_record", 6)])
    assert "records 6 to 8 share" in by_number(path, 7).cause


def test_a_damaged_footer_costs_no_record(tmp_path):
    path = write(tmp_path)
    data = path.read_bytes()
    footer = data.index(RECORDS[-1][-50:]) + 50
    for place in (footer + 9, footer + 25, footer + 80, -BLOCK + 3, -BLOCK + 33, -BLOCK + 80):
        path.write_bytes(flipped(data, place))
        assert read(tmp_path) == (without(), [("damaged_record", None)])


def test_a_cut_file_gives_its_whole_records(tmp_path):
    path = write(tmp_path)
    data, starts = path.read_bytes(), [offset for _, offset, _ in read_all(tmp_path)[0]]
    cuts = [(0, 0), (5, 0), (64, 0), (starts[3], 3), (starts[3] + 20, 3), (BLOCK, 7)]
    for size, whole in [*cuts, (2 * BLOCK + 5, 7), (starts[19] - 1, 18)]:
        path.write_bytes(data[:size])
        assert read(tmp_path) == (without(*range(whole, 20)), [("truncated_shard", whole)])
    with pytest.raises(DataError, match=f"{NAME}, record 18"):
        shardmill.read(tmp_path)[0]
    path.write_bytes(data[:-1])
    assert read(tmp_path) == (without(), [("truncated_shard", None)])


def test_a_block_that_was_lost_in_the_middle(tmp_path):
    path = write(tmp_path)
    data = path.read_bytes()
    path.write_bytes(data[:BLOCK] + data[2 * BLOCK :])
    records, faults = read(tmp_path)
    assert records == without(*range(7, 20)) and faults[0] == ("damaged_record", 7)


def test_a_file_of_no_records_and_one_of_something_else(tmp_path):
    path = write(tmp_path, records=[])
    assert read(tmp_path) == ({}, [])
    path.write_bytes(b"<html>Not found</html>")
    assert read(tmp_path) == ({}, [("damaged_record", 0)])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_reading_by_number_in_threads_a_fork_and_a_pickle(tmp_path):
    write(tmp_path)
    records = shardmill.read(tmp_path)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: records[n]["id"].item(), range(20))) == list(range(20))
    assert pickle.loads(pickle.dumps(records))[7]["id"].item() == 7
    if not (child := os.fork()):
        try:
            os._exit(int(records[9]["id"].item()))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9

    write(tmp_path, records=RECORDS[::-1])
    with pytest.raises(DataError, match="has changed"):
        records[3]


def test_a_store_is_read_in_pieces(tmp_path, bucket):
    bucket.put(f"set/{NAME}", write(tmp_path).read_bytes())
    assert read(bucket / "set") == (without(), [])
    records, asked = shardmill.read(bucket / "set"), []
    records[0]
    bucket.proxy.behaviour = lambda request, body, forward: (
        asked.append(request.headers["Range"]) or forward(body)
    )
    assert records[12]["id"].item() == 12
    ((start, end),) = (map(int, each.removeprefix("bytes=").split("-")) for each in asked)
    assert end - start < 5_200


@pytest.mark.parametrize("command", ["convert in.csv out --container arrayrecord", "validate ."])
def test_without_the_library(tmp_path, command):
    write(tmp_path)
    script = "import runpy, sys; sys.modules['array_record'] = None; "
    script += "runpy.run_module('shardmill', run_name='__main__')"
    words = [sys.executable, "-c", script, *command.split()]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "pip install 'shardmill[arrayrecord]'" in done.stderr
    assert os.listdir(tmp_path) == [NAME]
