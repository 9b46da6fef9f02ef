"""A column's type, chosen from the survey of all its cells, and what to warn about."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from shardmill.config.tables import Declared, Gaps, Kind, TableSettings
from shardmill.errors import UsageError
from shardmill.messages import listed
from shardmill.records.schema import BYTES, FLOAT, FLOAT64, INT, TEXT, Feature
from shardmill.sources.tables.columns.profile import Cell, ColumnProfile
from shardmill.sources.tables.columns.traits import Trait

_FEATURES = {
    "int": INT,
    "date": INT,
    "float": FLOAT,
    "float64": FLOAT64,
    "text": TEXT,
    "bytes": BYTES,
}
_NUMBERS = (Trait.NUMBER, Trait.LIKELY, Trait.AMBIGUOUS)
_VALUES = (*_NUMBERS, Trait.BOOLEAN, Trait.MOMENT, Trait.AMOUNT, Trait.WORD)
_MIXED_SHARE = 0.2  # With fewer numbers than this, a column is ordinary text.


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    is_list: bool = False
    splits_text: bool = False  # A declared list, whose cells may be lists written as text.
    decimal: str = "."
    day_first: bool = False
    is_plain: bool = False  # Every cell is a number that Arrow's cast reads, or is empty.
    warnings: tuple[str, ...] = ()
    length: int | None = None  # Of every list.
    gaps: Gaps = "close"
    first_gap: Cell | None = None
    loss: tuple[Cell, Kind] | None = None  # A cell that float32 changes, and a type that doesn't.
    has_steps: bool = False  # Each cell is a list of such lists, and becomes a feature list.

    @property
    def feature(self) -> Feature:
        shape = (self.length,) if self.length else None
        return replace(
            _FEATURES[self.kind], is_list=self.is_list, shape=shape, has_steps=self.has_steps
        )


@dataclass(frozen=True)
class _Named:
    """A column, as messages speak of it."""

    name: str
    is_list: bool
    has_steps: bool = False

    def __str__(self) -> str:
        return repr(self.name)

    def flag(self, kind: Kind) -> str:
        declared = (
            Declared(kind) if kind == "skip" else Declared(kind, self.is_list, self.has_steps)
        )
        return f"--column {shlex.quote(f'{self.name}:{declared}')}"


def choose_type(
    name: str, profile: ColumnProfile, declared: Declared | None, settings: TableSettings
) -> ColumnType:
    has_steps = Trait.STEPS in profile.typed_as or bool(declared and declared.has_steps)
    splits_text = bool(declared and declared.is_list) and not has_steps
    # A type declared for a column of lists alone can only be meant for their items.
    has_lone_values = profile.count(Trait.VALUE) > profile.count(Trait.IN_LIST)
    has_lists = Trait.LIST in profile.typed_as and not (declared and has_lone_values)
    column = _Named(name, splits_text or has_lists or has_steps, has_steps)
    if Trait.NESTED in profile.typed_as:
        cell = profile.first(Trait.NESTED)
        raise UsageError(
            f"{f'{cell.place}: ' if cell else ''}{column} holds a map, or lists three or more "
            f"levels deep, which a record can't store. Leave it out with {column.flag('skip')}."
        )
    kind, warnings = (declared.kind, []) if declared else _infer(column, profile, settings)
    chosen = ColumnType(kind, column.is_list, splits_text, has_steps=has_steps)
    is_uneven = has_steps and profile.count(Trait.VALUE) > profile.count(Trait.IN_STEP)
    if is_uneven and not (declared and declared.has_steps):
        cell = profile.first(Trait.STEPS)
        raise UsageError(
            f"{column} holds lists of lists{f' ({cell.place})' if cell else ''}, and also values "
            f"that are in no inner list. To make each of those a step, pass {column.flag(kind)}."
        )
    if cell := profile.first(Trait.UNSPLIT):
        message = f"{column} is a list, but nothing says what separates the items of {cell}."
        if kind not in ("text", "bytes"):
            raise UsageError(f"{message} Pass --list-separator.")
        warnings.append(f"{message} It is kept as one item, unless you pass --list-separator.")
    if kind in ("int", "float", "float64"):
        mark = _decimal_mark(column, profile, settings)
        is_plain = mark == "." and not profile.count(Trait.FORMATTED, Trait.LONG)
        chosen = replace(chosen, decimal=mark, is_plain=is_plain and not settings.missing)
        if mark == "," and not settings.decimal and (cell := profile.first(Trait.QUOTED_COMMA)):
            warnings.append(
                f"{column} is read with a decimal comma, as in {cell}. If that is right, pass "
                "--decimal , and if these are lists, declare them and pass --list-separator."
            )
        if not declared and kind == "int" and (cell := profile.first(Trait.SPACED)):
            warnings.append(
                f"{column} has {cell}, which is read as one number. If that is right, pass "
                f"{column.flag('int')}. If it is several, pass "
                f"{replace(column, is_list=True).flag('int')} --list-separator space."
            )
    elif kind == "date":
        chosen = replace(chosen, day_first=_is_day_first(column, profile))
    if cell := profile.first(Trait.SUBSECOND) if kind in ("date", "int") else None:
        remedy = column.flag("float64" if profile.count(Trait.MOMENT) else "text")
        warnings.append(
            f"{column} is in whole seconds, which cuts {cell} short. To keep it, use {remedy}."
        )
    chosen = replace(chosen, warnings=tuple(warnings), loss=_loss(profile, chosen))
    return _with_list_form(chosen, profile, settings) if chosen.is_list else chosen


def _infer(
    column: _Named, profile: ColumnProfile, settings: TableSettings
) -> tuple[Kind, list[str]]:
    count, total = profile.count, profile.count(*_VALUES)
    if count(Trait.BYTES):
        cell = profile.first(*_NUMBERS, Trait.BOOLEAN, Trait.MOMENT)
        return "bytes", [f"{column} holds bytes, so {cell} is stored as its text."] if cell else []
    if not total and not count(Trait.NA, Trait.EMPTY):
        return _kind_of_empty(profile), []
    if total and count(Trait.BOOLEAN) == total:
        return "int", []
    if total and (
        count(Trait.MOMENT) == total or (settings.date_format and profile.fits_date_format)
    ):
        return "date", []
    if total and count(*_NUMBERS) == total:
        obstacle = _not_numbers(column, profile, settings)
        if obstacle is None:
            mark = _decimal_mark(column, profile, settings)
            is_float = count(Trait.DECIMAL, Trait.NAN, mark=mark)
            return "float" if is_float and not count(Trait.LONG, mark=mark) else "int", []
    else:
        obstacle = _mixture(column, profile)
    warnings = [f"{column} is stored as text, because {obstacle}."] if obstacle else []
    if cell := profile.first(Trait.NA, Trait.NAN):
        word = cell.value[1:-1].strip().replace("\\\\", "\\")
        # A word that starts like a flag would be taken for one, and --missing trims the space.
        value = f"=' {word}'" if word.startswith("-") else f" {shlex.quote(word)}"
        warnings.append(
            f"{column} is text, so {cell} is stored as it is. If it means no value, "
            f"pass --missing{value}."
        )
    return "text", warnings


def _kind_of_empty(profile: ColumnProfile) -> Kind:
    if Trait.DECIMAL in profile.typed_as:
        return "float"
    if profile.typed_as & {Trait.NUMBER, Trait.MOMENT}:
        return "int"
    return "bytes" if Trait.BYTES in profile.typed_as else "text"


def _not_numbers(column: _Named, profile: ColumnProfile, settings: TableSettings) -> str | None:
    """Why cells that all look like numbers can't be stored as numbers."""
    if cell := profile.first(Trait.CODE):
        kind: Kind = "float" if profile.count(Trait.FRACTION, mark=".") else "int"
        return f"{cell} looks like a code. For numbers, pass {column.flag(kind)}"
    point, comma = _needing(profile, "."), _needing(profile, ",")
    if settings.decimal and (cell := comma if settings.decimal == "." else point):
        return f"{cell} isn't a number with --decimal '{settings.decimal}'"
    if point and comma:
        return f"{point} and {comma} can't have the same decimal mark"
    mark = settings.decimal or ("," if comma else ".")
    cell = profile.first(Trait.EXPONENT)
    if cell and profile.count(Trait.EXPONENT) == profile.count(Trait.DECIMAL, mark=mark):
        return f"{cell} may be an id. For numbers, pass {column.flag('float')}"
    if cell := profile.first(Trait.HUGE, mark=mark):
        return f"{cell} doesn't fit in int64"
    cell, fraction = profile.first(Trait.LONG, mark=mark), profile.first(Trait.FRACTION, mark=mark)
    if cell and fraction:
        return f"no type of number holds both {cell} and {fraction} exactly"
    return None


def _mixture(column: _Named, profile: ColumnProfile) -> str | None:
    """Why a column with a good share of other values is text."""
    total = profile.count(*_VALUES)
    cell = profile.first(Trait.AMOUNT)
    if cell and profile.count(Trait.AMOUNT, *_NUMBERS) * 2 >= total:
        return f"{cell} has a percent or currency sign. For numbers, remove the signs"
    groups: list[tuple[tuple[Trait, ...], str, Kind]] = [
        (_NUMBERS, "number", "float" if profile.count(Trait.DECIMAL, mark=".") else "int"),
        ((Trait.MOMENT,), "date", "date"),
        ((Trait.BOOLEAN,), "boolean", "int"),
    ]
    traits, noun, kind = max(groups, key=lambda group: profile.count(*group[0]))
    cell = profile.first(*(trait for trait in _VALUES if trait not in traits))
    if cell is None or profile.count(*traits) < _MIXED_SHARE * total:
        return None
    return (
        f"{cell} isn't a {noun}, as other cells are. If it means no value, name it with --missing. "
        f"To reject such rows, pass {column.flag(kind)}"
    )


def _needing(profile: ColumnProfile, mark: str) -> Cell | None:
    """The first cell that is a number with this decimal mark, and not with the other."""
    found = profile.seen.get((Trait.NUMBER, mark))
    return found[1] if found else None


def _decimal_mark(column: _Named, profile: ColumnProfile, settings: TableSettings) -> str:
    if settings.decimal:
        return settings.decimal
    point, comma = _needing(profile, "."), _needing(profile, ",")
    advice = "Name the decimal mark with --decimal . or --decimal , (a point or a comma)."
    if point and comma:
        raise UsageError(f"{column} has both {point} and {comma}. {advice}")
    if point or comma:
        return "." if point else ","
    likely = [mark for mark in ".," if (Trait.LIKELY, mark) in profile.seen]
    cell = profile.first(Trait.AMBIGUOUS) or (len(likely) > 1 and profile.first(Trait.LIKELY))
    if cell:
        raise UsageError(
            f"{cell.place}: {cell.value} in {column} may have a decimal mark or a thousands "
            f"separator. {advice}"
        )
    return likely[0] if likely else "."


def _is_day_first(column: _Named, profile: ColumnProfile) -> bool:
    day, month = profile.first(Trait.DAY_FIRST), profile.first(Trait.MONTH_FIRST)
    advice = "Give its form, as with --date-format %d/%m/%Y or --date-format %m/%d/%Y."
    if day and month:
        raise UsageError(f"{column} has the day first in {day}, and second in {month}. {advice}")
    if not day and not month and (cell := profile.first(Trait.EITHER_FIRST)):
        raise UsageError(
            f"{cell.place}: {cell.value} in {column} may have the day or the month first. {advice}"
        )
    return day is not None


def _loss(profile: ColumnProfile, chosen: ColumnType) -> tuple[Cell, Kind] | None:
    if chosen.kind != "float":
        return None
    if cell := profile.first(Trait.LOSSY, mark=chosen.decimal):
        not_whole = profile.count(Trait.FRACTION, Trait.HUGE, mark=chosen.decimal)
        return cell, "float64" if not_whole or profile.count(Trait.EXPONENT) else "int"
    cell = profile.first(Trait.MOMENT)
    return cell and (cell, "float64")


def _with_list_form(
    chosen: ColumnType, profile: ColumnProfile, settings: TableSettings
) -> ColumnType:
    is_text = chosen.kind in ("text", "bytes")
    null = Trait.STEP_GAP if chosen.has_steps else Trait.GAP
    gap = profile.first(null) if is_text else profile.first(null, Trait.NA, Trait.EMPTY)
    gaps = settings.list_gaps or "close"
    is_fixed = len(profile.lengths) == 1 and not (gap and gaps == "close")
    length = next(iter(profile.lengths)) if is_fixed and not chosen.has_steps else None
    return replace(chosen, length=length, gaps=gaps, first_gap=gap)


def shared_warnings(types: Mapping[str, ColumnType], settings: TableSettings) -> Iterator[str]:
    """About all the columns that are stored. Raises where lists could fall out of step."""
    if lossy := {name: chosen.loss for name, chosen in types.items() if chosen.loss}:
        flags = (
            _Named(name, types[name].is_list, types[name].has_steps).flag(kind)
            for name, (_, kind) in lossy.items()
        )
        cell, verb = next(iter(lossy.values()))[0], "lose" if len(lossy) > 1 else "loses"
        yield (
            f"{listed(map(repr, lossy), 8)} {verb} digits as float32, as {cell} does. "
            f"To keep them all, use {' '.join(flags)}."
        )
    lists = [name for name, chosen in types.items() if chosen.is_list]
    for name in () if settings.list_gaps else lists:
        if gap := types[name].first_gap:
            fault = (
                f"{name!r} has lists with absent items ({gap.place}). An Example's lists have no "
                "gaps, so the items after them"
            )
            advice = (
                "Pass --list-gaps fill to store NaN, -1 or empty text in their place, --list-gaps "
                "reject to set such rows aside, or --list-gaps close if their place doesn't matter."
            )
            if others := [other for other in lists if other != name]:
                nearest = max(others, key=lambda other: other.split("/")[0] == name.split("/")[0])
                raise UsageError(f"{fault} would fall out of step with {nearest!r}. {advice}")
            yield f"{fault} move up. {advice}"
