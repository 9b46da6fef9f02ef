"""Inputs for the report's tests, made without a pipeline."""

import io

import numpy as np
import pyarrow as pa
from PIL import Image

from shardmill.shards.model import Chunk, Parsed, ShardFile
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.roles import Roles
from shardmill.validation.samples import Samples

ROLES = Roles(("image",), label="label", class_name="class_name", path="path")


def encoded(color, size=(200, 100), format="png", mode="RGB"):
    file = io.BytesIO()
    Image.new(mode, size, color).save(file, format)
    return file.getvalue()


def decoded_of(rows, roles=ROLES, shard="train-0", first=0, pictures=None, record_size=10):
    """Each row is a dict of single values, bytes or int."""
    features = {}
    for name, value in {name: value for row in rows for name, value in row.items()}.items():
        kind, item = ("int64", pa.int64()) if type(value) is int else ("bytes", pa.large_binary())
        lists = [[row[name]] if name in row else None for row in rows]
        features[name] = {kind: pa.array(lists, pa.large_list(item))}
    numbers = np.arange(first, first + len(rows))
    records = pa.array([bytes(record_size)] * len(rows), pa.large_binary())
    chunk = Chunk(ShardFile(shard, shard, "train", 0), records, numbers, numbers * 100)
    return DecodedChunk.of(chunk, roles, Parsed(len(rows), features), pictures=pictures or {})


def samples_of(chunk):
    places = enumerate(chunk.numbers.tolist())
    return Samples({(chunk.shard.name, n): (chunk, row) for row, n in places})


def criteria_of(roles=ROLES, **settings):
    return Criteria("shards", None, (), roles, 1000, "scratch", **{"report": "report", **settings})


def numbers(counts, **figures):
    """A float feature's figures."""
    total = sum(counts)
    return {
        "type": "float",
        "present": total,
        "missing": 0,
        "values": total,
        "distinct": total,
        "min": 0.0,
        "max": float(len(counts)),
        "mean": 1.25,
        "std": 0.5,
        "median": 1.0,
        "histogram": {"edges": [float(n) for n in range(len(counts) + 1)], "counts": counts},
        **figures,
    }


def texts(top, **figures):
    total = sum(top.values())
    found = {"type": "bytes", "present": total, "missing": 0, "values": total}
    return {**found, "distinct": len(top), "top": list(top.items()), **figures}


def images(count):
    side = {"min": 100, "max": 200, "mean": 150.0}
    image = {
        "count": count,
        "formats": {"png": count},
        "channels": {"3": count},
        "height": side,
        "width": side,
        "sizes": [("200x100", count)],
        "mean": [0.485, 0.456, 0.406],
        "std": [0.229, 0.224, 0.225],
    }
    return {"type": "bytes", "present": count, "missing": 0, "image": image}
