"""labelme: a JSON file for each image, which names the image and may hold a copy of it."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.messages import as_text
from shardmill.records.annotations import AnnotatedImage
from shardmill.sources.annotated.drawn import DrawnSource, check_call
from shardmill.sources.annotated.errors import BadAnnotation
from shardmill.sources.annotated.paired import Item, paired, skip_warning
from shardmill.sources.annotated.pairs import glance, head_of, is_picture, is_readable, pair
from shardmill.sources.annotated.shapes import size_of
from shardmill.sources.annotated.splits import list_lines, splits_by_folder
from shardmill.sources.labelme.label_file import image_data, image_path, read_label_file, shapes_in
from shardmill.sources.labels import Numbering, class_name
from shardmill.storage.damage import DamagedFile
from shardmill.storage.tree import File, Tree

_FILES_TO_TRY = 5
_LABELS = "labels.txt"


class _Named(NamedTuple):
    key: str  # Where imagePath leads. Empty for a file that can't be read.
    has_copy: bool = False


def _named(tree: Tree, file: File) -> _Named | None:
    """None for a file that isn't labelme's."""
    head = head_of(tree, file).replace(b"\0", b"")
    if not any(key in head for key in (b'"shapes"', b'"imageData"', b'"flags"')):
        return None
    try:
        content = read_label_file(tree, file, [])
    except (BadAnnotation, DamagedFile):
        return _Named("") if b'"shapes"' in head else None
    if not content.keys() & {"imagePath", "imageData"}:
        return None
    return _Named(_key_in(file, content), bool(content.get("imageData")))


def _key_in(file: File, content: dict[str, Any]) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(file.key), image_path(content)))


def _stem(key: str) -> str:
    return class_name(posixpath.splitext(key)[0])


@dataclass
class Labelme(DrawnSource):
    @classmethod
    def fits(cls, tree: Tree, options: ConvertOptions) -> bool:
        found = [file for file in glance(tree) if file.extension == ".json"]
        named = (_named(tree, file) for file in found[:_FILES_TO_TRY] + found[-1:])
        return any(each and each.key for each in named)

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "Labelme":
        check_call(tree, options)
        has_list = storage.is_file(path := tree.locate(_LABELS)) and not tree.is_ignored(_LABELS)
        return cls(tree, options, numbering, list(list_lines(path)) if has_list else [])

    def describe(self) -> str:
        return "labelme"

    def is_description(self, file: File) -> bool:
        return file.key == _LABELS and bool(self.names)

    def items(self, files: Sequence[File], warnings: list[str]) -> Iterator[Item]:
        images = list(filter(is_picture, files))
        jsons = [f for f in files if f.extension == ".json" and is_readable(self.tree, f)]
        if not jsons:
            raise UsageError(f"{self.tree.roots['']} has no .json files of labelme's.")
        found, orphans = self._pair(images, jsons)
        images = [image for image in images if image.kind != "ignored"]
        warnings += skip_warning((i for i in images if i.key not in found), "with no .json")
        items = [paired(image, found[image.key], "") for image in images if image.key in found]
        for file, named in orphans.items():
            path = posixpath.splitext(file.key)[0] + posixpath.splitext(named.key)[1]
            if self.tree.is_ignored(named.key.lstrip("./")) or not (
                file.kind != "ignored" or self.tree.wants(path)
            ):
                continue
            if named.has_copy or not named.key:  # Reading it tells what is wrong with it.
                items.append(Item(file, file, "", content=path))
            else:
                message = f"its image, {named.key}, isn't within SOURCE, and it has no imageData"
                items.append(Item(None, file, "train", ("missing", as_text(message)), file.key))
        splits = splits_by_folder(self.tree, [item.path for item in items if item.image])
        return (item._replace(split=splits.get(item.path, "train")) for item in items)

    def with_boxes(self, image: AnnotatedImage, item: Item, warnings: list[str]) -> AnnotatedImage:
        assert item.annotation
        content = read_label_file(self.tree, item.annotation, warnings)
        shapes, unstored = shapes_in(content)
        size = size_of(content.get("imageWidth"), content.get("imageHeight"))
        image = replace(image, stated_size=size, unstored=unstored)
        if item.content:
            image = replace(image, path=item.content, content=image_data(content))
        elif _stem(item.path) == _stem(item.annotation.key):
            name = posixpath.basename(image_path(content))
            if name and _stem(name) != _stem(posixpath.basename(item.path)):
                warnings.append(
                    f"{item.annotation.key} is paired by its name with {item.path}, though its "
                    f"imagePath names {name}. If that is another image, rename the .json."
                )
        return self.with_shapes(image, shapes)

    def _pair(
        self, images: Sequence[File], jsons: Sequence[File]
    ) -> tuple[dict[str, list[File]], dict[File, _Named]]:
        """As labelme does, by name within a folder. Then by imagePath, then by name anywhere."""
        found, namesakes, rest = defaultdict(list), defaultdict(list), []
        for image in images:
            namesakes[_stem(image.key)].append(image)
        for file in jsons:
            if len(beside := namesakes[_stem(file.key)]) == 1:
                found[beside[0].key].append(file)
            else:
                rest.append(file)
        keys, orphans = {class_name(image.key): image.key for image in images}, {}
        answers = storage.overlapped(self.tree.roots[""], partial(_named, self.tree), rest)
        for file, named in zip(rest, answers, strict=True):
            key = named and keys.get(class_name(named.key))
            if key and not (key in found and named and named.has_copy):
                found[key].append(file)
            elif named:
                orphans[file] = named
        free = [image for image in images if image.key not in found]
        by_name, left = pair(self.tree, free, list(orphans))
        return found | by_name, {file: orphans[file] for file in left}
