import pyarrow as pa
from apache_beam import coders

import shardmill.transforms  # noqa: F401
from shardmill.records.batch import Batch, Rejection, origins
from shardmill.records.schema import Schema


def test_a_batch_survives_a_shuffle_and_is_sized_without_being_encoded(monkeypatch):
    fields = {"image": pa.array([b"x" * 50_000, b"y" * 50_000], pa.large_binary())}
    batch = Batch(origins(2, split="train"), fields, Schema(), (Rejection("a", "empty", "b"),))
    coder = coders.registry.get_coder(Batch)
    assert coder.decode(coder.encode(batch)) == batch

    monkeypatch.setattr("pickle.dumps", None)
    assert 100_000 < coder.get_impl().estimate_size(batch) < 101_000
