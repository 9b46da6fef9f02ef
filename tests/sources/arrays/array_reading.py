"""Drives a source's plain functions as the pipeline does, and parses its Examples in TensorFlow."""

import tempfile
from dataclasses import dataclass, field, replace

import numpy as np
from support import parse

from shardmill.config.call import convert_call
from shardmill.records.examples import serialize
from shardmill.sources.base import Survey
from shardmill.sources.memory.source import open_memory
from shardmill.sources.opening import open_source
from shardmill.storage.tree import Folder


@dataclass
class Found:
    plan: object
    records: list = field(default_factory=list)
    origins: list = field(default_factory=list)
    rejected: dict = field(default_factory=dict)  # Source → reason.

    def values(self, name):
        return [record.get(name) for record in self.records]

    def origin(self, name):
        return [origin[name] for origin in self.origins]

    def tensors(self, name, dtype):
        import tensorflow as tf

        return [tf.io.parse_tensor(value, dtype).numpy() for (value,) in self.values(name)]


def read(data, **options):
    call = convert_call(data, "/no/such/output", None, options)
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(call.source, str):
            return _drive(open_source(call.source, call.output, call.options, ()))
        return _drive(open_memory(call.source, scratch, call.options, ()))


def _drive(source):
    units = [
        unit for key in source.tree.roots for unit in source.cut(source.tree.walk(Folder(key)))
    ]
    units = [replace(unit, place=((), number)) for number, unit in enumerate(units)]
    survey = Survey()
    for unit in units:
        survey.merge(source.survey(unit))
    found = Found(source.plan(survey))
    rejected = 0
    for batch in (batch for unit in units for batch in source.read(unit, found.plan)):
        if len(batch):
            found.records += map(parse, serialize(batch.fields, len(batch)).to_pylist())
        found.origins += batch.origin.to_pylist()
        found.rejected |= {reject.source: reject.reason for reject in batch.rejections}
        rejected += len(batch.rejections)
    assert len(found.records) + rejected == found.plan.items
    return found


def save(folder, arrays):
    for name, array in arrays.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / name, array)
    return folder


def assert_same(found, expected):
    assert found.dtype.name == expected.dtype.name
    assert found.shape == expected.shape
    np.testing.assert_array_equal(found, expected)
