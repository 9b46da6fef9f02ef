"""Dates and times as Unix seconds. One that names no time zone is taken as UTC."""

import datetime as dt
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill.errors import UsageError
from shardmill.records.arrow_types import ticks_of
from shardmill.records.kernels import (
    Indices,
    Mask,
    filled,
    mask,
    matches,
    only,
    present,
)

_DAY = 86_400
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_WRITTEN = (
    r"(?i)^(?P<first>\d{4}|\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<third>\d{4}|\d\d?)"
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<seconds>\d\d)(?:[.,](?P<part>\d+))?)?"
    r" ?(?P<half>[AP]M)? ?(?:Z|UTC|GMT|(?P<sign>[-+])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?)?$"
)


class Timestamps(NamedTuple):
    seconds: pa.Array  # Rounded down. Null where the value is no date.
    has_fraction: Mask


def typed_moments(values: pa.Array) -> Timestamps:
    seconds, rest = np.divmod(*ticks_of(values))
    return Timestamps(pa.array(seconds, mask=~present(values)), rest != 0)


def fractional_seconds(values: pa.Array) -> pa.Array:
    ticks, per_second = ticks_of(values)
    seconds, rest = np.divmod(ticks, per_second)
    return pa.array(seconds + rest / per_second, mask=~present(values))


def written_moments(texts: pa.Array, day_first: bool) -> Timestamps:
    """Year-first dates, year-last ones in the given order, `20240403`, and Unix seconds."""
    dashed = pc.replace_substring_regex(texts, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    found = pc.extract_regex(dashed, _WRITTEN)
    fields = dict(zip((field.name for field in found.type), found.flatten(), strict=True))

    def size(name: str) -> Indices:
        return filled(pc.binary_length(fields[name]))

    def number(name: str) -> Indices:
        return filled(only(fields[name], size(name) > 0).cast(pa.int64()))

    first, second, third = number("first"), number("second"), number("third")
    year_first = size("first") == 4
    year = np.where(year_first, first, third)
    month = np.where(year_first | day_first, second, first)
    day = np.where(year_first, third, first if day_first else second)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    start, end = (m.astype("datetime64[D]").astype(np.int64) for m in (months, months + 1))
    hour, minute, seconds = number("hour"), number("minute"), number("seconds")
    has_half = size("half") > 0
    is_date = (year_first != (size("third") == 4)) & (year > 0) & (month >= 1) & (month <= 12)
    is_date &= (day >= 1) & (day <= end - start) & (minute < 60) & (seconds < 60)
    is_date &= (hour < np.where(has_half, 13, 24)) & (number("hours") < 24)
    hour = np.where(has_half, hour % 12 + 12 * matches(fields["half"], "(?i)pm"), hour)
    ahead = number("hours") * 3600 + number("minutes") * 60
    ahead = np.where(mask(pc.equal(fields["sign"], "-")), -ahead, ahead)
    total = (start + day - 1) * _DAY + hour * 3600 + minute * 60 + seconds - ahead
    unix = only(texts, matches(texts, r"\d{9,10}")).cast(pa.int64())
    has_fraction = is_date & matches(fields["part"], r"0*[1-9]\d*")
    return Timestamps(pc.coalesce(pa.array(total, mask=~is_date), unix), has_fraction)


def formatted_moments(texts: pa.Array, date_format: str) -> Timestamps:
    """By Python's strptime, since Arrow's takes 30 February for 1 March."""
    spans = [text and _parsed(text, date_format) for text in texts.to_pylist()]
    return typed_moments(pa.array([None if s == "" else s for s in spans], pa.duration("us")))


def all_match(texts: pa.Array, date_format: str) -> bool:
    """Stops at the first miss, so a column of other things costs next to nothing."""
    return all(_parsed(text.as_py(), date_format) is not None for text in texts)


def _parsed(text: str, date_format: str) -> dt.timedelta | None:
    try:
        moment = dt.datetime.strptime(text, date_format)
    except ValueError:
        return None
    except Exception as error:  # re.error, for a code that is given twice.
        raise UsageError(f"--date-format {date_format!r} can't be used: {error}.") from None
    if text.isdigit() and moment.strftime(date_format) != text:
        return None  # %Y%m%d would take 202411 for 1 January.
    return (moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)) - _EPOCH
