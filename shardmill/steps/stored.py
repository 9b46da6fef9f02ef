"""Reading and changing a few features of a batch, whose Examples may be finished already."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.errors import UsageError
from shardmill.records.batch import Batch
from shardmill.records.columns import as_texts, in_lists, rows_of_items, with_items
from shardmill.records.schema import Feature
from shardmill.shards.parse import parse_examples

Columns = Mapping[str, pa.Array]
Flags = NDArray[np.bool_]


def columns_of(batch: Batch, names: Collection[str]) -> dict[str, pa.Array]:
    """Without those that no record has."""
    if batch.examples is None or not names:
        found = {name: batch.fields.get(name) for name in names}
    else:
        parsed, features = parse_examples(batch.examples).features, batch.schema.features
        found = {name: parsed.get(name, {}).get(features[name].type) for name in names}
    return {n: c for n, c in found.items() if c is not None and not pa.types.is_null(c.type)}


def matching_items(column: pa.Array, guide: pa.Array) -> tuple[Flags, Flags]:
    """For the items of each: whether the other has as many in that row."""
    rows = rows_of_items(column), rows_of_items(guide)
    fits = np.equal(*(np.bincount(each, minlength=len(guide)) for each in rows))
    return fits[rows[0]], fits[rows[1]]


def without_items(
    columns: Columns, items: Columns, guide: pa.Array, is_kept: Flags, in_runs: Collection[str]
) -> tuple[dict[str, pa.Array], dict[int, tuple[str, str]]]:
    """Columns of `items`, less those that the guide loses, and the rows where that is unclear.

    Those `in_runs` have a run of items for each of the guide's, as keypoints have for each box.
    """
    changed, problems = {}, {}
    guide_rows = rows_of_items(guide)
    counts = np.bincount(guide_rows, minlength=len(guide))
    for name, values in items.items():
        rows = rows_of_items(columns[name])
        lengths = np.bincount(rows, minlength=len(guide))
        runs = lengths // np.maximum(counts, 1) if name in in_runs else np.ones_like(counts)
        fits = lengths == runs * counts
        guided, flags = fits[guide_rows], np.ones(len(rows), bool)
        flags[fits[rows]] = np.repeat(is_kept[guided], runs[guide_rows[guided]])
        changed[name] = in_lists(columns[name], values, flags)
        has_value = rows[np.asarray(values.is_valid())]
        for row in np.intersect1d(guide_rows[~is_kept & ~guided], has_value).tolist():
            problems[row] = "bad_value", f"{name!r} doesn't list one value for each box or label"
    return changed, problems


def of_any_length(batch: Batch, names: Collection[str]) -> Batch:
    """For lists that may lose items. Some were as long in every record."""
    features = {}
    for name in names:
        feature = batch.schema.features[name]
        if feature.length:
            features[name] = replace(feature, shape=None)
        elif feature.encoding == "list" and feature.has_one_shape and len(feature.shape or ()) == 1:
            features[name] = Feature(feature.type, is_list=True, field=feature.field)
    return replace(batch, schema=batch.schema.with_features(features))


def with_columns(batch: Batch, before: Columns, changes: Columns) -> Batch:
    """`before` is from `columns_of`. An Example in which nothing changes keeps its bytes."""
    fields = dict(changes)
    if batch.examples is None or not changes:
        return replace(batch, fields={**batch.fields, **fields})
    by_row: dict[int, dict[str, list[Any]]] = {}
    for name, new in changes.items():
        old = before.get(name, pa.nulls(len(new))).to_pylist()
        for row, (was, values) in enumerate(zip(old, new.to_pylist(), strict=True)):
            if (was or []) != (values or []):
                by_row.setdefault(row, {})[name] = values or []
    records = batch.examples.to_pylist()
    for row, values in by_row.items():
        records[row] = _rewritten(records[row], values, batch)
    if (boxes := batch.schema.name_of("box_class_name") or "") in fields:  # The tally counts text.
        fields[boxes] = with_items(fields[boxes], as_texts)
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
