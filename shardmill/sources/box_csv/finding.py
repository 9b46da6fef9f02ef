"""Finding the tables of boxes in a source, and the folder of their images."""

import posixpath
from dataclasses import replace

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import ShardmillError
from shardmill.sources.annotated.pairs import glance, is_picture
from shardmill.sources.box_csv.box_rows import find_columns
from shardmill.sources.tables import formats
from shardmill.storage.tree import File, Tree

_USUAL_NAMES = ("_annotations.csv", "annotations.csv", "labels.csv", "train.csv")
_TABLES_TO_TRY = 5
_NOT_BOXES = ("submission", "predictions")


def holds_boxes(tree: Tree, options: ConvertOptions) -> bool:
    if options.label_column or options.column or options.split_column:
        return False
    tables = [file for file in glance(tree, _USUAL_NAMES) if may_hold_boxes(tree, file)]
    for file in tables[:_TABLES_TO_TRY]:
        try:
            if find_columns(tree.locate(file.key), options.table):
                # With no images in sight, it is a table like any other.
                return bool(options.image_root) or any(map(is_picture, glance(images_beside(tree))))
        except ShardmillError:
            continue
    return False


def may_hold_boxes(tree: Tree, file: File) -> bool:
    name = posixpath.basename(tree.locate(file.key)).lower()
    is_left_out = file.key not in tree.roots and any(word in name for word in _NOT_BOXES)
    return formats.format_of(name) in ("csv", "tsv", "xlsx") and not is_left_out


def images_beside(tree: Tree) -> Tree:
    """Where the images are, unless --image-root says."""
    root = tree.roots[""]
    if not storage.is_folder(root):
        root = posixpath.dirname(root)
        if posixpath.basename(root).lower() in ("annotations", "labels"):
            root = posixpath.dirname(root)
    added = {key: path for key, path in tree.roots.items() if key and storage.is_folder(path)}
    return replace(tree, roots={"": root, **added}, pattern=None)
