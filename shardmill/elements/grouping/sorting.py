"""One partition's rows, put in order a bounded piece at a time, without the groups at fault."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill import limits
from shardmill.config.convert import ConvertOptions
from shardmill.elements.grouping import parked
from shardmill.elements.grouping.parked import Waiting
from shardmill.messages import as_text, counted, listed
from shardmill.records.batch import Rejection
from shardmill.records.examples import is_list, serialize
from shardmill.records.kernels import Indices, Mask, mask, present
from shardmill.records.schema import Schema
from shardmill.validation.duplicates.spill import SpilledRange

_BATCH_BYTES = 4 * limits.MB


@dataclass
class Census:
    """What the layout depends on."""

    varying: dict[str, bytes] = field(default_factory=dict)  # By feature: a key where it does.
    gapped: set[str] = field(default_factory=set)  # The features that some row lacks.
    sequences: int = 0

    def merge(self, other: "Census") -> "Census":
        for name, key in other.varying.items():
            self.varying[name] = min(key, self.varying.get(name, key))
        self.gapped |= other.gapped
        self.sequences += other.sequences
        return self


def sort_partition(
    spans: Sequence[SpilledRange], scratch: str, schema: Schema, options: ConvertOptions
) -> Iterator[Waiting | Census]:
    too_long = _too_long(parked.read(scratch, spans))
    rejections = [
        _rejection(
            group["source"],
            group["key"],
            group["rows"],
            "too_large",
            f"is over a sequence's limit of {limits.SEQUENCE_ROWS:,} rows or "
            f"{limits.SEQUENCE_BYTES // limits.MB} MB. Divide it, with a key from --derive",
            options,
        )
        for group in too_long.to_pylist()
    ]
    if rejections:
        yield Waiting(rejections=parked.write_rejections(scratch, rejections))
    for piece in _pieces(spans, scratch, too_long["key"].combine_chunks()):
        rows = piece.sort_by([(name, "ascending") for name in parked.SORTED_BY])
        del piece
        rows, rejections = _undivided(rows, options)
        if rejections:
            yield Waiting(rejections=parked.write_rejections(scratch, rejections))
        if len(rows):
            starts = starts_of(rows)
            yield _census(rows, starts, schema)
            before = np.concatenate([[0], np.cumsum(rows["size"].to_numpy())])[starts]
            _, firsts = np.unique(before // _BATCH_BYTES, return_index=True)
            yield from map(Waiting, parked.write(scratch, parked.cut(rows, starts[firsts])))


def starts_of(rows: pa.Table) -> Indices:
    """Each group's first row, among sorted ones."""
    return np.flatnonzero(_changes(rows["key"].combine_chunks()))


def _too_long(pieces: Iterator[pa.Table]) -> pa.Table:
    """Only a total is kept for each key, however many rows it has."""
    totals: list[pa.Table] = []
    for rows in pieces:
        own = rows.select(["key", "source", "size"])
        totals.append(own.append_column("rows", pa.array(np.ones(len(rows), np.int64))))
        grouped = pa.concat_tables(totals).group_by("key", use_threads=False)
        found = grouped.aggregate([("source", "min"), ("size", "sum"), ("rows", "sum")])
        found = found.select(["key", "source_min", "size_sum", "rows_sum"])
        totals = [found.rename_columns(["key", "source", "size", "rows"])]
    is_long = pc.greater(totals[0]["rows"], limits.SEQUENCE_ROWS)
    return totals[0].filter(pc.or_(is_long, pc.greater(totals[0]["size"], limits.SEQUENCE_BYTES)))


def _pieces(spans: Sequence[SpilledRange], scratch: str, unwanted: pa.Array) -> Iterator[pa.Table]:
    """Each has all the rows of its keys."""
    kept = (t.filter(pc.invert(pc.is_in(t["key"], unwanted))) for t in parked.read(scratch, spans))
    count = sum(span.size for span in spans) // parked.PIECE_BYTES
    if count < 2:
        yield from filter(len, [pa.concat_tables(kept)])
        return
    with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
        pieces: dict[int, list[SpilledRange]] = {}
        for rows in filter(len, kept):
            for number, span in parked.park(rows, folder, count, b"piece"):
                pieces.setdefault(number, []).append(span)
        for own in pieces.values():
            yield pa.concat_tables(parked.read(folder, own))


def _undivided(rows: pa.Table, options: ConvertOptions) -> tuple[pa.Table, list[Rejection]]:
    """A sequence is in one split, so its rows must agree on what decides that."""
    starts = starts_of(rows)
    lengths = np.diff(starts, append=len(rows))
    in_splits, in_groups = (_varies(rows[n].combine_chunks(), starts) for n in ("split", "group"))
    rejections = []
    for number in np.flatnonzero(in_splits | in_groups):
        own = rows.slice(starts[number], lengths[number])
        cause = f"has several values of {options.group_by!r}, and --group-by needs one"
        if in_splits[number]:
            splits = listed(sorted(own["split"].unique().to_pylist()))
            cause = f"is in the splits {splits}, and a sequence must be in one"
        source, key = pc.min(own["source"]).as_py(), own["key"][0].as_py()
        rejections.append(_rejection(source, key, len(own), "divided_group", cause, options))
    if rejections:
        rows = rows.filter(np.repeat(~(in_splits | in_groups), lengths))
    return rows, rejections


def _rejection(
    source: bytes, key: bytes, rows: int, reason: str, cause: str, options: ConvertOptions
) -> Rejection:
    message = f"{options.sequence_by}={as_text(key)}, with {counted(rows, 'row')}, {cause}"
    return Rejection(as_text(source), reason, message, rows=rows)


def _census(rows: pa.Table, starts: Indices, schema: Schema) -> Census:
    census, keys = Census(sequences=len(starts)), rows["key"].take(starts)
    for name, column in parked.columns_of(schema).items():
        values = rows[column].combine_chunks()
        if (varies := _varies(values, starts)).any():
            census.varying[name] = pc.min(keys.filter(varies)).as_py()
        is_empty = is_list(values.type) and pc.min(pc.list_value_length(values)).as_py() == 0
        if values.null_count or is_empty:
            census.gapped.add(name)
    return census


def _varies(values: pa.Array, starts: Indices) -> Mask:
    """For each group."""
    changes = _changes(values)
    changes[starts] = False
    return np.asarray(np.logical_or.reduceat(changes, starts))


def _changes(values: pa.Array) -> Mask:
    """Where a row would be stored otherwise than the one before it."""
    if is_list(values.type):
        values = serialize({"": values}, len(values))
    elif values.type == pa.float32():  # So that NaN equals itself.
        values = values.view(pa.int32())
    there = present(values)
    differs = mask(pc.not_equal(values[1:], values[:-1])) | (there[1:] != there[:-1])
    return np.concatenate([[True], differs])
