"""What each value tells about its column's type."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.records.arrow_types import as_texts, is_temporal
from shardmill.records.kernels import Mask, filled, mask, matches, only, present
from shardmill.records.precision import loses_digits
from shardmill.sources.tables.columns import dates, numerals
from shardmill.sources.tables.columns.texts import is_like_na
from shardmill.sources.tables.rows import Column


class Trait(Enum):
    # What a value is.
    NUMBER = auto()  # With a mark: it is a number only if that is the decimal mark.
    LIKELY = auto()  # 1.234 or 1,234, where the delimiter suggests that the mark is decimal.
    AMBIGUOUS = auto()  # The same, with no such hint.
    BOOLEAN = auto()
    MOMENT = auto()
    BYTES = auto()
    AMOUNT = auto()  # 5% or $5.
    WORD = auto()
    NA = auto()
    EMPTY = auto()  # Typed text with nothing in it.
    NAN = auto()
    # More about a number. With a mark: if that is the decimal mark.
    DECIMAL = auto()  # Written as a float, as 7.0 is.
    FRACTION = auto()
    LOSSY = auto()  # As float32. Only the first is looked for.
    LONG = auto()  # Whole, and too long for a float64.
    HUGE = auto()  # Whole, and too long for an int64.
    CODE = auto()  # 00501 or +441234567.
    EXPONENT = auto()  # 1e5, which may be an id.
    QUOTED_COMMA = auto()  # "1,2" in a file of commas, which may be a list.
    SPACED = auto()  # 147 616, which may be a list too.
    # More about a date.
    DATE = auto()  # Text that can be read as one. Only looked for where a date is wanted.
    SUBSECOND = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    EITHER_FIRST = auto()
    # About the cell around a value.
    VALUE = auto()  # Any that isn't absent.
    IN_LIST = auto()
    LIST = auto()
    STEPS = auto()  # A list of lists.
    IN_STEP = auto()
    STEP_GAP = auto()  # A null in one of its inner lists.
    NESTED = auto()  # More than that, or a map.
    GAP = auto()  # A null in a list.
    UNSPLIT = auto()  # A declared list's cell that seems to hold a separator.
    FORMATTED = auto()  # Text that takes more than Arrow's cast to read as a number.


Key = tuple[Trait, str]  # A trait, and the decimal mark that it depends on, if any.
Found = Iterator[tuple[Key, Mask]]

# Nearly all numbers: no sign of a code, exact as float64, and not to be taken for 1.234 thousand.
_SIMPLE = r"-?(?:0(?:\.\d+)?|[1-9]\d{0,14}(?:\.(?:\d\d?|\d{4,}))?)"
_CODE = r"[-+−]?0\d.*|\+[\d ]{7,}"
_ADDRESS = r"[12]?\d?\d(?:\.[012]\d\d){3}"
_UNIT = r"(?:[%‰$€£¥₹₩₽¢]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF)"
_FIGURE = "[-+−]?[.,]?\\d[\\d.,' \u00a0\u202f]*"
_AMOUNT = f"[-+−(]?(?:{_UNIT}[ \u00a0]?{_FIGURE}|{_FIGURE}{_UNIT})\\)?"


def traits_of(values: pa.Array, part: Column, wants_numbers: bool) -> Found:
    """`values` are some of the part's, cleaned. Typed text is only a number if one is wanted."""
    kind, there = values.type, present(values)
    if not there.any():
        return
    if pa.types.is_boolean(kind):
        yield (Trait.BOOLEAN, ""), there
    elif pa.types.is_floating(kind):
        yield from _float_traits(values, there)
    elif kind == pa.int64():
        numbers = filled(values)
        limit = numerals.EXACT_IN_FLOAT64
        yield (Trait.NUMBER, ""), there
        yield (Trait.LONG, ""), (numbers > limit) | (numbers < -limit)
        yield (Trait.LOSSY, ""), _lossy(numbers.astype(np.float64))
    elif is_temporal(kind):
        yield (Trait.MOMENT, ""), there
        yield (Trait.SUBSECOND, ""), dates.typed_moments(values).has_fraction
    elif pa.types.is_binary(kind):
        yield (Trait.BYTES, ""), there
    elif part.is_numeral or pa.types.is_decimal(kind) or pa.types.is_integer(kind):
        texts = as_texts(values)
        written = numerals.canonical(texts, None)
        yield (Trait.NUMBER, ""), present(written)
        yield from _number_traits(written, "")
        yield from _word_traits(texts, there & ~present(written))
    elif part.is_untyped or (wants_numbers and pa.types.is_string(kind)):
        yield from _cell_traits(values, there, part.delimiter)
    else:
        yield from _word_traits(as_texts(values), there)


def digit_traits(cells: pa.Array) -> list[tuple[Key, Mask]] | None:
    """The quick path, from the cells' bytes. None unless each is empty or a short whole number."""
    _, offsets, data = cells.buffers()
    if not len(cells) or data is None or cells.null_count == len(cells):
        return None
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, cells.offset * 4)
    text, sizes = np.frombuffer(data, np.uint8)[: bounds[-1]], np.diff(bounds)
    used, longest = text[bounds[0] :], sizes.max()
    if not 0 < longest <= 15 or used.min() < ord("0") or used.max() > ord("9"):
        return None
    if ((text.take(bounds[:-1], mode="clip") == ord("0")) & (sizes > 1)).any():
        return None
    there = (sizes > 0) & present(cells)
    found = [((Trait.VALUE, ""), there), ((Trait.NUMBER, ""), there)]
    if longest > 7:  # A float32 holds every number of seven digits.
        numbers = filled(only(cells, there).cast(pa.int64())).astype(np.float64)
        found.append(((Trait.LOSSY, ""), _lossy(numbers)))
    return found


def _float_traits(values: pa.Array, there: Mask) -> Found:
    numbers = filled(values)
    is_nan = np.isnan(numbers)
    yield (Trait.NAN, ""), is_nan
    yield (Trait.NUMBER, ""), there & ~is_nan
    yield (Trait.DECIMAL, ""), there & ~is_nan
    is_whole = present(numerals.whole_floats(values, numerals.EXACT_IN_FLOAT64))
    yield (Trait.FRACTION, ""), there & ~is_nan & ~is_whole
    if values.type == pa.float64():
        yield (Trait.LOSSY, ""), _lossy(numbers)


def _word_traits(texts: pa.Array, among: Mask) -> Found:
    is_na = among & is_like_na(texts)
    is_empty = filled(pc.binary_length(texts)) == 0
    yield (Trait.NA, ""), is_na & ~is_empty
    yield (Trait.EMPTY, ""), is_na & is_empty
    yield (Trait.WORD, ""), among & ~is_na


def _cell_traits(texts: pa.Array, there: Mask, delimiter: str | None) -> Found:
    sizes = filled(pc.binary_length(texts))
    is_whole = mask(pc.ascii_is_decimal(texts)) & (sizes <= 15)
    is_simple = is_whole & ((sizes == 1) | ~mask(pc.starts_with(texts, "0")))
    has_point = np.zeros(len(texts), bool)
    if (is_simple != there).any():
        is_simple = matches(texts, _SIMPLE)
        has_point = is_simple & mask(pc.match_substring(texts, "."))
    if is_simple.any():
        numbers = np.zeros(len(texts))
        numbers[is_simple] = filled(texts.filter(is_simple).cast(pa.float64()))
        yield (Trait.NUMBER, ""), is_simple & ~has_point
        yield (Trait.LOSSY, ""), _lossy(numbers, ~has_point)
        if has_point.any():
            yield (Trait.NUMBER, "."), has_point
            yield (Trait.DECIMAL, "."), has_point
            yield (Trait.FRACTION, "."), has_point & ~matches(texts, r".*\.0+")
            yield (Trait.LOSSY, "."), _lossy(numbers, has_point)
    rest = there & ~is_simple
    if rest.any():
        for key, found in _uncommon_traits(texts.filter(rest), delimiter):
            among_all = np.zeros(len(texts), bool)
            among_all[rest] = found
            yield key, among_all


def _uncommon_traits(texts: pa.Array, delimiter: str | None) -> Found:
    is_boolean = present(numerals.booleans(texts))
    is_other = ~is_boolean
    yield (Trait.BOOLEAN, ""), is_boolean
    yield (Trait.FORMATTED, ""), ~matches(texts, r"-?\d{1,18}(?:\.\d+)?")
    if matches(texts, r"[-+−]?(?:[.,]?\d[^A-DF-Za-df-z]*|(?i:inf|infinity))").any():
        point, comma = numerals.canonical(texts, "."), numerals.canonical(texts, ",")
        yield from _marked_traits(texts, point, comma, delimiter)
        is_other &= ~present(point) & ~present(comma)
    is_amount = matches(texts, _AMOUNT)
    yield (Trait.AMOUNT, ""), is_amount
    yield from _word_traits(texts, is_other & ~is_amount)


def _marked_traits(
    texts: pa.Array, point: pa.Array, comma: pa.Array, delimiter: str | None
) -> Found:
    by_point, by_comma = present(point), present(comma)
    is_same = mask(pc.equal(point, comma))
    yield (Trait.NUMBER, ""), is_same
    yield (Trait.NUMBER, "."), by_point & ~by_comma
    yield (Trait.NUMBER, ","), by_comma & ~by_point
    if delimiter == ",":
        yield (Trait.QUOTED_COMMA, ""), by_comma & mask(pc.match_substring(texts, ","))
    yield (Trait.SPACED, ""), by_point & matches(texts, r"\d+(?: \d+)+")
    usual = "," if delimiter == ";" else "."
    for mark, numbers in ((".", point), (",", comma)):
        differs = by_point & by_comma & ~is_same & mask(pc.match_substring(texts, mark))
        yield (Trait.LIKELY if mark == usual else Trait.AMBIGUOUS, mark), differs
        yield from _number_traits(numbers, mark)
    code = _CODE if delimiter == ";" else f"{_CODE}|{_ADDRESS}"
    yield (Trait.CODE, ""), (by_point | by_comma) & matches(texts, code)
    yield (Trait.EXPONENT, ""), matches(texts, r"\d+[eE]\d+")


def _number_traits(written: pa.Array, mark: str) -> Found:
    there = present(written)
    if not there.any():
        return
    values = numerals.floats(written)
    numbers = filled(values)
    is_digits, fits = matches(written, r"-?\d+"), present(numerals.integers(written))
    is_long = fits & (np.abs(numbers) >= numerals.EXACT_IN_FLOAT64)
    yield (Trait.DECIMAL, mark), there & ~is_digits
    yield (Trait.FRACTION, mark), there & ~is_digits & ~fits
    yield (Trait.LONG, mark), is_long
    yield (Trait.HUGE, mark), (is_digits & ~fits) | (there & ~present(values))
    yield (Trait.LOSSY, mark), _lossy(numbers)


def _lossy(numbers: NDArray[Any], among: Mask | bool = True) -> Mask:
    """Marks only the first, which is all that a warning needs: the full test is slow."""
    with np.errstate(over="ignore"):
        inexact = np.flatnonzero((numbers.astype(np.float32) != numbers) & among)
    found = np.zeros(len(numbers), bool)
    for some in (inexact[:16], inexact[16:]):
        if len(some) and len(lost := some[loses_digits(numbers[some])]):
            found[lost[0]] = True
            break
    return found


def date_traits(texts: pa.Array, date_format: str | None) -> Found:
    if date_format:
        found = dates.formatted_moments(texts, date_format)
        yield (Trait.DATE, ""), present(found.seconds)
        yield (Trait.SUBSECOND, ""), found.has_fraction
        return
    one, other = dates.written_moments(texts, True), dates.written_moments(texts, False)
    by_day, by_month = present(one.seconds), present(other.seconds)
    yield (Trait.DATE, ""), by_day | by_month
    yield (Trait.DAY_FIRST, ""), by_day & ~by_month
    yield (Trait.MONTH_FIRST, ""), by_month & ~by_day
    yield (Trait.EITHER_FIRST, ""), mask(pc.not_equal(one.seconds, other.seconds))
    yield (Trait.SUBSECOND, ""), one.has_fraction | other.has_fraction
