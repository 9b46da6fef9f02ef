"""Finding a YOLO data set's folder, classes and splits, from the folder or from its .yaml."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.sources.annotated.pairs import glance, head_of, is_role
from shardmill.sources.labels import Numbering
from shardmill.sources.yolo.yolo_config import (
    CONFIG_EXTENSIONS,
    YoloConfig,
    is_config,
    is_name_list,
    read_config,
    read_names,
)
from shardmill.storage.tree import File, Tree, is_within

_USUAL_NAMES = ("classes.txt", "data.yaml", "dataset.yaml", "obj.names", "_darknet.labels")


def open_dataset(tree: Tree, numbering: Numbering) -> tuple[Tree, YoloConfig, tuple[str, ...]]:
    """The tree of the data set, its config with keys for places, and the folders to list."""
    source = tree.roots[""]
    if storage.is_folder(source):
        root, folders, config = source, [source], _config_in(tree)
        if outside := [place for _, place in config.places if not is_within(place, root)]:
            raise UsageError(f"{outside[0]} lies outside SOURCE. Pass {config.path} as SOURCE.")
    else:
        config = read_config(source)
        root = posixpath.dirname(source)
        folders = sorted({_home_of(place) for _, place in config.places}) or [root]
        if not all(is_within(folder, root) for folder in folders):
            root = posixpath.dirname(posixpath.commonprefix([f"{each}/" for each in folders]))
        tree = replace(tree, roots={**tree.roots, "": root})
    if not config.names:
        config = _with_names(config, tree, numbering)
    outermost = [f for f in folders if not any(f != g and is_within(f, g) for g in folders)]
    places = tuple((split, _key(place, root)) for split, place in config.places)
    return tree, replace(config, places=places), tuple(_key(f, root) for f in outermost)


def _key(path: str, root: str) -> str:
    return path.removeprefix(root).strip("/")


def _home_of(place: str) -> str:
    """The folder that holds a split's images and its labels."""
    if not storage.is_folder(place):
        return posixpath.dirname(place)
    above, mark, _ = f"{place}/".rpartition("/images/")
    if mark:
        return above
    return posixpath.dirname(place) if is_role(posixpath.basename(place)) else place


def _config_in(tree: Tree) -> YoloConfig:
    files = [f for f in glance(tree, _USUAL_NAMES) if f.extension in CONFIG_EXTENSIONS]
    found = [file for file in files if _is_config(tree, file)]
    top = [file for file in found if file.key.count("/") == found[0].key.count("/")]
    configs = [read_config(tree.locate(file.key)) for file in top]
    if other := next((config for config in configs if config != configs[0]), None):
        raise UsageError(f"{configs[0].path} and {other.path} differ. Pass one of them as SOURCE.")
    return configs[0] if configs else YoloConfig()


def _is_config(tree: Tree, file: File) -> bool:
    return bool(head_of(tree, file)) and is_config(storage.read(tree.locate(file.key), 0, 2**16))


def _with_names(config: YoloConfig, tree: Tree, numbering: Numbering) -> YoloConfig:
    paths = [tree.locate(file.key) for file in glance(tree, _USUAL_NAMES) if is_name_list(file.key)]
    path, names = _longest(paths) if paths else ("", ())
    if not names and numbering.file:
        path = storage.resolve(numbering.file)
        is_label_map = path.endswith(".pbtxt")  # Whose ids are already shifted.
        names = tuple(n or "" for n in numbering.fixed[1:]) if is_label_map else read_names(path)
    if not names:
        raise UsageError(
            f"{tree.roots['']}: no .yaml, classes.txt or .names file names the YOLO classes. Pass "
            "--classes FILE, with a name a line, from id 0. For the images alone, pass "
            "--format images."
        )
    return replace(config, path=config.path or path, names=names)


def _longest(paths: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """labelImg keeps a list in each folder, and adds to it as classes turn up."""
    lists = {path: read_names(path) for path in paths}
    longest = max(lists, key=lambda path: len(lists[path]))
    for path, names in lists.items():
        if lists[longest][: len(names)] != names:
            raise UsageError(
                f"{longest} and {path} give one id to different classes. Correct the wrong one, "
                "or leave it out with --exclude."
            )
    return longest, lists[longest]
