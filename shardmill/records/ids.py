"""A record's id: a name, and where its file holds several records, a key.

    cats/1.jpg            a file of its own
    taxi.csv#17:a3f09c    a row's line, and a check of its cells, so that no edit can mislead
    part-0.tfrecord#17    a record of anyone's shard

A key is one number, and becomes text only when it is shown. Users keep ids in files, so neither
the form nor the check may change.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.messages import as_text
from shardmill.records import binary
from shardmill.records.hashing import Hashes, hash_each, reseed

NO_KEY = 0
_CHECK_BITS = 24
_CHECK = np.uint64(2**_CHECK_BITS - 1)
_KEYED = re.compile(r"(.+)#([0-9]{1,12})(?::([0-9a-f]{6}))?", re.DOTALL | re.IGNORECASE)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_WORD_BYTES = 32  # Up to it, whole columns are faster than a hash for each cell.
_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)


def record_keys(numbers: NDArray[Any]) -> Hashes:
    return (np.asarray(numbers).astype(np.uint64) + np.uint64(1)) << np.uint64(_CHECK_BITS)


def row_keys(lines: NDArray[Any], columns: Iterable[pa.Array]) -> Hashes:
    hashes = np.zeros(len(lines), np.uint64)
    for column in columns:
        _mix_in(hashes, column)
    checks: Hashes = np.maximum(reseed(hashes, b"row") & _CHECK, np.uint64(1))
    return record_keys(lines) | checks


def contents_of(arrays: Iterable[Any]) -> pa.Array:
    """A column for `row_keys`, from an array for each row."""
    contents = (b"" if array is None else np.asarray(array).tobytes() for array in arrays)
    return pa.array(hash_each(contents))


def names_and_keys(origin: pa.RecordBatch) -> tuple[pa.Array, Hashes]:
    """Of a Batch's records. The name is empty for one that has no id."""
    names = pc.coalesce(origin["name"], origin["source"], pa.scalar(b""))
    return names, origin["key"].fill_null(NO_KEY).to_numpy()


def as_ids(names: pa.Array, keys: Hashes) -> pa.Array:
    try:
        names = names.cast(pa.string())
    except pa.ArrowInvalid:
        names = pa.array(map(as_text, names.to_pylist()), pa.string())
    numbers = pa.array((keys >> np.uint64(_CHECK_BITS)) - np.uint64(1), mask=keys == NO_KEY)
    checks = (keys & _CHECK).astype(">u4")
    digits = np.frombuffer(checks.tobytes().hex().encode(), np.uint8).reshape(-1, 8)[:, 2:]
    texts = pc.if_else(pa.array(checks > 0), binary.from_rows(digits).cast(pa.string()), None)
    numbers = numbers.cast(pa.string())
    key = pc.coalesce(pc.binary_join_element_wise(numbers, texts, ":"), numbers)
    return pc.coalesce(pc.binary_join_element_wise(names, key, "#"), names)


def key_in(text: str) -> int | None:
    """The key that an id ends with, unless it is only a file's name that looks so."""
    found = _KEYED.fullmatch(text)
    return ((int(found[2]) + 1) << _CHECK_BITS) + int(found[3] or "0", 16) if found else None


def _mix_in(hashes: Hashes, column: pa.Array) -> None:
    kind = column.type
    if pa.types.is_null(kind) or not len(column):
        return
    if pa.types.is_dictionary(kind):
        _mix_in(hashes, column.dictionary_decode())
    elif pa.types.is_struct(kind):
        for child in column.flatten():
            _mix_in(hashes, child)
    elif pa.types.is_nested(kind):
        _mix(hashes, _of_lists(column))
    elif pa.types.is_primitive(kind) and kind.bit_width in (8, 16, 32, 64):
        bits = column.view(pa.type_for_alias(f"uint{kind.bit_width}")).cast(pa.uint64())
        _mix(hashes, bits.fill_null(_ODD).to_numpy())
    else:
        is_bytes = "binary" in str(kind) or "string" in str(kind)
        cells = (column if is_bytes else column.cast(pa.string())).cast(pa.large_binary())
        _mix(hashes, _of_bytes(cells))


def _mix(hashes: Hashes, words: Hashes) -> None:
    hashes ^= words
    hashes *= _ODD
    hashes ^= hashes >> np.uint64(32)


def _of_lists(column: pa.Array) -> Hashes:
    if pa.types.is_map(column.type):
        column = column.cast(pa.list_(column.type.field(0)))
    lengths = pc.list_value_length(column).fill_null(0).to_numpy().astype(np.int64)
    ends = np.cumsum(lengths)
    items = (np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)).astype(np.uint64)
    items = reseed(items, b"place")
    _mix_in(items, column.flatten())
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(items)])
    return np.asarray(sums[ends] - sums[ends - lengths])


def _of_bytes(cells: pa.Array) -> Hashes:
    offsets = binary.offsets_of(cells)
    sizes = np.diff(offsets)
    if cells.null_count:  # A null may still have bytes behind it.
        sizes *= cells.is_valid().to_numpy(zero_copy_only=False)
    longest = int(sizes.max())
    if sizes.min() > _WORD_BYTES:
        return hash_each(cells.to_pylist())
    data = b"".join([binary.contents(cells), bytes(_WORD_BYTES + 8)])
    starts, hashes = offsets[:-1] - offsets[0], np.zeros(len(cells), np.uint64)
    for at in reversed(range(0, min(longest, _WORD_BYTES), 8)):
        words = np.ndarray((len(data) - at - 7,), "<u8", data, at, (1,))  # One at every byte.
        word = words[starts] & _MASKS.take(sizes - at, mode="clip")
        if at:
            _mix(hashes, word)
        else:
            hashes ^= word
    if longest > _WORD_BYTES:
        rows = np.flatnonzero(sizes > _WORD_BYTES)
        hashes[rows] = hash_each(cells.take(rows).to_pylist())
    return hashes
