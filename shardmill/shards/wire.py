"""Protobuf's wire format, read at many places of one buffer at once.

Nothing here trusts the bytes: a read past the buffer is clipped, and callers compare the ends.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.records import binary

Bytes = NDArray[np.uint8]
Places = NDArray[np.int64]
Mask = NDArray[np.bool_]

FIELD_1, FIELD_2 = 0x0A, 0x12  # The tags of length-delimited fields.
_TOO_LONG = 2**40
_WORTH_A_STEP = 24  # With fewer lists left than this, a Python loop beats NumPy's overhead.


@dataclass(frozen=True)
class WireItems:
    """The items of many lists, list after list."""

    starts: Places
    stops: Places
    counts: Places  # For each list.
    malformed: Mask  # For each list.


def delimited(data: Bytes, at: Places) -> tuple[Bytes, Places, Places]:
    """The tag of the length-delimited field at each place, and where its content lies."""
    tags, starts = data.take(at, mode="clip"), at + 1
    first = data.take(starts, mode="clip")
    starts += 1
    if first.max(initial=0) <= 0x7F:
        return tags, starts, starts + first
    sizes, longer = first.astype(np.int64), np.flatnonzero(first > 0x7F)
    sizes[longer] &= 0x7F
    for shift in (7, 14, 21, 28):
        if not len(longer):
            break
        byte = data.take(starts[longer], mode="clip").astype(np.int64)
        sizes[longer] |= (byte & 0x7F) << shift
        starts[longer] += 1
        longer = longer[byte > 0x7F]
    sizes[longer] = _TOO_LONG
    return tags, starts, starts + sizes


def repeated(data: Bytes, starts: Places, stops: Places, is_item: Mask | None = None) -> WireItems:
    """Split spans that should hold nothing but field 1, taking an item from each at every step.

    `is_item` marks the spans that are already a list's only item.
    """
    counts = np.zeros(len(starts), np.int64)
    malformed = np.zeros(len(starts), bool)
    found: list[tuple[Any, Any, Any, Any]] = []  # Which lists, which item, starts and stops.
    if is_item is not None:
        found.append((is_item, 0, starts[is_item], stops[is_item]))
        counts[is_item] = 1
    lists = np.flatnonzero((starts < stops) & (counts == 0))
    at, ends = starts[lists], stops[lists]
    step = 0
    while len(lists) >= _WORTH_A_STEP:
        tags, first, at = delimited(data, at)
        sound = (tags == FIELD_1) & (at <= ends)
        if not sound.all():
            malformed[lists[~sound]] = True
            lists, first, at, ends = lists[sound], first[sound], at[sound], ends[sound]
        found.append((lists, step, first, at))
        step += 1
        counts[lists] = step
        if not (more := at < ends).all():
            lists, at, ends = lists[more], at[more], ends[more]
    for index, start, stop in zip(lists.tolist(), at.tolist(), ends.tolist(), strict=True):
        spans = _rest_of_list(data.data, start, stop)
        malformed[index] = spans is None
        if spans:
            found.append((index, step + np.arange(len(spans) // 2), spans[::2], spans[1::2]))
            counts[index] += len(spans) // 2
    firsts = np.cumsum(counts) - counts
    item_starts, item_stops = np.empty((2, counts.sum()), np.int64)
    for which, item, first, last in found:
        places = firsts[which] + item
        item_starts[places], item_stops[places] = first, last
    return WireItems(item_starts, item_stops, counts, malformed)


def _rest_of_list(data: memoryview, at: int, stop: int) -> list[int] | None:
    spans: list[int] = []
    while at < stop:
        if data[at] != FIELD_1:
            return None
        size, shift, byte = 0, 0, 0x80
        while byte > 0x7F:
            at += 1
            if at >= stop or shift > 28:
                return None
            byte = data[at]
            size |= (byte & 0x7F) << shift
            shift += 7
        spans += at + 1, at + 1 + size
        at += 1 + size
    return spans if at == stop else None


def gather(data: Bytes, starts: Places, stops: Places) -> pa.Array:
    """A copy of each span. They must be within `data`, and in rising order."""
    if not len(starts):
        return pa.array([], pa.large_binary())
    sizes = stops - starts
    if 0 < (size := int(sizes[0])) <= 8 and (sizes == size).all():  # Such as one float each.
        windows = np.ndarray(len(data) - size + 1, f"V{size}", data, strides=(1,))
        return binary.from_offsets(
            windows[starts].view(np.uint8), np.arange(len(starts) + 1) * size
        )
    return _with_gaps(data, starts, stops).take(np.arange(0, 2 * len(starts), 2))


def distinct(data: Bytes, starts: Places, stops: Places) -> tuple[list[bytes], NDArray[np.int32]]:
    """The different contents of some spans, and which of them each span has. Nothing is copied."""
    if not len(starts):
        return [], np.zeros(0, np.int32)
    encoded = _with_gaps(data, starts, stops).dictionary_encode()
    ids = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(encoded))
    return encoded.dictionary.to_pylist(), ids[::2]


def _with_gaps(data: Bytes, starts: Places, stops: Places) -> pa.Array:
    """The spans as the even rows, and what lies between them as nulls."""
    bounds = np.empty(2 * len(starts), np.int64)
    bounds[::2], bounds[1::2] = starts, stops
    buffers = [b"\x55" * (len(bounds) // 8 + 1), bounds, data]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, [*map(pa.py_buffer, buffers)])


def packed_integers(packed: pa.Array) -> tuple[Places, Places, Mask]:
    """All the rows' varints, how many each row has, and the rows that are malformed."""
    data = np.frombuffer(binary.contents(packed), np.uint8)
    bounds = binary.offsets_of(packed)
    sizes = np.diff(bounds)
    is_last = data < 0x80
    if is_last.all():
        return data.astype(np.int64), sizes, np.zeros(len(packed), bool)
    malformed = (sizes > 0) & ~is_last[bounds[1:] - 1]
    is_last[bounds[1:][malformed] - 1] = True  # So that the next row isn't misread too.
    lasts = np.flatnonzero(is_last)
    widths = np.diff(lasts, prepend=-1)
    malformed[np.searchsorted(bounds, lasts[widths > 10], "right") - 1] = True
    numbers = data[lasts].astype(np.int64)
    wider = np.flatnonzero(widths > 1)
    for back in range(1, 10):
        numbers[wider] = numbers[wider] << 7 | data[lasts[wider] - back] & 0x7F
        wider = wider[widths[wider] > back + 1]
        if not len(wider):
            break
    return numbers, np.diff(np.searchsorted(lasts, bounds)), malformed


def as_lists(values: Any, counts: Places, absent: Mask | None = None) -> pa.Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    mask = pa.array(absent) if absent is not None and absent.any() else None
    return pa.LargeListArray.from_arrays(offsets, values, mask=mask)
