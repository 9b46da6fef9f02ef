"""Short spellings of Arrow and NumPy steps that recur."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]

_SAMPLE = 512


def mask(flags: pa.Array) -> Mask:
    """A null counts as false."""
    found: Mask = filled(flags, False)
    return found


def filled(values: pa.Array, absent: Any = 0) -> NDArray[Any]:
    whole = pc.coalesce(values, pa.scalar(absent, values.type)) if values.null_count else values
    found: NDArray[Any] = whole.to_numpy(zero_copy_only=False)
    return found


def present(values: pa.Array) -> Mask:
    return mask(values.is_valid()) if values.null_count else np.ones(len(values), bool)


def matches(texts: pa.Array, pattern: str) -> Mask:
    """Where the whole text matches."""
    return mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def only(values: pa.Array, keep: Mask) -> pa.Array:
    """The same values, but null outside `keep`."""
    return values if keep.all() else pc.if_else(keep, values, pa.scalar(None, values.type))


def spread(values: pa.Array, places: Mask) -> pa.Array:
    """The inverse of a filter: the values in their places, with nulls between."""
    return values.take(pa.array(np.cumsum(places) - 1, mask=~places))


def often_repeats(values: pa.Array) -> bool:
    """Whether these are texts that are quicker to work on once each."""
    return pa.types.is_string(values.type) and len(values[:_SAMPLE].unique()) < 0.98 * _SAMPLE


def distinct(values: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """The distinct texts and each cell's index in them, or the cells where few repeat."""
    if not often_repeats(values):
        return values, None
    encoded = values.dictionary_encode()
    return encoded.dictionary, encoded.indices


def lists_of(items: pa.Array, lengths: NDArray[Any], is_there: Mask) -> pa.Array:
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths)]), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array(~is_there))


def lengths_of(lists: pa.Array) -> Indices:
    return filled(pc.list_value_length(lists)).astype(np.int64)
