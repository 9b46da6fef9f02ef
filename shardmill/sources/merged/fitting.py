"""The step that makes one source's batches part of the whole."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.records.batch import Batch
from shardmill.records.columns import with_leaves
from shardmill.records.hashing import reseed
from shardmill.records.plan import position_step
from shardmill.records.schema import IMAGE_DATA, Feature
from shardmill.sources.annotated.source import source_id_of
from shardmill.sources.merged.names import SEPARATOR


@dataclass(frozen=True)
class Fit:
    """A record's group stays as it is, so it gets the split that it would get on its own."""

    name: str  # Empty for SOURCE, whose records keep their paths.
    features: Mapping[str, Feature]  # Of all the sources.
    splits: Mapping[str, str]  # New names, by old.
    items: int
    items_before: int
    all_items: int
    has_paths: bool  # Whether `path` is ours, and no column of the user's.
    has_source_ids: bool

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        batch = self._placed(self._typed(batch))
        yield self._named(batch) if self.name else batch

    def _typed(self, batch: Batch) -> Batch:
        own, fields = batch.schema.features, dict(batch.fields)
        for name, feature in self.features.items():
            if name not in own:
                fields[name] = pa.nulls(len(batch))
            elif own[name].type != feature.type and name in fields:
                fields[name] = with_leaves(fields[name], partial(_as_floats, name))
        # A source that names its images may hold a copy of some.
        held = {"image": IMAGE_DATA} if own.get("image") == IMAGE_DATA else {}
        schema = batch.schema.with_features({**self.features, **held})
        return replace(batch, fields=fields, schema=schema)

    def _placed(self, batch: Batch) -> Batch:
        if not len(batch):
            return batch
        numbers = batch.origin["position"].to_numpy() // position_step(self.items)
        splits = batch.origin["split"]
        for old, new in self.splits.items():
            splits = pc.if_else(pc.equal(splits, old), new, splits)
        positions = (numbers + np.uint64(self.items_before)) * position_step(self.all_items)
        return batch.with_origin(position=positions, split=splits)

    def _named(self, batch: Batch) -> Batch:
        prefix = self.name + SEPARATOR
        rejections = (replace(r, source=as_text(prefix) + r.source) for r in batch.rejections)
        batch = replace(batch, rejections=tuple(rejections))
        if not len(batch):
            return batch
        fields = dict(batch.fields)
        if self.has_paths:
            fields["path"] = _prefixed(prefix, fields["path"])
        if self.has_source_ids:  # Two COCO files number their images alike.
            fields["source_id"] = pa.array(map(source_id_of, fields["path"].to_pylist()))
        return replace(batch, fields=fields).with_origin(
            source=_prefixed(prefix, batch.origin["source"]),
            name=_prefixed(prefix, batch.origin["name"]),
            identity=reseed(batch.origin["identity"].to_numpy(), os.fsencode(prefix)),
        )


def _prefixed(prefix: str, paths: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(os.fsencode(prefix), paths.cast(pa.binary()), b"")


def _as_floats(name: str, whole: pa.Array) -> pa.Array:
    floats = whole.cast(pa.float32(), safe=False)
    lost = whole.filter(pc.not_equal(floats.cast(pa.int64(), safe=False), whole.cast(pa.int64())))
    if len(lost):
        raise UsageError(
            f"{name!r} has fractions in another source, and float32 can't hold its value "
            f"{lost[0]}. Pass --column {name}:float64."
        )
    return floats
