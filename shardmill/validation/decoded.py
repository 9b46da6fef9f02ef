"""A chunk of records, parsed and with its images decoded: what every statistic and check sees."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from shardmill.messages import as_text
from shardmill.records.schema import Feature, WireType
from shardmill.shards.model import Chunk, Parsed
from shardmill.shards.numbers import unpack_numbers
from shardmill.shards.origins import Origins, read_origins
from shardmill.shards.parse import parse_examples
from shardmill.validation.annotations import Boxes, Keypoints, Mask, find_boxes, find_keypoints
from shardmill.validation.findings import MOST_EXAMPLES, Detail, Evidence, Example, Rows
from shardmill.validation.pictures import Picture
from shardmill.validation.roles import Roles
from shardmill.validation.sounds import Sound


@dataclass(frozen=True, kw_only=True)
class DecodedChunk(Chunk):
    parsed: Parsed
    roles: Roles
    pictures: Mapping[str, list[Picture]] = field(default_factory=dict)  # By feature, in row order.
    masks: Mapping[str, list[Mask]] = field(default_factory=dict)  # Likewise.
    sounds: Mapping[str, list[Sound]] = field(default_factory=dict)  # Likewise.

    @classmethod
    def of(cls, chunk: Chunk, roles: Roles, parsed: Parsed | None = None, **images: Any) -> Self:
        """With no `pictures` or `masks`, it is only parsed, which is enough to show a record."""
        parsed = parsed or parse_examples(chunk.records)
        return cls(**vars(chunk), parsed=parsed, roles=roles, **images)

    @property
    def split(self) -> str:
        return self.shard.split

    @cached_property
    def boxes(self) -> Boxes | None:
        return find_boxes(self.parsed, self.roles.boxes)

    @cached_property
    def keypoints(self) -> Keypoints | None:
        return find_keypoints(self.parsed, self.roles.boxes)

    @cached_property
    def origins(self) -> pa.RecordBatch:
        """A row of ORIGINS for each record."""
        return self._origins.as_table()

    def origins_of(self, rows: Rows) -> pa.RecordBatch:
        """Spares the other records' ids their way into text."""
        return self._origins.take(np.asarray(rows, np.intp)).as_table()

    @cached_property
    def _origins(self) -> Origins:
        return read_origins(self, self.parsed)

    def is_annotated(self, row: int) -> bool:
        is_drawn = any(found and row in found.rows for found in (self.boxes, self.keypoints))
        return is_drawn or any(self.first_value(name, "bytes", row) for name in self.roles.masks)

    def column(self, name: str | None, kind: WireType) -> pa.Array | None:
        return self.parsed.features.get(name or "", {}).get(kind)

    def number_lists(self, name: str, features: Mapping[str, Feature]) -> pa.Array | None:
        """A feature's lists of numbers, also where they are stored as float64 or as an array."""
        stored = self.column(name, "bytes")
        if stored is not None and name in features:
            is_pixels = name == self.roles.raw_image
            return None if is_pixels else unpack_numbers(stored, features[name])
        floats = self.column(name, "float")
        return self.column(name, "int64") if floats is None else floats

    def first_value(self, name: str | None, kind: WireType, row: int) -> Any:
        column = self.column(name, kind)
        values = None if column is None else column[row].as_py()
        return values[0] if values else None

    def stated_size(self, row: int) -> list[Any]:
        """The height, width and channels that a record gives, or None for each that it doesn't."""
        names = self.roles.height, self.roles.width, self.roles.channels
        return [self.first_value(name, "int64", row) for name in names]

    def example(self, row: int, detail: str | None = None, feature: str | None = None) -> Example:
        path = self.first_value(self.roles.path, "bytes", row)
        return Example(
            self.shard.name,
            int(self.numbers[row]),
            int(self.offsets[row]),
            None if path is None else as_text(path),
            detail,
            feature,
        )

    def evidence(self, rows: Rows, detail: Detail = None, most: int = MOST_EXAMPLES) -> Evidence:
        examples = [
            self.example(row, detail(row) if callable(detail) else detail, self.roles.main)
            for row in map(int, rows[:most])
        ]
        return Evidence(len(rows), examples, [(rows, detail)] if len(rows) else [])

    def evidence_of(self, details: Mapping[int, str]) -> Evidence:
        """For rows that each have a detail of their own."""
        return self.evidence(sorted(details), details.__getitem__)
