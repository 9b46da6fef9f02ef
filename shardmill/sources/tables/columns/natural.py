"""A column in the types that its values have before an Example narrows them, for SQL."""

from dataclasses import replace
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.tables import Declared, TableSettings
from shardmill.errors import Problems
from shardmill.records.columns import widened
from shardmill.records.kernels import filled, lists_of, matches, only, present
from shardmill.sources.tables.columns.choice import ColumnType
from shardmill.sources.tables.columns.convert import convert_items
from shardmill.sources.tables.columns.items import Items, items_of
from shardmill.sources.tables.columns.profile import ColumnProfile
from shardmill.sources.tables.columns.texts import cleaned, is_like_na
from shardmill.sources.tables.columns.traits import Trait
from shardmill.sources.tables.rows import Column

_MOMENT = pa.timestamp("us")  # In UTC.
_TYPES = {"int": pa.int64(), "text": pa.string(), "bytes": pa.binary()}
_NUMBERS = (Trait.NUMBER, Trait.LIKELY, Trait.AMBIGUOUS)


class Moments(IntEnum):
    """Whether a column holds dates, as such or as ISO text. Of two pieces, the larger holds."""

    ABSENT = 0
    DATES = 1
    TIMESTAMPS = 2
    OTHER = 3
    DURATIONS = 4

    @classmethod
    def of(cls, column: Column, settings: TableSettings) -> "Moments":
        parts = items_of(column, False, settings).parts
        return max(cls._of_part(part, settings) for part in parts)

    @classmethod
    def _of_part(cls, part: Column, settings: TableSettings) -> "Moments":
        values = part.values
        if pa.types.is_duration(values.type):
            return cls.DURATIONS
        if pa.types.is_date(values.type):
            return cls.DATES
        if pa.types.is_timestamp(values.type):
            return cls.TIMESTAMPS
        if values.type != pa.string():
            return cls.ABSENT if values.null_count == len(values) else cls.OTHER
        for some in (values[:64], values):  # Most columns show at once that they hold no dates.
            texts = cleaned(some, part, settings)
            if (moments := _iso_moments(texts)) is None:
                return cls.OTHER
        longest = filled(pc.binary_length(texts))[present(moments)].max(initial=0)
        return cls.TIMESTAMPS if longest > 10 else cls.DATES if longest else cls.ABSENT


def natural_type(
    chosen: ColumnType, profile: ColumnProfile, moments: Moments, declared: Declared | None
) -> pa.DataType:
    kind = _TYPES.get(chosen.kind, pa.float64())
    is_inferred_text = chosen.kind == "text" and not declared
    is_iso = is_inferred_text and moments in (Moments.DATES, Moments.TIMESTAMPS)
    if is_iso or (chosen.kind == "date" and moments != Moments.DURATIONS):
        kind = pa.date32() if moments == Moments.DATES else _MOMENT
    elif is_inferred_text and profile.is_empty:
        kind = pa.null()  # Which SQL takes for any type.
    elif chosen.kind == "int" and profile.count(Trait.BOOLEAN) and not profile.count(*_NUMBERS):
        kind = pa.int64() if declared else pa.bool_()
    return pa.list_(kind) if chosen.is_list else kind


def natural_values(
    name: str, column: Column, chosen: ColumnType, kind: pa.DataType, settings: TableSettings
) -> tuple[pa.Array, Problems]:
    """A list keeps its gaps, so that its items keep their places."""
    item_kind = kind.value_type if chosen.is_list else kind
    items = items_of(column, chosen.splits_text, settings)
    if item_kind == pa.float64():
        chosen = replace(chosen, kind="float64")
        parts = (replace(part, values=widened(part.values)) for part in items.parts)
        items = replace(items, parts=tuple(parts))
    values, causes = convert_items(items, chosen, settings)
    if pa.types.is_null(item_kind):
        values = pa.nulls(len(values))
    elif pa.types.is_temporal(item_kind) and chosen.kind == "text":
        values = _iso_moments(values)
    elif pa.types.is_temporal(item_kind):
        values = pc.add(pc.multiply(values, 10**6), _microseconds(items)).cast(_MOMENT)
    values = values.cast(item_kind)
    if chosen.is_list:
        rows = np.arange(len(values)) if items.rows is None else items.rows
        in_list = np.zeros(len(column.values), bool) if items.in_list is None else items.in_list
        is_item = present(values) | items.gaps(present(values))
        lengths = np.bincount(rows[is_item], minlength=len(in_list))
        values = lists_of(values.filter(is_item), lengths, (lengths > 0) | in_list)
    else:
        values = items.lone_values(values, present(column.values))
    return values, {row: ("bad_value", f"{name!r} holds {cause}") for row, cause in causes.items()}


def _iso_moments(texts: pa.Array) -> pa.Array | None:
    """None unless each is a date, with or without a time and a zone, or means no value."""
    try:
        return texts.cast(_MOMENT)
    except pa.ArrowInvalid:
        texts = only(texts, ~is_like_na(texts))
    has_zone = matches(texts, r".{13,}(?:Z|[-+]\d\d(?::?\d\d)?)")
    try:
        zoned = only(texts, has_zone).cast(pa.timestamp("us", "UTC")).cast(_MOMENT)
        return pc.coalesce(zoned, only(texts, ~has_zone).cast(_MOMENT))
    except pa.ArrowInvalid:
        return None


def _microseconds(items: Items) -> pa.Array:
    """What whole seconds leave out of each moment."""
    total = np.zeros(len(items.parts[0].values), np.int64)
    for values in (part.values for part in items.parts):
        if pa.types.is_timestamp(values.type):
            total += filled(values.cast(_MOMENT, safe=False).cast(pa.int64())) % 10**6
        elif values.type == pa.string():
            found = pc.extract_regex(values, r":\d\d:\d\d[.,](?P<digits>\d{1,6})").flatten()[0]
            total += filled(pc.utf8_rpad(found, 6, "0").cast(pa.int64()))
    return pa.array(total)
