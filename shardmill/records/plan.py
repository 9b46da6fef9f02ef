"""What every worker is told about a source before it reads its share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardmill.records.hashing import Hashes
from shardmill.records.schema import Schema

Place = tuple[tuple[str, ...], int]  # Sorts units into source order.


@dataclass(frozen=True)
class Plan:
    """The decisions drawn from a survey, which every worker gets."""

    noun: str  # What an item is called: "image", "row".
    items: int
    bytes: int
    skipped: Mapping[str, int]
    starts: Mapping[Place, int]  # How many items come before each unit.
    schema: Schema
    warnings: tuple[str, ...]
    details: Any
    digest: int = 0  # Changes whenever anything that the source reads may have.
    image_splits: tuple[str, ...] = ()  # Those that a table's rows take from their images' folders.
    is_settled: bool = False  # The output is up to date, so nothing is to be read.
    steps: tuple[Any, ...] = ()  # The Steps that each batch passes as it is read, to fit `schema`.
    as_read: "Plan | None" = None  # The source's own plan, where there are such steps.
    has_run_sql: bool = False  # The source itself applies --derive and --where.
    has_boxes: bool = False
    kept_classes: frozenset[str] | None = None  # Those that SQL leaves some record or box in.
    given_classes: frozenset[str] = frozenset()  # Those that keep their ids even so.
    file_rows: Mapping[str, int] = field(default_factory=dict)  # By name, for a baseline's gate.

    def positions(self, place: Place, count: int, first: int = 0) -> Hashes:
        """Where `count` of a unit's items stand in the source, spread over 64 bits like a hash."""
        start = self.starts.get(place, 0) + first
        return np.arange(start, start + count, dtype=np.uint64) * position_step(self.items)


def position_step(items: int) -> np.uint64:
    return np.uint64((2**64 - 1) // max(items, 1))
