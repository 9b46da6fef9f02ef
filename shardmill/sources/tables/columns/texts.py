"""The cells that stand for no value, and a cell as a message shows it."""

import pyarrow as pa
import pyarrow.compute as pc

from shardmill.config.tables import TableSettings
from shardmill.records.arrow_types import as_texts
from shardmill.records.kernels import Mask, filled, mask, only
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


def shown(values: pa.Array, index: int) -> str:
    """One value, for a message."""
    one = values[index : index + 1]
    if pa.types.is_string(one.type) or pa.types.is_binary(one.type):
        text = one[0].as_py()
    else:
        text = as_texts(one)[0].as_py()
    return repr(text) if len(text) <= 50 else f"{text[:50]!r}…"
