"""Numbers as people write them, with either decimal mark and with thousands separators."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.records.kernels import filled, mask, matches, only, spread

EXACT_IN_FLOAT64 = 2**53
_SPACES = " \u00a0\u2009\u202f'’"
_INFINITY = "(?i:inf|infinity)"


def _pattern(mark: str, separators: str) -> str:
    grouped = (rf"|[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+" for separator in separators)
    whole = rf"(?:\d+{''.join(grouped)})"
    return rf"[-+−]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?|{_INFINITY})"


# By decimal mark. None is for numbers that a program wrote: a point, and no separators.
_PATTERNS = {
    ".": _pattern(".", "," + _SPACES),
    ",": _pattern(",", "." + _SPACES),
    None: _pattern(".", ""),
}


def canonical(texts: pa.Array, mark: str | None) -> pa.Array:
    """Each number as Arrow's casts read it, and null for all else."""
    is_number = matches(texts, _PATTERNS[mark])
    numbers = texts.filter(is_number)
    if len(numbers) and not matches(numbers, r"-?\d*" if mark == "," else r"-?[\d.]*").all():
        separators = ("." if mark == "," else ",") + _SPACES
        numbers = pc.replace_substring_regex(numbers, f"[+{separators}]", "")
        numbers = pc.replace_substring(pc.replace_substring(numbers, ",", "."), "−", "-")
    return spread(numbers, is_number)


def floats(numbers: pa.Array) -> pa.Array:
    """Canonical numbers as float64. Null where even that overflows."""
    values = numbers.cast(pa.float64())
    is_infinite = np.isinf(filled(values))
    if not is_infinite.any():
        return values
    return only(values, ~is_infinite | matches(numbers, f"-?{_INFINITY}"))


def integers(numbers: pa.Array) -> pa.Array:
    """Canonical numbers as int64, exactly: `12.0` is one. Null for a fraction, or if too large."""
    digits = pc.replace_substring_regex(numbers, r"^(-?)0*(\d+?)(?:\.0*)?$", r"\1\2")
    wide = only(digits, matches(digits, r"-?\d{1,19}")).cast(pa.decimal128(20, 0))
    low, high = (pa.scalar(limit, wide.type) for limit in (-(2**63), 2**63))
    fits = mask(pc.and_(pc.greater_equal(wide, low), pc.less(wide, high)))
    exact = only(wide, fits).cast(pa.int64())
    scientific = floats(only(numbers, matches(numbers, r"-?(?:\d*\.)?\d*[eE].*|-?\.0+")))
    return pc.coalesce(exact, whole_floats(scientific, EXACT_IN_FLOAT64))


def whole_floats(values: pa.Array, limit: int) -> pa.Array:
    numbers = filled(values, 0.5)
    is_whole = (np.abs(numbers) < float(limit)) & (numbers == np.floor(numbers))
    return only(values, is_whole).cast(pa.int64())


def booleans(texts: pa.Array) -> pa.Array:
    return pc.index_in(pc.ascii_lower(texts), pa.array(["false", "true"])).cast(pa.int64())
