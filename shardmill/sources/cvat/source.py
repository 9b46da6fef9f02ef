"""CVAT: one XML file for a job, a task or a project, which lists its images and their shapes."""

import json
import posixpath
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.messages import as_text, counted, listed
from shardmill.records.annotations import AnnotatedImage
from shardmill.sources.annotated.drawn import DrawnSource, check_call
from shardmill.sources.annotated.errors import BadAnnotation
from shardmill.sources.annotated.paired import Item, skip_warning
from shardmill.sources.annotated.pairs import (
    glance,
    head_of,
    is_mask,
    is_picture,
    is_readable,
    is_role,
)
from shardmill.sources.annotated.shapes import size_of
from shardmill.sources.annotated.splits import added_split, split_of_path, tails
from shardmill.sources.cvat import export_file
from shardmill.sources.labels import Numbering, class_name
from shardmill.sources.roots import with_image_root
from shardmill.sources.split_names import split_named
from shardmill.storage.tree import File, Folder, Tree

_FILES_TO_TRY = 20
_MARK = re.compile(rb"<annotations[\s>].*<(?:version|meta|image|track)[\s>]", re.DOTALL)


class _Entry(NamedTuple):
    file: str
    name: str
    subset: str
    packed: bytes  # Deflated, since a local run holds every unit in memory.

    @property
    def places(self) -> list[str]:
        """Where its image may be, likeliest first."""
        home, name = posixpath.split(self.file)
        homes = [home, posixpath.dirname(home)] if is_role(posixpath.basename(home)) else [home]
        subset = self.subset or posixpath.splitext(name)[0]
        folders = (f"images/{subset}", subset, "images", "")
        return [class_name(posixpath.join(h, f, self.name)) for h in homes for f in folders]


def _is_export(tree: Tree, file: File) -> bool:
    is_xml = tree.locate(file.key).lower().endswith(".xml") and is_readable(tree, file)
    return is_xml and _MARK.search(head_of(tree, file).replace(b"\0", b"")) is not None


def _at_a_glance(tree: Tree) -> list[File]:
    found = [file for file in glance(tree, ["annotations.xml"]) if file.extension in (".xml", "")]
    return [file for file in found[:_FILES_TO_TRY] if _is_export(tree, file)]


@dataclass
class Cvat(DrawnSource):
    exports: Tree  # SOURCE, while `tree` holds the images.

    @classmethod
    def fits(cls, tree: Tree, options: ConvertOptions) -> bool:
        return bool(_at_a_glance(tree))

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "Cvat":
        check_call(tree, options)
        paths = (tree.locate(file.key) for file in _at_a_glance(tree))
        names = [name for path in paths for name in export_file.label_names(path)]
        return cls(with_image_root(tree, options), options, numbering, names, tree)

    def describe(self) -> str:
        return "cvat"

    def is_description(self, file: File) -> bool:
        return _is_export(self.tree, file)

    def items(self, files: Sequence[File], warnings: list[str]) -> Iterator[Item]:
        images, roots = list(filter(is_picture, files)), tuple(map(Folder, self.exports.roots))
        listing = files if self.exports == self.tree else self.exports.walk_all(roots)
        exports = [file for file in listing if _is_export(self.exports, file)]
        entries = [entry for file in exports for entry in self._entries(file.key, warnings)]
        if not exports:
            raise UsageError(f"{self.exports.roots['']} has no .xml file of CVAT's.")
        found = _find(entries, images, warnings)
        if not any(found):
            raise UsageError(
                f"{self.exports.locate(exports[0].key)} lists no image that is within "
                f"{self.tree.roots['']}. Name the images' folder with --image-root, or export "
                'with "Save images".'
            )
        claims = Counter(found)
        warnings += skip_warning((i for i in images if i not in claims), "that no .xml lists")
        unnamed, splits = set(), set()
        for entry, image in zip(entries, found, strict=True):
            if image is None:
                if all(map(self.tree.wants, self._usual_places(entry))):
                    problem = "missing", f"{entry.file} describes it, but there is no such image"
                    name = posixpath.join(posixpath.dirname(entry.file), entry.subset, entry.name)
                    yield Item(None, None, "train", problem, name)
            elif image.kind != "ignored":
                splits.add(split := self._split(entry, image))
                unnamed |= set() if split else {entry.subset or "default"}
                twice = "ambiguous", as_text(f"it is listed more than once, as in {entry.file}")
                content = entry.file, entry.packed
                yield Item(
                    image, None, split or "train", twice if claims[image] > 1 else None, "", content
                )
        if unnamed - {"default"} or (unnamed and len(splits) > 1):
            warnings.append(
                "These subsets aren't named like splits, so their images are in train: "
                f"{listed(sorted(unnamed))}."
            )

    def with_boxes(self, image: AnnotatedImage, item: Item, warnings: list[str]) -> AnnotatedImage:
        file, packed = item.content
        values, children = json.loads(zlib.decompress(packed))
        image = replace(image, annotation=as_text(file))
        try:
            shapes, unstored = export_file.shapes_in(values, children)
        except BadAnnotation as error:
            return replace(image, problem=("bad_annotation", f"{image.annotation}, {error}"))
        size = size_of(values.get("width"), values.get("height"))
        return self.with_shapes(replace(image, stated_size=size, unstored=unstored), shapes)

    def _entries(self, key: str, warnings: list[str]) -> Iterator[_Entry]:
        subset, others = "", set()
        for element in export_file.elements(self.exports.locate(key), warnings):
            if element.tag == "meta":  # A task's or a job's. In a project, each image has its own.
                subset = element.findtext("*/subset", "").strip()
            elif element.tag == "image":
                text = json.dumps([element.attrib, export_file.children_of(element)])
                name = next(iter(tails(element.get("name", "").replace("\\", "/"))), "")
                own = element.get("subset", subset)
                yield _Entry(key, name, own, zlib.compress(text.encode(), 1))
            elif element.tag != "version":
                others.add(f"<{element.tag}>")
        warnings += [f"{key} has {listed(sorted(others))}, which isn't read."] if others else []

    def _usual_places(self, entry: _Entry) -> list[str]:
        """Those that tell whether a missing image was left out on purpose."""
        return entry.places[:1] if self.tree.include else entry.places[:3]

    def _split(self, entry: _Entry, image: File) -> str | None:
        return (
            added_split(self.tree, image.key)
            or split_named(entry.subset)
            or split_of_path(self.tree, image.key)
            or split_of_path(self.tree, f"{posixpath.splitext(entry.file)[0]}/")
        )


def _find(
    entries: Sequence[_Entry], images: Iterable[File], warnings: list[str]
) -> list[File | None]:
    """In the usual places, or else anywhere, if one image and one entry alone have the name."""
    by_key = {class_name(image.key): image for image in images}
    # A video's frames are listed with no extension.
    known = {posixpath.splitext(key)[0]: image for key, image in by_key.items()} | by_key
    found = [next(filter(None, map(known.get, entry.places)), None) for entry in entries]
    free, taken = defaultdict[str, list[File]](list), set(found)
    for key, image in by_key.items():
        free[posixpath.basename(key)] += [] if image in taken or is_mask(image) else [image]
    names = [class_name(posixpath.basename(entry.name)) for entry in entries]
    wanted, moved = Counter(names), []
    for place, name in enumerate(names):
        if not found[place] and wanted[name] == len(free[name]) == 1:
            found[place] = free[name][0]
            moved.append(f"{free[name][0].key} for {entries[place].name}")
    if moved:
        warnings.append(
            f"Found {counted(len(moved), 'image')} by file name alone, away from where CVAT puts "
            f"them: {listed(moved, 3)}."
        )
    return found
