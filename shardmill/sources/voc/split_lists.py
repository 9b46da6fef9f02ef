"""VOC's splits, from the lists in ImageSets/Main."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from shardmill.messages import counted, listed
from shardmill.sources.annotated import splits as box_splits
from shardmill.sources.annotated.pairs import is_picture, is_readable, stem_of
from shardmill.sources.labels import class_name
from shardmill.storage.tree import File, Tree, is_within

# Not cat_train.txt and its like, which say for one class where it appears.
_LIST = re.compile(
    r"(?:(.*)/)?imagesets/(?:main/)?(train|val|valid|validation|test|trainval)\.txt", re.IGNORECASE
)


def is_list(tree: Tree, file: File) -> bool:
    return _LIST.fullmatch(file.key) is not None and is_readable(tree, file)


def splits_of(
    tree: Tree, files: Sequence[File], keys: Sequence[str], warnings: list[str]
) -> dict[str, str]:
    """Lists count for the folder that holds their ImageSets, such as VOCdevkit/VOC2007."""
    lists: dict[str, dict[str, str]] = defaultdict(dict)
    for file in files:
        match = _LIST.fullmatch(file.key)
        if match and is_list(tree, file) and not box_splits.added_split(tree, file.key):
            lists[match[1] or ""][match[2].lower()] = file.key
    known = {stem_of(file.key) for file in files if lists and is_picture(file)}
    splits: dict[str, str] = {}
    for folder in sorted(lists, reverse=True):  # Inner folders first.
        inside = {
            key
            for key in keys
            if (not folder or is_within(key, folder)) and not box_splits.added_split(tree, key)
        }
        keys = [key for key in keys if key not in inside]
        by_stem = defaultdict(list)
        for key in inside:
            by_stem[stem_of(key)].append(key)
        members = {
            split: _members(tree, key, by_stem, known, warnings)
            for split, key in lists[folder].items()
            if split != "trainval" or "train" not in lists[folder]
        }
        if "trainval" in members:
            both = members.pop("trainval")
            members["train"] = both.difference(*(members[s] for s in members if s != "test"))
        splits |= box_splits.splits_by_list(members, warnings)
    return splits | box_splits.splits_by_folder(tree, keys)


def _members(
    tree: Tree, key: str, by_stem: dict[str, list[str]], known: set[str], warnings: list[str]
) -> set[str]:
    members, unknown = set(), []
    for line in map(class_name, box_splits.list_lines(tree.locate(key))):
        # An id, which may hold spaces or dots, or a path; either may have more after it.
        spellings = (line, line.split()[0])
        stems = (s for each in spellings for s in (posixpath.basename(each), stem_of(each)))
        if (stem := next(filter(known.__contains__, stems), None)) is None:
            unknown.append(line)
            continue
        namesakes, folder = by_stem.get(stem, []), posixpath.dirname(line.split()[0])
        near = [n for n in namesakes if f"/{posixpath.dirname(n)}".endswith(f"/{folder}")]
        members.update(near or namesakes)
    if unknown:
        warnings.append(
            f"{key} names {counted(len(unknown), 'image')} that can't be found: "
            f"{listed(unknown, 3)}."
        )
    return members
