"""Finding a data set's COCO files, their splits, and the folders that hold their images."""

import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from shardmill import storage
from shardmill.errors import DataError, UsageError
from shardmill.messages import as_text, listed
from shardmill.sources.accents import spellings
from shardmill.sources.coco.captions import companions
from shardmill.sources.coco.json_items import list_items, marked_encoding
from shardmill.sources.split_names import split_named
from shardmill.storage.tree import Folder, Tree

_IMAGE_FOLDERS = ("images", "imgs", "img", "data", "jpegimages")
_ANNOTATION_FOLDER = r"annotations?(?:[_-]\w+)?|anns?|labels|coco|jsons?"
_USUAL_NAMES = ("_annotations.coco.json", "annotations.json", "labels.json", "result.json")
_FILES_IN_A_GLANCE, _JSON_IN_A_GLANCE = 2000, 10
_CHUNK_BYTES, _CHUNKS_IN_A_GLANCE = 1 << 16, 64
_DEPTH = 3
_FOREIGN = re.compile(r"/|[A-Za-z]+:/|\.\./")


@dataclass(frozen=True)
class CocoFile:
    key: str
    path: str
    split: str
    captions: "CocoFile | None" = None  # The file beside it that has its images' captions.
    keypoints: "CocoFile | None" = None  # The one that has its objects' keypoints.

    @property
    def companions(self) -> list["CocoFile"]:
        return [file for file in (self.captions, self.keypoints) if file]


def find_keys(tree: Tree, root: str, at_a_glance: bool = False) -> list[str]:
    """The COCO files below one of the tree's roots."""
    if not storage.is_folder(tree.roots[root]):
        return [root] if not at_a_glance or _looks_like_coco(tree.roots[root]) else []
    folders = list(_json_by_folder(tree, Folder(root), _DEPTH, at_a_glance))
    instances = [key for keys in folders for key in keys if _name(key).startswith("instances_")]
    keys = instances or [
        key for keys in folders for key in keys[: _JSON_IN_A_GLANCE if at_a_glance else None]
    ]
    if instances and not at_a_glance:
        return instances
    answers = storage.overlapped(tree.roots[root], _looks_like_coco, map(tree.locate, keys))
    return list(itertools.compress(keys, answers))


def _json_by_folder(tree: Tree, folder: Folder, depth: int, glance: bool) -> Iterator[list[str]]:
    children, files = tree.look_in(folder)
    seen = list(itertools.islice(files, _FILES_IN_A_GLANCE if glance else None))
    keys = [file.key for file in seen if file.extension == ".json"]
    if glance and len(seen) == _FILES_IN_A_GLANCE:
        usual = (posixpath.join(folder.key, name) for name in _USUAL_NAMES)
        keys[:0] = [key for key in usual if storage.is_file(tree.locate(key))]
    # Not by `kind`, since --include chooses among the images.
    yield [key for key in keys if not tree.is_ignored(key)]
    visible = [child for child in children if not tree.is_ignored(child.key)]
    for child in visible if depth else ():
        name = _name(child.key)
        is_likely = split_named(name) or re.fullmatch(_ANNOTATION_FOLDER, name)
        if is_likely or tree.pattern or (len(visible) == 1 and name not in _IMAGE_FOLDERS):
            yield from _json_by_folder(tree, child, depth - 1, glance)


def _looks_like_coco(path: str) -> bool:
    name = _name(path)
    if not (name.endswith(".json") and storage.is_file(path)):
        return False
    try:
        items = list_items(
            path, marked_encoding(path), "replace", _CHUNK_BYTES, _CHUNKS_IN_A_GLANCE
        )
        for key, item in items:
            fields = item.keys() if isinstance(item, dict) else set()
            if key == "images" and "id" in fields and fields & {"file_name", "coco_url"}:
                return True
            if key == "annotations" and fields >= {"image_id", "category_id"}:
                return True
    except DataError:  # Reading it will name the place, where passing it over would lose a split.
        start = storage.read(path, 0, 4096).replace(b"\0", b"")
        is_object = not start.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"[")
        is_named = name.startswith(("instances_", "captions_")) or name.endswith(".coco.json")
        has_header = b'"info"' in start and b'"licenses"' in start
        return is_object and (is_named or has_header or b'"supercategory"' in start)
    return False


def with_splits(tree: Tree, root: str, keys: Sequence[str]) -> list[CocoFile]:
    beside = companions(tree, keys)
    keys = [key for key in keys if key not in beside.values()]
    splits = {key: root or _split_of(key or _name(tree.roots[""])) for key in keys}
    unnamed = [key for key in keys if not splits[key]]
    if unnamed and len(unnamed) < len(keys):
        raise UsageError(
            f"{tree.locate(unnamed[0])} isn't named for a split, as the other COCO files are. "
            f"Rename it, or leave it out: --exclude {shlex.quote(unnamed[0])}."
        )
    captions = {key: CocoFile(other, tree.locate(other), "") for key, other in beside.items()}
    return [
        CocoFile(key, tree.locate(key), split or "train", captions.get(key), _keypoints(tree, key))
        for key, split in splits.items()
    ]


def _keypoints(tree: Tree, key: str) -> CocoFile | None:
    """person_keypoints_val.json for instances_val.json, unless SOURCE picks the files."""
    folder, name = posixpath.split(key)
    other = posixpath.join(folder, f"person_keypoints_{name.removeprefix('instances_')}")
    if not name.startswith("instances_") or key in tree.roots or tree.pattern:
        return None
    is_there = not tree.is_ignored(other) and storage.is_file(tree.locate(other))
    return CocoFile(other, tree.locate(other), "") if is_there else None


def _split_of(key: str) -> str | None:
    *folders, name = key.split("/")
    words = set(filter(None, map(split_named, re.split(r"[\W_]+", name))))
    if len(words) == 1:
        return words.pop()
    return next(filter(None, map(split_named, reversed(folders))), None)


def base_of(file: CocoFile) -> str:
    """The folder that holds the file, or its `annotations` folder."""
    folder = posixpath.dirname(file.path)
    is_apart = re.fullmatch(_ANNOTATION_FOLDER, _name(folder)) and (
        _name(folder) != "coco" or "/" in file.key
    )
    return posixpath.dirname(folder) if is_apart else folder


def image_folder(file: CocoFile, names: Sequence[str], image_root: str | None) -> tuple[str, bool]:
    """The one folder that has most of `names`, and whether only the ends of their paths fit it.

    Names repeat between splits, so no other folder is mixed in.
    """
    if not names:
        return "", False
    tiers = _candidates(file, image_root)
    for is_moved in (False, True):
        counts = {f: _count_found(f, names, is_moved) for tier in tiers for f in tier}
        if most := max(counts.values()):
            break
    else:
        if named := [*tiers[-3], *tiers[-2]]:
            return named[-1], False  # Its images are lost, and will each be rejected.
        leaving = f", or leave the file out: --exclude {shlex.quote(file.key)}" if file.key else ""
        raise UsageError(
            f"{file.path}: its images, such as {as_text(names[0])}, aren't in {listed(counts)}. "
            f"Name their folder with --image-root{leaving}."
        )
    # A folder named for the split is meant even if it has lost some of its images.
    best = next(tier for tier in tiers if any(2 * counts[folder] >= most for folder in tier))
    first, *others = sorted(best, key=lambda folder: -counts[folder])
    name = next(name for name in names if _count_found(first, [name], is_moved))
    for other in others:
        places = {storage.identity(locate(folder, name, is_moved)) for folder in (first, other)}
        if counts[other] == counts[first] and len(places) > 1:
            raise UsageError(
                f"{file.path}: its images may be those in {first} or those in {other}. "
                "Name their folder with --image-root."
            )
    return first, is_moved


def _candidates(file: CocoFile, image_root: str | None) -> list[list[str]]:
    """Folders named as the file is, then those named for its split, and then the general ones."""
    stem = _name(file.path).removesuffix(".json")
    bases = [image_root] if image_root else [base_of(file), posixpath.dirname(file.path)]
    general = list(dict.fromkeys(place for base in bases for place in _with_image_folders(base)))
    alike, of_split = [], []
    for parent in general:
        for name in storage.list_folder(parent)[0]:
            folder, bare = storage.join(parent, name), name.lower()
            if folder in general or re.fullmatch(_ANNOTATION_FOLDER, bare):
                continue
            if re.search(rf"(?:^|[\W_]){re.escape(bare)}(?:$|[\W_])", stem):
                alike += _with_image_folders(folder)
            elif split_named(bare) == file.split:
                of_split += _with_image_folders(folder)
    return [[image_root], alike, of_split, general] if image_root else [alike, of_split, general]


def _with_image_folders(folder: str) -> list[str]:
    """Unzipping train2017.zip into a folder of its own name doubles that name."""
    inner = (*_IMAGE_FOLDERS, _name(folder))
    names = (name for name in storage.list_folder(folder)[0] if name.lower() in inner)
    return [folder, *(storage.join(folder, name) for name in names)]


def _count_found(folder: str, names: Sequence[str], is_moved: bool) -> int:
    return sum(storage.overlapped(folder, partial(_is_found, folder, is_moved), names))


def _is_found(folder: str, is_moved: bool, name: str) -> bool:
    return storage.is_file(locate(folder, name, is_moved))


def locate(folder: str, name: str, is_moved: bool) -> str:
    """Where an image is, or should be. Of a path from another machine, some tail is used."""
    parts = [part for part in name.split("/") if part not in ("", "..")]
    starts = range(len(parts) if is_moved or _FOREIGN.match(name) else 1)
    tails = ["/".join(parts[start:]) for start in starts]
    places = [storage.join(folder, form) for tail in tails for form in spellings(tail)] or [folder]
    return places[0] if len(places) == 1 else next(filter(storage.is_file, places), places[-1])


def _name(path: str) -> str:
    return posixpath.basename(path).lower()
