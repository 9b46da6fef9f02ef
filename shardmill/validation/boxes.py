"""A chunk's boxes as flat arrays, and what is wrong with each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.messages import as_text
from shardmill.records.binary import offsets_of
from shardmill.records.schema import WireType
from shardmill.shards.model import Parsed
from shardmill.validation.annotation_roles import BoxRoles

FAULTS = ("non_finite", "pixels", "outside", "inverted", "empty")
SOUND = -1
_ROUNDING = 1e-6  # A few steps of a float32 near 1.
_LEAST_PIXELS = 2  # No share of an image gets this far by overshooting its edge.


@dataclass(frozen=True)
class Boxes:
    """Of the records whose four lists of edges are equally long, in row order."""

    rows: NDArray[np.int64]
    places: NDArray[np.int64]  # Each one's position in its record.
    edges: NDArray[np.float64]  # A row for each: xmin, ymin, xmax, ymax.
    labels: list[int | None]
    names: list[str | None]

    def faults(self) -> NDArray[np.int64]:
        """For each box, the first of FAULTS that applies, as an index, or SOUND."""
        low, high = self.edges[:, :2], self.edges[:, 2:]
        tests = (
            ~np.isfinite(self.edges),
            self.edges >= _LEAST_PIXELS,
            (self.edges < -_ROUNDING) | (self.edges > 1 + _ROUNDING),
            high < low,
            high == low,
        )
        return np.select([test.any(axis=1) for test in tests], range(len(FAULTS)), SOUND)


def find_boxes(parsed: Parsed, roles: BoxRoles | None) -> Boxes | None:
    """None where the chunk has no box."""
    columns = [_edge_column(parsed, name) for name in roles.edges] if roles else []
    if not roles or any(column is None for column in columns):
        return None
    lengths = np.array([np.diff(offsets_of(column)) for column in columns])
    counts = np.where((lengths == lengths[0]).all(axis=0), lengths[0], 0)
    if not counts.any():
        return None
    rows = np.repeat(np.arange(parsed.count), counts)
    places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]

    def beside(name: str | None, kind: WireType) -> list[Any]:
        column = parsed.features.get(name or "", {}).get(kind)
        if column is None:
            return [None] * len(rows)
        is_aligned = (np.diff(offsets_of(column)) == counts)[rows]
        return list(_taken(column, rows, places, ~is_aligned).to_pylist())

    edges = np.column_stack([_taken(column, rows, places).to_numpy() for column in columns])
    names = beside(roles.class_name, "bytes")
    texts = {name: as_text(name) if name else None for name in set(names)}
    labels = beside(roles.label, "int64")
    return Boxes(rows, places, edges.astype(np.float64), labels, [texts[name] for name in names])


def list_lengths(parsed: Parsed, name: str) -> NDArray[np.int64]:
    """Each record's number of values, of whatever type."""
    lengths = np.zeros(parsed.count, np.int64)
    for column in parsed.features.get(name, {}).values():
        lengths += np.diff(offsets_of(column))
    return lengths


def _edge_column(parsed: Parsed, name: str) -> pa.Array | None:
    kinds = parsed.features.get(name, {})
    return kinds.get("float", kinds.get("int64"))  # Whole numbers, to be found out as pixels.


def _taken(
    column: pa.Array, rows: NDArray[Any], places: NDArray[Any], absent: NDArray[Any] | None = None
) -> pa.Array:
    return column.values.take(pa.array(offsets_of(column)[rows] + places, mask=absent))
