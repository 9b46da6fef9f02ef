"""Columns of byte strings, built and taken apart without a loop over their rows."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_COPIED_AT_ONCE = 512


def from_offsets(data: Any, offsets: NDArray[np.int64]) -> pa.Array:
    """Row i is data[offsets[i]:offsets[i + 1]]. Nothing is copied."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def from_sizes(data: Any, sizes: NDArray[Any]) -> pa.Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return from_offsets(data, offsets)


def from_values(values: Sequence[bytes]) -> pa.Array:
    """With one copy. `pa.array` copies large values again each time that its buffer grows."""
    return from_sizes(b"".join(values), np.fromiter(map(len, values), np.int64, len(values)))


def from_rows(array: NDArray[Any]) -> pa.Array:
    """Each row's bytes, little-endian and in C order."""
    plain = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    width = plain.nbytes // max(len(plain), 1)
    return from_offsets(plain.reshape(-1).view(np.uint8), np.arange(len(plain) + 1) * width)


def offsets_of(column: pa.Array) -> NDArray[np.int64]:
    return np.frombuffer(column.buffers()[1], np.int64, len(column) + 1, column.offset * 8)


def sizes_of(column: pa.Array) -> NDArray[np.int64]:
    if _is_repeating(column):
        return np.asarray(sizes_of(column.dictionary).take(column.indices.to_numpy()))
    return np.diff(offsets_of(column))


def contents(column: pa.Array) -> memoryview:
    """All the rows' bytes, end to end."""
    offsets = offsets_of(column)
    return memoryview(column.buffers()[2] or b"")[offsets[0] : offsets[-1]]


def each(column: pa.Array) -> Iterator[bytes]:
    """For functions that take only `bytes`. A few rows' copies stay in the processor's cache."""
    return itertools.chain.from_iterable(
        column.slice(start, _COPIED_AT_ONCE).to_numpy(zero_copy_only=False).tolist()
        for start in range(0, len(column), _COPIED_AT_ONCE)
    )


def take(columns: Sequence[pa.Array], rows: NDArray[np.intp]) -> pa.Array:
    """Some rows of the columns end to end. Arrow's own `take` would first copy them all."""
    as_stored = np.argsort(rows)
    firsts = np.cumsum([0, *map(len, columns)])
    groups = np.split(rows[as_stored], np.searchsorted(rows[as_stored], firsts[1:-1]))
    taken = [c.take(g - first) for c, g, first in zip(columns, groups, firsts, strict=False)]
    return pa.concat_arrays(taken).take(np.argsort(as_stored))


def regroup(column: pa.Array, starts: NDArray[Any]) -> pa.Array:
    """Join runs of neighbouring rows: the new row i is rows starts[i] to starts[i + 1]."""
    return from_offsets(column.buffers()[2] or b"", offsets_of(column)[starts])


def join(pieces: Sequence[pa.Array]) -> pa.Array:
    """Each row's pieces, end to end. A null adds nothing. A piece may be `repeating`."""
    if all(map(_is_repeating, pieces)):
        return _gathered(pieces)
    nothing = pa.scalar(b"", pa.large_binary())  # Not made on import, which would load pandas.
    return pc.binary_join_element_wise(*map(spelled_out, pieces), nothing, null_handling="replace")


def repeating(distinct: pa.Array, indices: pa.Array) -> pa.Array:
    """Row i is distinct[indices[i]], which isn't copied until it is joined. Neither has nulls."""
    return pa.DictionaryArray.from_arrays(indices, distinct, safe=False)


def spelled_out(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if _is_repeating(column) else column


def _is_repeating(column: pa.Array) -> bool:
    return bool(pa.types.is_dictionary(column.type))


def _gathered(pieces: Sequence[pa.Array]) -> pa.Array:
    """One `take` puts every piece in its place, in half the time of Arrow's join."""
    distinct = [piece.dictionary for piece in pieces]
    indices = np.column_stack([piece.indices.to_numpy() for piece in pieces])
    indices += np.cumsum([0, *map(len, distinct[:-1])], dtype=indices.dtype)
    taken = pa.concat_arrays(distinct).take(indices.reshape(-1))
    return regroup(taken, np.arange(0, indices.size + 1, len(pieces)))


def by_size(sizes: NDArray[Any], header: Callable[[int], bytes]) -> pa.Array:
    """A `repeating` header for each row, made once for each distinct size."""
    distinct = pa.array(sizes).dictionary_encode()
    headers = pa.array(map(header, distinct.dictionary.to_pylist()), pa.large_binary())
    return repeating(headers, distinct.indices)


def varint(number: int) -> bytes:
    """Protobuf's encoding of an unsigned number."""
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes(encoded) + bytes([number])


def varints(numbers: NDArray[np.int64]) -> pa.Array:
    """`varint` for a whole column. Negative numbers take ten bytes, as in protobuf."""
    unsigned = numbers.view(np.uint64)
    width = max(1, -(-int(unsigned.max(initial=0)).bit_length() // 7))
    groups = unsigned[:, None] >> np.arange(0, 7 * width, 7, dtype=np.uint64)
    used = groups > 0
    used[:, 0] = True
    encoded = (groups.astype(np.uint8) & 0x7F) | ((groups > 0x7F).view(np.uint8) << 7)
    return from_sizes(encoded[used], used.sum(axis=1))


def delimiter(tag: int, size: int) -> bytes:
    """What comes before the `size` bytes of a protobuf's length-delimited field."""
    return bytes([tag << 3 | 2]) + varint(size)
