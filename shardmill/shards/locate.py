"""From what a user names to one data set: a folder, a file, a glob, or a list of folders."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace

from shardmill import storage
from shardmill.config.paths import paths_in
from shardmill.errors import UsageError
from shardmill.messages import as_text, listed
from shardmill.shards import names
from shardmill.shards.containers import container
from shardmill.shards.described import differences_among
from shardmill.shards.find import as_argument, find_in, in_number_order, shards_among
from shardmill.shards.folders import folders_below, is_published, was_begun
from shardmill.shards.model import Dataset, Description, Location
from shardmill.shards.union import unite
from shardmill.storage.globs import split_glob
from shardmill.storage.tree import Tree, listing_once


def find_dataset(location: Location) -> Dataset:
    places = paths_in(location)
    with listing_once():
        return _at(places[0]) if len(places) == 1 else _at_each(places)


def _at(given: str) -> Dataset:
    tree = _tree(given)
    root, warnings = tree.roots[""], []
    if storage.is_folder(root) and (tree.pattern or not is_published(root)):
        published, unpublished, other = _below(tree)
        if (published or unpublished) and not other:
            return _united({key: tree.locate(key) for key in published}, unpublished, given)
        warnings = _left_out(unpublished)
        if published:
            warnings.append(f"No manifest lists {other}, so all of {given} is read without one.")
    dataset = find_in(tree, given)
    _refuse_other_ids(dataset.described, given)
    first = next((shard for shard in dataset.shards if shard.schema is None), None)
    warnings += container(first.container).warnings(first) if first else []
    return replace(dataset, warnings=(*warnings, *dataset.warnings))


def _at_each(places: Sequence[str]) -> Dataset:
    folders, unpublished = [], []
    for given in places:
        tree = _tree(given)
        root = tree.roots[""]
        is_folder = storage.is_folder(root)
        if is_folder and not tree.pattern and is_published(root):
            folders.append(root)
            continue
        keys, waiting, other = _below(tree) if is_folder else ([], [], root)
        if is_folder and not tree.pattern and not keys and was_begun(root):
            waiting.append(root)
        if other or not (keys or waiting):
            raise UsageError(
                f"{given} isn't a folder that convert wrote, and only those can be listed. For "
                "other shards give one path: put a glob, or a path with a space, in quotes."
            )
        folders += map(tree.locate, keys)
        unpublished += waiting
    # Not commonpath, which would spoil a URL.
    shared = os.path.commonprefix([f"{posixpath.dirname(f)}/" for f in folders])  # noqa: RUF071
    start = shared.rfind("/") + 1
    named = {folder[start:]: folder for folder in folders}
    dataset = _united(named, unpublished, listed(places, 3), is_list=True)
    return replace(dataset, places=tuple(places))


def _tree(given: str) -> Tree:
    root, pattern = split_glob(storage.resolve(given))
    if not storage.exists(root):
        raise UsageError(f"{given}: no such file or folder.")
    return Tree({"": root}, pattern=pattern)


def _below(tree: Tree) -> tuple[list[str], list[str], str | None]:
    """The data sets' keys, the paths of unpublished ones, and a shard that is in none."""
    found = folders_below(tree)
    # An archive or a table beside data sets in another container is no part of them.
    kinds = sorted({"tfrecord", *found.containers}) if found.published else names.EXTENSIONS
    is_ours = found.published or found.unpublished
    others = shards_among(tree, found.other_files, kinds) if is_ours else []
    holding = {names.home_of(file.key)[0] for file in others}
    return (
        sorted(found.published, key=in_number_order),
        [tree.locate(key) for key in found.unpublished if key not in holding],
        as_text(tree.locate(others[0].key)) if others else None,
    )


def _united(
    folders: Mapping[str, str], unpublished: Sequence[str], location: str, is_list: bool = False
) -> Dataset:
    """`folders` are by name. One that is reached twice, as through a link, counts once."""
    if not folders:
        raise UsageError(f"{location}: nothing has been published in {listed(unpublished)}.")
    once: dict[str, str] = {}
    for name, folder in folders.items():
        once.setdefault(storage.identity(folder), name)

    def find(name: str) -> tuple[str, Dataset]:
        return as_text(name), find_in(Tree({"": folders[name]}), folders[name])

    parts = dict(storage.overlapped(next(iter(folders.values())), find, once.values()))
    described = [each for part in parts.values() for each in part.described]
    _refuse_other_ids(described, location, is_list)
    dataset = unite(parts, location)
    return replace(dataset, warnings=(*_left_out(unpublished), *dataset.warnings))


def _left_out(unpublished: Sequence[str]) -> list[str]:
    return [
        f"{as_text(folder)} is left out: convert has published nothing there."
        for folder in dict.fromkeys(unpublished)
    ]


def _refuse_other_ids(
    described: Sequence[Description], location: str, is_list: bool = False
) -> None:
    for clause in (c for found in differences_among(described) for c in found.classes):
        how, source = ("put them in one folder and ", "FOLDER") if is_list else ("", location)
        kind = names.container_of(next((path for each in described for path in each.splits), ""))
        raise UsageError(
            f"{location} mixes data sets whose class ids disagree: {clause}. Name one of them, or "
            f"{how}join their classes by name with: shardmill convert {as_argument(source)} NEW "
            f"--format {kind}"
        )
