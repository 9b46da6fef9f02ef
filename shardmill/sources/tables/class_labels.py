"""Columns of class ids whose names are in the file, as a Hugging Face ClassLabel's are."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from shardmill.errors import Problems
from shardmill.records.batch import Batch
from shardmill.records.examples import is_list
from shardmill.records.kernels import filled, lengths_of, lists_of
from shardmill.records.schema import TEXT, Labels, Schema, class_ids
from shardmill.sources.labels import Numbering, class_name
from shardmill.sources.tables.rows import Rows

Names = tuple[str, ...]
_NO_LABEL = -1


@dataclass
class NamedIds:
    """By column: each list of names, and a file that has it."""

    columns: dict[str, dict[Names, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Rows, file: str) -> "NamedIds":
        return cls({name: {names: file} for name, names in _names_in(rows).items()})

    def merge(self, other: "NamedIds") -> "NamedIds":
        for column, lists in other.columns.items():
            own = self.columns.setdefault(column, {})
            own |= {names: min(file, own.get(names, file)) for names, file in lists.items()}
        return self

    def without(self, columns: Collection[str]) -> "NamedIds":
        return NamedIds({name: each for name, each in self.columns.items() if name not in columns})

    def plan(self, schema: Schema, label: str | None, numbering: Numbering) -> "ClassLabels":
        columns = {
            name: sorted(lists.items(), key=lambda each: (-len(each[0]), each[1]))
            for name, lists in self.columns.items()
            if name in schema.features and schema.features[name].type == "int64"
            if not schema.features[name].has_steps
        }
        usual = {name: lists[0][0] for name, lists in columns.items()}
        if label is None or label not in columns:
            return ClassLabels(usual)
        found = {name for names, _ in columns[label] for name in names}
        if numbering.file and found.isdisjoint(numbering.fixed):  # The list gives other names.
            return ClassLabels(usual, label, numbering.fixed, keeps_ids=True)
        # An id that had to name itself gives way to its name.
        earlier = tuple(
            None if name == str(n) else name for n, name in enumerate(numbering.earlier)
        )
        labels = replace(numbering, earlier=earlier).adopting(usual[label]).labels(found)
        warnings = tuple(_renumbered(label, columns[label], labels))
        return ClassLabels(usual, label, labels, warnings=warnings)


def _renumbered(label: str, lists: list[tuple[Names, str]], labels: Labels) -> Iterator[str]:
    for names, file in lists:
        moved = (name for n, name in enumerate(names) if labels[n : n + 1] != (name,))
        if (name := next(moved, None)) is not None:
            yield (
                f"{file} gives the classes of {label} other ids, so they are matched by name: "
                f"{name!r} is stored as {labels.index(name)}, not {names.index(name)}."
            )


@dataclass(frozen=True)
class ClassLabels:
    """The label column's names become the classes. Any other's are stored as `COLUMN/name`."""

    usual: Mapping[str, Names]  # By column, for a file that has no names of its own.
    label: str | None = None
    labels: Labels = ()
    keeps_ids: bool = False
    warnings: tuple[str, ...] = ()

    def schema(self, schema: Schema) -> Schema:
        others = (name for name in self.usual if name != self.label)
        return schema.with_features(
            {
                f"{name}/name": replace(TEXT, is_list=schema.features[name].is_list)
                for name in others
            }
        )

    def apply(self, batch: Batch, rows: Rows) -> tuple[Batch, Problems]:
        fields, problems, own = dict(batch.fields), {}, _names_in(rows)
        for column, usual in self.usual.items():
            values, names = fields[column], own.get(column, usual)
            if pa.types.is_null(values.type):
                fields |= {} if column == self.label else {f"{column}/name": values}
                continue
            ids = filled(values.flatten() if is_list(values.type) else values, _NO_LABEL)
            if column != self.label:  # Other ids, such as -100 for padding, just have no name.
                known = np.where((ids >= 0) & (ids < len(names)), ids, len(names))
                texts = pa.array([*names, ""]).take(known)
                fields[f"{column}/name"] = _in_place(values, texts, known < len(names))
                continue
            numbers = class_ids(self.labels)
            new = [n if self.keeps_ids else numbers[name] for n, name in enumerate(names)]
            is_known = (ids >= 0) & (ids < len(names))
            is_known &= np.isin(ids, list(numbers.values())) if self.keeps_ids else True
            for item in np.flatnonzero(~is_known & (ids != _NO_LABEL)).tolist():
                cause = f"{column!r} holds the id {ids[item]}, which no class has"
                problems[int(_rows_of(values)[item])] = "bad_value", cause
            stored = np.array([*new, _NO_LABEL])[np.where(is_known, ids, -1)]
            fields[column] = _in_place(values, pa.array(stored), is_known)
        return replace(batch, fields=fields), problems


def _names_in(rows: Rows) -> dict[str, Names]:
    named = ((name, column.class_names) for name, column in rows.columns.items())
    return {name: tuple(map(class_name, names)) for name, names in named if names}


def _rows_of(values: pa.Array) -> np.ndarray:
    rows = np.arange(len(values))
    return np.repeat(rows, lengths_of(values)) if is_list(values.type) else rows


def _in_place(values: pa.Array, items: pa.Array, is_known: np.ndarray) -> pa.Array:
    """A row with no known class has no value. Other lists keep their length, and so their order."""
    rows = _rows_of(values)
    has_class = np.bincount(rows[is_known], minlength=len(values)) > 0
    if is_list(values.type):
        return lists_of(items.filter(has_class[rows]), lengths_of(values) * has_class, has_class)
    return items.take(pa.array(rows, mask=~has_class))
