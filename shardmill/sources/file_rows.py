"""How many rows each table file has, so that a gate sees the empty ones, which give no record."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator

from shardmill import storage
from shardmill.records.partitions import pattern_of
from shardmill.sources.base import Source, Survey, Unit
from shardmill.sources.memory.source import SpilledTable
from shardmill.sources.merged.names import SEPARATOR
from shardmill.sources.merged.source import Merged
from shardmill.sources.tables.source import Table
from shardmill.storage.lakes import DELTA_LOG
from shardmill.storage.tree import Tree


def count(source: Source, unit: Unit, survey: Survey) -> None:
    """A table's unit is one file, or a piece of one."""
    member = _members(source)[unit.member][1]
    # The files in which a query or an iterable waits are cut at will, and are no days.
    if isinstance(member, Table) and not isinstance(member, SpilledTable) and len(unit.files) == 1:
        survey.file_rows[unit.member, unit.files[0].key] += survey.items


def by_name(source: Source, survey: Survey, where: str) -> dict[str, int]:
    """As records name their files. A partition folder with no file is there too, ending in `/`."""
    found = {}
    for number, (prefix, member) in enumerate(_members(source)):
        tree = member.tree
        rows = {key: n for (owner, key), n in survey.file_rows.items() if owner == number}
        rows |= {f"{folder}/": 0 for folder in _empty_folders(tree, rows, where)}
        for key, n in rows.items():
            found[prefix + tree.name_of(key)] = n
    return dict(sorted(found.items()))


def _members(source: Source) -> list[tuple[str, Source]]:
    if not isinstance(source, Merged):
        return [("", source)]
    prefixes = ("", *(os.fsdecode(name) + SEPARATOR for name in source.added))
    return list(zip(prefixes, source.members, strict=True))


def _empty_folders(tree: Tree, keys: Collection[str], where: str) -> Iterator[str]:
    """Those that are named like their neighbours, but for a number or a date."""
    used = {key[: slash.start()] for key in keys for slash in re.finditer("/", key)}
    patterns = set(map(pattern_of, used))
    for parent in sorted({posixpath.dirname(folder) for folder in used}):
        names = storage.list_folder(tree.locate(parent))[0]
        if DELTA_LOG in names:  # Its log says what is there, and old folders stay behind.
            return
        for name in names:
            key = posixpath.join(parent, name)
            if key in used or pattern_of(key) not in patterns or tree.is_ignored(key):
                continue
            may_be_unwanted = "=" in name and name.partition("=")[0] in where
            if not may_be_unwanted and _is_empty(tree.locate(key)):
                yield key


def _is_empty(path: str) -> bool:
    folders, files = storage.list_folder(path)
    return all(name.startswith(("_", ".")) for name in (*folders, *(f.name for f in files)))
