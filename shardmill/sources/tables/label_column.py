"""--label-column: text names classes, whole numbers are ids, and other numbers are a target."""

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.messages import counted
from shardmill.records.batch import Batch
from shardmill.records.columns import items_of, with_items
from shardmill.records.schema import INT, Feature, Labels, Schema
from shardmill.sources.labels import Numbering, class_name
from shardmill.sources.tables import columns
from shardmill.sources.tables.columns.texts import is_like_na
from shardmill.sources.tables.rows import Column, Rows
from shardmill.sources.tables.table_columns import TableTypes, declared

MOST_CLASSES = 200_000
_PLAIN_ID = re.compile(r"0|[1-9][0-9]{0,8}")


@dataclass
class LabelValues:
    """The distinct labels as written, up to a limit that a regression target soon passes."""

    texts: set[str] = field(default_factory=set)
    empty: int = 0
    like_na: int = 0

    @classmethod
    def of(cls, rows: Rows, options: ConvertOptions) -> "LabelValues":
        name = options.label_column
        if name is None or name not in rows.columns:
            return cls()
        kind = declared(name, options)
        split = bool(kind and kind.is_list)
        cells = items_of(columns.cell_texts(rows.columns[name], options.table, split))
        texts = set(cells.unique().drop_null().to_pylist())
        return cls(texts, cells.null_count, int(is_like_na(cells).sum()))

    @property
    def names(self) -> set[str]:
        return set(map(class_name, self.texts))

    def merge(self, other: "LabelValues") -> "LabelValues":
        if len(self.texts) <= MOST_CLASSES:
            self.texts |= other.texts
        self.empty += other.empty
        self.like_na += other.like_na
        return self


@dataclass(frozen=True)
class LabelColumn:
    name: str
    feature: Feature  # The column's own.
    labels: Labels = ()
    warnings: tuple[str, ...] = ()

    @classmethod
    def plan(
        cls,
        values: LabelValues,
        types: TableTypes,
        options: ConvertOptions,
        numbering: Numbering,
        named: Labels = (),
    ) -> "LabelColumn | None":
        """`named` are the classes, where the files name the column's ids."""
        name = options.label_column
        if name is None or not types.schema.features:
            if options.stratify and types.schema.features:
                raise UsageError("--stratify needs classes. Name their column with --label-column.")
            return None
        feature = types.schema.features.get(name)
        if feature is None or feature.has_steps:
            raise UsageError(f"--label-column {name} is absent, skipped or nested.")
        are_ids = feature.is_list and values.texts and all(map(_PLAIN_ID.fullmatch, values.texts))
        usual = (options.usual_columns or {}).get(name)
        is_settled = name in (options.column or ()) or (usual and usual.kind == "text")
        if are_ids and feature.encoding == "text" and not is_settled:
            feature = replace(INT, is_list=True)
        if feature.encoding == "text":
            if len(values.texts) > MOST_CLASSES:
                raise UsageError(f"--label-column {name} has over {MOST_CLASSES:,} classes.")
            labels = numbering.labels(values.names)
            plan = cls(
                name, feature, labels, tuple(_joined_labels(name, feature, values.texts, options))
            )
        elif named:
            plan = cls(name, feature, named)
        elif feature.type == "int64" and not feature.is_array:
            ids = _ids_in(name, values.texts, types)
            number = _labels_as_before if usual and not numbering.file else _labels_of_ids
            plan = cls(name, feature, number(name, ids, numbering))
        elif not usual and (labels := _labels_of_decimals(name, values.texts, types, numbering)):
            warning = (
                f"{name} holds only whole numbers, so they are stored as class ids. For a "
                f"regression target, pass --column {shlex.quote(f'{name}:float')}."
            )
            plan = cls(name, INT, labels, (warning,))
        elif options.classes:
            raise UsageError(f"--classes needs names or whole numbers, which {name} doesn't hold.")
        else:
            plan = cls(name, feature)
        if options.stratify and (feature.is_list or not plan.labels):
            raise UsageError(f"--stratify needs one class for each row, which {name} doesn't give.")
        absent = values.empty + (0 if plan._is_text else values.like_na)
        if absent and not feature.is_list:
            warning = f"{name} has no value in {counted(absent, 'row')}, stored with no label."
            return replace(plan, warnings=(*plan.warnings, warning))
        return plan

    @property
    def _is_text(self) -> bool:
        return self.feature.encoding == "text"

    def schema(self, schema: Schema) -> Schema:
        features = {name: f for name, f in schema.features.items() if name != self.name}
        added = {"label": self.feature}
        if self._is_text:
            added = {
                "label": replace(INT, is_list=self.feature.is_list),
                "class_name": self.feature,
            }
        for name in added.keys() & features.keys():
            raise UsageError(
                f"--label-column {self.name} is stored as {name!r}, but the table has that column "
                f"too. Rename it, or pass --column {name}:skip."
            )
        return Schema(features | added, self.labels)

    def apply(self, batch: Batch) -> Batch:
        fields = dict(batch.fields)
        values = fields.pop(self.name)
        if pa.types.is_null(values.type):  # The file lacks the column, as a test set does.
            absent = dict.fromkeys(["label", "class_name"][: 1 + self._is_text], values)
            return replace(batch, fields=fields | absent)
        known = pa.array(self.labels, pa.string())
        ids = items = items_of(values)
        if self._is_text:
            cells = items.dictionary_encode()
            names = pa.array(map(class_name, cells.dictionary.to_pylist()), pa.string())
            ids = pc.index_in(names, known).cast(pa.int64()).take(cells.indices)
            fields["class_name"] = with_items(values, lambda _: known.take(ids))
        elif self.feature.type == "int64":
            ids = items.cast(pa.int64())
        batch = replace(batch, fields=fields | {"label": with_items(values, lambda _: ids)})
        if self.labels and not self.feature.is_list:
            # A row that SQL rejects was never surveyed, so its id may be any.
            is_listed = pc.and_(pc.greater_equal(ids, 0), pc.less(ids, len(known)))
            return batch.with_origin(class_name=known.take(pc.if_else(is_listed, ids, None)))
        return batch


def _ids_in(name: str, texts: Collection[str], types: TableTypes) -> set[Any]:
    """The numbers that the labels stand for, however they are written."""
    cells = Column(pa.array(list(texts), pa.string()), is_untyped=True)
    kind = replace(types.columns[name], is_list=False, splits_text=False, is_plain=False)
    if kind.feature.encoding == "text":
        return set(map(int, texts))
    ids, _ = columns.convert_column(name, cells, kind, types.options.table)
    return set(ids.drop_null().to_pylist())


def _labels_of_decimals(
    name: str, texts: Collection[str], types: TableTypes, numbering: Numbering
) -> Labels:
    """One empty cell makes pandas hold and write the ids 0 and 1 as 0.0 and 1.0."""
    kind, is_declared = types.columns.get(name), name in (types.options.column or ())
    if kind is None or kind.kind != "float" or is_declared or len(texts) > MOST_CLASSES:
        return ()
    if kind.is_list:  # One-hot rows, more likely than ids.
        return ()
    numbers = _ids_in(name, texts, types)
    has_nan = any(text.lower() == "nan" for text in texts)  # A typed NaN stays, and has no id.
    if has_nan or not all(number.is_integer() for number in numbers):
        return ()
    return _labels_of_ids(name, set(map(int, numbers)), numbering)


def _labels_as_before(name: str, ids: Collection[int], numbering: Numbering) -> Labels:
    """With --like, ids keep their names, and numbers that were a target stay one."""
    if not numbering.earlier:
        return ()
    if wrong := [number for number in ids if not 0 <= number < MOST_CLASSES]:
        raise UsageError(f"{name} holds class ids with --like, and {min(wrong)} can't be one.")
    known = {number: str(number) for number in ids}
    known |= {number: label for number, label in enumerate(numbering.earlier) if label}
    return tuple(map(known.get, range(max(known) + 1)))


def _labels_of_ids(name: str, ids: Collection[int], numbering: Numbering) -> Labels:
    """A class list names the ids. Without one they name themselves, if they look like ids."""
    if numbering.file:
        for number in ids:
            if not 0 <= number < len(numbering.fixed) or numbering.fixed[number] is None:
                raise UsageError(f"{name} holds the id {number}, which {numbering.file} lacks.")
        return numbering.fixed
    if not ids or min(ids) < 0 or max(ids) >= MOST_CLASSES or max(ids) > 1000 + 10 * len(ids):
        return ()
    return tuple(str(number) if number in ids else None for number in range(max(ids) + 1))


def _joined_labels(
    name: str, feature: Feature, texts: Collection[str], options: ConvertOptions
) -> Iterator[str]:
    """Warns where the "classes" are combinations of a few words, as in `haze primary`."""
    lists = sorted(text for text in texts if text.startswith("[") and text.endswith("]"))
    if not feature.is_list and len(lists) > len(texts) / 2:
        yield (
            f"{name} has values such as {lists[0]}, each taken as one class. If they are "
            f"several labels, pass --column {shlex.quote(f'{name}:list[text]')}."
        )
        return
    # Beside a declared list, a separator isn't taken to be meant for the labels.
    has_lists = any(kind.is_list for kind in (options.column or {}).values())
    lists_too = f" --column {shlex.quote(f'{name}:list[text]')}" if has_lists else ""
    for separator in () if feature.is_list else "|;, ":
        joined = sorted(text for text in texts if separator in text)
        words = {word.strip() for text in texts for word in text.split(separator)}
        if joined and len(words) < len(texts):
            yield (
                f"{name} has values such as {joined[0]!r}, each taken as one class. If they are "
                f"several labels, pass --list-separator '{separator}'{lists_too}."
            )
            return
