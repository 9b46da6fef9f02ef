"""Which columns are context and which are feature lists, and sorted rows as such records."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.elements.grouping import parked
from shardmill.elements.grouping.parked import Waiting
from shardmill.elements.grouping.sorting import Census, starts_of
from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.output.destination import Destination
from shardmill.records.batch import Batch, origins
from shardmill.records.plan import Plan
from shardmill.records.schema import Schema
from shardmill.records.sequence_keys import CONTEXT, FEATURE_LISTS, GROUPED
from shardmill.steps.class_choice import chosen_by
from shardmill.steps.fixes import fixes_in

_LABEL = ("label", "class_name")


@dataclass(frozen=True)
class Layout:
    key: str  # The column's name.
    schema: Schema
    notes: Counter[tuple[str, str]]


def decide(census: Census, plan: Plan, destination: Destination) -> Layout:
    options, schema = destination.options, (plan.as_read or plan).schema
    assert options.sequence_by
    key, lists = options.sequence_by, set(census.varying)
    own = _LABEL if key == options.label_column else (key,)
    for folder, remedy, context, earlier in _earlier_layouts(destination):
        for name in sorted(context & census.varying.keys()):
            raise UsageError(
                f"{name!r} is in the context of {folder}, but here it varies within "
                f"{key}={as_text(census.varying[name])}, and would be a feature list. Mend the "
                f"source, or {remedy} if that is meant. Nothing was published."
            )
        lists |= earlier & schema.features.keys()
    lists -= {*own}
    if (options.label_column or schema.labels) and "label" in lists:
        _check_needs_no_class(plan, destination)
    features = dict(schema.features)
    for name in lists:
        feature, is_gapped = features[name], name in census.gapped
        if feature.shape_from or (feature.is_array and is_gapped):
            raise UsageError(
                f"To be a sequence's steps, the arrays of {name!r} must have one shape, and be in "
                "every row. Pad them, or give them as lists."
            )
        features[name] = replace(
            feature,
            has_steps=True,
            optional=is_gapped and not feature.is_list,
            shape=None if is_gapped else feature.shape,
        )
    notes = Counter((FEATURE_LISTS if name in lists else CONTEXT, name) for name in features)
    if census.sequences and not lists:
        notes["warning", f"No column varies within any {key}, so there is no feature list."] = 1
    return Layout(key, replace(schema, features=features), notes)


def _earlier_layouts(destination: Destination) -> Iterator[tuple[str, str, set[str], set[str]]]:
    """A model reads context and feature lists differently, so no column may change sides."""
    like = destination.like
    for folder, manifest, remedy in (
        (destination.folder, destination.continues, "pass --overwrite"),
        (like.folder if like else "", like.manifest if like else None, "leave out --like"),
    ):
        for step in manifest.steps if manifest else ():
            wanted = "sequence_by", destination.options.sequence_by
            if (step.get("step"), step.get("argument")) == wanted:
                yield folder, remedy, {*step.get(CONTEXT, ())}, {*step.get(FEATURE_LISTS, ())}


def _check_needs_no_class(plan: Plan, destination: Destination) -> None:
    options, fixes = destination.options, fixes_in(plan)
    relabels = fixes and any(fix.label for fix in fixes.by_id.values())
    flags = [options.by_class, *chosen_by(options), "A label in --fixes" if relabels else None]
    for needing in filter(None, flags):
        raise UsageError(
            f"{needing} needs one class for each sequence, and {options.label_column!r} has one "
            "for each step. Leave it out. --where and --derive can choose and rename rows' classes."
        )


def as_batch(waiting: Waiting, scratch: str, layout: Layout) -> Batch:
    schema, rejections = layout.schema, parked.read_rejections(scratch, waiting.rejections)
    if waiting.rows is None:
        fields = dict.fromkeys(schema.features, pa.nulls(0))
        return Batch(origins(0), fields, schema, rejections, waiting.notes)
    (rows,) = parked.read(scratch, [waiting.rows])
    starts = starts_of(rows)
    firsts, offsets = rows.take(starts), pa.array(np.append(starts, len(rows)), pa.int32())
    fields = {
        name: pa.ListArray.from_arrays(offsets, rows[column].combine_chunks())
        if schema.features[name].has_steps
        else firsts[column].combine_chunks()
        for name, column in parked.columns_of(schema).items()
    }
    first = {name: firsts[name].combine_chunks() for name in ("key", "hash", "group", "split")}
    has_class = "label" in schema.features and not schema.features["label"].has_steps
    origin = origins(
        len(starts),
        # Its id. A sequence has no one file or line, and keeps this as it gains rows.
        source=pc.binary_join_element_wise(os.fsencode(layout.key), first["key"], b"="),
        identity=first["hash"],
        position=np.minimum.reduceat(rows["position"].to_numpy(), starts),
        group=pc.coalesce(first["group"], first["hash"]),
        split=first["split"],
        **({"class_name": firsts["class_name"].combine_chunks()} if has_class else {}),
    )
    counts = Counter({(GROUPED, "rows"): len(rows), (GROUPED, "sequences"): len(starts)})
    return Batch(origin, fields, schema, rejections, layout.notes + counts)
