"""YOLO: a text file for each image that has objects, and the classes' names in a file apart."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.messages import counted
from shardmill.records.annotations import AnnotatedImage
from shardmill.records.schema import Labels
from shardmill.sources.annotated import splits as box_splits
from shardmill.sources.annotated.paired import BoxSource, Item, imageless, paired, skip_warning
from shardmill.sources.annotated.pairs import (
    glance,
    head_of,
    is_picture,
    is_readable,
    is_role,
    pair,
)
from shardmill.sources.annotated.reading import read_annotation
from shardmill.sources.labels import Numbering
from shardmill.sources.yolo import yolo_folder
from shardmill.sources.yolo.image_lists import places_of
from shardmill.sources.yolo.label_file import looks_like_labels, parse_yolo
from shardmill.sources.yolo.yolo_config import (
    CONFIG_EXTENSIONS,
    YoloConfig,
    is_config,
    is_name_list,
)
from shardmill.storage.tree import File, Folder, Tree, is_within

_FILES_TO_TRY = 10


def _is_in_labels(file: File) -> bool:
    return any(n.lower().startswith("label") and is_role(n) for n in file.key.split("/")[:-1])


@dataclass
class Yolo(BoxSource):
    config: YoloConfig  # With keys for its places.
    folders: tuple[str, ...]  # Those that hold the data set.

    @classmethod
    def fits(cls, tree: Tree, options: ConvertOptions) -> bool:
        source = tree.roots[""]
        if not storage.is_folder(source):
            return source.lower().endswith(CONFIG_EXTENSIONS) and is_config(
                storage.read(source, 0, 2**16)
            )
        files = list(glance(tree))
        images = list(filter(is_picture, files))
        texts = [file for file in files if file.extension == ".txt" and file.size]
        in_folder = [file for file in texts if _is_in_labels(file)]
        labels = [found[0] for found in pair(tree, images, texts)[0].values()] + in_folder
        tried = labels[:_FILES_TO_TRY] if images else []
        return any(looks_like_labels(head_of(tree, file)) for file in tried)

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "Yolo":
        tree, config, folders = yolo_folder.open_dataset(tree, numbering)
        return cls(tree, options, numbering, config, folders)

    def describe(self) -> str:
        return f"yolo; described by {self.config.path}"

    def declared_labels(self) -> Labels:
        return (None, *(name or None for name in self.config.names))

    def listed_together(self) -> tuple[Folder, ...]:
        return tuple(map(Folder, [*self.folders, *filter(None, self.tree.roots)]))

    def is_description(self, file: File) -> bool:
        is_named = is_name_list(file.key) or any(file.key == k for _, k in self.config.places)
        return is_named or self.tree.locate(file.key) == self.config.path

    def items(self, files: Sequence[File], warnings: list[str]) -> Iterator[Item]:
        warnings += self.config.warnings
        images = list(filter(is_picture, files))
        texts = [f for f in files if f.extension == ".txt" and not self.is_description(f)]
        found, orphans = pair(self.tree, images, texts)
        yield from map(imageless, filter(self._is_label_file, orphans))
        missing: list[Item] = []
        splits = self._splits(images, missing, warnings)
        yield from missing
        unlisted = (image for image in images if image.key not in splits)
        warnings += skip_warning(unlisted, f"in no split of {self.config.path}")
        labelled: dict[str, list[bool]] = defaultdict(list)
        for image in images:
            own = found.get(image.key, [])
            kept = [file for file in own if is_readable(self.tree, file)]
            # An excluded label file takes its image along, which would else have no objects.
            if image.kind != "ignored" and image.key in splits and (kept or not own):
                labelled[splits[image.key]].append(bool(kept))
                yield paired(image, kept, splits[image.key])
        warnings += (
            f"{split} has no label file, so no objects in its {counted(len(flags), 'image')}."
            for split, flags in labelled.items()
            if not any(flags)
        )

    def with_boxes(self, image: AnnotatedImage, item: Item, warnings: list[str]) -> AnnotatedImage:
        data = read_annotation(self.tree, item.annotation) if item.annotation else b""
        boxes = parse_yolo(data, self.config.names, self.config.pose)
        return replace(image, boxes=boxes, in_fractions=True)

    def _is_label_file(self, file: File) -> bool:
        return file.kind != "ignored" and (
            _is_in_labels(file) or looks_like_labels(head_of(self.tree, file))
        )

    def _splits(
        self, images: Sequence[File], missing: list[Item], warnings: list[str]
    ) -> dict[str, str]:
        keys = [image.key for image in images if image.kind != "ignored"]
        if not self.config.places:
            return box_splits.splits_by_folder(self.tree, keys)
        added = {key: split for key in keys if (split := box_splits.added_split(self.tree, key))}
        known = {self.tree.locate(image.key): image.key for image in images}
        wanted = set(keys) - added.keys()
        bases = [self.tree.roots[""], posixpath.dirname(self.config.path)]
        members: dict[str, set[str]] = defaultdict(set)
        for split, place in self.config.places:
            if not place.lower().endswith(".txt"):
                members[split] |= {key for key in wanted if not place or is_within(key, place)}
                continue
            for line in box_splits.list_lines(path := self.tree.locate(place)):
                if key := next(filter(None, map(known.get, places_of(line, path, bases))), ""):
                    members[split] |= {key} & wanted
                else:
                    problem = "missing", f"{place} lists it, but there is no such image"
                    missing.append(Item(None, None, split, problem, line))
        return box_splits.splits_by_list(members, warnings) | added
