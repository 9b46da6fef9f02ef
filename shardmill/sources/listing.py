"""Listing a source in a fixed number of rounds, each shared between the workers.

Every folder is listed once. A unit's place sorts the same in whichever round it was found.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from shardmill import storage
from shardmill.sources import changes
from shardmill.sources.base import Source, Unit
from shardmill.storage.tree import File, Folder

# How often the folders that were found are shared out again. Only a fork costs a round.
ROUNDS = 3
# Beyond so many pieces of work, folders are walked whole and in runs, so small ones share a unit.
_ENOUGH_PIECES = 1024
# On a store, a piece of work waits for its own requests all at once, so runs pay off much sooner.
_ENOUGH_ON_A_STORE = 32
_FEWEST_RUNS, _FULL_RUN = 4, 32


@dataclass(frozen=True)
class Subtree:
    folders: tuple[Folder, ...]  # Neighbours, in order.
    one_of: int  # How many folders there are at their depth, if the tree is even.
    member: int = 0  # As in a Unit.


def rounds_for(source: Source) -> int:
    """A lone file needs none, and each adds to a run's start-up."""
    if source.members:
        return max(map(rounds_for, source.members))
    first, *others = source.tree.roots.values()
    return ROUNDS if others or storage.is_folder(first) else 0


def list_roots(source: Source) -> Iterator[Unit | Subtree]:
    if source.members:
        each = enumerate(map(list_roots, source.members))
        return (replace(found, member=number) for number, listed in each for found in listed)
    if folders := source.listed_together():
        return _units(folders[0], source.tree.walk_all(folders), source)
    return _share_out(tuple(map(Folder, source.tree.roots)), 1, source)


def list_subtree(subtree: Subtree, source: Source, is_last: bool) -> Iterator[Unit | Subtree]:
    """Units, and subtrees for the next round, if there is one."""
    if source.members:
        listed = list_subtree(subtree, source.members[subtree.member], is_last)
        return (replace(found, member=subtree.member) for found in listed)
    folders = subtree.folders
    enough = _ENOUGH_ON_A_STORE if _is_on_a_store(folders[0], source) else _ENOUGH_PIECES
    if is_last or subtree.one_of >= enough:
        return _units(folders[0], source.tree.walk_all(folders), source)
    return _share_out(folders, subtree.one_of, source)


def _share_out(
    folders: tuple[Folder, ...], one_of: int, source: Source
) -> Iterator[Unit | Subtree]:
    while len(folders) == 1:
        children, files = source.tree.look_in(folders[0])
        yield from _units(folders[0], files, source)
        folders = children
    one_of *= len(folders)
    run = max(1, one_of // _ENOUGH_PIECES)
    if folders and one_of >= _ENOUGH_ON_A_STORE and _is_on_a_store(folders[0], source):
        run = max(run, min(one_of // _FEWEST_RUNS, _FULL_RUN))
    for start in range(0, len(folders), run):
        yield Subtree(folders[start : start + run], one_of)


def _is_on_a_store(folder: Folder, source: Source) -> bool:
    return storage.is_remote(source.tree.locate(folder.key))


def _units(folder: Folder, files: Iterable[File], source: Source) -> Iterator[Unit]:
    names = tuple(folder.key.split("/"))
    for number, unit in enumerate(changes.cut(source, files)):
        yield replace(unit, place=(names, number))
