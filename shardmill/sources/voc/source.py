"""Pascal VOC: an XML file for each image, and perhaps lists in ImageSets/Main for the splits."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.messages import counted, listed
from shardmill.records.annotations import AnnotatedImage
from shardmill.sources.annotated import splits as box_splits
from shardmill.sources.annotated.errors import BadAnnotation
from shardmill.sources.annotated.paired import BoxSource, Item, imageless, paired, skip_warning
from shardmill.sources.annotated.pairs import (
    glance,
    head_of,
    is_mask,
    is_picture,
    is_readable,
    pair,
    stem_of,
)
from shardmill.sources.annotated.reading import read_annotation
from shardmill.sources.labels import Numbering
from shardmill.sources.voc import split_lists
from shardmill.sources.voc.annotation_file import parse_voc
from shardmill.storage.tree import File, Tree

_FILES_TO_TRY = 5


def _is_voc(tree: Tree, file: File) -> bool:
    head = head_of(tree, file).replace(b"\0", b"")
    return re.search(rb"<annotation[\s>]", head, re.IGNORECASE) is not None


@dataclass
class Voc(BoxSource):
    @classmethod
    def fits(cls, tree: Tree, options: ConvertOptions) -> bool:
        # ImageNet has boxes for only some of its images, and is converted for its classes.
        found = [f for f in glance(tree) if f.extension == ".xml" and "CLS-LOC/" not in f.key]
        return any(_is_voc(tree, file) for file in found[:_FILES_TO_TRY] + found[-1:])

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "Voc":
        if not storage.is_folder(tree.roots[""]):
            raise UsageError(f"{tree.roots['']}: for VOC, SOURCE is the data set's folder.")
        return cls(tree, options, numbering)

    def describe(self) -> str:
        return "voc"

    def is_description(self, file: File) -> bool:
        return split_lists.is_list(self.tree, file)

    def items(self, files: Sequence[File], warnings: list[str]) -> Iterator[Item]:
        images = list(filter(is_picture, files))
        xml = [file for file in files if file.extension == ".xml" and is_readable(self.tree, file)]
        if not xml or not images:
            raise UsageError(
                f"{self.tree.roots['']} has no {'images' if xml else 'VOC .xml files'}. SOURCE "
                "is the folder that holds both the images and their annotations."
            )
        found, orphans = pair(self.tree, images, xml)
        orphans = [f for f in orphans if f.kind != "ignored" and _is_voc(self.tree, f)]
        orphans = self._pair_by_filename(images, found, orphans, warnings)
        yield from map(imageless, orphans)
        images = [image for image in images if image.kind != "ignored"]
        warnings += skip_warning((i for i in images if i.key not in found), "with no .xml")
        keys = [image.key for image in images if image.key in found]
        splits = split_lists.splits_of(self.tree, files, keys, warnings)
        unlisted = (image for image in images if image.key in found and image.key not in splits)
        warnings += skip_warning(unlisted, "that no list in ImageSets names")
        sharing = defaultdict(list)
        for key in splits:
            sharing[found[key][0]].append(key)
        for image in images:
            if image.key in splits:
                item = paired(image, found[image.key], splits[image.key])
                rivals = sharing[found[image.key][0]]
                yield item._replace(content=rivals if len(rivals) > 1 else None)

    def with_boxes(self, image: AnnotatedImage, item: Item, warnings: list[str]) -> AnnotatedImage:
        path = self.tree.locate(item.annotation.key if item.annotation else "")
        data = read_annotation(self.tree, item.annotation) if item.annotation else b""
        found = parse_voc(data, path)
        if item.content and found.filename != posixpath.basename(image.path):
            raise BadAnnotation(
                f"<filename>: {found.filename!r} isn't this one of {listed(item.content)}"
            )
        warnings += filter(None, [found.warning])
        return replace(image, boxes=found.boxes, stated_size=found.size, unstored=found.unstored)

    def _pair_by_filename(
        self,
        images: Sequence[File],
        found: dict[str, list[File]],
        orphans: Sequence[File],
        warnings: list[str],
    ) -> list[File]:
        """The last resort, since <filename> is often stale. Gives the files that stay alone."""
        free, claims = defaultdict(list), defaultdict(list)
        for image in images:
            if image.key not in found and not is_mask(image):
                split = box_splits.split_of_path(self.tree, image.key)
                free[split, stem_of(image.key)].append(image)
        if not free:
            return list(orphans)
        names = storage.overlapped(self.tree.roots[""], self._filename, orphans)
        for orphan, name in zip(orphans, names, strict=True):
            claims[box_splits.split_of_path(self.tree, orphan.key), stem_of(name)].append(orphan)
        matched = {
            free[name][0].key: files
            for name, files in claims.items()
            if len(files) == len(free[name]) == 1
        }
        if matched:
            image_key, (example,) = next(iter(matched.items()))
            warnings.append(
                f"Paired {counted(len(matched), '.xml file')} by <filename>, for want of an image "
                f"of the same name, such as {example.key} with {image_key}."
            )
        found |= matched
        taken = {files[0] for files in matched.values()}
        return [orphan for orphan in orphans if orphan not in taken]

    def _filename(self, file: File) -> str:
        path = self.tree.locate(file.key)
        try:
            return parse_voc(read_annotation(self.tree, file), path).filename
        except BadAnnotation:
            return ""
