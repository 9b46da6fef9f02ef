"""Listing SOURCE and the folder of masks, to find each image's mask and split."""

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.messages import as_text
from shardmill.sources.annotated.splits import only_splits
from shardmill.sources.images.branches import MASK_SUFFIX, is_image
from shardmill.sources.labels import class_name
from shardmill.sources.masks.pairs import Pairs, pair, split_of, stem
from shardmill.storage.text import read_text
from shardmill.storage.tree import File, Folder, Tree, is_within

_VOC_IMAGES = "JPEGImages"
_VOC_LISTS = "ImageSets/Segmentation"


@dataclass
class Pairing:
    pairs: Pairs
    masks: dict[str, File]  # By key in their folder.
    prefix: str | None  # That folder's key and a slash if it lies in SOURCE; empty if it is SOURCE.
    splits: dict[str, tuple[str, ...]]  # By image, for all that count. One each, if all is well.
    lists: str | None  # The folder of VOC's lists, where they give the splits.
    maskless: list[str]
    unlisted: list[str]

    def is_counted_elsewhere(self, key: str) -> bool:
        """Whether a file of the source is a mask, or an image that is skipped with a warning."""
        if self.prefix and key.startswith(self.prefix):
            return key.removeprefix(self.prefix) in self.masks
        if self.prefix == "" and key in self.masks:
            return True
        return key in self._skipped

    @cached_property
    def _skipped(self) -> set[str]:
        return {*self.maskless, *self.unlisted}


def find_pairing(tree: Tree, folder: str) -> Pairing:
    is_source = storage.identity(folder) == storage.identity(tree.roots[""])
    prefix = "" if is_source else _prefix_in(tree, folder)
    listing = Tree({"": folder}, output=tree.output).walk_all((Folder(""),))
    masks = {
        file.key: file
        for file in listing
        if file.extension in IMAGE_EXTENSIONS and file.kind not in ("ignored", "loop")
    }
    if not masks:
        raise UsageError(f"--masks {folder} holds no image file.")
    if is_source and not (masks := {key: masks[key] for key in masks if _is_marked(key)}):
        raise UsageError(
            f"{folder} is also the folder of --masks, and no name ends in {MASK_SUFFIX}, so images "
            "can't be told from masks. Give each a folder of their own."
        )
    images, excluded = _list_images(tree, prefix, set(map(stem, masks)))
    if not images:
        raise UsageError(f"{tree.roots['']} holds no image apart from the masks.")
    pairs = pair(images, masks, excluded, tree.roots)
    pairs.strays = [k for k in pairs.strays if not tree.is_ignored(f"{prefix or ''}{k}")]
    counted = [key for key in images if key in pairs.masks or key in pairs.doubts]
    if not counted:
        raise UsageError(
            as_text(
                f"No mask in {folder} has the name of an image: there are masks such as "
                f"{next(iter(masks))}, and images such as {images[0]}. Apart from the extension, "
                "the names must be the same, or every mask must add the same suffix, such as _mask."
            )
        )
    lists = _find_lists(tree, folder)
    own = [key for key in counted if key.partition("/")[0] not in tree.roots]
    splits = {key: (key.partition("/")[0],) for key in counted} | (
        _splits_by_list(own, lists) if lists else _splits_by_folder(own, pairs)
    )
    maskless = [key for key in images if key not in splits]
    unlisted = [key for key in own if not splits[key]]
    splits = {key: names for key, names in splits.items() if names}
    return Pairing(pairs, masks, prefix, splits, lists, maskless, unlisted)


def _is_marked(key: str) -> bool:
    return stem(key).endswith(MASK_SUFFIX)


def _prefix_in(tree: Tree, folder: str) -> str | None:
    for key, root in reversed(list(tree.roots.items())):
        for inner, outer in ((folder, root), (storage.identity(folder), storage.identity(root))):
            if is_within(outer, inner):
                raise UsageError(
                    f"{root} is the folder of --masks, or lies inside it, so images can't be "
                    "told from masks. Give each a folder of their own."
                )
            if is_within(inner, outer):
                return posixpath.join(key, inner[len(outer) :].strip("/"), "")
    return None


def _list_images(
    tree: Tree, prefix: str | None, mask_stems: Collection[str]
) -> tuple[list[str], list[str]]:
    """The images that count, and those that the user left out."""
    images, excluded = [], []
    for file in tree.walk_all(_image_folders(tree, prefix)):
        if (prefix and file.key.startswith(prefix)) or (prefix == "" and _is_marked(file.key)):
            continue
        is_named = file.extension in IMAGE_EXTENSIONS
        if file.kind == "ignored" and is_named:
            excluded.append(file.key)
        elif (is_named or stem(file.key) in mask_stems) and is_image(tree, file):
            images.append(file.key)
    return images, excluded


def _image_folders(tree: Tree, prefix: str | None) -> tuple[Folder, ...]:
    """Beside VOC's images lie other masks of the same names, such as SegmentationObject's."""
    beside_masks = posixpath.dirname((prefix or "").rstrip("/"))
    keys = (posixpath.join(parent, _VOC_IMAGES) for parent in (beside_masks, ""))
    own = next((key for key in keys if storage.is_folder(tree.locate(key))), "")
    return Folder(own), *(Folder(key) for key in tree.roots if key)


def _find_lists(tree: Tree, folder: str) -> str | None:
    source = tree.roots[""].rstrip("/")
    parents = [source, posixpath.dirname(folder.rstrip("/"))]
    parents += [posixpath.dirname(source)] if posixpath.basename(source) == _VOC_IMAGES else []
    places = (storage.join(parent, _VOC_LISTS) for parent in parents)
    return next((p for p in places if storage.is_folder(p) and any(_lists_in(p))), None)


def _lists_in(folder: str) -> Iterator[tuple[str, str]]:
    """Each split, and its file. trainval repeats two others, and CVAT calls a lone list default."""
    names = {file.name.lower(): file.name for file in storage.list_folder(folder)[1]}
    for split in ("train", "val", "valid", "validation", "test"):
        if f"{split}.txt" in names:
            yield split, storage.join(folder, names[f"{split}.txt"])
    stand_in = names.get("trainval.txt") or names.get("default.txt")
    if stand_in and "train.txt" not in names:
        yield "", storage.join(folder, stand_in)


def _splits_by_list(images: Collection[str], folder: str) -> dict[str, tuple[str, ...]]:
    splits: dict[str, tuple[str, ...]] = {}
    for split, path in _lists_in(folder):
        for name in {class_name(line.strip()) for line in read_text(path).split("\n")}:
            if split or name not in splits:
                splits[name] = (*splits.get(name, ()), split or "train")

    def splits_of(key: str) -> tuple[str, ...]:
        names = class_name(key).split("/")
        paths = ("/".join(names[start:]) for start in range(len(names)))
        spellings = (text for path in paths for text in (posixpath.splitext(path)[0], path))
        return next(filter(None, map(splits.get, spellings)), ())

    return {key: splits_of(key) for key in images}


def _splits_by_folder(images: Collection[str], pairs: Pairs) -> dict[str, tuple[str, ...]]:
    splits = {key: split_of(key) or split_of(pairs.masks.get(key, "")) for key in images}
    inside = next((key for key in images if splits[key]), None)
    outside = next((key for key in pairs.masks if key in splits and not splits[key]), None)
    if inside and outside:
        raise UsageError(
            as_text(
                f"{inside} is in the split {splits[inside]}, but {outside} lies in no folder "
                f"named like a split. Move it into one, or leave it out with {only_splits(splits)}."
            )
        )
    return {key: (split or "train",) for key, split in splits.items()}
