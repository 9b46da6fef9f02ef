"""COCO: a JSON file for each split, which lists its images, their objects and the categories."""

import contextlib
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.messages import as_text, counted, listed
from shardmill.records.annotations import AnnotatedImage, Columns, LabelledBox
from shardmill.records.plan import Plan
from shardmill.records.schema import TEXT, Labels
from shardmill.sources import units
from shardmill.sources.annotated.fields import UnstoredFields
from shardmill.sources.annotated.source import AnnotatedSource
from shardmill.sources.base import Survey, Unit
from shardmill.sources.coco import shape
from shardmill.sources.coco.captions import CaptionedImage
from shardmill.sources.coco.categories import large_id_warning, merged_labels
from shardmill.sources.coco.entries import id_of, labelled_box, number_of
from shardmill.sources.coco.index import Index, IndexedImage
from shardmill.sources.coco.shape import CocoFile
from shardmill.sources.labels import Numbering
from shardmill.sources.per_process import Shared
from shardmill.sources.split_names import check_splits
from shardmill.storage import mounts
from shardmill.storage.tree import File, Folder, Tree, is_within

_IMAGES_PER_UNIT = 48
_CAPTIONS = replace(TEXT, is_list=True)


@dataclass(frozen=True)
class _Unlisted:
    count: int
    example: str

    def merge(self, other: "_Unlisted") -> "_Unlisted":
        return _Unlisted(self.count + other.count, min(self.example, other.example))


@dataclass
class Coco(AnnotatedSource):
    """A unit is a run of one file's images. Each process parses the files once, for all units."""

    files: list[CocoFile]
    image_root: str | None
    shared: Shared[Index] = field(default_factory=Shared)

    @classmethod
    def fits(cls, tree: Tree, options: ConvertOptions) -> bool:
        return bool(shape.find_keys(tree, "", at_a_glance=True))

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "Coco":
        image_root = mounts.resolve(options.image_root) if options.image_root else None
        if image_root and not storage.is_folder(image_root):
            raise UsageError(f"--image-root {image_root}: no such folder.")
        files: list[CocoFile] = []
        for root, path in tree.roots.items():
            if not (keys := shape.find_keys(tree, root)):
                raise UsageError(
                    f"{path} has no COCO file, such as annotations/instances_train.json. "
                    "Name the .json file itself."
                )
            files += shape.with_splits(tree, root, keys)
            if not root:
                check_splits({file.split for file in files}, options)
        for file in [*files, *(other for each in files for other in each.companions)]:
            # Opening one takes its stamp, which all later reads are held to.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                storage.read(file.path, 0, 1)
        return cls(tree, options, numbering, files, image_root)

    @property
    def _index(self) -> Index:
        outlines = self.options.instance_masks
        return self.shared.get(lambda: Index(self.files, self.image_root, outlines))

    def describe(self) -> str:
        return f"coco; {listed(f'{file.split} from {self._name(file)}' for file in self.files)}"

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        numbers = {file.key: number for number, file in enumerate(self.files)}
        companions = {other.key for file in self.files for other in file.companions}

        def others() -> Iterator[File]:
            for file in files:
                if file.key in numbers:
                    found.append(numbers[file.key])
                elif file.key not in companions:
                    yield file

        found: list[int] = []
        yield from self._passed_over(self.tree, others())
        for number in found:
            rows = self._index.contents[number].rows
            for start in range(0, len(rows), _IMAGES_PER_UNIT):
                yield Unit((), piece=(number, rows[start : start + _IMAGES_PER_UNIT]))
            yield from self._passed_over_outside(number)

    def survey(self, unit: Unit) -> Survey:
        survey = super().survey(unit)
        if isinstance(unit.piece, _Unlisted):
            survey.details["unlisted"] = unit.piece
        return survey

    def annotated(self, unit: Unit) -> Iterator[AnnotatedImage]:
        if not isinstance(unit.piece, tuple):
            return
        number, rows = unit.piece
        chooser = replace(self.tree, pattern=None)  # A glob as SOURCE picks the COCO files.
        for entry in self._index.entries(rows):
            image = self._image(number, entry)
            if not entry.location or chooser.wants(image.path):
                yield image

    def plan(self, survey: Survey) -> Plan:
        plan = super().plan(survey)
        if not any(contents.has_captions for contents in self._index.contents):
            return plan
        return replace(plan, schema=plan.schema.with_features({"caption": _CAPTIONS}))

    def columns(self, images: Sequence[AnnotatedImage], plan: Plan) -> Columns:
        columns = super().columns(images, plan)
        if "caption" in plan.schema.features:
            texts = [i.captions if isinstance(i, CaptionedImage) else () for i in images]
            cells = pa.array([each or None for each in texts], pa.large_list(pa.string()))
            columns["caption"] = _CAPTIONS, cells
        return columns

    def declared_labels(self) -> Labels | None:
        if self.numbering.file:
            return None
        return merged_labels([contents.categories for contents in self._index.contents])

    def unstored_elsewhere(self) -> UnstoredFields:
        found = UnstoredFields()
        for contents in self._index.contents:
            found.merge(contents.unstored)
        return found

    def warnings(self, survey: Survey) -> Iterable[str]:
        for contents in self._index.contents:
            yield from contents.warnings
        if not self.numbering.file:
            yield from large_id_warning([contents.categories for contents in self._index.contents])
        if unlisted := survey.details.get("unlisted"):
            yield (
                f"Skipped {counted(unlisted.count, 'image')} that no COCO file lists, "
                f"such as {as_text(unlisted.example)}."
            )

    def _passed_over(self, tree: Tree, files: Iterable[File]) -> Iterator[Unit]:
        skipped, unlisted = Counter[str](), None
        for file in files:
            is_wanted = file.kind != "ignored"
            if is_wanted and self._index.lists(tree.locate(file.key)):
                continue
            skipped[units.skipped_as(file)] += 1
            if is_wanted and file.extension in IMAGE_EXTENSIONS:
                one = _Unlisted(1, tree.locate(file.key))
                unlisted = unlisted.merge(one) if unlisted else one
        if skipped:
            yield Unit((), skipped, unlisted)

    def _passed_over_outside(self, number: int) -> Iterator[Unit]:
        """The images in a folder that the listing of SOURCE doesn't reach."""
        folders = [contents.folder for contents in self._index.contents]
        folder = folders[number]
        if folder and folders.index(folder) == number and self._key(folder) is None:
            tree = replace(self.tree, roots={"": folder}, pattern=None)
            files = tree.walk(Folder("", recursive=False))
            yield from self._passed_over(
                tree, (f for f in files if f.extension in IMAGE_EXTENSIONS)
            )

    def _image(self, number: int, entry: IndexedImage) -> AnnotatedImage:
        file = self.files[number]
        name = self._name(file)
        path = self._path(file, entry.location) if entry.location else f"{name}#{entry.id}"
        image = CaptionedImage(
            path,
            entry.location,
            file.split,
            name,
            stated_size=entry.size,
            source_id=number_of(entry.id),
            problem=self._problem(name, entry),
            captions=tuple(text.decode() for text in entry.captions if text is not None),
        )
        if image.problem:
            return image
        categories = self._index.contents[number].categories
        names = categories.names, categories.keypoints
        boxes: list[LabelledBox] = []
        for annotation in entry.annotations:
            try:
                boxes.append(labelled_box(annotation, *names, self.options.instance_masks))
            except ValueError as error:
                message = f"{name}, annotation {id_of(annotation['id'])}: {error}"
                return replace(image, problem=("bad_annotation", message))
        return replace(image, boxes=tuple(boxes))

    def _problem(self, name: str, entry: IndexedImage) -> tuple[str, str] | None:
        if not entry.location:
            annotations = counted(len(entry.annotations) + len(entry.captions), "annotation")
            return "missing", f"{name} names no file for the image id {entry.id} ({annotations})"
        if None in entry.captions:
            return "bad_annotation", f"a caption of the image id {entry.id} isn't text"
        if entry.shares_id:
            return "bad_annotation", f"{name} gives its id, {entry.id}, to another image too"
        if entry.rival:
            other = self._name(self.files[entry.rival[0]])
            return "bad_annotation", (
                f"it is listed twice: as id {entry.id} in {name}, "
                f"and as id {entry.rival[1]} in {other}"
            )
        return None

    def _name(self, file: CocoFile) -> str:
        is_root = file.key in self.tree.roots
        return as_text(posixpath.basename(file.path) if is_root else file.key)

    def _key(self, location: str) -> str | None:
        holders = [key for key, root in self.tree.roots.items() if is_within(location, root)]
        if not holders:
            return None
        key = max(holders, key=lambda key: len(self.tree.roots[key]))
        return posixpath.join(key, _below(self.tree.roots[key], location))

    def _path(self, file: CocoFile, location: str) -> str:
        if (key := self._key(location)) is not None:
            return key
        root = file.key.partition("/")[0]
        below = _below(self.image_root or shape.base_of(file), location)
        return posixpath.join(root if root in self.tree.roots else "", below)


def _below(folder: str, location: str) -> str:
    return location.removeprefix(folder).lstrip("/")
