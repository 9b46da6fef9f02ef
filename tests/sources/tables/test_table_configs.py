"""The shipped configs for tables, read by plain TensorFlow and by `load`."""

from collections import Counter
from pathlib import Path

import pytest
import tensorflow as tf
from support import shard_paths

import shardmill

CONFIGS = Path(__file__).resolve().parents[3] / "configs"
EMAIL_COUNTS = [2, 1, 0, 3]


def shards(folder):
    return tf.data.TFRecordDataset([str(path) for path in shard_paths(folder)])


@pytest.fixture(scope="module")
def contacts(tmp_path_factory):
    out = tmp_path_factory.mktemp("contacts")
    source = CONFIGS / "samples/contacts.jsonl"
    shardmill.convert(source, out, config=CONFIGS / "contacts.yaml", shuffle=False)
    return out


def test_contacts_in_plain_tensorflow(contacts):
    spec = {
        "name": tf.io.FixedLenFeature([], tf.string, default_value=""),
        "id": tf.io.FixedLenFeature([], tf.int64, default_value=-1),
        "emails": tf.io.VarLenFeature(tf.string),
    }
    singly = list(shards(contacts).map(lambda record: tf.io.parse_single_example(record, spec)))
    assert [len(contact["emails"].values) for contact in singly] == EMAIL_COUNTS
    assert singly[3]["name"].numpy().decode() == "Café"
    (batch,) = shards(contacts).batch(4).map(lambda records: tf.io.parse_example(records, spec))
    assert batch["id"].numpy().tolist() == [101, 102, 103, -1]
    assert tf.sparse.to_dense(batch["emails"])[1].numpy().tolist() == [
        b"help@example.com",
        b"",
        b"",
    ]


def test_contacts_through_load(contacts):
    assert [c["id"].numpy().tolist() for c in shardmill.load(contacts)] == [[101], [102], [103], []]
    batches = shardmill.load(contacts, batch_size=4, defaults={"id": -1})
    ((ids, counts),) = batches.map(lambda batch: (batch["id"], batch["emails"].row_lengths()))
    assert (ids.numpy().tolist(), counts.numpy().tolist()) == ([101, 102, 103, -1], EMAIL_COUNTS)


def test_contacts_from_a_csv_with_lists_of_every_type(tmp_path):
    source = tmp_path / "t.csv"
    source.write_text("name,id,emails,ints,floats\nA,1,a@example.com; b@example.com,1;2,0.5;2\n")
    options = {
        "column": {"ints": "list[int]", "floats": "list[float]"},
        "features": ["emails", "ints", "floats"],
    }
    shardmill.convert(source, tmp_path / "out", config=CONFIGS / "contacts.yaml", **options)
    (batch,) = shardmill.load(tmp_path / "out", batch_size=2)
    assert {name: values.to_list() for name, values in batch.items()} == {
        "emails": [[b"a@example.com", b"b@example.com"]],
        "ints": [[1, 2]],
        "floats": [[0.5, 2.0]],
    }


def test_scores_in_shuffled_batches_over_several_epochs(tmp_path):
    source = CONFIGS / "samples/scores.csv"
    shardmill.convert(source, tmp_path, config=CONFIGS / "scores.yaml")
    rows = [line.split(",") for line in source.read_text().splitlines()[1:]]
    expected = Counter({(name.encode(), float(score)): 3 for name, score in rows})
    spec = {
        "name": tf.io.FixedLenFeature([], tf.string),
        "score": tf.io.FixedLenFeature([], tf.float32),
    }
    plain = shards(tmp_path).shuffle(100, seed=1).repeat(3).batch(4)
    plain = plain.map(lambda records: tf.io.parse_example(records, spec))
    for data in (plain, shardmill.load(tmp_path, batch_size=4, shuffle=True, seed=1, repeat=3)):
        batches = data.as_numpy_iterator()
        seen = [pair for b in batches for pair in zip(b["name"], b["score"].tolist(), strict=True)]
        assert Counter(seen) == expected
        assert seen[:8] != seen[8:16]
