"""Parsed feature lists as the columns that a Batch holds: a list of steps for each record."""

import pyarrow as pa

from shardmill.records.kernels import lengths_of, present
from shardmill.records.schema import WireType
from shardmill.shards.model import Parsed
from shardmill.shards.wire import as_lists

WIRE_TYPES = {"int64": pa.int64(), "float": pa.float32(), "bytes": pa.large_binary()}


def step_column(parsed: Parsed, name: str, kind: WireType) -> pa.Array:
    """Each step is a list. Raises ValueError, with a clause, for values that would be lost."""
    sizes = parsed.step_lengths.get(name, pa.nulls(parsed.count, pa.large_list(pa.int64())))
    joined = parsed.features.get(name, {})
    values = joined[kind].flatten() if kind in joined else pa.array([], WIRE_TYPES[kind])
    each = sizes.flatten().to_numpy()
    if len(values) != each.sum() or any(len(c.flatten()) for k, c in joined.items() if k != kind):
        raise ValueError(f"{name!r} isn't a feature list of {kind} in every record")
    return as_lists(as_lists(values, each), lengths_of(sizes), ~present(sizes))
