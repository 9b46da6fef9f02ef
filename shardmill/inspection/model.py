"""What `inspect` found, as JSON and as text."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from shardmill.messages import as_lines, byte_size, counted, listed, printable
from shardmill.records.schema import STEPS, Feature, Schema

_WIDEST_NAME = 40


@dataclass(frozen=True)
class Value:
    json: Any
    text: str


@dataclass(frozen=True)
class ShownRecord:
    split: str
    index: int  # In its split.
    shard: str
    record: int  # In its shard.
    values: Mapping[str, Value]
    payload: Value | None = None  # Of a record that is no Example.

    def to_json(self) -> dict[str, Any]:
        place = {name: getattr(self, name) for name in ("split", "index", "shard", "record")}
        if self.payload:
            return {**place, "features": None, "payload": self.payload.json}
        return {**place, "features": {name: value.json for name, value in self.values.items()}}


@dataclass(frozen=True)
class SplitSize:
    records: int | None  # None where there were too many to count.
    shards: int
    bytes: int


@dataclass(frozen=True)
class Inspection:
    dataset: str
    splits: Mapping[str, SplitSize]
    schema: Schema
    records: Sequence[ShownRecord]
    warnings: Sequence[str]
    sheet: str | None = None
    extract: str | None = None
    extracted: int = 0
    noun: str = "image"  # For what was extracted.

    def to_json(self) -> dict[str, Any]:
        return {
            "dataset": self.dataset,
            "splits": {name: asdict(size) for name, size in self.splits.items()},
            "features": {name: f.to_json() for name, f in self.schema.features.items()},
            "labels": list(self.schema.labels),
            "records": [record.to_json() for record in self.records],
            "warnings": list(self.warnings),
            "sheet": self.sheet,
            "extracted": self.extracted,
        }

    def to_text(self) -> str:
        features = {name: _describe(feature) for name, feature in self.schema.features.items()}
        blocks = [
            _block("Splits", {name: _size(size) for name, size in self.splits.items()}),
            _block("Features", features or {"none": ""}),
        ]
        if classes := [name for name in self.schema.labels if name is not None]:
            blocks.append(
                printable(f"{counted(len(classes), 'class', 'classes')}: {listed(classes, 10)}")
            )
        for record in self.records:
            title = f"{record.split} {record.index} ({record.shard}, record {record.record})"
            values = {"no Example": record.payload} if record.payload else record.values
            blocks.append(_block(title, {name: value.text for name, value in values.items()}))
        notes = [f"Warning: {warning}" for warning in self.warnings]
        notes += [f"Drew {self.sheet}"] if self.sheet else []
        notes += [f"Wrote {counted(self.extracted, self.noun)} to {self.extract}"] * bool(
            self.extract
        )
        return "\n\n".join(filter(None, [*blocks, as_lines(notes)]))


def _block(title: str, rows: Mapping[str, str]) -> str:
    width = min(max((len(printable(name)) for name in rows), default=0), _WIDEST_NAME)
    lines = (f"  {printable(name):{width}}  {text}".rstrip(" ") for name, text in rows.items())
    return as_lines([title, *lines])


def _size(size: SplitSize) -> str:
    records = "records not counted" if size.records is None else counted(size.records, "record")
    return f"{records}, {counted(size.shards, 'shard')}, {byte_size(size.bytes)}"


def _describe(feature: Feature) -> str:
    if feature.encoding == STEPS:
        return f"feature list of {feature.type}"
    words = f"list of {feature.describe()}" if feature.is_list else feature.describe()
    if feature.is_array and feature.shape:
        words += ", " + "×".join("?" if size is None else str(size) for size in feature.shape)
    if feature.has_steps:
        return f"feature list of {words}" + ", in some steps" * feature.optional
    return words + ", in some records" * feature.optional
