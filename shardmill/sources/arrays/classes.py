"""An array such as `y` as the records' classes, for the options that choose among them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from shardmill.errors import UsageError
from shardmill.records.arrays import Array
from shardmill.records.schema import Schema
from shardmill.sources.arrays.files import SavedArray
from shardmill.sources.arrays.rows import ArrayRows
from shardmill.sources.arrays.survey import LABEL_NAMES
from shardmill.sources.found_classes import FoundClasses


@dataclass
class ArrayClasses:
    by_array: dict[str, FoundClasses] = field(default_factory=dict)

    @classmethod
    def of(cls, arrays: Mapping[str, SavedArray], rows: ArrayRows | None) -> "ArrayClasses":
        """Without `rows`, the arrays are one record's."""
        found = cls()
        for name, array in arrays.items():
            is_single = len(array.shape) == bool(rows) and array.dtype.kind in "iuSU"
            if is_single and name.lower() in LABEL_NAMES:
                stacks = replace(rows, arrays={name: array}).read() if rows else None
                for values in (each[name] for each in stacks) if stacks else [array.read()]:
                    found.merge(cls({name: _classes(np.unique(values))}))
        return found

    def merge(self, other: "ArrayClasses") -> "ArrayClasses":
        for name, found in other.by_array.items():
            self.by_array[name] = self.by_array.get(name, FoundClasses()).merge(found)
        return self

    def named(self, schema: Schema, name: str, flag: str) -> Schema:
        """With the classes of the array `name`, which is marked as holding them."""
        if not (labels := self.by_array.get(name, FoundClasses()).labels()):
            raise UsageError(
                f"{flag} needs {name} to hold one class id or name for each record. Save it flat, "
                f"as {name}.ravel().astype(int) does."
            )
        role = "label" if schema.features[name].type == "int64" else "class_name"
        feature = replace(schema.features[name], field=None if name == role else role)
        return Schema({**schema.features, name: feature}, labels)


def _classes(values: Array) -> FoundClasses:
    if values.dtype.kind in "iu":
        return FoundClasses.of(pa.array(values.astype(np.int64)), None)
    return FoundClasses.of(None, pa.array(values.tolist()))
