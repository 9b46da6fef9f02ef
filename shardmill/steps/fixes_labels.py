"""What the relabels of --fixes mean: a class, a new class, or a number that is no class."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill import limits
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError, did_you_mean
from shardmill.records.batch import Batch
from shardmill.records.examples import is_list
from shardmill.records.plan import Plan
from shardmill.records.schema import Feature, Labels
from shardmill.steps import stored
from shardmill.steps.class_choice import Choice, chosen_by
from shardmill.steps.relabel import class_features

_WHOLE = re.compile(r"([+-]?[0-9]{1,18})(?:[.,]0+)?")


@dataclass(frozen=True)
class NewLabels:
    classes: Labels
    features: Mapping[str, str] = field(default_factory=dict)  # Stored names by role.
    meanings: Mapping[str, tuple[Any, str | None]] = field(default_factory=dict)  # Label, class.
    warnings: tuple[str, ...] = ()

    def apply(self, batch: Batch, values: Mapping[int, str]) -> Batch:
        """`values` are by row, as the file has them. Each takes the place of all of its labels."""
        rows = list(values)
        labels, names = zip(*map(self.meanings.__getitem__, values.values()), strict=True)
        columns, changes = stored.columns_of(batch, list(self.features.values())), {}
        for role, name in self.features.items():
            in_lists = batch.examples is not None or batch.schema.features[name].is_list
            new = pa.array([[v] if in_lists else v for v in (labels if role == "label" else names)])
            changes[name] = _replaced(columns.get(name), len(batch), rows, new)
        batch, before = stored.with_columns(batch, columns, changes), batch.origin["class_name"]
        has_several = any(batch.schema.features[name].is_list for name in changes)
        if not self.classes or (has_several and before.null_count == len(batch)):
            return batch
        after = _replaced(before, len(batch), rows, pa.array(names))
        return batch.with_origin(class_name=after, stratum=pc.fill_null(before, ""))


def _replaced(column: pa.Array | None, count: int, rows: list[int], new: pa.Array) -> pa.Array:
    if column is None or pa.types.is_null(column.type):
        is_nested = is_list(new.type)
        item = new.type.value_type if is_nested else new.type
        item = pa.float32() if pa.types.is_floating(item) else item
        column = pa.nulls(count, pa.large_list(item) if is_nested else item)
    places = np.arange(count)
    places[rows] = count + np.arange(len(rows))
    return pa.concat_arrays([column, new.cast(column.type, safe=False)]).take(places)


def plan_labels(
    wanted: Mapping[str, str], plan: Plan, options: ConvertOptions, earlier: Labels
) -> NewLabels:
    """`wanted` are the values, each with a place in the file that gives it."""
    schema = plan.schema
    if not wanted:
        return NewLabels(schema.labels)
    first = next(iter(wanted.values()))
    if "class_name" in (options.derive or ()) and not plan.has_run_sql:
        raise UsageError(f"{first}: --derive class_name would undo this relabel. Use only one.")
    found = class_features(schema, plan.noun == "record")
    roles: tuple[str, ...] = ("label", "class_name", "synset")
    features = {role: found[role] for role in roles if role in found}
    if (label := schema.name_of("label")) and schema.features[label].type == "float":
        features = {"label": label}
    if not features:
        may_name = plan.noun == "row" and not options.label_column
        advice = " Name a table's with --label-column." if may_name else ""
        raise UsageError(f"{first}: relabel finds no class or number to change.{advice}")
    for name in features.values():
        if schema.features[name].is_array or (schema.features[name].length or 1) > 1:
            raise UsageError(f"{first}: {name!r} holds several values, which one can't replace.")
    if schema.labels:
        return _as_classes(wanted, schema.labels, features, options, earlier)
    if "label" not in features:
        return NewLabels((), features, {value: (None, value) for value in wanted})
    if len(features) > 1:
        raise UsageError(f"{first}: these records' ids and names disagree, so none is relabelled.")
    kind = schema.features[features["label"]]
    return NewLabels((), features, {v: (_number(v, kind, at), None) for v, at in wanted.items()})


def _number(value: str, feature: Feature, place: str) -> float:
    if feature.type == "int64":
        if (number := _whole(value)) is None:
            raise UsageError(f"{place}: the labels are whole numbers, and {value!r} isn't one.")
        return number
    try:
        # 1,234 may be either of two numbers.
        real = float(value if re.search(r",\d{3}\Z", value) else value.replace(",", "."))
    except ValueError:
        real = math.nan
    if not abs(real) <= float(np.finfo(np.float32).max):
        raise UsageError(f"{place}: the labels are numbers such as 2.5, and {value!r} isn't one.")
    return real


def _whole(text: str) -> int | None:
    return int(found[1]) if (found := _WHOLE.fullmatch(text)) else None


def _loosely(name: str) -> object:
    """What is left of it once a spreadsheet has put in a capital, or made 007 a number."""
    return name.strip().casefold() if _whole(name) is None else _whole(name)


def _as_classes(
    wanted: Mapping[str, str],
    before: Labels,
    features: Mapping[str, str],
    options: ConvertOptions,
    earlier: Labels,
) -> NewLabels:
    own = {name: number for number, name in enumerate(before) if name is not None}
    renames = Choice.of(options, before).renames
    # The names that validation saw come before the source's.
    known = own | {renames.get(name, name): number for name, number in own.items()}
    alike: dict[object, set[int]] = {}
    for name, number in known.items():
        alike.setdefault(_loosely(name), set()).add(number)
    are_ids = all(name == str(number) for name, number in own.items())
    are_ids &= "class_name" not in features
    has_numerals = any(isinstance(key, int) for key in alike)
    kept = {} if chosen_by(options) else {name: n for n, name in enumerate(earlier) if name}
    classes, meanings, warnings = {n: name for name, n in own.items()}, {}, []
    end = max(len(before), len(earlier) if kept else 0)
    for value, place in sorted(wanted.items()):
        whole, near = _whole(value), alike.get(_loosely(value), set())
        if value in known or len(near) == 1:
            number = known[value] if value in known else min(near)
        elif whole is not None and whole in own.values() and not has_numerals:
            number = whole
        elif options.classes:
            raise UsageError(
                f"{place}: {options.classes} lacks the class {value!r}."
                f"{did_you_mean(value, known)} Add it there, or correct the line."
            )
        else:
            if are_ids:
                if whole is None or not 0 <= whole <= limits.CLASS_ID:
                    raise UsageError(f"{place}: the labels are class ids, and {value!r} is none.")
                number = whole
            elif value in kept and kept[value] not in classes:
                number = kept[value]
            else:
                number, end = end, end + 1
            classes[number] = str(number) if are_ids else value
            alike.setdefault(_loosely(value), set()).add(number)
            if classes[number] not in earlier:
                warnings.append(f"{place}: {value!r} is a new class.{did_you_mean(value, known)}")
        meanings[value] = number, classes[number]
    after = tuple(map(classes.get, range(max(len(before), max(classes, default=0) + 1))))
    return NewLabels(after, features, meanings, tuple(warnings))
