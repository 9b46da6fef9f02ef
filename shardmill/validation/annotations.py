"""A chunk's boxes and keypoints as flat arrays, and its masks, whose samples are ids."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill.imaging.decode import open_image
from shardmill.imaging.errors import BadImage
from shardmill.imaging.source import Pixels, SourceImage
from shardmill.messages import as_text
from shardmill.records.annotations import VISIBILITIES
from shardmill.records.binary import offsets_of
from shardmill.records.schema import WireType
from shardmill.shards.model import Parsed
from shardmill.validation.roles import BoxRoles, Roles
from shardmill.validation.shapes import each_value

FAULTS = ("non_finite", "pixels", "outside", "inverted", "empty")
SOUND = -1
_ROUNDING = 1e-6  # A few steps of a float32 near 1.
_LEAST_PIXELS = 2  # No share of an image gets this far by overshooting its edge.
IGNORED = 255  # The id that DeepLab and Pascal VOC leave out of the loss.
_DEPTH_AT, _COLOR_TYPE_AT, _PALETTE = 24, 25, 3  # In a PNG file.
_COUNTED_TOGETHER = 2**20  # bincount makes a copy of eight bytes a sample.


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
    rows, places = _positions(counts)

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


@dataclass(frozen=True)
class Keypoints:
    """Of the records whose x, y and any visibilities are equally many, in row order."""

    rows: NDArray[np.int64]
    places: NDArray[np.int64]  # Each one's position in its record.
    xy: NDArray[np.float64]
    visibility: NDArray[np.float64]  # Where a record has none: 0 for NaN, and else 2.

    def faults(self) -> dict[str, NDArray[np.bool_]]:
        """A hidden point may lie just beyond the edge, and one that isn't labelled anywhere."""
        is_inside = (np.abs(self.xy - 0.5) <= 0.5 + _ROUNDING).all(axis=1)
        is_near = (np.abs(self.xy) < _LEAST_PIXELS).all(axis=1)
        return {
            "visibility": ~np.isin(self.visibility, VISIBILITIES),
            "outside": ((self.visibility == 2) & ~is_inside) | ((self.visibility == 1) & ~is_near),
        }


def find_keypoints(parsed: Parsed, roles: BoxRoles | None) -> Keypoints | None:
    """None where the chunk has none."""
    columns = [_edge_column(parsed, name) for name in roles.keypoints[:3]] if roles else [None]
    if any(column is None for column in columns[:2]):
        return None
    xs, ys, marks = (
        np.zeros(parsed.count, int) if column is None else np.diff(offsets_of(column))
        for column in columns
    )
    rows, places = _positions(np.where((xs == ys) & ((marks == xs) | (marks == 0)), xs, 0))
    xy = np.column_stack([_taken(column, rows, places).to_numpy() for column in columns[:2]])
    visibility = 2.0 * ~np.isnan(xy[:, 0])
    if (is_marked := marks[rows] > 0).any():
        visibility[is_marked] = _taken(columns[2], rows[is_marked], places[is_marked]).to_numpy()
    return Keypoints(rows, places, xy.astype(np.float64), visibility)


def _positions(counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For records with so many items: each item's row, and its place in that."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]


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


@dataclass(frozen=True, slots=True)
class Mask:
    row: int
    problem: str | None = None  # Why it can't be decoded. If so, the rest is empty.
    height: int = 0
    width: int = 0
    pixels: Mapping[int, int] = field(default_factory=dict)  # By id, for a class mask.
    misread: str | None = None  # Why TensorFlow would see other ids than were meant.


def decode_masks(
    parsed: Parsed, roles: Roles, refused: Mapping[bytes, str] | None = None
) -> dict[str, list[Mask]]:
    """By feature. DeepLab gives an image with no class mask an empty value."""
    return {
        name: [
            Mask(row, refused[data])
            if refused and data in refused
            else _decode(row, data, has_ids=name == roles.mask)
            for row, data in each_value(parsed, name)
            if data or name != roles.mask
        ]
        for name in roles.masks
        if name in parsed.features
    }


def read_ids(source: SourceImage, data: bytes) -> tuple[Pixels | None, str | None]:
    """The ids that were meant, if there are any, and why TensorFlow would read others."""
    pixels = source.read(1)
    colors = pixels[..., :-1] if source.has_alpha else pixels
    if source.lossy:
        return None, f"it is a {source.format.upper()}, whose compression blends the ids"
    if source.format == "png" and data[_COLOR_TYPE_AT] == _PALETTE:
        from PIL import PngImagePlugin

        try:
            ids = np.asarray(PngImagePlugin.PngImageFile(io.BytesIO(data)))
        except (OSError, SyntaxError, ValueError):  # Pillow minds side chunks that we skip.
            ids = None
        is_plain = ids is not None and (colors == ids[..., None]).all()
        return ids, None if is_plain else "it has a palette, and TensorFlow gives its colours"
    if colors.shape[2] > 1 and (colors != colors[..., :1]).any():
        return None, "it holds colours, and not ids"
    if source.format == "png" and (depth := data[_DEPTH_AT]) < 8:
        step = 255 // (2**depth - 1)
        why = f"it is a {depth}-bit PNG, in which TensorFlow reads the id 1 as {step}"
        return colors[..., 0] // step, why if colors.any() else None
    return colors[..., 0], None


def _decode(row: int, data: bytes, has_ids: bool) -> Mask:
    ids = misread = None
    try:
        source = open_image(data)
        if has_ids:
            ids, misread = read_ids(source, data)
        else:
            source.verify()
    except BadImage as bad:
        return Mask(row, bad.message)
    if source.tensorflow_channels is None:
        return Mask(row, f"TensorFlow refuses or misreads this {source.format.upper()}; use PNG")
    pixels = {} if ids is None else _pixels_by_id(ids)
    return Mask(row, None, source.size.height, source.size.width, pixels, misread)


def _pixels_by_id(ids: Pixels) -> dict[int, int]:
    flat, counts = ids.reshape(-1), np.zeros(int(ids.max()) + 1, np.int64)
    for start in range(0, len(flat), _COUNTED_TOGETHER):
        counts += np.bincount(flat[start : start + _COUNTED_TOGETHER], minlength=len(counts))
    return {id: int(counts[id]) for id in np.flatnonzero(counts).tolist()}
