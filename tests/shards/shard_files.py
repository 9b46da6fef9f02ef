"""Shards written by TensorFlow, and read by the code under test."""

import itertools
import struct

import google_crc32c

from shardmill.shards.locate import find_dataset
from shardmill.shards.read import read_range
from shardmill.shards.scan import scan_shard


def write_shard(path, payloads, compression=""):
    import tensorflow as tf

    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for payload in payloads:
            writer.write(payload)
    return path


def starts_of(payloads):
    return [0, *itertools.accumulate(len(payload) + 16 for payload in payloads)]


def sound_header(length):
    packed = struct.pack("<Q", length)
    crc = google_crc32c.value(packed)
    return packed + struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32)


def flipped(data, *places, bits=0x40):
    changed = bytearray(data)
    for place in places:
        changed[place] ^= bits
    return bytes(changed)


def chunks_of(dataset):
    ranges = (shard_range for shard in dataset.shards for shard_range in scan_shard(shard))
    return [chunk for shard_range in ranges for chunk in read_range(shard_range)]


def read_all(location):
    """Each record's number, offset and payload, and each fault's code, record and offset."""
    dataset = find_dataset(location)
    chunks = chunks_of(dataset)
    records = [
        record
        for c in chunks
        for record in zip(
            c.numbers.tolist(), c.offsets.tolist(), c.records.to_pylist(), strict=True
        )
    ]
    faults = [*dataset.faults, *(fault for chunk in chunks for fault in chunk.faults)]
    return records, [(fault.code, fault.record, fault.offset) for fault in faults]


def damage_findings(location):
    from shardmill.shards.model import Parsed
    from shardmill.validation.checks.integrity import ShardDamage
    from shardmill.validation.criteria import Criteria
    from shardmill.validation.decoded import DecodedChunk
    from shardmill.validation.roles import Roles

    dataset, total = find_dataset(location), ShardDamage()
    criteria = Criteria(
        dataset.location, dataset.manifest, dataset.faults, Roles(), 0, "", quick=True
    )
    for chunk in chunks_of(dataset):
        check = ShardDamage()
        check.observe(DecodedChunk.of(chunk, criteria.roles, Parsed(len(chunk), {})), criteria)
        total = check.merge(total)
    return list(total.findings({}, criteria))
