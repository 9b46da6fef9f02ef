"""From SOURCE, --from, --include and --exclude to the tree of files that they mean."""

import itertools
import posixpath
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.shards.names import container_of
from shardmill.shards.naming import is_numbered_tar
from shardmill.storage import mounts
from shardmill.storage.archives import inside
from shardmill.storage.globs import as_key, split_glob
from shardmill.storage.tree import Folder, Tree, is_within


def open_tree(path: str, output: str, options: ConvertOptions) -> Tree:
    written = storage.identity(output) if output else None  # A user's ReadSource has none.
    given = {split: storage.resolve(place) for split, place in (options.from_ or {}).items()}
    for place in (path, *given.values()):
        if written and mounts.archive_in(place) and is_within(storage.identity(place), written):
            raise UsageError(f"{place} is OUTPUT, or lies inside it. Choose another OUTPUT.")
    added = {split: _entered(place, options) for split, place in given.items()}
    folder, pattern = split_glob(_entered(path, options))
    roots = {"": folder, **added}
    for root in roots.values():
        if not storage.exists(root):
            raise UsageError(f"{root}: no such file or folder.")
        if written and is_within(storage.identity(root), written) and not inside.holds(root):
            raise UsageError(f"{root} is OUTPUT, or lies inside it. Choose another OUTPUT.")
    if len(set(map(storage.identity, roots.values()))) < len(roots):
        raise UsageError("--from names a place that another split already comes from.")
    for split, root in added.items():
        namesake = storage.join(folder, split)
        if storage.exists(namesake) and storage.identity(namesake) != storage.identity(root):
            raise UsageError(f"--from names the split {split}, but {namesake} exists too.")
    for flag, globs in (("--include", options.include), ("--exclude", options.exclude)):
        for glob in globs:
            _check_below_source(flag, glob, folder)
    exclude = (*options.exclude, *_keys_of(options.fixes, roots))
    tree = Tree(roots, options.include, exclude, written, pattern)
    tree = replace(tree, exact=_exact_paths(tree))
    tree.matched.update(("--exclude", glob) for glob in tree.exact.intersection(tree.exclude))
    if pattern and not any(tree.walk(Folder(""))):
        raise UsageError(f"{path}: no such file or folder, and no file matches it as a pattern.")
    return tree


def with_image_root(tree: Tree, options: ConvertOptions) -> Tree:
    """The tree that holds the images: --image-root takes the place of SOURCE."""
    if not options.image_root:
        return tree
    root = mounts.resolve(options.image_root)
    if not storage.is_folder(root):
        raise UsageError(f"--image-root {root}: no such folder.")
    return replace(tree, roots={**tree.roots, "": root})


def _entered(path: str, options: ConvertOptions) -> str:
    """An archive is the folder that it holds, unless it is a WebDataset shard."""
    is_shard = options.format == "webdataset" if options.format else is_numbered_tar(path)
    return path if is_shard and container_of(path) == "webdataset" else mounts.resolve(path)


def _keys_of(fixes: Sequence[str], roots: dict[str, str]) -> Iterator[str]:
    """A file of fixes that is kept with the data is no table of it."""
    for (key, root), file in itertools.product(roots.items(), fixes):
        place, folder = storage.identity(storage.resolve(file)), storage.identity(root)
        if place != folder and is_within(place, folder):
            yield posixpath.join(key, place.removeprefix(folder).lstrip("/"))


def _exact_paths(tree: Tree) -> frozenset[str]:
    def is_a_file(glob: str) -> bool:
        key = as_key(glob)
        is_key = key == posixpath.normpath(key) and not key.startswith(("/", "../"))
        return is_key and key not in tree.roots and storage.is_file(tree.locate(key))

    globs = [*tree.include, *tree.exclude]
    answers = storage.overlapped(tree.roots[""], is_a_file, globs)
    return frozenset(glob for glob, is_one in zip(globs, answers, strict=True) if is_one)


def _check_below_source(flag: str, glob: str, source: str) -> None:
    """A shell completes `photos/cat`, which would match nothing: the keys start at `cat`."""
    if "/" not in glob.rstrip("/") or "://" in glob:
        return
    place, written = storage.resolve(glob), posixpath.normpath(glob)
    below, first = posixpath.relpath(place, source), written.lstrip("/").partition("/")[0]
    is_a_key = below == written or (first != ".." and storage.exists(storage.join(source, first)))
    if is_within(place, source) and not is_a_key:
        raise UsageError(
            f"{flag} {glob}: patterns match the path below SOURCE. "
            f"Write {flag} {shlex.quote(below)}."
        )
