"""Working out which of an image folder's subfolders are splits, wrappers and classes.

This runs before launch, so it looks no further than it must: one image settles a folder.
"""

import glob
import itertools
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.imaging.files import READ_FAULTS
from shardmill.imaging.sniff import IMAGE_EXTENSIONS, SNIFF_BYTES, sniff
from shardmill.messages import listed
from shardmill.sources.labels import class_name
from shardmill.sources.split_names import split_named
from shardmill.storage.tree import File, Folder, Tree

MASK_SUFFIX = "_mask"  # Tells masks from the images that they lie among, as Roboflow's do.
# A lone folder of this name only holds the images, and says nothing about them.
_NOT_A_CLASS = frozenset(
    {"data", "image", "images", "img", "imgs", "jpegimages", "photos", "unknown"}
    | {"unlabeled", "unlabelled"}
)


def is_image(tree: Tree, file: File) -> bool:
    return is_of_kind(tree, file, IMAGE_EXTENSIONS, sniff)


def is_of_kind(
    tree: Tree, file: File, extensions: Collection[str], sniffs: Callable[[bytes], object]
) -> bool:
    """Whether the file must end as a record or a rejection. Only an odd name costs a read."""
    if file.kind in ("ignored", "loop"):
        return False
    if file.extension in extensions:
        return True
    if is_lost_folder(file):
        return True
    if file.kind != "file" or not file.size:
        return False
    try:
        return bool(sniffs(storage.read(tree.locate(file.key), 0, SNIFF_BYTES)))
    except READ_FAULTS:
        return False


def is_lost_folder(file: File) -> bool:
    """A broken link that may have been a class folder: rejected, but no sign of a class itself."""
    return file.kind == "broken_link" and not file.extension


@dataclass(frozen=True)
class Branch:
    """The part of the tree that one split comes from."""

    split: str
    key: str
    classes_in: str | None  # The folder whose subfolders are the classes.


def split_and_class(
    path: str, branches: Sequence[Branch], rule: str | None
) -> tuple[str | None, str | None]:
    """From a file's folders, or from --label-from. No split: it lies beside the split folders."""
    inside = (b for b in reversed(branches) if not b.key or f"{path}/".startswith(f"{b.key}/"))
    branch = next(inside, None)
    if branch is None:
        return None, None
    parent, name = posixpath.dirname(path), None
    if rule is None or rule == "folder":
        prefix = f"{branch.classes_in}/" if branch.classes_in else ""
        if branch.classes_in is not None and parent.startswith(prefix):
            name = parent.removeprefix(prefix).lstrip("/").partition("/")[0]  # Keys may hold `//`.
    elif rule == "parent":
        name = None if parent == branch.key else posixpath.basename(parent)
    elif rule != "none" and (match := re.search(rule, path)):
        name = match[1]
    return branch.split, class_name(name) if name else None


class Prober:
    """Looks for images, or for whatever else `is_data` picks out and `noun` names."""

    def __init__(
        self, tree: Tree, is_data: Callable[[Tree, File], bool] = is_image, noun: str = "images"
    ) -> None:
        self.tree = tree
        self.noun = noun
        self._is_data = is_data
        self._seen: dict[str, tuple[list[Folder], File | None]] = {}

    def first_image(self, folder: Folder) -> File | None:
        subfolders, image = self._peek(folder)
        return image or next(filter(None, map(self.first_image, subfolders)), None)

    def subfolders(self, folder: Folder) -> list[Folder]:
        return self._peek(folder)[0]

    def holders(self, folder: Folder) -> Iterator[Folder]:
        """The subfolders that hold images, at any depth."""
        return filter(self.first_image, self.subfolders(folder))

    def first_two_holders(self, folder: Folder) -> list[Folder]:
        return list(itertools.islice(self.holders(folder), 2))

    def _peek(self, folder: Folder) -> tuple[list[Folder], File | None]:
        if folder.key not in self._seen:
            children, files = self.tree.look_in(folder)
            files = itertools.filterfalse(is_lost_folder, files)
            self._seen[folder.key] = (
                [child for child in children if not self.tree.is_ignored(child.key)],
                next((file for file in files if self._is_data(self.tree, file)), None),
            )
        return self._seen[folder.key]


def find_branches(prober: Prober, label_from: str | None) -> list[Branch]:
    added = {key: Folder(key) for key in prober.tree.roots if key}
    if label_from == "folder":
        return [Branch("train", "", ""), *(Branch(key, key, key) for key in added)]
    folders = [*(_split_folders(prober) or {"train": Folder("")}).items(), *added.items()]
    chains = [_lone_folders(prober, folder) for _, folder in folders]
    # A split that has only one class looks like a wrapper, unless another split knows the name.
    known = {
        _name(child)
        for chain in chains
        if len(prober.first_two_holders(chain[-1])) > 1
        for child in prober.subfolders(chain[-1])
    }
    return [
        Branch(split, folder.key, _classes_in(prober, chain, known))
        for (split, folder), chain in zip(folders, chains, strict=True)
    ]


def _split_folders(prober: Prober) -> dict[str, Folder]:
    for folder in _lone_folders(prober, Folder("")):
        named = [child for child in prober.subfolders(folder) if split_named(_name(child))]
        if named := list(filter(prober.first_image, named)):
            break
    else:
        return {}
    path = prober.tree.locate(folder.key)
    # With --label-from folder the top folders are the classes, so a wrapper would be the only one.
    as_classes = f"give {path} as SOURCE and pass" if folder.key else "pass"
    if other := next((child for child in prober.holders(folder) if child not in named), None):
        raise UsageError(
            f"{path} has folders named like splits ({listed(map(_name, named))}) beside others "
            f"that hold {prober.noun} ({_name(other)}). If they are all classes, {as_classes} "
            f"--label-from folder. If not, leave the others out: {_excluding(other)}."
        )
    splits: dict[str, Folder] = {}
    for child in named:
        split = split_named(_name(child)) or ""
        if split in splits:
            raise UsageError(
                f"{path}: {_name(splits[split])} and {_name(child)} would both be the split "
                f"{split}. If they are classes, {as_classes} --label-from folder. "
                f"If not, leave one out: {_excluding(child)}."
            )
        splits[split] = child
    return splits


def _excluding(folder: Folder) -> str:
    return f"--exclude {shlex.quote(glob.escape(folder.key) + '/*')}"


def _lone_folders(prober: Prober, folder: Folder) -> list[Folder]:
    """The folder, and each below it that is the only one there to hold images."""
    chain = [folder]
    while len(holders := prober.first_two_holders(chain[-1])) == 1:
        chain += holders
    return chain


def _classes_in(prober: Prober, chain: list[Folder], known: set[str]) -> str | None:
    steps = list(itertools.pairwise(chain))
    has_many = len(prober.first_two_holders(chain[-1])) > 1
    own = {_name(child) for child in prober.subfolders(chain[-1])} if has_many else set()
    for parent, child in steps:
        if _name(child) in known - own:
            return parent.key
    if has_many:
        return chain[-1].key
    for parent, child in steps:
        name = _name(child)
        if not (name.lower() in _NOT_A_CLASS or name == _name(parent) or split_named(name)):
            return parent.key
    return None


def _name(folder: Folder) -> str:
    return posixpath.basename(folder.key)
