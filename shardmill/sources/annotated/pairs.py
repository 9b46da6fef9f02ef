"""Pairing images with the files that are named after them, from one listing."""

import functools
import itertools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from shardmill import storage
from shardmill.imaging.files import READ_FAULTS
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.sources.annotated.splits import split_of_path
from shardmill.sources.labels import class_name
from shardmill.sources.split_names import split_named
from shardmill.storage.tree import File, Folder, Tree

_ROLE = (
    r"jpe?g_?images|png_?images|images?|imgs?|photos|pictures"
    r"|annotations?|annots?|anns?|xmls?|labels?|txts?"
)
_MASKS = re.compile(r"(^|/)(segmentation\w*|masks?|trimaps)/", re.IGNORECASE)
_GLANCE_FOLDERS, _GLANCE_FILES, _GLANCE_DEPTH, _ORDINARY_FOLDERS = 40, 100, 5, 3

Names = tuple[str, ...]


def is_role(name: str) -> bool:
    """Whether a folder's name only says what kind of file it holds."""
    return re.fullmatch(_ROLE, name.lower()) is not None


def is_picture(file: File) -> bool:
    return file.extension in IMAGE_EXTENSIONS


def is_mask(file: File) -> bool:
    return _MASKS.search(file.key) is not None


def is_readable(tree: Tree, file: File) -> bool:
    """--include chooses images, which must not lose their annotations by it."""
    return file.kind != "ignored" or not tree.is_ignored(file.key)


def head_of(tree: Tree, file: File) -> bytes:
    """Enough of a file to tell what it is."""
    try:
        return storage.read(tree.locate(file.key), 0, 4096) if file.size else b""
    except READ_FAULTS:
        return b""


def stem_of(key: str) -> str:
    """a.jpg, a.xml and a.jpg.xml all give a."""
    stem, extension = posixpath.splitext(posixpath.basename(key))
    if extension.lower() in IMAGE_EXTENSIONS:
        return class_name(stem)
    inner, second = posixpath.splitext(stem)
    return class_name(inner if second.lower() in IMAGE_EXTENSIONS else stem)


def pair(
    tree: Tree, images: Sequence[File], annotations: Sequence[File]
) -> tuple[dict[str, list[File]], list[File]]:
    """Each image's annotations, by its key, and the annotations that have no image."""
    rules: list[Callable[[str, str], Hashable]] = [
        lambda key, stem: (posixpath.dirname(key), stem),
        lambda key, stem: (_without_roles(posixpath.dirname(key)), stem),
        lambda key, stem: (split_of_path(tree, key), stem.lower()),
    ]
    found: dict[str, list[File]] = defaultdict(list)
    for rule in rules:
        is_loose = rule is rules[-1]
        if is_loose:
            folders = {_without_roles(posixpath.dirname(image.key)) for image in images}
            images = [image for image in images if image.key not in found and not is_mask(image)]
        namesakes = defaultdict(list)
        for image in images:
            namesakes[rule(image.key, stem_of(image.key))].append(image)
        # a.png.txt is the file of a.png.jpg, and only failing that of a.png.
        whole = (rule(file.key, class_name(_less_extension(file.key))) for file in annotations)
        names = [
            name if name in namesakes else rule(file.key, stem_of(file.key))
            for file, name in zip(annotations, whole, strict=True)
        ]
        rivals, left = Counter(names), []
        for annotation, name in zip(annotations, names, strict=True):
            matches = namesakes.get(name, [])
            is_unsure = len(matches) * rivals[name] > 1
            if is_loose and (is_unsure or _belongs_elsewhere(annotation, matches, folders)):
                matches = []
            named = _less_extension(annotation.key)
            for image in [m for m in matches if posixpath.basename(m.key) == named] or matches:
                found[image.key].append(annotation)
            left += [] if matches else [annotation]
        annotations = left
        if not left:
            break
    return dict(found), list(annotations)


def _belongs_elsewhere(annotation: File, matches: Sequence[File], folders: set[Names]) -> bool:
    """Whether its folder mirrors a folder of images, and the match is in another."""
    own = _without_roles(posixpath.dirname(annotation.key))
    others = {_without_roles(posixpath.dirname(image.key)) for image in matches}
    return own in folders and own not in others


def _less_extension(key: str) -> str:
    return posixpath.splitext(posixpath.basename(key))[0]


@functools.lru_cache(1024)
def _without_roles(folder: str) -> Names:
    """images/train, train/labels and train_images all give train."""
    names = (name for name in folder.split("/") if name and not is_role(name))
    return tuple(re.sub(rf"[_-]({_ROLE})$", "", name, flags=re.IGNORECASE) for name in names)


def glance(tree: Tree, usual_names: Sequence[str] = ()) -> Iterator[File]:
    """The first files of the folders where annotations are usually kept, from the top down.

    Files with `usual_names` are found even behind a great many others.
    """
    waiting = [Folder("")]
    for folder in itertools.islice(waiting, _GLANCE_FOLDERS):
        children, files = tree.look_in(folder)
        first = list(itertools.islice(files, _GLANCE_FILES))
        if len(first) == _GLANCE_FILES and (not folder.key or _is_telling(folder)):
            usual = (File(posixpath.join(folder.key, name), 1) for name in usual_names)
            later = [f for f in usual if f.key > first[-1].key and not tree.is_ignored(f.key)]
            first += [file for file in later if storage.is_file(tree.locate(file.key))]
        yield from (file for file in first if is_readable(tree, file))
        if folder.key.count("/") + 1 < _GLANCE_DEPTH:
            children = tuple(child for child in children if not tree.is_ignored(child.key))
            ordinary = [child for child in children if not _is_telling(child)]
            waiting += [*filter(_is_telling, children), *ordinary[:_ORDINARY_FOLDERS]]


def _is_telling(folder: Folder) -> bool:
    name = posixpath.basename(folder.key)
    return is_role(name) or bool(split_named(name)) or name.lower().startswith(("voc", "obj"))
