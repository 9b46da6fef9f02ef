"""Small data sets for the statistics, written with TensorFlow's own protobuf classes."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
from tensorflow.core.example import example_pb2

from shardmill.shards.locate import find_dataset
from shardmill.shards.model import Chunk, Parsed, ShardFile
from shardmill.shards.parse import parse_examples
from shardmill.shards.read import read_range
from shardmill.shards.scan import scan_shard
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.pictures import decode_pictures
from shardmill.validation.roles import Roles
from shardmill.validation.statistics import Statistics

CRITERIA = Criteria("data", None, (), Roles(), 0, "")


def with_roles(**roles):
    return replace(CRITERIA, roles=Roles(**roles))


def serialized(row):
    """An empty list is of int64."""
    example = example_pb2.Example()
    for name, value in row.items():
        values = value if isinstance(value, list) else [value]
        values = [v.encode() if isinstance(v, str) else v for v in values]
        kinds = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
        stored = getattr(example.features.feature[name], kinds[type(values[0]) if values else int])
        stored.SetInParent()
        stored.value.extend(values)
    return example.SerializeToString()


def chunk_of(payloads, split):
    shard = ShardFile(split, f"{split}.tfrecord", split, 0)
    numbers = np.arange(len(payloads))
    return Chunk(shard, pa.array(payloads, pa.large_binary()), numbers, numbers)


def decode_chunk(chunk, criteria):
    parsed = parse_examples(chunk.records)
    return DecodedChunk.of(
        chunk, criteria.roles, parsed, pictures=decode_pictures(parsed, criteria)
    )


def from_rows(rows, split="train", criteria=CRITERIA):
    return decode_chunk(chunk_of([serialized(row) for row in rows], split), criteria)


def from_columns(split="train", criteria=CRITERIA, **columns):
    """A value in each record. Skips the parser, so that large samples are cheap."""
    features = {}
    for name, values in columns.items():
        kind = {"i": "int64", "f": "float"}.get(values.dtype.kind, "bytes")
        flat = pa.array(values.tolist(), pa.large_binary()) if kind == "bytes" else pa.array(values)
        features[name] = {kind: pa.LargeListArray.from_arrays(np.arange(len(flat) + 1), flat)}
    count = len(flat)
    return DecodedChunk.of(chunk_of([b""] * count, split), criteria.roles, Parsed(count, features))


def from_files(location):
    ranges = (part for shard in find_dataset(location).shards for part in scan_shard(shard))
    return [
        decode_chunk(chunk, CRITERIA) for shard_range in ranges for chunk in read_range(shard_range)
    ]


def observed(observer, chunks, criteria=CRITERIA):
    for chunk in chunks:
        observer.observe(chunk, criteria)
    return observer


def figures(*chunks, criteria=CRITERIA):
    """As report.json would give them back."""
    found = observed(Statistics(), chunks, criteria).figures(criteria)
    return json.loads(json.dumps(found, allow_nan=False))


def features(*chunks, criteria=CRITERIA):
    return figures(*chunks, criteria=criteria)["train"]["features"]
