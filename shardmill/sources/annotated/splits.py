"""The splits of annotated images: from their folders' names, or from lists that name them."""

import itertools
import posixpath
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from shardmill.errors import UsageError
from shardmill.messages import counted
from shardmill.sources.split_names import split_named
from shardmill.storage.text import read_text
from shardmill.storage.tree import Tree

_ORDER = ("train", "val", "valid", "validation", "test")


def added_split(tree: Tree, key: str) -> str | None:
    """The split that --from gives a file."""
    top = key.partition("/")[0]
    return top if top and top in tree.roots else None


def split_of_path(tree: Tree, key: str) -> str | None:
    return added_split(tree, key) or next(filter(None, map(split_named, key.split("/")[:-1])), None)


def splits_by_folder(tree: Tree, keys: Sequence[str]) -> dict[str, str]:
    """All is train where no folder is named like a split, and a mixture is an error."""
    splits = {key: split_of_path(tree, key) for key in keys}
    named = next((key for key in keys if splits[key] and not added_split(tree, key)), None)
    unnamed = next((key for key in keys if not splits[key]), None)
    if named and unnamed:
        raise UsageError(
            f"{named} is in a folder named like a split, and {unnamed} isn't. Move it into one, or "
            f"leave it out with {only_splits(splits)}."
        )
    return {key: split or "train" for key, split in splits.items()}


def only_splits(splits: Mapping[str, str | None]) -> str:
    """The flags that leave out all the files with no split, and no other."""
    kept = {start for key in splits if splits[key] for start in _starts(key)}
    unnamed = (key for key in splits if not splits[key])
    first, *others = {next(s for s in _starts(key) if s not in kept) for key in unnamed}
    if not others:  # With no slash, it would match a name at any depth.
        is_common = any(posixpath.basename(start) == first for start in kept)
        return f"--exclude {shlex.quote('/' * is_common + first)}"
    folders = {
        next((name for name in key.split("/")[:-1] if split_named(name)), key.partition("/")[0])
        for key in splits
        if splits[key]
    }
    return " ".join(f"--include {shlex.quote(folder)}" for folder in sorted(folders))


def _starts(key: str) -> Iterator[str]:
    return itertools.accumulate(key.split("/"), posixpath.join)


def splits_by_list(members: Mapping[str, set[str]], warnings: list[str]) -> dict[str, str]:
    """An image in several splits stays in the first, so that no trained-on image is tested on."""
    splits: dict[str, str] = {}
    for split in sorted(members, key=_ORDER.index):
        shared = sorted(members[split] & splits.keys())
        for first, count in Counter(splits[key] for key in shared).items():
            example = next(key for key in shared if splits[key] == first)
            warnings.append(
                f"{first} and {split} share {counted(count, 'image')}, such as {example}. "
                f"Each is stored once, in {first}."
            )
        splits = dict.fromkeys(members[split], split) | splits
    return splits


def list_lines(path: str) -> Iterator[str]:
    """A list of images, with `/` in its paths."""
    lines = (line.strip("\ufeff\x1a \t\xa0") for line in read_text(path).split("\n"))
    return (line.replace("\\", "/") for line in lines if line and not line.startswith("#"))


def moved_warning(file: str, example: str, folder: str) -> str:
    """For a file none of whose paths is right, such as those with Label Studio's project id."""
    return (
        f"{file}: no image is where its path says, such as {example}, so each is found in "
        f"{folder} by the end of its path. If those are other images, pass --image-root."
    )


def tails(path: str) -> list[str]:
    """A path from another machine, less more and more of its start."""
    names = [name for name in posixpath.normpath(path).split("/") if name not in ("", ".", "..")]
    return ["/".join(names[start:]) for start in range(len(names))]
