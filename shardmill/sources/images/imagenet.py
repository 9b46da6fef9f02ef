"""The files in which ImageNet and Tiny ImageNet keep the classes of their flat val/ folder."""

import posixpath
import re

from shardmill import storage
from shardmill.sources.images.branches import Branch
from shardmill.storage.text import read_text
from shardmill.storage.tree import Tree


def find_answers(tree: Tree, branch: Branch) -> str | None:
    """The path of the file that gives this split's classes, if it has one."""
    if branch.classes_in is not None or branch.split != "val":
        return None
    names = branch.key.split("/")
    above = ["/".join([*names[:depth], "LOC_val_solution.csv"]) for depth in range(len(names))]
    paths = map(tree.locate, [f"{branch.key}/val_annotations.txt", *above])
    return next(filter(storage.exists, paths), None)


def read_answers(path: str) -> dict[str, str]:
    """Class by image stem. In both files, a line starts with an image's name and its class."""
    rows = (re.split(r"[,\s]+", line.strip()) for line in read_text(path).split("\n"))
    return {stem(row[0]): row[1] for row in rows if len(row) > 1}


def stem(key: str) -> str:
    return posixpath.splitext(posixpath.basename(key))[0]
