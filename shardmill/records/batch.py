"""The one element type between reading and staging, for every kind of source."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.messages import as_text, redacted
from shardmill.records.schema import Feature, Schema

_FEW_VALUES = 32  # Beyond it, one sort is cheaper than a pass for each.
SOURCE_SIZES = ("height", "width", "bytes")

# What is known about a record, apart from what it stores.
ORIGIN = pa.schema(
    {
        "source": pa.binary(),  # Its file's key. Bytes, since a name need not be UTF-8.
        "line": pa.int64(),  # For a row.
        "identity": pa.uint64(),  # A hash that tells it from the others; decides the shuffle.
        "position": pa.uint64(),  # Its place in the source, scaled to 64 bits.
        "group": pa.uint64(),  # A hash that decides its split.
        "split": pa.string(),
        "moved": pa.string(),  # The split that --fixes gives it, which nothing overrules.
        "class_name": pa.string(),
        "stratum": pa.string(),  # For --stratify: its class before --fixes gave it another.
        "stamp": pa.uint64(),  # Of its image file, as listed.
        "cache_entry": pa.binary(),  # What a rerun needs to reuse its image.
        # Its id, as `records/ids.py` has it. The name is null where it is the source.
        "name": pa.binary(),
        "key": pa.uint64(),
        # Of its source image, upright, and of that file.
        "height": pa.int32(),
        "width": pa.int32(),
        "bytes": pa.int64(),
    }
)
# What was left out and is listed: a box, which has a message, or a record, which has an option.
DROPPED = pa.schema(
    dict.fromkeys(("source", "reason", "message", "option", "same_as"), pa.string())
)
ON_PURPOSE = ("keep_classes", "drop_classes", "min_box")  # The reasons that are no fault.
# Topics of a batch's notes, by option: records left out on purpose, and those beyond one an item.
FILTERED, ADDED = "filtered", "added"
# The options that name each record, so that what they take from a data set is no loss.
BY_RECORD = ("fixes", "dedupe")
# More topics: the splits and classes from which those have taken records.
THINNED = {"split": "thinned split", "class": "thinned class"}


@dataclass(frozen=True)
class Rejection:
    source: str
    reason: str
    message: str
    line: int | None = None
    record: int | None = None  # In a shard, with the byte at which it starts.
    offset: int | None = None
    cache_entry: bytes = field(default=b"", repr=False, compare=False)  # Spares a rerun the work.
    rows: int = 1  # More for a group of --sequence-by, which counts as all its rows.

    def __post_init__(self) -> None:
        # A message may quote a cell, and a cell may be a signed URL.
        for name in ("source", "message"):
            object.__setattr__(self, name, redacted(getattr(self, name)))

    def to_json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            **self._place(),
            "reason": self.reason,
            "message": self.message,
        }

    def sort_key(self) -> tuple[str, int, str]:
        return self.source, self.line or self.record or 0, self.message

    def __str__(self) -> str:
        place = "".join(f", {name} {number}" for name, number in self._place().items())
        return f"{self.source}{place}: {self.message}"

    def _place(self) -> dict[str, int]:
        place = {"line": self.line, "record": self.record, "offset": self.offset}
        return {name: number for name, number in place.items() if number is not None}


@dataclass(frozen=True)
class Batch:
    """A few MB of records as Arrow columns, and the rejections met on the way."""

    origin: pa.RecordBatch
    fields: Mapping[str, pa.Array]  # A null is an absent value.
    schema: Schema
    rejections: tuple[Rejection, ...] = ()
    # Counts for the summary, by (topic, detail), such as ("re-encoded", "CMYK").
    notes: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: pa.Array | None = None  # Each record's tf.train.Example, once built.
    dropped: pa.Table | None = None  # Of the schema DROPPED.

    def __len__(self) -> int:
        return int(self.origin.num_rows)

    def count_bytes(self) -> int:
        columns = [self.origin, *self.fields.values(), self.examples]
        return sum(column.nbytes for column in columns if column is not None)

    def with_fields(self, added: Mapping[str, tuple[Feature, pa.Array]]) -> "Batch":
        return replace(
            self,
            fields={**self.fields, **{name: values for name, (_, values) in added.items()}},
            schema=self.schema.with_features({name: f for name, (f, _) in added.items()}),
        )

    def without(self, names: Collection[str]) -> "Batch":
        features = {name: f for name, f in self.schema.features.items() if name not in names}
        fields = {name: values for name, values in self.fields.items() if name not in names}
        return replace(self, fields=fields, schema=replace(self.schema, features=features))

    def with_origin(self, **columns: Any) -> "Batch":
        kept = {name: self.origin[name] for name in ORIGIN.names}
        return replace(self, origin=origins(len(self), **(kept | columns)))

    def with_dropped(self, rows: Sequence[Mapping[str, str | None]]) -> "Batch":
        if not rows:
            return self
        tables = (self.dropped, pa.Table.from_pylist(rows, DROPPED))
        return replace(self, dropped=pa.concat_tables(filter(None, tables)))

    def dropped_boxes(self) -> list[Rejection]:
        if not self.dropped:
            return []
        boxes = self.dropped.filter(self.dropped["option"].is_null())
        return [Rejection(**r) for r in boxes.select(["source", "reason", "message"]).to_pylist()]

    def faulty_boxes(self) -> list[Rejection]:
        """Those that no option asked to drop."""
        return [box for box in self.dropped_boxes() if box.reason not in ON_PURPOSE]

    def with_left_out(self, option: str, records: Iterable[tuple[str, str, str | None]]) -> "Batch":
        """List what `keep` leaves out: each record's id, the reason, and the id that it repeats."""
        keys = ("source", "reason", "same_as", "option")
        return self.with_dropped([dict(zip(keys, (*r, option), strict=True)) for r in records])

    def left_out(self) -> list[dict[str, str | None]]:
        if not self.dropped:
            return []
        records = self.dropped.filter(self.dropped["option"].is_valid())
        keys = ["option", "reason", "same_as"]
        return list(records.select(["source", *keys]).rename_columns(["id", *keys]).to_pylist())

    def reject(
        self, problems: Mapping[int, tuple[str, str]], *, for_image: bool = False
    ) -> "Batch":
        """Turn records into rejections. `problems` maps a row to its reason and message.

        Only where the image is at fault does the rejection take its cache entry, for a rerun.
        """
        if not problems:
            return self
        sources, lines = self.origin["source"], self.origin["line"]
        cache_entries = self.origin["cache_entry"]
        rejections = [
            Rejection(
                as_text(sources[row].as_py()),
                *problem,
                line=lines[row].as_py(),
                cache_entry=(for_image and cache_entries[row].as_py()) or b"",
            )
            for row, problem in problems.items()
        ]
        kept = np.delete(np.arange(len(self)), list(problems))
        return replace(
            self,
            origin=self.origin.take(kept),
            fields={name: values.take(kept) for name, values in self.fields.items()},
            examples=None if self.examples is None else self.examples.take(kept),
            rejections=(*self.rejections, *rejections),
        )

    def keep(self, is_kept: pa.Array | np.ndarray, option: str) -> "Batch":
        """Leave the other records out on purpose, and count them under the option's name."""
        is_kept = is_kept if isinstance(is_kept, pa.Array) else pa.array(is_kept, pa.bool_())
        if is_kept.true_count == len(self):
            return self
        return replace(
            self,
            origin=self.origin.filter(is_kept),
            fields={name: values.filter(is_kept) for name, values in self.fields.items()},
            examples=None if self.examples is None else self.examples.filter(is_kept),
            notes=self.notes + Counter({(FILTERED, option): len(self) - is_kept.true_count}),
        )

    def divided(self, size: int) -> Iterator["Batch"]:
        """Small batches that are cheap to pickle: copies, and only the first has the labels."""
        for start in range(0, max(len(self), 1), size):
            piece = self.piece(start, size)
            rows = np.arange(len(piece))
            yield replace(
                piece,
                origin=piece.origin.take(rows),
                fields={name: values.take(rows) for name, values in piece.fields.items()},
                schema=replace(self.schema, labels=()) if start else self.schema,
            )

    def take(self, rows: Sequence[int] | np.ndarray) -> "Batch":
        """A copy of some records, without the rejections and notes."""
        chosen = pa.array(rows, pa.int64())
        fields = {name: values.take(chosen) for name, values in self.fields.items()}
        return Batch(self.origin.take(chosen), fields, self.schema)

    def piece(self, start: int, size: int) -> "Batch":
        """Some of the records. The piece that starts at 0 takes the rejections and notes."""
        return Batch(
            self.origin.slice(start, size),
            {name: values.slice(start, size) for name, values in self.fields.items()},
            self.schema,
            () if start else self.rejections,
            Counter() if start else self.notes,
            dropped=None if start else self.dropped,
        )


def concatenate(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The records, in one batch for each kind of columns, without the rejections and notes."""
    alike: dict[tuple[Any, ...], list[Batch]] = {}
    for batch in batches:
        types = ((name, values.type) for name, values in batch.fields.items())
        alike.setdefault((*batch.schema.features.items(), *types), []).append(batch)
    for group in alike.values():
        origin = {name: pa.concat_arrays([b.origin[name] for b in group]) for name in ORIGIN.names}
        fields = {
            name: pa.concat_arrays([b.fields[name] for b in group]) for name in group[0].fields
        }
        yield Batch(origins(sum(map(len, group)), **origin), fields, group[0].schema)


def origins(count: int, **columns: Sequence[Any] | np.ndarray | pa.Array | str | bytes) -> Any:
    """A Batch's `origin`. One text stands for the whole column, and an omitted one is null."""

    def column(name: str, kind: pa.DataType) -> pa.Array:
        values = columns.get(name)
        if values is None or isinstance(values, str | bytes):
            return pa.repeat(pa.scalar(values, kind), count)
        return values.cast(kind) if isinstance(values, pa.Array) else pa.array(values, kind)

    return pa.RecordBatch.from_arrays([column(f.name, f.type) for f in ORIGIN], schema=ORIGIN)


def rows_by_value(column: pa.Array) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Each distinct value that isn't null, with the rows that have it."""
    distinct = column.dictionary_encode()
    codes = (distinct.indices.fill_null(-1) if column.null_count else distinct.indices).to_numpy()
    values = distinct.dictionary.to_pylist()
    if len(values) <= _FEW_VALUES:
        yield from ((value, np.flatnonzero(codes == code)) for code, value in enumerate(values))
        return
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(len(values)))
    yield from zip(values, np.split(order, starts)[1:], strict=True)
