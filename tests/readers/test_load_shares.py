"""`load` on many hosts, and resumed from a checkpoint."""

import itertools
import os

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import shardmill
from shardmill import UsageError

COUNT = 47
SHUFFLED = {"shuffle": True, "seed": 1}


def write(path, numbers, size=8, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for number in numbers:
            example = tf.train.Example()
            example.features.feature["id"].int64_list.value.append(number)
            example.features.feature["filler"].bytes_list.value.append(os.urandom(size))
            writer.write(example.SerializeToString())


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Each holds the ids below COUNT."""
    root = tmp_path_factory.mktemp("sets")
    for name, compression in (("uneven", ""), ("gzip", "GZIP")):
        (root / name).mkdir()
        for number, ids in enumerate((range(2), range(2, 40), range(40, COUNT))):
            write(root / name / f"train-{number}.tfrecord", ids, compression=compression)
    pq.write_table(pa.table({"id": range(COUNT)}), root / "train.parquet", row_group_size=7)
    for day, ids, shards in (("a", np.arange(30), 1), ("b", np.arange(30, COUNT), 2)):
        filler = np.zeros((len(ids), 2**18), np.uint8)
        shardmill.convert({"id": ids, "filler": filler}, root / "days" / day, shards=shards)
    return root


@pytest.fixture
def through_python(monkeypatch):
    """As for S3 and the other containers."""
    monkeypatch.setattr("shardmill.readers.streamed.is_needed", lambda *_: True)


def ids(batches, most=None):
    return [batch["id"].numpy().tolist() for batch in itertools.islice(batches, most)]


def flat(lists):
    return list(itertools.chain.from_iterable(lists))


def hosts(place, world_size, **keywords):
    return [
        shardmill.load(place, rank=rank, world_size=world_size, **keywords)
        for rank in range(world_size)
    ]


@pytest.mark.parametrize(
    ("name", "world_size", "keywords"),
    [
        ("uneven", 4, {}),
        ("train.parquet", 3, {"shuffle": True}),
        ("gzip", 3, {"shuffle": True}),
        ("days", 2, {"shuffle": True, "drop_remainder": True}),
    ],
)
def test_hosts_get_equal_shares_with_no_record_twice(sets, name, world_size, keywords):
    shares = hosts(sets / name, world_size, batch_size=5, **keywords)
    found = [ids(share) for share in shares]
    assert len({tuple(map(len, batches)) for batches in found}) == 1
    assert len(shares[0]) == len(found[0])
    seen = flat(flat(found))
    assert len(seen) == len(set(seen))
    assert COUNT - len(seen) < world_size * (5 if "drop_remainder" in keywords else 1)


def test_shuffling_leaves_out_other_records_each_epoch(sets):
    found = [ids(share) for share in hosts(sets / "uneven", 2, batch_size=23, repeat=6, **SHUFFLED)]
    epochs = [set(flat(batches)) for batches in zip(*found, strict=True)]
    assert [len(epoch) for epoch in epochs] == [46] * 6
    assert set.union(*epochs) == set(range(COUNT))


def bytes_read():
    return psutil.Process().io_counters().read_chars


@pytest.mark.skipif(not psutil.LINUX, reason="Only Linux counts the bytes.")
@pytest.mark.parametrize(("is_streamed", "most"), [(False, 0.42), (True, 0.62)])
def test_a_host_reads_only_its_part_of_one_shard(sets, is_streamed, most, request):
    if is_streamed:
        request.getfixturevalue("through_python")
    (shard,) = (sets / "days/a").glob("*.tfrecord")
    stored = [record["id"] for record in shardmill.read(sets / "days/a")]
    data = shardmill.load(sets / "days/a", rank=1, world_size=3)
    assert ids(data) == stored[10:20]
    before = bytes_read()
    ids(data)
    assert bytes_read() - before < shard.stat().st_size * most


def assert_resumes(place, folder, head, tail, **keywords):
    first = iter(shardmill.load(place, batch_size=10, **keywords))
    ids(first, head)
    saved = tf.train.Checkpoint(data=first).save(str(folder / "checkpoint"))
    resumed = iter(shardmill.load(place, batch_size=10, **keywords))
    tf.train.Checkpoint(data=resumed).restore(saved).assert_consumed()
    expected = ids(first, 30)
    assert len(expected) == tail
    assert ids(resumed, 30) == expected


@pytest.mark.parametrize(
    ("name", "tail", "keywords"),
    [
        ("uneven", 30, {**SHUFFLED, "repeat": True}),
        ("uneven", 30, {"shuffle": True, "repeat": True, "rank": 1, "world_size": 2}),
        ("gzip", 13, {**SHUFFLED, "repeat": 4}),
        ("days", 5, {"repeat": 4, "rank": 1, "world_size": 2}),
    ],
)
def test_a_checkpoint_gives_the_same_batches_in_later_epochs(sets, tmp_path, name, tail, keywords):
    assert_resumes(sets / name, tmp_path, 7, tail, **keywords)


@pytest.mark.parametrize("keywords", [{}, SHUFFLED])
def test_records_read_through_python_resume_too(sets, tmp_path, through_python, keywords):
    assert_resumes(sets / "days", tmp_path, 7, 8, repeat=3, **keywords)


def test_a_global_seed_of_zero_makes_the_shuffle_repeatable(sets):
    def epoch():
        tf.random.set_seed(0)
        return ids(shardmill.load(sets / "uneven", shuffle=True))

    try:
        assert epoch() == epoch() != list(range(COUNT))
    finally:
        tf.random.set_seed(None)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rank": 0}, "go together"),
        ({"world_size": 2}, "go together"),
        ({"rank": 2, "world_size": 2}, "from 0 to 1, not 2"),
        ({"rank": "0", "world_size": 2}, "from 0 to 1, not '0'"),
        ({"rank": 0, "world_size": 0}, "world_size is a whole number"),
        ({"rank": 0, "world_size": 48}, "47 records, too few for 48 hosts"),
        ({"rank": 0, "world_size": 2, "batch_size": 24, "drop_remainder": True}, "host's share"),
    ],
)
def test_a_wrong_share_says_what_is_wrong(sets, keywords, message):
    with pytest.raises(UsageError, match=message):
        shardmill.load(sets / "days", **keywords)
