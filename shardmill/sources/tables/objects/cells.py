"""Each row's boxes and classes, taken out of its columns."""

import ast
import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa

from shardmill.config.convert import ConvertOptions
from shardmill.imaging.settings import Size
from shardmill.records.examples import is_list
from shardmill.sources.coco.entries import id_of, stated_size
from shardmill.sources.labels import class_name
from shardmill.sources.tables.columns.from_python import columns_from_records
from shardmill.sources.tables.rows import Column, Rows

OBJECTS, BBOX = "objects", "objects/bbox"
_CLASSES = ("category", "categories", "label", "labels", "category_id", "class", "name")
_SIZES = ("width", "height")
_ANY_CLASS = "object"

Numbers = tuple[float, float, float, float]


class RowObjects(NamedTuple):
    boxes: Sequence[Numbers] = ()
    classes: Sequence[str | int] = ()  # A number is an id that the file doesn't name.
    size: Size | None = None
    problem: str | None = None


@dataclass(frozen=True)
class ObjectColumns:
    """The columns that become boxes, and so aren't stored as they are."""

    category: str | None
    sizes: tuple[str, ...]
    is_text: bool = False  # As in a CSV, where `objects` can be stored as it is.

    @classmethod
    def find(cls, rows: Rows, options: ConvertOptions) -> "ObjectColumns | None":
        """None unless the rows have lists of boxes, and --column doesn't say otherwise."""
        declared = options.column or {}
        columns = unpacked(rows).columns
        if OBJECTS in declared or BBOX in declared or BBOX not in columns:
            return None
        if not any(isinstance(box, list) for cell in _lists(columns[BBOX]) for box in cell):
            return None
        usual = (f"{OBJECTS}/{name}" for name in _CLASSES)
        category = next((name for name in usual if name in columns and name not in declared), None)
        if (options.label_column or "").startswith(f"{OBJECTS}/"):
            category = options.label_column
        sizes = tuple(size for size in _SIZES if size not in declared)
        return cls(category, sizes, BBOX not in rows.columns)

    def others(self, rows: Rows) -> Rows:
        taken = {BBOX, self.category, *self.sizes}
        return replace(rows, columns={n: c for n, c in rows.columns.items() if n not in taken})

    def class_names(self, rows: Rows) -> tuple[str, ...]:
        column = rows.columns.get(self.category or "")
        return tuple(map(class_name, column.class_names)) if column else ()

    def read(self, rows: Rows) -> Iterator[RowObjects]:
        def lists(name: str) -> list[list[Any]]:
            return _lists(rows.columns[name]) if name in rows.columns else [[]] * len(rows)

        names = self.class_names(rows)
        sizes = (lists(size if size in self.sizes else "") for size in _SIZES)
        cells = zip(lists(OBJECTS), lists(BBOX), lists(self.category or ""), *sizes, strict=True)
        for other, boxes, classes, width, height in cells:
            try:
                if any(other):
                    raise ValueError(f"{OBJECTS} holds {str(other[0])[:60]!r}, and no boxes")
                classes = classes if self.category else [_ANY_CLASS] * len(boxes)
                if len(classes) != len(boxes):
                    raise ValueError(misfit(self.category or "", len(classes), len(boxes)))
                size = stated_size(dict(zip(_SIZES, (*width, *height), strict=False)))
                named = [self._class(each, names) for each in classes]
                yield RowObjects(list(map(_numbers, boxes)), named, size)
            except ValueError as error:
                yield RowObjects(problem=str(error))

    def _class(self, value: Any, names: Sequence[str]) -> str | int:
        if isinstance(value, str) and value and not value.isdecimal():
            return class_name(value)
        if not (id_ := id_of(value)).isdecimal() or (names and int(id_) >= len(names)):
            raise ValueError(f"{self.category} holds {id_[:60]!r}, which is no class")
        return names[int(id_)] if names else int(id_)


def may_have_boxes(rows: Rows, options: ConvertOptions) -> bool:
    """Whether these rows only happen to have none."""
    columns = unpacked(rows).columns
    column = columns.get(BBOX) or columns.get(OBJECTS)
    is_declared = not {OBJECTS, BBOX}.isdisjoint(options.column or ())
    return column is not None and not is_declared and not any(_lists(column))


def misfit(column: str, values: int, boxes: int) -> str:
    return f"{BBOX} lists {boxes:,}, but {column} lists {values:,}"


def unpacked(rows: Rows) -> Rows:
    """A CSV holds each row's objects as text: JSON, or as pandas writes a dict."""
    column = rows.columns.get(OBJECTS)
    if column is None or column.values.type not in (pa.string(), pa.large_string()):
        return rows
    records = [{OBJECTS: _parsed(cell)} for cell in column.values.to_pylist()]
    others = {name: each for name, each in rows.columns.items() if name != OBJECTS}
    return replace(rows, columns=others | columns_from_records(records))


def _parsed(text: str | None) -> Any:
    for parse in (json.loads, ast.literal_eval) if text and text.lstrip()[:1] in "[{" else ():
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text or "")
    return None if text in ("", "null", "None", "nan") else text


def _lists(column: Column) -> list[list[Any]]:
    cells = column.nested or column.values.to_pylist()
    is_lists = is_list(column.values.type)
    return [
        [] if c is None else list(c) if is_lists and isinstance(c, list | tuple) else [c]
        for c in cells
    ]


def _numbers(box: Any) -> Numbers:
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        first, second, third, fourth = map(float, box if isinstance(box, list | tuple) else ())
        return first, second, third, fourth
    raise ValueError(f"{BBOX} holds {str(box)[:60]}, where a list of four numbers should be")
