"""Which of a source's files are shards, and what their names and manifests say."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace

from shardmill import storage
from shardmill.messages import as_text
from shardmill.shards import naming
from shardmill.shards.claims import open_manifest
from shardmill.shards.find import find_in, starts_with_record
from shardmill.shards.model import Dataset, ShardFile
from shardmill.shards.names import MANIFEST
from shardmill.storage.tree import File, Tree, is_within


def is_shard(path: str, file: File) -> bool:
    """Beyond doubt, for telling a source's format."""
    if file.kind != "file" or naming.is_side_file(path):
        return False
    is_unknown = not naming.has_other_extension(path)
    return naming.has_shard_extension(path) or (is_unknown and starts_with_record(path))


def is_dataset(folder: str) -> bool:
    return storage.exists(storage.join(folder, MANIFEST)) and open_manifest(folder)[0] is not None


def dataset_under(tree: Tree, key: str) -> Dataset:
    root = tree.roots[key]
    own = Tree({"": root}, output=tree.output) if key else replace(tree, roots={"": root})
    return find_in(own, root)


def keyed_shards(tree: Tree, top: str, dataset: Dataset) -> Iterator[tuple[str, ShardFile]]:
    """The shards under one of the tree's roots, each with its key in the tree."""
    root = tree.roots[top]
    others = [storage.identity(place) for key, place in tree.roots.items() if key and not top]
    for shard in dataset.shards:
        key = posixpath.normpath(posixpath.join(top, posixpath.relpath(shard.path, root)))
        if top and tree.wants(key):
            yield key, replace(shard, split=top, name=as_text(key) if key != top else shard.name)
        elif not top and not any(is_within(storage.identity(shard.path), o) for o in others):
            yield "" if key == "." else key, shard


def split_of(shard: ShardFile) -> str:
    return "train" if shard.split == naming.UNNAMED and not shard.listed else shard.split
