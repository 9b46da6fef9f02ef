"""Class names and their ids."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from shardmill import limits
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError, did_you_mean
from shardmill.messages import as_text, listed
from shardmill.records.schema import Labels
from shardmill.sources.class_tables import class_table
from shardmill.steps.class_choice import Choice, chosen_by
from shardmill.storage import mounts
from shardmill.storage.text import read_text

MAX_ID = limits.CLASS_ID
BACKGROUND = "background"
_TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[{}]|[^\s{}:,;#"']+""")


def class_name(name: str) -> str:
    """One spelling for a name, since macOS and Linux store accents differently."""
    return name if name.isascii() else unicodedata.normalize("NFC", as_text(name))


def lookalike_warnings(labels: Labels, what: str = "a folder") -> Iterator[str]:
    """`Cat` in one split and `cat` in another are two classes, which is seldom meant."""
    first: dict[str, str] = {}
    for name in filter(None, labels):
        twin = first.setdefault(name.strip().casefold(), name)
        if twin != name and len(name) > 1:  # Letters, as in EMNIST, do differ by case.
            yield f"{twin!r} and {name!r} are separate classes. If they are one, rename {what}."


@dataclass(frozen=True)
class Numbering:
    """Gives classes their ids: a class list's, else the last run's, and then in name order."""

    earlier: Labels = ()
    file: str | None = None
    fixed: Labels = ()
    first: int = 0  # The lowest id. It is 1 in the layouts that keep 0 for the background.
    options: ConvertOptions | None = None  # Where they rename, keep or drop classes.
    like: str | None = None  # The data set of --like, which `earlier` then includes.

    @classmethod
    def open(
        cls,
        file: str | None,
        earlier: Labels,
        first: int = 0,
        *,
        has_background: bool = True,
        like: str | None = None,
        ignored: str = "",
    ) -> "Numbering":
        """`has_background` is false where a list's first line is a class, whatever its name."""
        owner, remedy = (like, "Leave out --like") if like else ("OUTPUT", "Pass --overwrite")
        if taken := next(filter(None, earlier[:first]), None):
            raise UsageError(
                f"{owner} has {taken!r} as id 0, but this layout counts from 1. "
                f"{remedy} to renumber the classes."
            )
        if file is None:
            return cls(earlier, first=first, like=like)
        fixed = read_classes(mounts.resolve(file), first, has_background, ignored)
        ids = {name: number for number, name in enumerate(fixed)}
        for number, name in enumerate(earlier):
            if name is not None and ids.get(name, number) != number:
                raise UsageError(
                    f"{file} gives {name!r} the id {ids[name]}, but {owner} has it as {number}. "
                    f"{remedy} to renumber the classes."
                )
        return cls(earlier, file, fixed, first, like=like)

    def naming_zero(self) -> "Numbering":
        """For masks that are drawn, in which 0 is what no shape covers."""
        earlier, fixed = (each and (BACKGROUND, *each[1:]) for each in (self.earlier, self.fixed))
        return replace(self, earlier=earlier, fixed=fixed, first=0)

    def choosing(self, options: ConvertOptions) -> "Numbering":
        """A class list then needs only the classes that are left, under either name."""
        return replace(self, options=options) if chosen_by(options) else self

    def labels(self, found: Collection[str]) -> Labels:
        if self.file is None:
            known = self.earlier or (None,) * self.first
            return (*known, *sorted(set(found) - set(known))) if found else ()
        missing = unlisted = sorted(set(found) - set(self.fixed))
        if self.options:
            choice = Choice.of(self.options, [*self.fixed, *found])
            missing = sorted({*filter(None, map(choice.new_name, unlisted))} - set(self.fixed))
        if missing:
            suggestion = did_you_mean(missing[0], filter(None, self.fixed))
            raise UsageError(
                f"{self.file} lacks the class {listed(map(repr, missing))}.{suggestion} "
                "Add it to the file, or leave it out of the source with --exclude."
            )
        return (*self.fixed, *unlisted)

    def renamed_warning(self) -> list[str]:
        """For an id that a class list gives to another name than OUTPUT does."""
        pairs = enumerate(zip(self.earlier, self.fixed, strict=False))
        return [
            f"OUTPUT had {was!r} as id {number}, which {self.file} now gives to {name!r}."
            for number, (was, name) in pairs
            if was and name and was != name
        ][:1]

    def adopting(self, declared: Labels) -> "Numbering":
        """With the ids that a format gives, unless a class list overrules them."""
        if self.file is not None:
            return self
        ids: dict[str, int] = {}
        for number, name in enumerate(declared):
            if name is not None and ids.setdefault(name, number) != number:
                raise UsageError(
                    f"The source gives {name!r} two ids, {ids[name]} and {number}. Rename one, "
                    "or make them one class by listing the classes in a file for --classes."
                )
        merged = [*declared, *[None] * (len(self.earlier) - len(declared))]
        for number, name in enumerate(self.earlier):
            if name is None:
                continue
            if ids.get(name, number) != number or merged[number] not in (name, None):
                if self.like:  # Each day's export may number its own classes.
                    known = set(self.earlier)
                    new = (each for each in ids if each not in known)
                    return replace(self, earlier=(*self.earlier, *new))
                now = f"it the id {ids[name]}" if name in ids else f"that id to {merged[number]!r}"
                raise UsageError(
                    f"OUTPUT has {name!r} as id {number}, but the source now gives {now}. Pass "
                    "--classes with OUTPUT's ids to keep them, or --overwrite to renumber."
                )
            merged[number] = name
        return replace(self, earlier=tuple(merged))


def read_classes(
    path: str, first: int = 0, has_background: bool = True, ignored: str = ""
) -> Labels:
    """A class a line, numbered from `first`, or a table or a label_map.pbtxt with its own ids."""
    text = read_text(path)
    if re.search(r"^\s*item\s*:?\s*\{", text, re.MULTILINE):
        items = list(_label_map_items(path, text))
    else:
        items = listed_classes(path, text) or list(
            enumerate(n for n in map(str.strip, text.split("\n")) if n not in ("", ignored))
        )
        zero = next((name for number, name in items if number == 0), None)
        if zero is not None and not (has_background and is_background(zero)):
            items = [(number + first, name) for number, name in items]
    if low := [name for number, name in items if number < first and not is_background(name)]:
        raise UsageError(f"{path} gives {low[0]!r} the id 0, but this layout counts from 1.")
    items = [(number, name) for number, name in items if number >= first]
    if not items:
        raise UsageError(f"{path} names no class.")
    labels: list[str | None] = [None] * (max(number for number, _ in items) + 1)
    seen = set()
    for number, name in items:
        if class_name(name) in seen:
            raise UsageError(f"{path}: the class {name!r} is listed twice.")
        if labels[number] is not None:
            raise UsageError(f"{path}: {labels[number]!r} and {name!r} both have the id {number}.")
        labels[number] = class_name(name)
        seen.add(labels[number])
    return tuple(labels)


def listed_classes(path: str, text: str) -> list[tuple[int, str]]:
    """The ids and names in a table of classes, from 0 if it gives no ids. Empty for other text."""
    rows = enumerate(class_table(path, text) or ())
    items = [(place if number is None else number, name) for place, (number, name) in rows]
    check_ids(path, (number for number, _ in items))
    return items


def check_ids(path: str, ids: Iterable[int]) -> None:
    if (highest := max(ids, default=0)) > MAX_ID:
        raise UsageError(
            f"{path}: the class id {highest} is over {MAX_ID:,}. Give the classes lower ids."
        )


def is_background(name: str) -> bool:
    return name.strip("_").lower() in ("background", "none_of_the_above")


def _label_map_items(path: str, text: str) -> Iterator[tuple[int, str]]:
    depth, previous, item = 0, "", dict[str, str]()
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token.startswith("#"):
            continue
        depth += (token == "{") - (token == "}")
        if depth == 1 and previous in ("id", "name", "display_name"):
            item[previous] = token
        elif depth == 0 and token == "}":
            name = item.get("name", "")
            if name[1:].startswith("/") or not name:  # COCO's and Open Images' machine ids.
                name = item.get("display_name", name)
            if not (
                name
                and re.fullmatch("[0-9]{1,18}", item.get("id", ""))
                and int(item["id"]) <= MAX_ID
            ):
                line = text.count("\n", 0, match.start()) + 1
                raise UsageError(
                    f"{path}, line {line}: each item needs a name, and an id from 0 to {MAX_ID:,}."
                )
            yield int(item["id"]), _unquote(name)
            item = {}
        previous = token
    if depth:
        raise UsageError(f"{path}: its braces don't match. Is the file cut short?")


def _unquote(token: str) -> str:
    if token[0] not in "\"'":
        return token
    escaped = token[1:-1].encode().decode("unicode_escape", "backslashreplace")
    # An octal or \x escape is one byte of UTF-8.
    return escaped.encode("latin-1", "backslashreplace").decode("utf-8", "backslashreplace")
