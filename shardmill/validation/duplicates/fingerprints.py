"""A small row for each record, and one for each key of its image's look, written by partition."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardmill.records.binary import offsets_of
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.duplicates import spill
from shardmill.validation.duplicates.digests import (
    NO_LABEL,
    label_digests,
    origin_digests,
    placing_features,
    record_digests,
)
from shardmill.validation.duplicates.near import MOST_ROWS, NEAR_FIELDS, look_rows
from shardmill.validation.duplicates.spill import Rows, SpilledRange, run_starts, write_spans
from shardmill.validation.findings import MOST_EXAMPLES

# `copies` is how many records the row stands for: itself, and later ones just like it.
_RECORD = [("number", "i8"), ("offset", "i8"), ("label", "i8"), ("copies", "u4"), ("image", "?")]
# `file` and `rest` are compared only among the records of one image, so few bits will do.
# `shard` is filled in when the rows are read.
EXACT = np.dtype([("key", "u8"), *_RECORD, ("file", "u4"), ("rest", "u4"), ("shard", "u4")])
# With the size of the source, and then an id, to choose among copies and to list them.
NAMED = np.dtype([*EXACT.descr, ("pixels", "i8"), ("bytes", "i8")])
NEAR = np.dtype([("key", "u8"), ("digest", "u8"), *NEAR_FIELDS])

# Of each kind; those of NEAR rows are numbered from here. Every chunk reports a place in every
# partition, so beyond this it is cheaper to read a partition in several passes.
MOST_PARTITIONS = 64
# Guesses, for shards without a manifest. A wrong one costs passes, and no memory.
_USUAL_ROW_BYTES, _USUAL_IMAGE_BYTES, _USUAL_ID_BYTES = 200, 20_000, 40


class Place(NamedTuple):
    """Where one chunk's rows of one partition are."""

    split: str
    shard: str
    first_record: int
    span: SpilledRange


def write_fingerprints(
    chunk: DecodedChunk, criteria: Criteria, named: bool = False
) -> list[tuple[int, Place]]:
    """`named` gives every record a row of its own, as `find_drops` and a report need."""
    if not len(chunk):
        return []
    named = named or bool(criteria.report)
    exact, chunk_rows = _exact_rows(chunk, criteria, named)
    size = NAMED.itemsize + _USUAL_ID_BYTES if named else EXACT.itemsize
    # Images are divided only once their sets are known.
    count = 1 if criteria.roles.image else _partition_count(criteria, size)
    parts = _by_partition(_with_names(exact, chunk) if named else exact, count, 0)
    if chunk.pictures and not criteria.roles.is_video:
        digests, distinct = np.unique(exact["key"], return_index=True)
        near = _near_rows(chunk, digests, chunk_rows[distinct].tolist())
        parts |= _by_partition(
            near, _partition_count(criteria, MOST_ROWS * NEAR.itemsize), MOST_PARTITIONS
        )
    spans = write_spans(criteria.scratch, list(parts.values()))
    origin = chunk.split, chunk.shard.name, int(chunk.numbers[0])
    return [(number, Place(*origin, span)) for number, span in zip(parts, spans, strict=True)]


def _partition_count(criteria: Criteria, bytes_per_record: int) -> int:
    usual = _USUAL_IMAGE_BYTES if criteria.roles.main else _USUAL_ROW_BYTES
    records = criteria.manifest.records if criteria.manifest else criteria.stored_bytes // usual
    # With room to spare, as a partition that is just over a piece is read twice.
    return min(MOST_PARTITIONS, 1 + int(1.2 * records * bytes_per_record / spill.PIECE_BYTES))


def _exact_rows(chunk: DecodedChunk, criteria: Criteria, named: bool) -> tuple[Rows, Rows]:
    """In record order, and with each one's row in the chunk."""
    rows = np.zeros(len(chunk), EXACT)
    keys, has_image = record_digests(chunk, placing_features(criteria))
    rows["key"], rows["image"] = keys, has_image
    rows["number"], rows["offset"] = chunk.numbers, chunk.offsets
    rows["label"] = (
        np.where(has_image, label_digests(chunk), NO_LABEL) if has_image.any() else NO_LABEL
    )
    files, rests = origin_digests(chunk)
    rows["file"], rows["rest"] = files * has_image, rests * has_image
    alike = keys
    if (
        files.any()
    ):  # Records of one file differ in whether they repeat, so none stands for another.
        _, which, counts = np.unique(files, return_inverse=True, return_counts=True)
        alike = keys + rests * ((counts[which] > 1) & (files > 0) & has_image)
    rows["copies"] = 1 if named else _copies(alike, rows["label"])
    kept = np.flatnonzero(rows["copies"])
    return rows.take(kept), kept


def _with_names(exact: Rows, chunk: DecodedChunk) -> Rows:
    """Where a source's size isn't known, that of the stored image stands in."""
    origins = chunk.origins
    ids = np.array(origins["id"].cast(pa.binary()).fill_null(b"").to_numpy(False), bytes)
    rows = np.zeros(len(exact), spill.with_ids(NAMED, ids.itemsize))
    rows[list(EXACT.names or ())], rows["id"] = exact, ids
    if (images := chunk.column(chunk.roles.image, "bytes")) is not None:
        for picture in chunk.pictures.get(chunk.roles.image or "", []):
            rows["pixels"][picture.row] = picture.height * picture.width
        starts = offsets_of(images)
        rows["bytes"] = np.diff(offsets_of(images.flatten())[starts - starts[0]])
        height, width, size = (
            origins[name].fill_null(0).to_numpy().astype(np.int64)
            for name in ("height", "width", "bytes")
        )
        rows["pixels"] = np.where(height * width, height * width, rows["pixels"])
        rows["bytes"] = np.where(size, size, rows["bytes"])
    return rows


def _copies(keys: Rows, labels: Rows) -> Rows:
    """Of many equal records, keep enough for the examples. The last kept stands for the rest.

    Otherwise a record that is repeated a million times would put a million rows in one piece.
    """
    copies = np.ones(len(keys), np.int64)
    ordered = np.sort(keys)
    if (ordered[MOST_EXAMPLES:] == ordered[:-MOST_EXAMPLES]).any():
        order = np.lexsort((labels, keys))
        starts = run_starts(keys[order], labels[order])
        standing_for = np.minimum(np.arange(len(keys)), starts + MOST_EXAMPLES)
        copies[order] = np.bincount(standing_for, minlength=len(keys))
    return copies


def _near_rows(chunk: DecodedChunk, digests: Rows, chunk_rows: list[int]) -> Rows:
    pictures = chunk.pictures.get(chunk.roles.image or "", [])
    counts = Counter(picture.row for picture in pictures)
    # Two clips may well share a frame, so a list of images is compared only by its bytes.
    lone = {p.row: p for p in pictures if not p.problem and counts[p.row] == 1}
    chosen = np.flatnonzero([row in lone for row in chunk_rows])
    near, owners = look_rows([lone[chunk_rows[index]] for index in chosen], NEAR)
    near["digest"] = digests[chosen[owners]]
    return near


def _by_partition(rows: Rows, count: int, first: int) -> dict[int, Rows]:
    """By the key's high bits, which leaves the low ones to cut a partition into pieces."""
    partitions = ((rows["key"] >> np.uint64(40)) % np.uint64(count)).astype(np.uint8)
    ends = np.cumsum(np.bincount(partitions, minlength=count))
    parts = np.split(rows.take(np.argsort(partitions, kind="stable")), ends[:-1])
    return {first + number: part for number, part in enumerate(parts) if len(part)}
