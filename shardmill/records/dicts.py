"""Python dicts as a Batch, for a pipeline of one's own.

Each value is typed on its own, never by its neighbours: which dicts share a batch is up to the
runner, and must not change the result.
"""

import datetime as dt
import struct
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields as dataclass_fields
from dataclasses import replace
from decimal import Decimal
from enum import Enum
from functools import partial, reduce
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.errors import DataError, UsageError
from shardmill.records import tensors
from shardmill.records.batch import Batch, origins
from shardmill.records.precision import float32_warning, loses_digits
from shardmill.records.remembered import as_remembered, checked_image
from shardmill.records.schema import (
    BYTES,
    FLOAT,
    FLOAT64,
    INT,
    TEXT,
    Feature,
    Schema,
    merge_features,
)

Declared = Mapping[str, Feature | None]  # None skips a key.
Encoded = dict[str, tuple[Feature, list[Any]]]  # One record's features and their wire values.

_IMAGE = Feature("bytes", "image")
_TYPES = {"int": INT, "float": FLOAT, "float64": FLOAT64, "text": TEXT, "bytes": BYTES}
_ARROW = {"int64": pa.int64(), "float": pa.float64(), "bytes": pa.large_binary()}
_KINDS = {int: INT, bool: INT, float: FLOAT, str: TEXT, bytes: BYTES}
_LISTS = {list, tuple, np.ndarray}
_EPOCH, _SECOND = dt.datetime(1970, 1, 1, tzinfo=dt.UTC), dt.timedelta(seconds=1)


def parse_schema(schema: Mapping[str, str]) -> Declared:
    declared: dict[str, Feature | None] = {}
    for name, written in schema.items():
        item = str(written).replace("list[", "").rstrip("]")
        forms = [item, f"list[{item}]", f"list[list[{item}]]"]
        if written in ("skip", "image"):
            declared[name] = _IMAGE if written == "image" else None
        elif item in _TYPES and written in forms:
            depth = forms.index(written)
            declared[name] = replace(_TYPES[item], is_list=depth > 0, has_steps=depth > 1)
        else:
            raise UsageError(
                f"schema: {name!r} has the type {written!r}. "
                f"The types are {', '.join(_TYPES)}, list[…] or list[list[…]] of one of them, "
                "image and skip."
            )
    return declared


def as_mapping(element: Any) -> Any:
    """A named tuple or a beam.Row as a dict. Anything else is left as it is."""
    return element._asdict() if hasattr(element, "_asdict") else element


class Gatherer:
    """Collects dicts into columns. Values are copied at once, so a caller may reuse its dict.

    `remembered` are the features that the keys had where they were read. Unlike a declared type,
    one of these gives way to a value that no longer fits it.
    """

    def __init__(self, declared: Declared, remembered: Mapping[str, Feature] | None = None) -> None:
        self.count = 0
        self.size = 0
        # Plain copies: a feature list that was renamed to fit in a dict keeps its new name.
        self._remembered = {
            name: Feature(*(getattr(f, part.name) for part in dataclass_fields(Feature)))
            for name, f in (remembered or {}).items()
        }
        # A type that is declared for a feature list is that of its steps.
        lists = Schema(self._remembered).feature_lists
        self._declared = declared = {
            name: replace(f, has_steps=True) if f and f != _IMAGE and name in lists else f
            for name, f in declared.items()
        }
        self._skipped = {name for name, feature in declared.items() if feature is None}
        self._features = {name: f for name, f in declared.items() if f and f != _IMAGE}
        self._columns: dict[str, dict[int, list[Any]]] = {name: {} for name in self._features}
        self._notes = Counter[tuple[str, str]]()

    def encode(self, record: Any) -> Encoded:
        """Raises DataError for a record that can't be stored, whatever its neighbours are."""
        encoded: Encoded = {}
        for name, value in flatten(as_mapping(record), self._skipped):
            for leaf, items in _leaves(name, value, self._skipped):
                if found := self._encode(leaf, items, record):
                    if leaf in encoded:
                        raise DataError(f"{leaf!r} is both a key and the name of a nested key.")
                    encoded[leaf] = found
        return encoded

    def add(self, encoded: Encoded) -> None:
        for name, (feature, values) in encoded.items():
            self._columns.setdefault(name, {})[self.count] = values
            self._features[name] = merge_features(name, self._features.get(name, feature), feature)
            for step in values if feature.has_steps else [values]:
                self.size += sum(map(len, step)) if feature.type == "bytes" else 0
                self.size += 32 * max(len(step), 1)
        self.count += 1
        self.size += 32

    def to_batch(self) -> Batch:
        fields = {}
        for name, feature in self._features.items():
            rows = [self._columns[name].get(row) for row in range(self.count)]
            fields[name] = pa.array(rows, _column_type(feature, _ARROW[feature.type]))
            if feature.type == "float":
                numbers = pc.list_flatten(fields[name], recursive=True).to_numpy()
                if name not in self._declared and loses_digits(numbers).any():
                    self._warn(float32_warning(name, f"schema={{{name!r}: 'float64'}}"))
                fields[name] = fields[name].cast(_column_type(feature, pa.float32()))
        origin = origins(self.count, split="train")
        return Batch(origin, fields, Schema(self._features), notes=self._notes)

    def _warn(self, warning: str) -> None:
        self._notes["warning", warning] = 1

    def _encode(self, name: str, value: Any, record: Any) -> tuple[Feature, list[Any]] | None:
        """A value's feature and its wire values, unless the value is absent."""
        declared, before = self._declared.get(name), self._remembered.get(name)
        known = declared or before
        if known and known.step and isinstance(value, np.ndarray):
            value = list(value) if known.is_array else value.tolist()
        if isinstance(value, list | tuple) and declared != _IMAGE:
            is_nested = not declared and not _LISTS.isdisjoint(map(type, value))
            if is_nested or (known and known.step):
                return self._encode_steps(name, value, declared, before and before.step, record)
        if declared and declared.has_steps and value is not None:
            raise DataError(f"{name!r} is a list of steps, but holds {_shown(value)}.")
        if before and before.step:
            before = None
        return self._encode_value(name, value, declared, before, record)

    def _encode_steps(
        self,
        name: str,
        steps: Sequence[Any],
        declared: Feature | None,
        before: Feature | None,
        record: Any,
    ) -> tuple[Feature, list[Any]] | None:
        """An absent step stays, with no values."""
        if not (before and before.is_array):
            steps = [s.tolist() if isinstance(s, np.ndarray) else s for s in steps]

        def each(own: Feature | None) -> list[tuple[Feature, list[Any]] | None]:
            return [self._encode_value(name, step, own, before, record) for step in steps]

        found = each(declared and declared.step)
        kinds = {step[0] for step in found if step}
        if {kind.type for kind in kinds} == {"int64", "float"}:
            found = each(replace(FLOAT, is_list=any(kind.is_list for kind in kinds)))
            kinds = {step[0] for step in found if step}
        if not steps:
            return None
        if not kinds and not (declared or before):
            raise DataError(
                f"{name!r} has only empty steps, which don't show its type. "
                "Give it as None, or name the type with schema=."
            )
        feature = reduce(partial(merge_features, name), kinds or filter(None, [declared or before]))
        has_gaps = None in found
        shape = None if has_gaps and feature.length else feature.shape
        feature = replace(
            feature, has_steps=True, shape=shape, optional=has_gaps and not feature.is_list
        )
        return feature, [step[1] if step else [] for step in found]

    def _encode_value(
        self, name: str, value: Any, declared: Feature | None, before: Feature | None, record: Any
    ) -> tuple[Feature, list[Any]] | None:
        if value is None:
            return None
        if declared == _IMAGE:
            return checked_image(name, value)
        if before and not declared and (kept := as_remembered(before, value, as_mapping(record))):
            return kept
        if isinstance(value, np.ndarray):
            if declared is None and value.ndim and value.dtype.name in tensors.DTYPES:
                feature = Feature("bytes", "tensor", value.dtype.name, value.shape)
                return feature, [tensors.serialize_tensor(value)]
            value = value.tolist()
        is_list = isinstance(value, list | tuple)
        plain = [self._plain(name, item, declared) for item in (value if is_list else [value])]
        items = [item for item in plain if item is not None]
        if is_list and len(items) < len(plain):
            self._warn(f"{name!r} has lists with absent items, so the items after them move up.")
        if not items:
            return None
        if declared and is_list and not declared.is_list:
            raise DataError(
                f"{name!r} holds a list, {_shown(value)}, which its schema doesn't allow."
            )
        kinds = {_type_of(name, item) for item in items}
        own = declared or replace(FLOAT if FLOAT in kinds else min(kinds, key=str), is_list=is_list)
        return own, [_wire_value(name, item, own) for item in items]

    def _plain(self, name: str, item: Any, declared: Feature | None) -> Any:
        """The number or text that `convert` stores for a typed cell of a table."""
        if type(item) in _KINDS:
            return item
        if isinstance(item, np.datetime64 | np.timedelta64):
            item = item.astype(f"{item.dtype.kind}8[us]").item()
        if type(item).__name__ in ("NAType", "NaTType"):  # From pandas, which we don't import.
            return None
        if hasattr(item, "to_utc_datetime"):  # Beam's Timestamp.
            item = item.to_utc_datetime()
        if isinstance(item, Enum):
            return self._plain(name, item.value, declared)
        encoding = declared.encoding if declared else None
        if isinstance(item, UUID | PurePath):
            return str(item)
        if isinstance(item, Decimal):
            if encoding == "text":
                return format(item, "f")
            is_whole = item.is_finite() and int(item.as_tuple().exponent) >= 0
            is_int = (
                declared and declared.type == "int64" and item.is_finite() and item == int(item)
            )
            return int(item) if is_whole or is_int else float(item)
        if isinstance(item, dt.time) or (isinstance(item, dt.date) and encoding == "text"):
            return _written(item)
        if not isinstance(item, dt.date | dt.timedelta):
            return item
        span = _since_epoch(item) if isinstance(item, dt.date) else item
        if declared and (declared.type == "float" or encoding == "float64"):
            return span.total_seconds()
        if span % _SECOND and not declared:
            self._warn(
                f"{name!r} is in whole seconds, which cuts some of its values short. "
                f"To keep them, use schema={{{name!r}: 'float64'}}."
            )
        return span // _SECOND


def _column_type(feature: Feature, item: pa.DataType) -> pa.DataType:
    return pa.large_list(pa.large_list(item) if feature.has_steps else item)


def _since_epoch(day: dt.date) -> dt.timedelta:
    """A time that names no zone is taken as UTC."""
    moment = day if isinstance(day, dt.datetime) else dt.datetime.combine(day, dt.time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)) - _EPOCH


def _written(moment: dt.date | dt.time) -> str:
    zone = ""
    if isinstance(moment, dt.datetime) and moment.tzinfo:
        moment, zone = moment.astimezone(dt.UTC).replace(tzinfo=None), "Z"
    has_zeros = getattr(moment, "microsecond", 0) and not getattr(moment, "tzinfo", None)
    return (str(moment).rstrip("0") if has_zeros else str(moment)) + zone


def flatten(
    record: Mapping[str, Any], skipped: Collection[str] = (), prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """A record's keys and values, with nested keys as `a/b`."""
    if not isinstance(record, Mapping):
        raise DataError(f"Expected a dict for each record, not {_shown(record)}.")
    for key, value in record.items():
        if not isinstance(key, str):
            raise DataError(f"A record's keys must be text, unlike {_shown(key)}.")
        if prefix + key in skipped:
            continue
        if isinstance(value, Mapping):
            yield from flatten(value, skipped, f"{prefix}{key}/")
        else:
            yield prefix + key, value


def _leaves(name: str, value: Any, skipped: Collection[str]) -> Iterator[tuple[str, Any]]:
    """A list of dicts is a list for each of their keys."""
    value = as_mapping(value)
    items = list(map(as_mapping, value)) if isinstance(value, list | tuple) else []
    if isinstance(value, Mapping):
        nested = value
    elif items and all(isinstance(item, Mapping) for item in items):
        nested = {key: [each.get(key) for each in items] for item in items for key in item}
    else:
        yield name, value
        return
    for inner, found in flatten(nested, skipped, f"{name}/"):
        yield from _leaves(inner, found, skipped)


def _type_of(name: str, item: Any) -> Feature:
    if isinstance(item, int | np.integer | np.bool_):
        return INT
    if isinstance(item, float | np.floating):
        return FLOAT
    if isinstance(item, str):
        return TEXT
    if isinstance(item, bytes | bytearray):
        return BYTES
    raise DataError(
        f"{name!r} holds {_shown(item)}, which an Example can't store. "
        "Use numbers, text, bytes, dates, lists of them up to two levels deep, or a NumPy array. "
        f"To leave it out, use schema={{{name!r}: 'skip'}}."
    )


def _wire_value(name: str, item: Any, feature: Feature) -> Any:
    kind = _type_of(name, item)
    if feature.encoding == "float64" and kind in (INT, FLOAT):
        return struct.pack("<d", item)
    if feature.type == "float" and kind in (INT, FLOAT):
        return float(item)
    if feature.type == "int64" and (kind == INT or (kind == FLOAT and float(item).is_integer())):
        if not -(2**63) <= int(item) < 2**63:
            raise DataError(f"{name!r} holds {item}, which doesn't fit in int64. Make it text.")
        return int(item)
    if feature.type == "bytes" and feature.encoding != "float64" and kind in (TEXT, BYTES):
        return item.encode("utf-8", "surrogateescape") if kind == TEXT else bytes(item)
    raise DataError(f"{name!r} is {feature.describe()}, but holds {_shown(item)}.")


def _shown(value: Any) -> str:
    written = repr(value)
    return written if len(written) <= 60 else written[:59] + "…"
