"""Reading and changing a few features of a batch, whose Examples may be finished already."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from shardmill.errors import UsageError
from shardmill.records.batch import Batch
from shardmill.records.columns import as_texts, with_items
from shardmill.shards.parse import parse_examples


def columns_of(batch: Batch, names: Collection[str]) -> dict[str, pa.Array]:
    """Without those that no record has."""
    if batch.examples is None or not names:
        found = {name: batch.fields.get(name) for name in names}
    else:
        parsed, features = parse_examples(batch.examples).features, batch.schema.features
        found = {name: parsed.get(name, {}).get(features[name].type) for name in names}
    return {n: c for n, c in found.items() if c is not None and not pa.types.is_null(c.type)}


def with_columns(batch: Batch, changes: Mapping[str, tuple[pa.Array | None, pa.Array]]) -> Batch:
    """`changes` has each column as it was and as it is. Other records keep their bytes."""
    fields = {name: new for name, (_, new) in changes.items()}
    if batch.examples is None or not changes:
        return replace(batch, fields={**batch.fields, **fields})
    by_row: dict[int, dict[str, list[Any]]] = {}
    for name, (old, new) in changes.items():
        before = [None] * len(new) if old is None else old.to_pylist()
        for row, (was, values) in enumerate(zip(before, new.to_pylist(), strict=True)):
            if (was or []) != (values or []):
                by_row.setdefault(row, {})[name] = values or []
    records = batch.examples.to_pylist()
    for row, values in by_row.items():
        records[row] = _rewritten(records[row], values, batch)
    if (name := batch.schema.name_of("box_class_name")) in fields:  # The tally counts text.
        fields[name] = with_items(fields[name], as_texts)
    examples = pa.array(records, pa.large_binary())
    return replace(batch, fields={**batch.fields, **fields}, examples=examples)


def _rewritten(payload: bytes, changes: Mapping[str, list[Any]], batch: Batch) -> bytes:
    from shardmill.shards import messages

    record = messages.Sequence.FromString(payload)
    features, lists = record.context.feature, record.feature_lists.feature_list
    for name, values in changes.items():
        kind = f"{batch.schema.features[name].type}_list"
        if name not in lists:
            getattr(features[name], kind).value[:] = values
            continue
        steps, rest = [getattr(step, kind).value for step in lists[name].feature], iter(values)
        if values and sum(map(len, steps)) != len(values):
            raise UsageError(f"{name!r} has a value for each step, so none can be dropped.")
        for step in filter(None, steps):
            step[:] = [value for _, value in zip(step, rest, strict=False)]
    return bytes(record.SerializeToString(deterministic=True))
