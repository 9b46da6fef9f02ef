"""64-bit hashes of what a record holds, a column at a time."""

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from shardmill.records.binary import contents, offsets_of
from shardmill.records.hashing import Hashes, reseed
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk

NO_LABEL = -1  # Which is also what TensorFlow Datasets gives an unlabelled record.
_SHORT_VALUE = 64  # Bytes. Such values tend to repeat, and are then hashed only once.
_ODD = np.uint64(0x9E3779B97F4A7C15)


def placing_features(criteria: Criteria) -> list[str]:
    """Those that say where a row was filed, which is just what its copy elsewhere differs in."""
    if not (manifest := criteria.manifest):
        return []
    return [
        name
        for name, feature in manifest.schema.features.items()
        if feature.is_partition or (feature.field or name) == manifest.options.get("split_column")
        if name not in (criteria.roles.label, criteria.roles.class_name)
    ]


def record_digests(
    chunk: DecodedChunk, without: Collection[str]
) -> tuple[Hashes, NDArray[np.bool_]]:
    """The hash of the image, frames or sound, or else of the whole record; and which have one."""
    has_image = np.zeros(chunk.parsed.count, bool)
    if chunk.sounds and not chunk.roles.image:
        return _sound_digests(chunk, without)
    images = chunk.column(chunk.roles.image, "bytes")
    if images is None:
        return _whole_records(chunk, without), has_image
    has_image = np.diff(offsets_of(images.flatten())[_starts(images)]) > 0
    digests = _lists(images, b"image")
    if not has_image.all():
        digests = np.where(has_image, digests, _whole_records(chunk, without))
    return digests, has_image


def _sound_digests(
    chunk: DecodedChunk, without: Collection[str]
) -> tuple[Hashes, NDArray[np.bool_]]:
    """Of all a record's sounds together, since one clean clip may go with many noisy ones."""
    by_row: dict[int, list[tuple[str, int]]] = {}
    for name, sounds in chunk.sounds.items():
        for sound in sounds:
            by_row.setdefault(sound.row, []).append((name, sound.digest))
    has_sound = np.isin(np.arange(len(chunk)), list(by_row))
    digests = np.zeros(len(chunk), np.uint64) if has_sound.all() else _whole_records(chunk, without)
    for row, each in by_row.items():
        digests[row] = xxhash.xxh3_64_intdigest(ascii(each).encode())
    return digests, has_sound


def origin_digests(chunk: DecodedChunk) -> tuple[Hashes, Hashes]:
    """Of the file that each record names, or 0; and of all that it holds beside its image."""
    paths = chunk.column(chunk.roles.path, "bytes")
    if paths is None or not chunk.roles.main:
        return (np.zeros(chunk.parsed.count, np.uint64),) * 2
    return _lists(paths, b"path"), _whole_records(chunk, without=[chunk.roles.main])


def label_digests(chunk: DecodedChunk) -> NDArray[np.int64]:
    """A lone class id as itself; several, in any order, or a name as a hash."""
    ids = chunk.column(chunk.roles.label, "int64")
    column = chunk.column(chunk.roles.class_name, "bytes") if ids is None else ids
    if column is None:
        return np.full(chunk.parsed.count, NO_LABEL)
    starts, values = _starts(column), _values(column.flatten())
    labels = _sum_by_row(reseed(values, b"label"), starts)
    lengths = np.diff(starts)
    labels[lengths == 1] = values[starts[:-1][lengths == 1]]
    return np.where(lengths > 0, labels.view(np.int64), NO_LABEL)


def _whole_records(chunk: DecodedChunk, without: Collection[str]) -> Hashes:
    """A sum over the features, since protobuf writes them in no fixed order."""
    parsed = chunk.parsed
    digests = np.zeros(parsed.count, np.uint64)
    for name, kinds in parsed.features.items():
        for kind, column in kinds.items() if name not in without else ():
            digests += _lists(column, f"{kind} {name}".encode("utf-8", "backslashreplace"))
    # The columns don't hold all of these: a feature list's steps are joined there.
    by_bytes = np.zeros(parsed.count, bool)
    by_bytes[parsed.not_examples] = True
    for steps in parsed.steps.values():
        by_bytes |= steps >= 0
    if by_bytes.any():
        digests[by_bytes] = _bytes(chunk.records, np.flatnonzero(by_bytes).tolist())
    return digests


def _lists(column: pa.Array, purpose: bytes) -> Hashes:
    """0 for a list that is empty or absent."""
    starts, values = _starts(column), _values(column.flatten())
    lengths = np.diff(starts)
    hashes = reseed(values, purpose)
    if lengths.max(initial=0) > 1:
        positions = np.arange(len(values)) - np.repeat(starts[:-1], lengths)
        moved = reseed(hashes + positions.view(np.uint64) * _ODD, purpose)
        hashes = np.where(positions == 0, hashes, moved)
    elif len(values) == len(column):
        return hashes
    return _sum_by_row(hashes, starts)


def _starts(column: pa.Array) -> NDArray[np.int64]:
    """Where each list starts among the flattened values, and where the last one ends."""
    offsets = offsets_of(column)
    starts: NDArray[np.int64] = offsets - offsets[0]
    return starts


def _sum_by_row(hashes: Hashes, starts: NDArray[np.int64]) -> Hashes:
    totals = np.zeros(len(hashes) + 1, np.uint64)
    np.cumsum(hashes, out=totals[1:])
    return np.diff(totals[starts])


def _values(values: pa.Array) -> Hashes:
    if not len(values):
        return np.zeros(0, np.uint64)
    if not pa.types.is_large_binary(values.type):
        numbers: Hashes = values.to_numpy().view(f"u{values.type.byte_width}").astype(np.uint64)
        return numbers
    if len(contents(values)) > _SHORT_VALUE * len(values):
        return _bytes(values, range(len(values)))
    encoded = values.dictionary_encode()
    distinct = _bytes(encoded.dictionary, range(len(encoded.dictionary)))
    hashes: Hashes = distinct[encoded.indices.to_numpy()]
    return hashes


def _bytes(values: pa.Array, rows: Iterable[int]) -> Hashes:
    data, starts = contents(values), _starts(values).tolist()
    digest = xxhash.xxh3_64_intdigest
    return np.array([digest(data[starts[row] : starts[row + 1]]) for row in rows], np.uint64)
