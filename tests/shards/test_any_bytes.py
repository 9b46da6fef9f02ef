"""The TFRecord reader and the wire parser, on any bytes."""

import gzip
import zlib

import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st
from shard_files import read_all, sound_header, write_shard

from shardmill.shards.dicts import stored_records
from shardmill.shards.parse import parse_examples

PAYLOADS = [bytes([n]) * size for n, size in enumerate([30, 1, 48, 48, 200])]


@st.composite
def edited(draw, whole, pieces):
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(whole)))
        whole = whole[:start] + draw(pieces) + whole[start + draw(st.integers(0, 20)) :]
    return whole


def test_a_shard_gives_only_what_was_written_and_tells_of_damage(tmp_path):
    path = write_shard(tmp_path / "data.tfrecord", PAYLOADS)
    pieces = st.binary(max_size=20) | st.integers(0, 2**64 - 1).map(sound_header)
    plain = edited(path.read_bytes(), pieces)
    packed = st.tuples(st.sampled_from([gzip.compress, zlib.compress]), plain).flatmap(
        lambda pair: edited(pair[0](pair[1]), pieces)
    )

    @settings(max_examples=300)
    @given(st.binary() | plain | packed)
    def check(data):
        path.write_bytes(data)
        records, faults = read_all(path)
        payloads = [payload for *_, payload in records]
        assert set(payloads) <= {*PAYLOADS, b""}
        assert faults or not data or payloads or data[:1] in b"\x1f\x78"

    check()


def example():
    found = tf.train.Example()
    found.features.feature["whole"].int64_list.value.extend([1, -1, 2**40])
    found.features.feature["real"].float_list.value.extend([0.5, 2])
    found.features.feature["text"].bytes_list.value.extend([b"a", b"", b"b" * 130])
    return found.SerializeToString(deterministic=True)


@st.composite
def with_a_byte_changed(draw):
    data = bytearray(example())
    data[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(data)


@settings(max_examples=150)
@given(st.lists(st.binary() | with_a_byte_changed() | edited(example(), st.binary(max_size=4))))
def test_the_wire_parser_agrees_with_protobuf(payloads):
    payloads = [example(), *payloads]
    parsed = parse_examples(pa.array(payloads, pa.large_binary()))
    for row, (payload, stored) in enumerate(zip(payloads, stored_records(parsed), strict=True)):
        try:
            features = tf.train.Example.FromString(payload).features.feature
        except DecodeError:
            assert row in parsed.not_examples
            continue
        if row not in parsed.not_examples and not parsed.steps:
            kinds = {name: feature.WhichOneof("kind") for name, feature in features.items()}
            expected = {n: list(getattr(features[n], k).value) for n, k in kinds.items() if k}
            found = {name: values for name, (_, values) in stored.items()}
            assert repr(sorted(found.items())) == repr(sorted(expected.items()))
    assert 0 not in parsed.not_examples
