"""A batch's columns as the Python values that they stand for."""

from itertools import islice
from typing import Any

import pyarrow as pa

from shardmill.records import wav
from shardmill.records.batch import Batch, origins
from shardmill.records.columns import rows_of_items, values_of
from shardmill.records.examples import is_list
from shardmill.records.schema import Feature, Schema
from shardmill.shards.dicts import restore


def plain_dicts(batch: Batch, names: list[str]) -> list[dict[str, Any]]:
    features = batch.schema.features
    sizes = {size for name in names for size in features[name].shape_from}
    stored = {name: _wire_values(batch.fields[name]) for name in sizes}
    columns = {}
    for name in names:
        feature = features[name]
        if feature.step:
            columns[name] = _steps(batch, name, feature.step)
            continue
        if feature.encoding in (None, "text") and not feature.dtype:
            columns[name] = values_of(batch, name).to_pylist()
            continue
        needed = {size: stored[size] for size in feature.shape_from}
        needed[name] = _wire_values(batch.fields[name])
        columns[name] = [
            restore(
                name, feature, {n: (features[n].type, v[row]) for n, v in needed.items() if v[row]}
            )
            for row in range(len(batch))
        ]
        if feature.encoding == "audio":
            columns[name] = [clip and wav.decode(clip) for clip in columns[name]]
    return [{name: column[row] for name, column in columns.items()} for row in range(len(batch))]


def plain_values(feature: Feature, column: pa.Array) -> list[Any]:
    alone = Batch(origins(len(column)), {"value": column}, Schema({"value": feature}))
    return [record["value"] for record in plain_dicts(alone, ["value"])]


def _steps(batch: Batch, name: str, step: Feature) -> list[Any]:
    """None for a step with no value, as it is read back."""
    column = batch.fields[name]
    if column.null_count == len(batch):
        return [None] * len(batch)
    rows, flat = rows_of_items(column), column.flatten()
    fields = {size: batch.fields[size].take(rows) for size in step.shape_from} | {name: flat}
    steps = Batch(origins(len(flat)), fields, batch.schema.with_features({name: step}))
    found = (each[name] for each in plain_dicts(steps, [name]))
    values = (None if isinstance(value, list) and not value else value for value in found)
    counts = column.value_lengths().to_pylist()
    return [None if count is None else list(islice(values, count)) for count in counts]


def _wire_values(column: pa.Array) -> list[Any]:
    cells = column.to_pylist()
    return cells if is_list(column.type) else [None if c is None else [c] for c in cells]
