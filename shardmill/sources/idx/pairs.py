"""Which IDX files belong together, to judge by their names."""

import glob
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardmill import storage
from shardmill.errors import DataError, UsageError
from shardmill.messages import counted, listed
from shardmill.sources.idx import ENDING
from shardmill.sources.idx.files import IdxFile
from shardmill.sources.split_names import split_named
from shardmill.storage import text
from shardmill.storage.tree import File, Folder, Tree

QMNIST_COLUMNS = (
    *("label", "nist_series", "writer", "writer_index"),
    *("nist_class", "nist_index", "duplicate", "unused"),
)
_ROLES = ("images", "image", "data", "labels", "label")
_COMPARED_BYTES = 2**16


class Pair(NamedTuple):
    split: str
    images: IdxFile
    labels: IdxFile | None
    files: tuple[File, ...]  # The images' first.


def find_pairs(tree: Tree, root: str) -> Iterator[Pair]:
    if not storage.is_folder(tree.roots[root]):
        raise UsageError(
            f"{tree.roots[root]}: IDX images and labels are read together, so give their folder. "
            "--include chooses among its files."
        )
    sets: dict[tuple[str, ...], dict[tuple[str, bool], list[File]]] = {}
    for file in tree.walk(Folder(root)):
        if file.kind != "ignored" and ENDING.search(file.key):
            name, split, is_labels = _meaning(file.key)
            sets.setdefault(name, {}).setdefault((split, is_labels), []).append(file)
    if len(sets) > 1:
        patterns = [_pattern([f.key for fs in s.values() for f in fs]) for s in sets.values()]
        raise UsageError(
            f"{tree.roots[root]} holds several data sets. Choose one: "
            f"{listed((f'--include {shlex.quote(pattern)}' for pattern in patterns), 10)}."
        )
    found = {key: _one_of(tree, files) for each in sets.values() for key, files in each.items()}
    has_labels = any(is_labels for _, is_labels in found)
    for (split, is_labels), file in found.items():
        if has_labels and (split, not is_labels) not in found:
            raise UsageError(
                f"{tree.locate(file.key)} has no {'images' if is_labels else 'labels'} beside it. "
                "Add their file, or leave this one out with --exclude."
            )
        if not is_labels:
            yield _paired(tree, split, (file, found[split, True]) if has_labels else (file,))


def _meaning(key: str) -> tuple[tuple[str, ...], str, bool]:
    """The data set, the split, and whether it holds labels."""
    *folders, name = key.split("/")
    words = re.split(r"[-._]", ENDING.sub("", name).lower())
    # Kaggle wraps each file in a folder of its own name.
    parts = [*(folder for folder in folders if not ENDING.search(folder)), *words]
    splits = ["test" if part == "t10k" else split_named(part) for part in parts]
    rest = [p for p, split in zip(parts, splits, strict=True) if not split and p not in _ROLES]
    split = next(filter(None, reversed(splits)), "train")
    return tuple(rest), split, any(word.startswith("label") for word in words)


def _pattern(keys: Sequence[str]) -> str:
    start = re.sub(r"(?<![^-._/])t(?:rain.*|est.*|10k.*)?$", "", posixpath.commonprefix(keys))
    return f"{glob.escape(start)}*" if start else "t*"


def _one_of(tree: Tree, twins: Sequence[File]) -> File:
    """Downloaders leave the .gz beside what they unpack from it."""
    first, *others = sorted(twins, key=lambda file: (file.extension == ".gz", file.key))
    path = tree.locate(first.key)
    for other in (tree.locate(file.key) for file in others):
        if text.head(path, _COMPARED_BYTES) != text.head(other, _COMPARED_BYTES):
            raise UsageError(
                f"{path} and {other} are named like copies, but differ. Leave one out with "
                "--exclude."
            )
    return first


def _paired(tree: Tree, split: str, files: tuple[File, ...]) -> Pair:
    images, *rest = (IdxFile.open(tree.locate(file.key), file.size) for file in files)
    for labels in rest:
        if labels.shape[0] != images.shape[0]:
            raise DataError(
                f"{images.path} has {counted(images.shape[0], 'image')}, but {labels.path} has "
                f"{counted(labels.shape[0], 'label')}. Download both again."
            )
        is_qmnist = (labels.dtype, labels.shape[1:]) == ("i4", (len(QMNIST_COLUMNS),))
        if labels.shape[1:] not in ((), (1,)) and not is_qmnist:
            raise UsageError(
                f"{labels.path} has the shape {labels.shape}, and not one label for each image. "
                "Save the arrays as a .npz file."
            )
    return Pair(split, images, rest[0] if rest else None, files)
