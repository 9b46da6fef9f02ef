"""What a reviewer sees of a record: its class, and its picture or else its values."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import pyarrow as pa

from shardmill import storage
from shardmill.messages import as_text, byte_size, printable
from shardmill.shards.containers.base import joined
from shardmill.shards.model import Chunk, Dataset, ShardFile
from shardmill.shards.read import CHUNK_BYTES, compression_of, fetch_records
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.findings import Example
from shardmill.validation.report.photos import photo_of
from shardmill.validation.report.wording import shortened

MOST_RECORDS = 500
MOST_BYTES = 16_000_000
# A compressed shard is read from its start, so a late record costs all that comes before it.
MOST_INFLATED = 1_000_000_000
_SIDE = 320
_RECORDS_PER_READER = 8  # On a store, readers wait side by side.
_MOST_FEATURES, _MOST_VALUES, _LONGEST_TEXT = 40, 8, 300

_Place = tuple[str, int | None]  # A shard, and a record's number.
_Share = tuple[ShardFile, list[Example]]


def previews(
    dataset: Dataset, criteria: Criteria, wanted: Iterable[Example]
) -> dict[_Place, dict[str, Any]]:
    """Of as many as there is room for, from the first."""
    first: dict[_Place, Example] = {}
    for example in () if criteria.quick else wanted:
        if len(first) == MOST_RECORDS:
            break
        first.setdefault((example.shard, example.record), example)
    decoding = threading.Lock()  # Or each reader would start a helper process.

    def read(share: _Share) -> dict[_Place, dict[str, Any]]:
        shard, examples = share
        found: dict[_Place, dict[str, Any]] = {}
        offsets = {example.record or 0: example.offset or 0 for example in examples}
        for records in _in_groups(fetch_records(shard, offsets)):
            # Several records cost no more to parse and look up than one.
            chunk = DecodedChunk.of(joined(shard, records), criteria.roles)
            numbers = cache(partial(chunk.number_lists, features=criteria.features))
            for row, record in enumerate(records):
                place = shard.name, int(record.numbers[0])
                with decoding:
                    picture = _picture(record, first[place], criteria)
                shown = picture or {"values": _cells(chunk, row, first[place], numbers)}
                found[place] = _label(chunk, row, criteria.labels) | shown | _source(chunk, row)
        return found

    shares = list(_shares(dataset, list(first.values())))
    parts = storage.overlapped(shares[0][0].path, read, shares) if shares else ()
    made = {place: preview for part in parts for place, preview in part.items()}
    kept, room = {}, MOST_BYTES
    for place in filter(made.__contains__, first):
        if (room := room - len(json.dumps(made[place]))) >= 0:
            kept[place] = made[place]
    return kept


def _shares(dataset: Dataset, examples: list[Example]) -> Iterator[_Share]:
    """What each reader fetches."""
    named = {example.shard for example in examples}
    shards = [shard for shard in dataset.shards if shard.name in named]
    kinds = storage.overlapped(shards[0].path, compression_of, shards) if shards else ()
    reach = {shard.name: 0 for shard, kind in zip(shards, kinds, strict=True) if kind != "none"}
    chosen: dict[str, list[Example]] = {name: [] for name in named}
    room = MOST_INFLATED
    for example in examples:
        if example.shard in reach:
            further = max((example.offset or 0) - reach[example.shard], 0)
            if further > room:
                continue
            room -= further
            reach[example.shard] += further
        chosen[example.shard].append(example)
    for shard in shards:
        its = chosen[shard.name]
        step = MOST_RECORDS if shard.name in reach else _RECORDS_PER_READER
        yield from ((shard, its[start : start + step]) for start in range(0, len(its), step))


def _in_groups(records: Iterable[Chunk]) -> Iterator[list[Chunk]]:
    group, size = [], 0
    for record in records:
        group.append(record)
        if (size := size + record.records.nbytes) >= CHUNK_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _source(chunk: DecodedChunk, row: int) -> dict[str, Any]:
    """Its size before `convert`, which tells copies apart."""
    origin = chunk.origins_of([row]).to_pylist()[0] if chunk.roles.image else {}
    return {"source": f"{origin['width']}×{origin['height']}"} if origin.get("width") else {}


def _picture(record: Chunk, example: Example, criteria: Criteria) -> dict[str, Any]:
    if not example.feature:
        return {}
    alone = DecodedChunk.of(record, criteria.roles)  # It is sent to a helper.
    photo = photo_of(alone, 0, example.feature, criteria.manifest, _SIDE)
    return {"picture": photo.url, "tiny": photo.is_tiny} if photo else {}


def _label(chunk: DecodedChunk, row: int, labels: tuple[str | None, ...]) -> dict[str, Any]:
    label = chunk.first_value(chunk.roles.label, "int64", row)
    listed = labels[label] if label is not None and 0 <= label < len(labels) else None
    stored = chunk.first_value(chunk.roles.class_name, "bytes", row)
    name = listed or (as_text(stored) if stored else label)
    return {} if name is None else {"label": shortened(printable(str(name)), 200)}


def _cells(
    chunk: DecodedChunk, row: int, example: Example, numbers: Callable[[str], pa.Array | None]
) -> list[tuple[str, str]]:
    names = [
        name
        for name, kinds in chunk.parsed.features.items()
        if any(column[row].is_valid for column in kinds.values())
    ]
    # In a wide table, the feature at fault must be among those shown.
    names.sort(key=lambda name: (name not in (example.detail or ""), name))
    cells = [
        (shortened(printable(name), 60), _values(chunk, row, name, numbers(name)))
        for name in names[:_MOST_FEATURES]
    ]
    more = [("…", f"{len(names) - _MOST_FEATURES:,} more")] if names[_MOST_FEATURES:] else []
    return cells + more


def _values(chunk: DecodedChunk, row: int, name: str, numbers: pa.Array | None) -> str:
    # Its neighbours may hold the feature as another kind.
    columns = numbers, *chunk.parsed.features[name].values()
    values = next(lists[row].values for lists in columns if lists and lists[row].is_valid)
    if pa.types.is_floating(values.type):  # NumPy gives the fewest digits that tell it apart.
        texts = list(map(str, values[:_MOST_VALUES].to_numpy(zero_copy_only=False)))
    else:
        texts = list(map(_text, values[:_MOST_VALUES].to_pylist()))
    more = f", … ({len(values):,} values)" if len(values) > _MOST_VALUES else ""
    return shortened(", ".join(texts), _LONGEST_TEXT) + more


def _text(value: bytes | int) -> str:
    try:
        text = value.decode() if isinstance(value, bytes) else str(value)
    except UnicodeDecodeError as error:
        return byte_size(len(error.object))
    return printable(shortened(text, _LONGEST_TEXT))
