"""Serialized Examples as columns.

Nearly every writer uses one plain form, which NumPy reads for all the records at once. Any other
record goes through protobuf's own parser, which rewrites it in the plain form or refuses it.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.records import binary
from shardmill.records.schema import WireType
from shardmill.shards import wire
from shardmill.shards.list_names import list_name
from shardmill.shards.model import Parsed
from shardmill.shards.wire import FIELD_1, FIELD_2, Bytes, Mask, Places

_KINDS: dict[int, WireType] = {0x0A: "bytes", 0x12: "float", 0x1A: "int64"}  # By their tags.
_SHORT_HEAD = 6

Columns = dict[str, dict[WireType, pa.Array]]


@dataclass(frozen=True)
class _Entries:
    """Every feature of every record."""

    rows: Places
    keys: list[bytes]  # Each only once.
    ids: NDArray[np.int32]  # Into `keys`.
    kinds: Bytes  # A tag, or 0 for a feature with no kind.
    is_single: Mask  # Its list is one string, or one packed run of numbers.
    starts: Places  # That string or run, or else the whole list.
    stops: Places


def parse_examples(records: pa.Array, list_mark: str = "") -> Parsed:
    """`list_mark` goes before the name of every feature list."""
    records = records.cast(pa.large_binary())
    columns, unusual = _read_plain(records, may_repeat=np.zeros(len(records), bool))
    if not unusual.any():
        return Parsed(len(records), columns)

    payloads = records.to_pylist()
    by_row: dict[str, dict[int, list[int]]] = {}
    not_examples = []
    for row in np.flatnonzero(unusual).tolist():
        rewritten = _rewrite(payloads[row], list_mark)
        if rewritten is None:
            not_examples.append(row)
        payloads[row], lengths = rewritten or (b"", {})
        for name, each in lengths.items():
            by_row.setdefault(name, {})[row] = each
    step_lengths = {
        name: pa.array(map(found.get, range(len(records))), pa.large_list(pa.int64()))
        for name, found in by_row.items()
    }
    steps = {n: found.value_lengths().fill_null(-1).to_numpy() for n, found in step_lengths.items()}
    columns, _ = _read_plain(pa.array(payloads, pa.large_binary()), may_repeat=unusual)
    return Parsed(len(records), columns, steps, np.array(not_examples, np.intp), step_lengths)


def _read_plain(records: pa.Array, may_repeat: Mask) -> tuple[Columns, Mask]:
    """The columns, which hold only if no record is unusual, and the records that are."""
    unusual = np.zeros(len(records), bool)
    if not len(records) or not len(binary.contents(records)):
        return {}, unusual
    data = np.frombuffer(binary.contents(records), np.uint8)
    bounds = binary.offsets_of(records)
    entries = _find_entries(data, bounds - bounds[0], unusual)
    keys, ids = entries.keys, entries.ids
    # NumPy sorts 16-bit numbers by radix, which is several times faster.
    order = np.argsort(ids.astype(np.uint16) if len(keys) < 2**16 else ids, stable=True)
    groups = np.split(order, np.cumsum(np.bincount(ids)))
    columns: Columns = {}
    for key, group in zip(keys, groups, strict=False):
        rows, kinds = entries.rows.take(group), entries.kinds.take(group)
        repeats = rows[1:][rows[1:] == rows[:-1]]
        unusual[repeats] |= ~may_repeat[repeats]
        try:
            name = key.decode()
        except UnicodeDecodeError:
            unusual[rows] = True
            continue
        for tag, kind in _KINDS.items():
            if (has := kinds == tag).any():
                chosen = slice(None) if has.all() else has
                column = _column(data, entries, group[chosen], rows[chosen], kind, unusual)
                columns.setdefault(name, {})[kind] = column
    return dict(sorted(columns.items())), unusual


def _find_entries(data: Bytes, bounds: Places, unusual: Mask) -> _Entries:
    tags, starts, stops = wire.delimited(data, bounds[:-1])
    is_plain = (tags == FIELD_1) & (stops == bounds[1:])
    items = wire.repeated(data, starts, np.where(is_plain, stops, starts))
    unusual |= items.malformed | (~is_plain & (np.diff(bounds) > 0))
    rows = np.repeat(np.arange(len(unusual)), items.counts)

    key_tags, key_starts, key_stops = wire.delimited(data, items.starts)
    stops = items.stops
    kinds, is_single = _short_values(data, key_stops, stops)
    starts, sound = key_stops + _SHORT_HEAD, key_tags == FIELD_1
    if len(rest := np.flatnonzero(~is_single)):
        found = _any_values(data, key_stops[rest], stops[rest])
        kinds[rest], is_single[rest], starts[rest] = found[:3]
        sound[rest] &= found[3]

    unusual[rows[~sound]] = True
    kept = slice(None) if sound.all() else sound
    keys, ids = wire.distinct(data, key_starts[kept], key_stops[kept])
    return _Entries(rows[kept], keys, ids, kinds[kept], is_single[kept], starts[kept], stops[kept])


def _short_values(data: Bytes, at: Places, stops: Places) -> tuple[Bytes, Mask]:
    """Each value's kind, and whether it has the commonest form, which one read can check.

    That is six bytes, `12 n-2 kind n-4 0A n-6`, before a short string or run of numbers.
    """
    if len(data) < 8:
        return np.zeros(len(at), np.uint8), np.zeros(len(at), bool)
    words: Places = np.ndarray(len(data) - 7, "<i8", data, strides=(1,))
    heads, sizes = words[np.minimum(at, len(words) - 1)], stops - at - _SHORT_HEAD
    kinds = heads.view(np.uint8)[2::8].copy()
    fits = (heads & 0xFF_FF_FF_00_FF_FF) == sizes * 0x01_00_01_00_01_00 + 0x00_0A_02_00_04_12
    return kinds, fits & (sizes >= 0) & (sizes < 124) & (at < len(words)) & _is_kind(kinds)


def _any_values(data: Bytes, at: Places, ends: Places) -> tuple[Bytes, Mask, Places, Mask]:
    """The kinds, is_single and starts of `_Entries`, and which values are in the plain form."""
    tags, value_starts, value_stops = wire.delimited(data, at)
    kinds, starts, stops = wire.delimited(data, value_starts)
    item_tags, item_starts, item_stops = wire.delimited(data, starts)
    has_kind = value_starts < value_stops
    is_single = (item_tags == FIELD_1) & (item_stops == ends)
    sound = (tags == FIELD_2) & (value_stops == ends)
    sound &= ~has_kind | (_is_kind(kinds) & (stops == ends))
    return kinds * has_kind, is_single, np.where(is_single, item_starts, starts), sound


def _is_kind(tags: Bytes) -> Mask:
    found: Mask = (tags == 0x0A) | (tags == 0x12) | (tags == 0x1A)
    return found


def _column(
    data: Bytes, entries: _Entries, chosen: Places, rows: Places, kind: WireType, unusual: Mask
) -> pa.Array:
    starts, stops = entries.starts.take(chosen), entries.stops.take(chosen)
    is_single = entries.is_single.take(chosen)
    if kind == "bytes":
        values, counts, malformed = _strings(data, starts, stops, is_single)
    else:
        malformed = ~is_single & (starts < stops)  # Not packed, or in several runs.
        if kind == "float":
            malformed |= (stops - starts) & 3 != 0
        starts[malformed] = stops[malformed]
        packed = wire.gather(data, starts, stops)
        if kind == "float":
            values, counts = np.frombuffer(binary.contents(packed), "<f4"), (stops - starts) >> 2
        else:
            values, counts, unreadable = wire.packed_integers(packed)
            malformed |= unreadable
    unusual[rows[malformed]] = True
    lengths, absent = np.zeros(len(unusual), np.int64), np.ones(len(unusual), bool)
    lengths[rows], absent[rows] = counts, False
    return wire.as_lists(values, lengths, absent)


def _strings(
    data: Bytes, starts: Places, stops: Places, is_single: Mask
) -> tuple[pa.Array, Places, Mask]:
    if is_single.all():
        return wire.gather(data, starts, stops), is_single.astype(np.int64), ~is_single
    items = wire.repeated(data, starts, stops, is_single)
    return wire.gather(data, items.starts, items.stops), items.counts, items.malformed


def _rewrite(payload: bytes, mark: str) -> tuple[bytes, dict[str, list[int]]] | None:
    """The record in the plain form, and its feature lists' steps. None if it is no Example."""
    from google.protobuf.message import DecodeError

    from shardmill.shards import messages

    try:
        record = messages.Sequence.FromString(payload)
    except DecodeError:
        return None
    context, lists = record.context.feature, record.feature_lists.feature_list
    size = record.ByteSize()
    record.DiscardUnknownFields()
    # Protobuf accepts nearly any other message, as fields that it doesn't know.
    if record.ByteSize() < size and not context and not lists:
        return None
    pieces, lengths = [record.context.SerializeToString()], dict[str, list[int]]()
    joined = {f"{kind}_list": messages.Features() for kind in _KINDS.values()} if lists else {}
    for key in lists:
        name = mark + key if mark else list_name(key, context, lists)
        steps = lists[key].feature
        lengths[name] = [0] * len(steps)
        for number, step in enumerate(steps):
            if kind := step.WhichOneof("kind"):
                joined[kind].feature[name].MergeFrom(step)
                lengths[name][number] = len(getattr(step, kind).value)
    body = b"".join(pieces + [features.SerializeToString() for features in joined.values()])
    return binary.delimiter(1, len(body)) + body, lengths
