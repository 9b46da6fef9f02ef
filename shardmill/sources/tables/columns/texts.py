"""Values of any type as text, and the cells that stand for no value."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.tables import TableSettings
from shardmill.sources.tables.columns.kernels import Mask, filled, mask, only
from shardmill.sources.tables.rows import Column

PADDING = " \t\u00a0\u202f\u3000"
_NA_WORDS = r"na n/a n.a. #n/a #na <na> nan -nan nat null none nil \N ? - -- – — ."
_LIKE_NA = pa.array(["", *_NA_WORDS.lower().split()])


def is_like_na(texts: pa.Array) -> Mask:
    return mask(pc.is_in(pc.ascii_lower(pc.utf8_trim(texts, PADDING)), _LIKE_NA))


def cleaned(values: pa.Array, part: Column, settings: TableSettings) -> pa.Array:
    """Some of a part's values, with no padding, and null where they are empty or --missing."""
    if part.is_untyped:
        values = pc.utf8_trim(values, PADDING)
        values = only(values, filled(pc.binary_length(values)) > 0)
    if settings.missing:
        words = pa.array(settings.missing, pa.string())
        values = only(values, ~mask(pc.is_in(as_texts(values), words)))
    return values


def as_texts(values: pa.Array) -> pa.Array:
    """Null for bytes that aren't UTF-8."""
    kind = values.type
    if pa.types.is_binary(kind):
        return _decoded(values)
    if pa.types.is_floating(kind):
        return _float_texts(values)
    if pa.types.is_duration(kind):
        ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        return _float_texts(pc.divide(ticks, float(ticks_per_second(kind))))
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        zone = "Z" if getattr(kind, "tz", None) else ""
        texts = (values.cast(pa.timestamp(kind.unit)) if zone else values).cast(pa.string())
        texts = pc.replace_substring_regex(texts, r"\.0+$|(\.\d*[1-9])0+$", r"\1")
        return pc.binary_join_element_wise(texts, zone, "")
    texts = values.cast(pa.string())
    if pa.types.is_decimal(kind) and mask(pc.match_substring(texts, "E")).any():
        return pa.array([t and format(Decimal(t), "f") for t in texts.to_pylist()], pa.string())
    return texts


def ticks_per_second(kind: pa.DataType) -> int:
    return {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[kind.unit]


def _float_texts(values: pa.Array) -> pa.Array:
    """An id that a spreadsheet holds as a float is written in full, not as 1.2e+10."""
    numbers = filled(values, 0.5)
    is_whole = (np.abs(numbers) <= 2**53) & (numbers == np.floor(numbers))
    whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64))
    return pc.if_else(is_whole, whole.cast(pa.string()), values.cast(pa.string()))


def _decoded(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array(map(_utf8, values.to_pylist()), pa.string())


def _utf8(value: bytes | None) -> str | None:
    try:
        return None if value is None else value.decode()
    except UnicodeError:
        return None


def shown(values: pa.Array, index: int) -> str:
    """One value, for a message."""
    one = values[index : index + 1]
    if pa.types.is_string(one.type) or pa.types.is_binary(one.type):
        text = one[0].as_py()
    else:
        text = as_texts(one)[0].as_py()
    return repr(text) if len(text) <= 50 else f"{text[:50]!r}…"
