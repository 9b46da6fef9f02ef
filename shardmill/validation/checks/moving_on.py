"""Features whose values are meant to be new each day: times, dates and running numbers.

Both sides must look the part, so a timestamp that turns to zeros or to another unit still drifts.
"""

import re

from shardmill.validation.figures import FeatureFigures

_EPOCH = 631_152_000, 4_102_444_800  # 1990 to 2100, in seconds.
_TIMES = (
    *((_EPOCH[0] * unit, _EPOCH[1] * unit) for unit in (1, 10**3, 10**6, 10**9)),
    *((1990_01_01 * unit, 2100_01_01 * unit) for unit in (1, 10**6)),  # 20250131, and with a time.
)
# Numbers this small are dates only if a word of the name says so.
_CALENDAR = {
    "year": ((1900, 2100),),
    "quarter": ((0, 4),),
    "month": ((0, 12), (1990_01, 2100_01)),
    "week": ((0, 53),),
    "weekday": ((0, 7),),
    "dow": ((0, 7),),
    "dayofweek": ((0, 7),),
    "day": ((0, 366),),
    "date": ((7305, 47482),),  # Days since 1970.
}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(19|20)\d\d"
_DATE = re.compile(
    rf"""([a-z]{{3,9}},?\ )?  # A weekday.
    ( {_YEAR} ([-/.]\d\d?([-/.]\d\d?)? | [01]\d[0-3]\d | -?w\d\d | -?q[1-4])
    | \d\d?[-/.]\d\d?[-/.]{_YEAR} | \d\d?/\d\d?/\d\d
    | \d\d?[-/\ ]{_MONTH}[-/\ ,]+(\d\d){{1,2}} | {_MONTH}\ +(\d\d?,?\ )?{_YEAR}
    ) ([t_:,\ ]+\d.*)?  # A time.
    | 1\d{{9}}(\d{{3}})?""",
    re.IGNORECASE | re.VERBOSE,
)


def moves_on(name: str, old: FeatureFigures, new: FeatureFigures) -> bool:
    if "quantiles" not in old or "quantiles" not in new:
        return _are_dates(old) and _are_dates(new)
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]
    named = [] if "per" in words else [span for w in words for span in _CALENDAR.get(w, ())]
    # A few times may be placeholders, such as 0.
    middle = [value for side in (old, new) for value in side["quantiles"][1:-1]]
    ends = [value for side in (old, new) for value in side["quantiles"]]
    return (
        any(all(low <= value <= high for value in middle) for low, high in _TIMES)
        or (
            old["type"] == "int64"
            and any(all(low <= value <= high for value in ends) for low, high in named)
        )
        or _are_running(old, new)
    )


def _are_dates(feature: FeatureFigures) -> bool:
    top = feature.get("top", ())
    dates = sum(count for value, count in top if _DATE.fullmatch(str(value)))
    return dates > 0.5 * sum(count for _, count in top)


def _are_running(old: FeatureFigures, new: FeatureFigures) -> bool:
    """Integers that don't repeat and are evenly spread, with like gaps on both sides."""
    gaps = []
    for side in (old, new):
        deciles, values = side["quantiles"], side.get("values", 0)
        span = deciles[-1] - deciles[0]
        if side["type"] != "int64" or values < 2 or side.get("distinct", 0) < 0.97 * values:
            return False
        if any(abs(at - deciles[0] - span * n / 10) > span / 5 for n, at in enumerate(deciles)):
            return False
        gaps.append(span / (values - 1))
    return max(gaps) <= 4 * min(gaps)
