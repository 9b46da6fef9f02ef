"""Merging a config file with flags or keywords, into one checked call."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shardmill import storage
from shardmill.config import database
from shardmill.config.convert import ConvertOptions
from shardmill.config.file import read_config
from shardmill.config.inspect import InspectOptions
from shardmill.config.option import parse_options
from shardmill.config.paths import paths_in
from shardmill.config.validate import ValidateOptions
from shardmill.errors import UsageError
from shardmill.storage import s3_flags

Path = str | os.PathLike[str]
Spelling = Callable[[str], str]  # Writes an option's name as the user did, for messages.

SHARED_MOUNT = "file://"  # Before a local path, says that every worker has it too.


@dataclass(frozen=True)
class ConvertCall:
    source: Any  # A path or a database's URL as text, or data from Python.
    output: str  # As the user spelled it, for messages.
    options: ConvertOptions
    places: Mapping[str, str] = field(default_factory=dict)  # What workers open, as it was given.
    given: frozenset[str] = frozenset()  # The options that the user set, even to their defaults.


@dataclass(frozen=True)
class ValidateCall:
    dataset: tuple[str, ...]
    options: ValidateOptions
    places: Mapping[str, str] = field(default_factory=dict)


def convert_call(
    source: Any,
    output: Path | None,
    config: Path | None,
    given: Mapping[str, Any],
    spell: Spelling = str,
) -> ConvertCall:
    found = _merge(ConvertOptions, config, given, spell, source=source, output=output)
    is_data = source is not None and not isinstance(source, str | bytes | os.PathLike)
    query = found.get("query")
    places: dict[str, str] = {}
    if is_data and query:
        raise UsageError(f"{spell('query')} needs a SQLite file or a postgresql:// URL as SOURCE.")
    if is_data:
        source = found.pop("source")
    else:
        source = plain_path(place := _pop_path(found, "source"))
        database.check_source(source, query)
        source = source if database.is_postgres(source) else storage.resolve(source)
        places = {} if query else {"SOURCE": place}  # Only the launcher opens a database.
    places["OUTPUT"] = _pop_path(found, "output")
    if added := found.get("from_"):
        places |= {f"{spell('from_')} {split}:": path for split, path in added.items()}
        found["from_"] = {split: plain_path(path) for split, path in added.items()}
    if merged := found.get("add"):
        numbers = [f" ({n + 1} of {len(merged)})" * (len(merged) > 1) for n in range(len(merged))]
        places |= {spell("add") + n: path for n, path in zip(numbers, merged, strict=True)}
        found["add"] = tuple(map(plain_path, merged))
    for kind in ("image", "audio"):
        if root := found.get(name := f"{kind}_root"):
            places[spell(name)], found[name] = root, plain_path(root)
        elif (is_data or query) and found.get(f"{kind}_column"):
            places[spell(name)] = "."
    for name in ("masks", "color_map"):
        if path := found.get(name):
            places[spell(name)], found[name] = path, plain_path(path)
    options = ConvertOptions(**found)
    return ConvertCall(source, plain_path(places["OUTPUT"]), options, places, frozenset(found))


def validate_call(
    dataset: Path | Sequence[Path] | None,
    config: Path | None,
    given: Mapping[str, Any],
    spell: Spelling = str,
) -> ValidateCall:
    found = _merge(ValidateOptions, config, given, spell, dataset=dataset)
    paths = paths_in(found.pop("dataset"))
    places = {"DATASET" + f" {n}" * (len(paths) > 1): path for n, path in enumerate(paths, 1)}
    if report := found.get("report"):
        places[spell("report")], found["report"] = report, plain_path(report)
    return ValidateCall(tuple(map(plain_path, paths)), ValidateOptions(**found), places)


def inspect_call(
    dataset: Path | Sequence[Path] | None,
    config: Path | None,
    given: Mapping[str, Any],
    spell: Spelling = str,
) -> tuple[tuple[str, ...], InspectOptions]:
    found = _merge(InspectOptions, config, given, spell, dataset=dataset)
    return tuple(map(plain_path, paths_in(found.pop("dataset")))), InspectOptions(**found)


def plain_path(path: str) -> str:
    """Without the mark of a shared mount. The rest is literal, as every path is."""
    if path.startswith(SHARED_MOUNT) and not path.startswith(f"{SHARED_MOUNT}/"):
        raise UsageError(f"{path}: {SHARED_MOUNT} takes an absolute path, as in file:///mnt/data.")
    return path.removeprefix(SHARED_MOUNT)


def _merge(
    cls: type, config: Path | None, given: Mapping[str, Any], spell: Spelling, **places: Any
) -> dict[str, Any]:
    """The checked options and the places. What is given wins over the file."""
    if config == "":  # Such as an unset shell variable.
        raise UsageError(f"{spell('config')} needs a path.")
    second = parse_options(cls, given, spell)
    from_file = {}
    if config:
        with s3_flags.applied(second.get("beam_args", ())):
            from_file = read_config(config)
    for word, place in places.items():
        in_file = from_file.pop(word, None)
        places[word] = in_file if place is None else place
    first = parse_options(cls, from_file, lambda key: f"{os.fsdecode(config or '')}: {key}")
    if "shard_size" in second:  # The file's count would otherwise win over it.
        first.pop("shards", None)
    for name in {"column", "format_options"} & first.keys() & second.keys():
        second[name] = first[name] | second[name]
    if "beam_args" in first and "beam_args" in second:
        second["beam_args"] = first["beam_args"] + second["beam_args"]
    return first | second | places


def _pop_path(found: dict[str, Any], word: str) -> str:
    place = found.pop(word)
    if not isinstance(place, str | os.PathLike) or not os.fspath(place):
        raise UsageError(
            f"{word.upper()} needs a path, as an argument or as `{word}:` in a config."
        )
    return os.fsdecode(place)
