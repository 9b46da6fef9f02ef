"""Records for the tests of images, labels and duplicates, examined without a pipeline."""

import io

import numpy as np
import pyarrow as pa
from PIL import Image
from tensorflow.core.example import example_pb2

from shardmill.records.schema import Schema
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Chunk, ShardFile
from shardmill.shards.parse import parse_examples
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.duplicates import Duplicates, search_partition, write_fingerprints
from shardmill.validation.pictures import decode_pictures
from shardmill.validation.roles import Roles

SIZES = {"height": "height", "width": "width", "channels": "channels"}
ROLES = Roles(("image",), label="label", class_name="class_name", **SIZES)


def photo(seed, size=(96, 72)):
    blocks = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.BICUBIC)


def encoded(image, format="jpeg", **settings):
    file = io.BytesIO()
    image.save(file, format, **settings)
    return file.getvalue()


def serialized(row):
    """The features are written in the dict's order. Bytes are taken as they are."""
    if isinstance(row, bytes):
        return row
    pieces = []
    for name, values in row.items():
        values = values if isinstance(values, list) else [values]
        kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
        example = example_pb2.Example(features={"feature": {name: {kind: {"value": values}}}})
        pieces.append(example.SerializeToString())
    return b"".join(pieces)


def criteria_of(roles=ROLES, scratch="", features=None, labels=(), stored_bytes=0):
    schema = Schema(features or {}, labels)
    manifest = Manifest(schema, {}, "none", 0, {}, {}) if features or labels else None
    return Criteria("shards", manifest, (), roles, stored_bytes, str(scratch))


def chunks_of(splits, criteria, size):
    for split, rows in splits.items():
        for first in range(0, len(rows), size):
            records = pa.array(map(serialized, rows[first : first + size]), pa.large_binary())
            numbers = np.arange(first, first + len(records))
            shard = ShardFile(split, split, split, 0, path_feature=criteria.roles.path)
            chunk = Chunk(shard, records, numbers, numbers * 100)
            parsed = parse_examples(records)
            yield DecodedChunk.of(
                chunk, criteria.roles, parsed, pictures=decode_pictures(parsed, criteria)
            )


def checked(check, criteria, size=3, **splits):
    """The check's one finding or None, with each chunk observed apart and merged backwards."""
    total = check()
    for chunk in reversed(list(chunks_of(splits, criteria, size))):
        part = check()
        part.observe(chunk, criteria)
        total = total.merge(part)
    findings = list(total.findings({}, criteria))
    assert len(findings) <= 1
    return findings[0] if findings else None


def places_of(criteria, size=1000, **splits):
    chunks = chunks_of(splits, criteria, size)
    return [pair for chunk in chunks for pair in write_fingerprints(chunk, criteria)]


def duplicates_in(criteria, size=1000, direction=1, **splits):
    """The findings by code."""
    partitions, total = {}, Duplicates()
    for partition, place in places_of(criteria, size, **splits)[::direction]:
        partitions.setdefault(partition, []).append(place)
    for partition, places in partitions.items():
        total.merge(search_partition(partition, places, criteria))
    return {finding.code: finding for finding in total.findings({}, criteria)}


def records_of(finding):
    return [example.record for example in finding.examples] if finding else []
