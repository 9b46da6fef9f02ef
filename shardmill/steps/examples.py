"""The last step: each record becomes a serialized tf.train.Example."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shardmill.records import binary, framing
from shardmill.records.batch import Batch
from shardmill.records.examples import map_entries, serialize
from shardmill.records.schema import WORKING
from shardmill.steps.catalog import marked


def build_examples(batch: Batch, stored: Mapping[str, str] | None = None) -> Batch:
    """Serialize a batch's records. `stored` maps each stored name to its field."""
    if not len(batch):
        return replace(batch, fields={}, schema=replace(batch.schema, features={}), examples=None)
    if batch.examples is not None:  # Records that are copied as they are.
        return batch
    features = batch.schema.features
    if working := [name for name in features if features[name].encoding == WORKING.encoding]:
        batch = batch.without(working)
    if stored is not None:
        fields = {name: batch.fields.get(field) for name, field in stored.items()}
        batch = replace(batch, schema=batch.schema.select(stored), fields=fields)
    if batch.origin["cache_entry"].null_count < len(batch):
        batch = batch.with_origin(cache_entry=_marked_cache_entries(batch))
    return replace(batch, examples=serialize(batch.fields, len(batch)))


def _marked_cache_entries(batch: Batch) -> list[bytes] | None:
    """An image ends its feature, so the size of what follows in the record locates it."""
    image = batch.schema.name_of("image")
    if image is None:
        return None
    later = [
        piece for n, column in batch.fields.items() if n > image for piece in map_entries(n, column)
    ]
    sizes = sum(map(binary.sizes_of, later), np.full(len(batch), framing.FOOTER_BYTES))
    return list(map(marked, batch.origin["cache_entry"].to_pylist(), sizes.tolist()))
