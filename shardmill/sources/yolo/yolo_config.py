"""What a YOLO data set says about itself: Ultralytics' .yaml, or darknet's .data and .names."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import yaml

from shardmill import limits, storage
from shardmill.config.safe_yaml import read_yaml_text
from shardmill.errors import UsageError
from shardmill.sources.annotated.pairs import is_role
from shardmill.sources.annotated.splits import tails
from shardmill.sources.labels import check_ids, class_name, listed_classes
from shardmill.sources.split_names import split_named
from shardmill.sources.yolo.label_file import Pose
from shardmill.storage.text import read_text

CONFIG_EXTENSIONS = (".yaml", ".yml", ".data")
_SPLITS = ("train", "val", "valid", "validation", "test")


@dataclass(frozen=True)
class YoloConfig:
    path: str = field(default="", compare=False)
    names: tuple[str, ...] = ()  # By YOLO's id, with "" in the gaps.
    places: tuple[tuple[str, str], ...] = ()  # A split, and a folder or a list that it has.
    pose: Pose = field(default_factory=Pose)
    warnings: tuple[str, ...] = field(default=(), compare=False)


def is_config(head: bytes) -> bool:
    keys = keys_in(head)
    has_places = any(map(split_named, keys)) or {"names", "path"} <= keys
    return bool(keys & {"names", "nc"} and has_places) or {"names", "nc"} <= keys


def keys_in(head: bytes) -> set[str]:
    text = head.replace(b"\0", b"").decode("ascii", "ignore").lower()
    return set(re.findall(r"""(?<![\w-])(\w{1,40})["']?[ \t]*[:=]""", text))


def is_name_list(key: str) -> bool:
    name = posixpath.basename(key).lower()
    return name in ("classes.txt", "_darknet.labels") or name.endswith(".names")


def read_names(path: str) -> tuple[str, ...]:
    """A blank line still takes an id."""
    text = read_text(path).rstrip("\x1a").rstrip()
    table = listed_classes(path, text)
    return _checked(path, _by_id(path, table) if table else text.split("\n"))


def read_config(path: str) -> YoloConfig:
    """Only names and places are read. In particular, `download` is never run."""
    settings = _darknet_settings(path) if path.lower().endswith(".data") else _yaml_settings(path)
    settings = {key.lower(): value for key, value in settings.items()} | settings
    base = str(settings.get("path") or "")
    places, warnings = [], []
    for key, entry in settings.items():  # CVAT writes a key for each subset, as it is called.
        named = None if key in _SPLITS or not key.islower() else split_named(key)
        if named and entry and isinstance(entry, str) and (place := _find(path, base, entry)):
            places += [] if named in settings else [(named, place)]
    for split in _SPLITS:
        given = settings.get(split) or []
        for entry in given if isinstance(given, list) else [given]:
            if not isinstance(entry, str):
                raise UsageError(f"{path}: {split} must be a folder, a .txt, or a list of them.")
            if place := _find(path, base, entry):
                places.append((split, place))
            elif entry.lower() not in ("null", "none", "~"):
                problem = f"{path}: {split} is {entry}, which isn't there."
                if split == "train":
                    raise UsageError(f"{problem} Correct it, or `path`. Nothing is downloaded.")
                warnings.append(problem)
    names = _names(path, base, settings.get("names") or [])
    count = settings.get("nc") or settings.get("classes")
    if names and isinstance(count, str) and count.isdecimal() and int(count) != len(names):
        raise UsageError(f"{path} counts {count} classes, but names {len(names)}. Correct one.")
    pose = _pose(path, settings.get("kpt_shape"), settings.get("kpt_names") or {})
    return YoloConfig(path, names, tuple(places), pose, tuple(warnings))


def _yaml_settings(path: str) -> dict[str, Any]:
    try:  # This loader builds nothing but text, so a class called `no` keeps its name.
        settings = yaml.load(read_yaml_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", error)
        raise UsageError(f"{path}{line}: this isn't valid YAML: {cause}.") from None
    if not isinstance(settings, dict):
        raise UsageError(f"{path}: expected `names:`, and the splits' folders.")
    return settings


def _darknet_settings(path: str) -> dict[str, Any]:
    return dict(re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)[ \t]*$", read_text(path), re.MULTILINE))


def _names(path: str, base: str, given: Any) -> tuple[str, ...]:
    if isinstance(given, str) and (file := _find(path, base, given)):
        return read_names(file)
    if isinstance(given, dict) and all(re.fullmatch("[0-9]{1,18}", key) for key in given):
        given = _by_id(path, ((int(number), name) for number, name in given.items()))
    if not (isinstance(given, list) and all(isinstance(name, str) for name in given)):
        raise UsageError(
            f"{path}: names must be a list, lines of `0: name`, or a file that exists."
        )
    return _checked(path, given)


def _by_id(path: str, items: Iterable[tuple[int, str]]) -> list[str]:
    names: dict[int, str] = {}
    for number, name in items:
        if names.setdefault(number, name) != name:
            raise UsageError(f"{path}: {names[number]!r} and {name!r} both have the id {number}.")
    check_ids(path, names)
    return [names.get(number, "") for number in range(max(names) + 1)]


def _checked(path: str, given: list[str]) -> tuple[str, ...]:
    names = tuple(class_name(name.strip()) for name in given)
    first: dict[str, int] = {}
    for number, name in enumerate(names):
        if name and first.setdefault(name, number) != number:
            raise UsageError(f"{path}: {first[name]} and {number} are both {name!r}. Rename one.")
    return names if first else ()


def _pose(path: str, shape: Any, names: Any) -> Pose:
    if not shape:
        return Pose()
    count, numbers = map(str, shape) if isinstance(shape, list) and len(shape) == 2 else ("", "")
    if not (count.isdecimal() and int(count) <= limits.KEYPOINTS and numbers in ("2", "3")):
        raise UsageError(
            f"{path}: kpt_shape must be two numbers, such as [17, 3]: up to {limits.KEYPOINTS:,} "
            "points, and 2 or 3 values for each."
        )
    by_id = names if isinstance(names, dict) else {"": names}
    for key, own in by_id.items():
        is_an_id = key == "" or str(key).isdecimal()
        if not (is_an_id and isinstance(own, list) and len(own) == int(count)):
            raise UsageError(f"{path}: kpt_names must list {count} names under a class's id.")
    return Pose(int(count), int(numbers), {str(k): (*map(str, own),) for k, own in by_id.items()})


def _find(config: str, base: str, entry: str) -> str | None:
    """Where an entry leads. Most were written on another machine, or for another directory."""
    folder = posixpath.dirname(config)
    base, entry = base.replace("\\", "/"), entry.replace("\\", "/")
    written = entry if storage.is_remote(entry) else posixpath.join(base, entry)
    # Roboflow writes ../train/images for train/images.
    candidates = [entry[3:]] if entry.startswith("../") and not base else []
    candidates += [written, entry]
    # A bare `images` could be any split's.
    candidates += [tail for tail in tails(written) if not is_role(tail)]
    candidates += [f"{above}/{written}" for above in ("datasets", "../datasets", "..")]
    return next(filter(storage.exists, (below(folder, each) for each in candidates)), None)


def below(folder: str, path: str) -> str:
    if storage.is_remote(path):
        return storage.resolve(path)
    scheme, mark, rest = folder.rpartition("://")
    return (
        scheme + mark + posixpath.normpath(posixpath.join(rest, path.lstrip("/") if mark else path))
    )
