"""Finding a YOLO data set's folder, classes and splits, from the folder or from its .yaml."""

import posixpath
import shlex
from collections.abc import Sequence
from dataclasses import replace

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.sources.annotated.pairs import glance, head_of, is_role
from shardmill.sources.labels import Numbering
from shardmill.sources.yolo.image_lists import image_folders
from shardmill.sources.yolo.yolo_config import (
    CONFIG_EXTENSIONS,
    YoloConfig,
    is_config,
    is_name_list,
    keys_in,
    read_config,
    read_names,
)
from shardmill.storage import mounts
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
        homes = {home for _, place in config.places for home in _homes_of(place, root)}
        folders = sorted(homes) or [root]
        if not all(is_within(folder, root) for folder in folders):
            root = posixpath.dirname(posixpath.commonprefix([f"{each}/" for each in folders]))
        tree = replace(tree, roots={**tree.roots, "": root})
    if not config.names:
        config = _with_names(config, tree, numbering)
    for split, place in tree.roots.items():
        if split:
            _check_added(split, place, tree, config, folders)
    outermost: list[str] = []
    for folder in sorted(folders, key=lambda folder: folder.split("/")):
        outermost += [] if outermost and is_within(folder, outermost[-1]) else [folder]
    places = tuple((split, _key(place, root)) for split, place in config.places)
    return tree, replace(config, places=places), tuple(_key(f, root) for f in outermost)


def _key(path: str, root: str) -> str:
    return path.removeprefix(root).strip("/")


def _homes_of(place: str, base: str) -> list[str]:
    """A label's path follows from its image's, wherever the list that names the image lies."""
    if storage.is_folder(place):
        return [_home_of(place)]
    folders = image_folders(place, base) if place.lower().endswith(".txt") else ()
    # An `images` above the data set's own folder says nothing of its labels.
    top = posixpath.dirname(base) if is_role(posixpath.basename(base)) else base
    homes = ((f, _home_of(f)) for f in folders)
    own = (top if is_within(f, top) and not is_within(home, top) else home for f, home in homes)
    return [posixpath.dirname(place), *own]


def _home_of(place: str) -> str:
    """The folder that holds a folder of images and their labels."""
    above, mark, _ = f"{place}/".rpartition("/images/")
    if mark:
        return above
    return posixpath.dirname(place) if is_role(posixpath.basename(place)) else place


def _check_added(
    split: str, place: str, tree: Tree, config: YoloConfig, folders: Sequence[str]
) -> None:
    """What --from names is read with SOURCE's classes, and must hold its own labels."""
    if not storage.is_folder(place):
        raise UsageError(f"--from {split}={place}: name the folder of its images and labels.")
    own = replace(tree, roots={"": place}, pattern=None)
    path, names = (found := _config_in(own)).path, found.names
    if not names:
        path, names = _listed_names(own)
    if names != config.names[: len(names)]:
        raise UsageError(
            f"{path} and {config.path} give the ids to different classes. Convert {place} on its "
            "own, or renumber its labels and its classes to match."
        )
    above, mark, rest = f"{place}/".rpartition("/images/")
    labels = f"{above}/labels/{rest}".rstrip("/")
    if mark and storage.is_folder(labels) and not any(is_within(labels, f) for f in folders):
        whole = f"Pass --from {shlex.quote(f'{split}={above}')}"
        remedy = "Move both into one folder, and name that" if rest else whole
        raise UsageError(f"--from {split}={place} leaves out its labels, in {labels}. {remedy}.")


def _config_in(tree: Tree) -> YoloConfig:
    files = [f for f in glance(tree, _USUAL_NAMES) if f.extension in CONFIG_EXTENSIONS]
    found = [file for file in files if _is_config(tree, file)]
    top = [file for file in found if file.key.count("/") == found[0].key.count("/")]
    configs = [read_config(tree.locate(file.key)) for file in top]
    if other := next((config for config in configs if config != configs[0]), None):
        raise UsageError(f"{configs[0].path} and {other.path} differ. Pass one of them as SOURCE.")
    return configs[0] if configs else YoloConfig()


def _is_config(tree: Tree, file: File) -> bool:
    head = head_of(tree, file) and storage.read(tree.locate(file.key), 0, 2**16)
    is_usual = posixpath.basename(file.key).lower() in _USUAL_NAMES
    return is_config(head) or (is_usual and bool(keys_in(head) & {"names", "kpt_shape"}))


def _with_names(config: YoloConfig, tree: Tree, numbering: Numbering) -> YoloConfig:
    path, names = _listed_names(tree)
    if not names and numbering.file:
        path = mounts.resolve(numbering.file)
        is_label_map = path.endswith(".pbtxt")  # Whose ids are already shifted.
        names = tuple(n or "" for n in numbering.fixed[1:]) if is_label_map else read_names(path)
    if not names:
        raise UsageError(
            f"{tree.roots['']}: no .yaml, classes.txt or .names file names the YOLO classes. Pass "
            "--classes FILE, with a name a line, from id 0. For the images alone, pass "
            "--format images."
        )
    return replace(config, path=config.path or path, names=names)


def _listed_names(tree: Tree) -> tuple[str, tuple[str, ...]]:
    """The longest list. labelImg keeps one in each folder, and adds to it as classes turn up."""
    paths = [tree.locate(file.key) for file in glance(tree, _USUAL_NAMES) if is_name_list(file.key)]
    if not paths:
        return "", ()
    lists = {path: read_names(path) for path in paths}
    longest = max(lists, key=lambda path: len(lists[path]))
    for path, names in lists.items():
        if lists[longest][: len(names)] != names:
            raise UsageError(
                f"{longest} and {path} give one id to different classes. Correct the wrong one, "
                "or leave it out with --exclude."
            )
    return longest, lists[longest]
