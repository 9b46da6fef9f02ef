"""--derive and --where for images, arrays and shards. A table runs them as it types its columns."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.convert import ConvertOptions
from shardmill.errors import Problems, UsageError
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.records.schema import IMAGE_FILE, INT, TEXT, Feature, Labels, Schema
from shardmill.sql.query import Query
from shardmill.steps import sql_values, stored
from shardmill.steps.carried import stored_names
from shardmill.steps.class_choice import Choice
from shardmill.steps.relabel import Relabel

_OF_AN_IMAGE = {
    "path",
    "source_id",
    "height",
    "width",
    "channels",
    "boxes",
    "box_class_name",
    "mask",
}


@dataclass(frozen=True)
class SqlStep:
    query: Query
    inputs: Mapping[str, str | None]  # Each column, with its feature if it is one.
    features: Mapping[str, Feature]  # Those that are derived.
    sets_split: bool
    sets_class: bool

    @property
    def fingerprint(self) -> object:
        return self.query

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        if not len(batch):
            yield batch
            return
        names = [name for name in self.inputs.values() if name]
        shapes = [size for name in names for size in batch.schema.features[name].shape_from]
        parsed = stored.columns_of(batch, {*names, *shapes})
        inputs, unread = {}, {}
        for name, feature_name in self.inputs.items():
            inputs[name], unread[name] = sql_values.column(batch, name, feature_name, parsed)
        derived, is_wanted, problems = self.query.run(inputs, unread, len(batch))
        batch, unfit = self._with_derived(batch, derived)
        problems = {row: p for row, p in unfit.items() if is_wanted[row]} | problems
        yield batch.reject(problems).keep(np.delete(is_wanted, list(problems)), "where")

    def _with_derived(self, batch: Batch, derived: dict[str, pa.Array]) -> tuple[Batch, Problems]:
        added, problems = {}, Problems()
        for name, feature in self.features.items():
            values, unfit = sql_values.as_stored(name, derived[name], feature)
            added[name], problems = (feature, values), unfit | problems
        if self.sets_split:
            names = pc.coalesce(batch.origin["moved"], pc.utf8_lower(derived["split"]))
            batch = batch.with_origin(split=names)
            for row, name in enumerate(names.to_pylist()):
                if not re.fullmatch(r"\w+", name or "", re.ASCII):
                    cause = f"split is {name!r}, and a split's name has only letters, digits and _"
                    problems.setdefault(row, ("no_split", cause))
        if self.sets_class:  # The next step finds the ids.
            names = pc.utf8_normalize(derived["class_name"], "NFC")
            added |= {"class_name": (TEXT, names), "label": (INT, pa.nulls(len(batch), pa.int64()))}
            batch = batch.with_origin(class_name=names)
        return sql_values.with_derived(batch, added), problems


def with_sql(plan: Plan, options: ConvertOptions, earlier: Labels) -> Plan:
    query = Query.parse(options.derive, options.where)
    if query is None or not plan.items:
        return plan
    sets_class = False
    if not plan.has_run_sql:
        plan = _with_step(plan, query, options)
        sets_class = plan.steps[-1].sets_class
    # Which classes a mask shows isn't known until it is drawn.
    if plan.kept_classes is None or (options.layout == "deeplab" and plan.noun == "image"):
        return plan
    before = plan.schema.labels
    after = before if options.classes else _labels(plan, plan.kept_classes, options, earlier)
    if after == before and not sets_class:
        return plan
    step = Relabel(() if sets_class else before, after)
    return replace(plan, schema=replace(plan.schema, labels=after), steps=(*plan.steps, step))


def _with_step(plan: Plan, query: Query, options: ConvertOptions) -> Plan:
    schema = plan.schema
    is_annotated = schema.features.get("image") == IMAGE_FILE and "source_id" in schema.features
    offered = sql_values.offered(schema, plan.has_boxes)
    inputs = {name: offered[name] for name in query.inputs(offered)}
    types = query.check(
        {n: sql_values.column_type(n, schema.features[f] if f else None) for n, f in inputs.items()}
    )
    for name in types.keys() & {"split", "class_name"}:
        if types[name] != pa.string():
            raise UsageError(f"--derive {name} must give text, not {types[name]}.")
    sets_split = "split" in types
    sets_class = "class_name" in types and plan.noun != "record" and "class_name" in schema.features
    features = {name: sql_values.feature_for(name, kind) for name, kind in types.items()}
    if "split" not in schema.features:
        features.pop("split", None)
    _check_can_store(features.keys() - ({"class_name"} if sets_class else set()), schema)
    warnings = plan.warnings
    has_layout = is_annotated or options.layout != "default"
    if has_layout and not options.features and (lost := sorted({*features} - {*schema.features})):
        warnings += (
            f"--derive {lost[0]} isn't stored, since the layout lists its features. To store it, "
            "name it under `features` in a config.",
        )
    steps = (*plan.steps, SqlStep(query, inputs, features, sets_split, sets_class))
    return replace(plan, schema=schema.with_features(features), steps=steps, warnings=warnings)


def _check_can_store(names: set[str], schema: Schema) -> None:
    """Other features depend on these, and would fall out of step."""
    features = schema.features
    taken = set(stored_names(schema).values())
    taken |= {name for name, f in features.items() if f.field or f.encoding == "image"}
    taken |= {size for feature in features.values() for size in feature.shape_from}
    if schema.labels or "image" in features:
        taken |= {"image", "label", "class_name"}
    if features.get("image") == IMAGE_FILE:
        taken |= _OF_AN_IMAGE
    for name in sorted(names & taken):
        raise UsageError(f"--derive can't set {name!r} in this source. Choose another name.")


def _labels(plan: Plan, kept: frozenset[str], options: ConvertOptions, earlier: Labels) -> Labels:
    """Without the classes that no record is left in, unless their ids were given."""
    labels = plan.schema.labels
    renames = Choice.of(options, plan.given_classes).renames
    staying = {*kept, *(renames.get(name, name) for name in plan.given_classes), None}
    rest = (name for name in labels[len(earlier) :] if name in staying)
    return (*labels[: len(earlier)], *rest, *sorted(kept - set(labels)))
