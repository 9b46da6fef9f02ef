"""--rename-class, --keep-classes and --drop-classes: which classes are meant, and their new ids."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count

from shardmill.config.convert import ConvertOptions
from shardmill.config.option import flag_for
from shardmill.errors import UsageError, did_you_mean
from shardmill.imaging.masks.colors import IGNORED_ID
from shardmill.messages import listed
from shardmill.records.plan import Plan
from shardmill.records.schema import Labels, class_ids
from shardmill.steps.relabel import Relabel, class_features

OPTIONS = ("rename_class", "keep_classes", "drop_classes")
_BACKGROUND = re.compile(r"[\W_]*(back_?ground|bg|unlabell?ed|void|none|other)[\W_]*", re.I)
_NO_CLASS = "there is no class"
_AFRESH = "Pass --overwrite to number the classes afresh."


def chosen_by(options: ConvertOptions) -> list[str]:
    """The flags, of those that are given."""
    return [flag_for(name) for name in OPTIONS if getattr(options, name)]


@dataclass(frozen=True)
class Choice:
    renames: Mapping[str, str]
    dropped: Mapping[str, str]  # By new name: the option that leaves it out.
    mistakes: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: ConvertOptions, labels: Iterable[str | None]) -> "Choice":
        """`labels` are the source's classes."""
        known, renames, mistakes = set(filter(None, labels)), dict[str, str](), []
        for left, right in (options.rename_class or {}).items():
            olds, new = _renaming(_normal(left), _normal(right), known)
            for old in olds:
                if old not in known:
                    mistakes.append(_unknown("rename_class", old, known))
                elif renames.setdefault(old, new) != new:
                    mistakes.append(f"--rename-class gives {old!r} two names.")
        names, named = {renames.get(name, name) for name in known}, {}
        for option in OPTIONS[1:]:
            named[option] = [n for text in getattr(options, option) for n in _names(text, names)]
            mistakes += [
                f"{flag_for(option)} goes by the new names, and {name!r} is now {renames[name]!r}."
                if name in renames
                else _unknown(option, name, names)
                for name in named[option]
                if name not in names
            ]
        kept, dropped = set(named["keep_classes"]), set(named["drop_classes"])
        mistakes += [f"{name!r} can't be both kept and dropped." for name in sorted(kept & dropped)]
        reasons = dict.fromkeys(sorted(names - kept) if kept else (), "keep_classes")
        return cls(renames, reasons | dict.fromkeys(sorted(dropped), "drop_classes"), (*mistakes,))

    def new_name(self, name: str | None) -> str | None:
        """None for a class that is left out."""
        new = self.renames.get(name or "", name)
        return None if new in self.dropped else new


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _names(text: str, known: Collection[str]) -> Iterator[str]:
    """Splits at commas, but for those within a class's name."""
    pieces = _normal(text).split(",")
    while pieces:
        runs = ((n, ",".join(pieces[:n])) for n in range(len(pieces), 0, -1))
        found = ((n, name) for n, run in runs for name in (run, run.strip()) if name in known)
        length, name = next(found, (1, pieces[0].strip()))
        if name or not text.strip(", "):
            yield name
        del pieces[:length]


def _renaming(old: str, new: str, known: Collection[str]) -> tuple[list[str], str]:
    """Either name may hold `=`, so OLD=NEW is cut where OLD is a class."""
    whole = f"{old}={new}"
    cuts = [(whole[:at], whole[at + 1 :].strip()) for at in range(len(old)) if whole[at] == "="]
    for before, after in [(old, new), *(cut for cut in cuts if "," not in cut[1])]:
        if (olds := list(_names(before, known))) and all(name in known for name in olds):
            return olds, after
    return [old] if "=" in old else list(_names(old, known)), new


def _unknown(option: str, name: str, known: Collection[str]) -> str:
    starts = sorted(each for each in known if each.casefold().split(",")[0] == name.casefold())
    advice = f" Did you mean {starts[0]}?" if starts else did_you_mean(name, sorted(known))
    if option == "rename_class" and re.search("=.*,", name):
        advice = " Repeat the option for each OLD=NEW."
    advice = advice or f" The classes are {listed(map(repr, sorted(known)), 12)}."
    return f"{flag_for(option)}: {_NO_CLASS} {name!r}.{advice}"


def with_chosen_classes(plan: Plan, options: ConvertOptions, earlier: Labels) -> Plan:
    before, flags = plan.schema.labels, chosen_by(options)
    if not flags or not plan.items:
        _check_ids_stay(before, earlier)
        return plan
    if not any(before):
        raise UsageError(f"{flags[0]} needs classes, and {_why_none(plan, options)}.")
    choice = Choice.of(options, before)
    # One day needn't have every class that the options name.
    absent = [m for m in choice.mistakes if options.like and _NO_CLASS in m]
    if mistakes := [m for m in choice.mistakes if m not in absent]:
        raise UsageError(mistakes[0])
    has_masks = options.masks or (options.layout == "deeplab" and plan.noun == "image")
    has_masks = has_masks or "mask" in class_features(plan.schema, plan.noun == "record")
    pinned = _mask_ids(before, choice) if has_masks else {}
    choice = replace(choice, dropped={n: o for n, o in choice.dropped.items() if n not in pinned})
    if not any(map(choice.new_name, before)):
        raise UsageError(f"{flags[-1]} leaves no class.")
    counts_from_1 = options.layout == "imagenet" or not (
        plan.noun in ("row", "file") or "label" in plan.schema.features
    )
    first = int((counts_from_1 or plan.has_boxes) and before[0] is None)
    after = _numbered(before, choice, pinned, first, is_listed=bool(options.classes))
    warnings = [w for w in plan.warnings if not _is_answered(w, before, choice)] + absent
    if earlier:
        afresh, after = after, _continued(earlier, after, choice)
        _check_continues(after, afresh, before, pinned, first, options)
        if idle := [name for name in after if name in choice.dropped]:
            warnings.append(
                f"OUTPUT's class ids stay, so it still lists {listed(map(repr, idle))}. {_AFRESH}"
            )
    step = Relabel(before, after, choice.renames, choice.dropped)
    schema = replace(plan.schema, labels=after)
    return replace(plan, schema=schema, warnings=tuple(warnings), steps=(*plan.steps, step))


def _why_none(plan: Plan, options: ConvertOptions) -> str:
    if options.masks:
        return "nothing names the ids of these masks. List their names in a file for --classes"
    if options.label_column:
        return f"{options.label_column} holds none. To choose rows by its values, use --where"
    if plan.noun == "record":
        return "no feature of these records is known to hold them, with one name for each id"
    advice = "A table's are in --label-column. To choose rows by a value, use --where"
    return "this source has none" + (f". {advice}" if plan.noun == "row" else "")


def _mask_ids(before: Labels, choice: Choice) -> dict[str, int]:
    """The classes that keep their ids: the background, and the pixels that a loss ignores."""
    pinned = {}
    if (zero := before[0]) is not None:
        new = choice.renames.get(zero, zero)
        if _BACKGROUND.fullmatch(zero) or _BACKGROUND.fullmatch(new) or not choice.dropped:
            pinned[new] = 0
        else:  # A class such as road must not take in the dropped pixels.
            pinned["background"] = 0
    if len(before) > IGNORED_ID and before[IGNORED_ID - 1] is None and (name := before[IGNORED_ID]):
        pinned.setdefault(choice.renames.get(name, name), IGNORED_ID)
    for name, number in pinned.items():
        if choice.dropped.get(name) == "drop_classes":
            role = "the id that a loss ignores" if number else "what dropped pixels become"
            raise UsageError(f"--drop-classes: {name!r} is {role}, so it stays.")
    return pinned


def _numbered(
    before: Labels, choice: Choice, pinned: Mapping[str, int], first: int, is_listed: bool
) -> Labels:
    """In the source's order. Ids close up where a class is lost, unless --classes omits it."""
    places: dict[str, int] = {}
    for number, name in enumerate(before):
        if (new := choice.new_name(name)) and (new == name or new not in places):
            places[new] = number
    lost = {number for number, name in enumerate(before) if name} - {*places.values()}
    is_displaced = any(places.get(name) != number for name, number in pinned.items())
    if is_displaced or (lost and not (is_listed and min(lost) > max(places.values()))):
        free = (number for number in count(first) if number not in pinned.values())
        ordered = sorted(places.keys() - pinned.keys(), key=places.__getitem__)
        places = {**dict(zip(ordered, free, strict=False)), **pinned}
    names = {number: name for name, number in places.items()}
    return tuple(map(names.get, range(max(names) + 1)))


def renamed_in_place(earlier: Labels, wanted: Collection[str | None], choice: Choice) -> Labels:
    """A class that is renamed now takes its id along, unless its old name is still `wanted`."""
    labels, taken = list(earlier), set(earlier)
    for number, name in enumerate(earlier):
        if name not in wanted and (new := choice.renames.get(name or "")) and new not in taken:
            labels[number] = new
            taken.add(new)
    return tuple(labels)


def _continued(earlier: Labels, afresh: Labels, choice: Choice) -> Labels:
    """OUTPUT's ids, by name."""
    labels = list(renamed_in_place(earlier, set(afresh), choice))
    taken = set(labels)
    added = [(number, name) for number, name in enumerate(afresh) if name and name not in taken]
    labels += [None] * (len(afresh) - len(labels))
    for number, name in added:
        if labels[number] is None:
            labels[number] = name
    placed = set(labels)
    late = [name for _, name in added if name not in placed]
    while late and labels[-1] is None:
        labels.pop()
    return (*labels, *late)


def _check_continues(
    after: Labels,
    afresh: Labels,
    before: Labels,
    pinned: Mapping[str, int],
    first: int,
    options: ConvertOptions,
) -> None:
    needed = {number: name for name, number in pinned.items()} | dict.fromkeys(range(first))
    for number, name in needed.items():
        if after[number] != name:
            use = "the pixels that a loss ignores" if number else "the background"
            raise UsageError(
                f"OUTPUT has {after[number]!r} as id {number}, which is now for {use}. {_AFRESH}"
            )
    if options.classes and before[: len(afresh)] == afresh:
        _check_ids_stay(afresh, after)


def _check_ids_stay(labels: Labels, earlier: Labels) -> None:
    """For ids that can't give way to OUTPUT's, as a column of numbers has them."""
    ids = class_ids(labels)
    for number, name in enumerate(earlier):
        if name in ids and labels[number : number + 1] != (name,):
            raise UsageError(
                f"OUTPUT has {name!r} as id {number}, and it would now be {ids[name]}. {_AFRESH}"
            )


def _is_answered(warning: str, before: Labels, choice: Choice) -> bool:
    """Whether it is of two names that look alike, and one of them is gone."""
    pair, is_such, _ = warning.partition(" are separate classes.")
    return bool(is_such) and any(repr(n) in pair for n in before if choice.new_name(n) != n)
