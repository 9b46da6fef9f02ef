"""A column's values, whether it holds them singly or, as an Example does, in lists."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.messages import as_text
from shardmill.records.batch import Batch
from shardmill.records.examples import is_list
from shardmill.records.schema import Feature


def items_of(column: pa.Array) -> pa.Array:
    return column.flatten() if is_list(column.type) else column


def with_items(column: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """The column with other values in the same places."""
    if not is_list(column.type):
        return change(column)
    ends = np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy())
    return pa.LargeListArray.from_arrays(np.concatenate([[0], ends]), change(column.flatten()))


def leaves_of(column: pa.Array) -> pa.Array:
    """As `items_of`, however deep its lists are."""
    return leaves_of(column.flatten()) if is_list(column.type) else column


def with_leaves(column: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """As `with_items`, however deep its lists are."""
    if not is_list(column.type):
        return change(column)
    return with_items(column, lambda items: with_leaves(items, change))


def rows_of_items(column: pa.Array) -> NDArray[np.int64]:
    """The row of each of `items_of`."""
    lengths = pc.list_value_length(column).fill_null(0).to_numpy() if is_list(column.type) else 1
    return np.repeat(np.arange(len(column)), lengths)


def in_lists(column: pa.Array, items: pa.Array, is_kept: NDArray[np.bool_]) -> pa.Array:
    """Other items in the column's places, where `is_kept`. A single value can't be taken out."""
    if not is_list(column.type):
        return items
    lengths = np.bincount(rows_of_items(column)[is_kept], minlength=len(column))
    starts = pa.array(np.concatenate([[0], np.cumsum(lengths)]), column.offsets.type)
    return type(column).from_arrays(starts, items.filter(is_kept), mask=column.is_null())


def widened(values: pa.Array) -> pa.Array:
    """A float32 as the shortest number that gives it: 5.65, and not 5.650000095367432."""
    return values.cast(pa.string()).cast(pa.float64()) if values.type == pa.float32() else values


def as_texts(values: pa.Array) -> pa.Array:
    if pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
        distinct = values.dictionary_encode()
        texts = pa.array(map(as_text, distinct.dictionary.to_pylist()), pa.string())
        return texts.take(distinct.indices)
    return values.cast(pa.string())


def values_of(batch: Batch, name: str | None) -> pa.Array:
    """A feature as a table's reader gives it: text as text, and a list only where it is one."""
    if name is None or name not in batch.schema.features:
        return pa.nulls(len(batch))
    return _as_read(batch.schema.features[name], batch.fields[name])


def _as_read(feature: Feature, column: pa.Array) -> pa.Array:
    if step := feature.step:
        return with_items(column, lambda steps: _as_read(step, steps))
    if is_list(column.type) and not (feature.is_list or feature.encoding == "list"):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        column = column.flatten().take(pa.array(np.cumsum(lengths) - 1, mask=lengths == 0))
    return with_items(column, as_texts) if feature.encoding == "text" else column


def warned(batch: Batch, *warnings: str) -> Batch:
    return replace(batch, notes=batch.notes + Counter(("warning", text) for text in warnings))
