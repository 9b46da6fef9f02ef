"""--min-box: the step that drops boxes too small to learn from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.records.annotations import BOXES, SIDES
from shardmill.records.batch import Batch
from shardmill.records.columns import items_of, rows_of_items
from shardmill.records.plan import Plan
from shardmill.records.schema import INT, Labels, Schema
from shardmill.steps import stored
from shardmill.steps.carried import per_box_features, per_point_features, stored_names

_SIZES = ("width", "height")
_ROUNDING = 2**-22  # Of a side in float32. A box of just the least size must stay.


@dataclass(frozen=True)
class DropSmallBoxes:
    """Comes after the box step, and so measures in the stored image."""

    pixels: float

    @property
    def fingerprint(self) -> object:
        return self.pixels

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        names = box_features(batch.schema)
        per_box = per_box_features(batch.schema) | ({BOXES} & batch.fields.keys())
        per_box |= set(batch.fields[BOXES].type.value_type.names) if BOXES in per_box else set()
        per_box &= batch.schema.features.keys()
        columns = stored.columns_of(batch, {*names.values(), *per_box}) if names else {}
        if not len(batch) or names.get("xmin") not in columns:
            yield batch
            return
        guide = columns[names["xmin"]]
        rows = rows_of_items(guide)
        sides = [_numbers(columns.get(names[side]), guide) for side in SIDES]
        sizes = [_first(columns.get(names[size]), len(batch))[rows] for size in _SIZES]
        width, height = ((sides[n + 2] - sides[n] + _ROUNDING) * sizes[n] for n in (0, 1))
        is_kept = ~(np.minimum(width, height) < self.pixels)
        changed = {name: items_of(columns[name]) for name in per_box & columns.keys()}
        in_runs = per_point_features(batch.schema)
        changes, problems = stored.without_items(columns, changed, guide, is_kept, in_runs)
        sources = batch.origin["source"].take(rows[~is_kept]).to_pylist()
        dropped = [
            {"source": as_text(at), "reason": "min_box", "message": f"a box of {w:.1f}×{h:.1f}"}
            for at, w, h in zip(sources, width[~is_kept], height[~is_kept], strict=True)
        ]
        batch = stored.of_any_length(stored.with_columns(batch, columns, changes), changes)
        yield batch.with_dropped(dropped).reject(problems)


def check_has_boxes(plan: Plan, options: ConvertOptions, earlier: Labels) -> Plan:
    """An annotated source's boxes, and a function's, are in no schema yet."""
    if options.min_box and plan.items and not (plan.has_boxes or options.map):
        sizes = dict.fromkeys(_SIZES if options.image_column else (), INT)
        if not box_features(plan.schema.with_features(sizes)):
            raise UsageError("--min-box needs boxes and image sizes, which this source lacks.")
    return plan


def box_features(schema: Schema) -> dict[str, str]:
    """Stored names by field, or nothing where one is lacking."""
    names = {size: size for size in _SIZES if size in schema.features} | stored_names(schema)
    names = {field: names[field] for field in (*SIDES, *_SIZES) if field in names}
    are_numbers = all(schema.features[name].type != "bytes" for name in names.values())
    return names if len(names) == len(SIDES + _SIZES) and are_numbers else {}


def _numbers(column: pa.Array | None, guide: pa.Array) -> Any:
    """One for each of the guide's items, and NaN in the rows where the two differ in length."""
    numbers = np.full(len(rows_of_items(guide)), np.nan)
    if column is not None:
        own, guided = stored.matching_items(column, guide)
        numbers[guided] = items_of(column).to_numpy(zero_copy_only=False)[own]
    return numbers


def _first(column: pa.Array | None, count: int) -> Any:
    return _numbers(column, pa.nulls(count))
