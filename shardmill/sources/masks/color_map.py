"""The file that --color-map names: which class each colour of a mask stands for."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from shardmill.errors import UsageError
from shardmill.imaging.masks.colors import MAX_MASK_ID, Color, ColorMap, spelled
from shardmill.sources.labels import class_name
from shardmill.storage.text import read_text

_GAP = r"[\s,;|]+"
_PARTS = rf'(?P<r>\d+)"?{_GAP}"?(?P<g>\d+)"?{_GAP}"?(?P<b>\d+)'
_COLOR = rf'["(\[]*(?:{_PARTS}|#(?P<hex>[0-9a-fA-F]{{6}}))[")\]]*'
_CVAT = re.compile(rf"(?P<name>[^:]+):\s*(?:{_COLOR})?\s*:[^:]*:[^:]*")
# A file takes the first form that fits all of its lines.
_FORMS = (
    _CVAT,
    re.compile(rf'"?(?P<id>\d+)"?{_GAP}(?P<name>[^\s,;|].*?){_GAP}{_COLOR}'),
    re.compile(rf"(?P<name>.+?)[\s,;|:]+{_COLOR}"),
    re.compile(rf"{_COLOR}{_GAP}(?P<name>.+)"),
)
_CHANNELS = {"r": "r", "red": "r", "g": "g", "green": "g", "b": "b", "blue": "b"}
_EXAMPLE = "Write a class a line, as in `road 128 64 128`."


class _Entry(NamedTuple):
    line: int
    name: str
    color: Color | None  # CVAT leaves it out for a class that no mask shows.
    id: int | None


def read_color_map(path: str) -> ColorMap:
    """Classes are numbered from 0 in the file's order, unless each line starts with an id."""
    ids: dict[Color, int] = {}
    numbers: dict[str, int] = {}
    names: dict[int, str] = {}
    for line, name, color, given in _entries(path):
        number = numbers.get(name, len(numbers)) if given is None else given
        place = f"{path}, line {line}"
        if number > MAX_MASK_ID:
            raise UsageError(f"{place}: the id {number} is over {MAX_MASK_ID:,}.")
        if numbers.setdefault(name, number) != number:
            raise UsageError(f"{place}: {name!r} already has the id {numbers[name]}.")
        if names.setdefault(number, name) != name:
            raise UsageError(f"{place}: {names[number]!r} and {name!r} both have the id {number}.")
        if color and max(color) > 255:
            raise UsageError(f"{place}: {spelled(color)} is no colour. Each part is 0 to 255.")
        if color and ids.setdefault(color, number) != number:
            raise UsageError(
                f"{place}: {names[ids[color]]!r} and {name!r} both have the colour "
                f"{spelled(color)}, so a mask can't tell them apart."
            )
    if not ids:
        raise UsageError(f"{path} names no colour. {_EXAMPLE}")
    return ColorMap(ids, tuple(map(names.get, range(max(names) + 1))))


def _entries(path: str) -> Iterator[_Entry]:
    lines = {
        number: text
        for number, line in enumerate(read_text(path).split("\n"), 1)
        if (text := line.strip(" \t,;\xa0")) and not re.match(r"#(?![0-9a-fA-F]{6}\b)|sep=?$", text)
    }
    first = min(lines, default=0)
    channels = _header_channels(lines.get(first, ""))
    if channels:
        del lines[first]
    misfits = {form: [n for n in lines if not form.fullmatch(lines[n])] for form in _FORMS}
    form = min(_FORMS, key=lambda form: len(misfits[form]))
    if misfits[form]:
        number = misfits[form][0]
        raise UsageError(
            f"{path}, line {number}: {lines[number]!r} isn't a name and a colour. {_EXAMPLE}"
        )
    matches = {number: match for number in lines if (match := form.fullmatch(lines[number]))}
    if matches and form is not _CVAT and all(map(_has_spare_number, matches.values())):
        raise UsageError(
            f"{path}: each line has a fourth number, which could be alpha, an id or part of the "
            f"name. Put an id first on its line, and a name in quotes. {_EXAMPLE}"
        )
    for number, match in matches.items():
        given = match.groupdict().get("id")
        name = class_name(match["name"].strip().strip("\"'").strip())
        yield _Entry(number, name, _color(match, channels or "rgb"), int(given) if given else None)


def _header_channels(line: str) -> str | None:
    """The order of the colour's parts, if the line is a header."""
    words = re.findall(r"[a-z]+", line.lower())
    if re.search(r"\d|#|::", line):
        return None
    order = "".join(_CHANNELS.get(word, "") for word in words)
    if sorted(order) == ["b", "g", "r"]:
        return order
    if "bgr" in words:
        return "bgr"
    return "rgb" if {"rgb", "color", "colour", "hex"} & set(words) else None


def _has_spare_number(match: re.Match[str]) -> bool:
    """Whether the name has a number of its own on the side of the colour."""
    is_first = match.start("name") < max(match.start("r"), match.start("hex"))
    return bool(re.search(rf'{_GAP}(\d+|"\d+")$' if is_first else rf"^\d+{_GAP}", match["name"]))


def _color(match: re.Match[str], channels: str) -> Color | None:
    if match["hex"]:
        red, green, blue = bytes.fromhex(match["hex"])
    elif match["r"]:
        red, green, blue = (int(match["rgb"[channels.index(part)]]) for part in "rgb")
    else:
        return None
    return red, green, blue
