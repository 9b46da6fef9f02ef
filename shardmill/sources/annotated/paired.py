"""What VOC, YOLO and box CSVs share: one listing, in which each image meets its annotation."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.messages import as_text, counted, listed
from shardmill.records.annotations import AnnotatedImage
from shardmill.sources import units
from shardmill.sources.annotated.errors import BadAnnotation
from shardmill.sources.annotated.pairs import is_mask, is_picture
from shardmill.sources.annotated.source import AnnotatedSource
from shardmill.sources.annotated.splits import added_split
from shardmill.sources.base import Survey, Unit
from shardmill.sources.labels import class_name
from shardmill.sources.split_names import check_splits
from shardmill.storage.damage import DamagedFile
from shardmill.storage.tree import File, Folder

_IMAGES_PER_UNIT = 256
_MOST_WARNINGS = 10


class Item(NamedTuple):
    """What ends as a record or a rejection."""

    image: File | None
    annotation: File | None
    split: str
    problem: tuple[str, str] | None = None
    name: str = ""  # What a rejection calls it, where there is no image.
    content: Any = None  # What the format has read already.

    @property
    def path(self) -> str:
        return self.image.key if self.image else self.name

    @property
    def files(self) -> tuple[File, ...]:
        return tuple(filter(None, (self.image, self.annotation)))


@dataclass
class _Warnings:
    of_listing: list[str] = field(default_factory=list)
    of_files: list[str] = field(default_factory=list)

    def merge(self, other: "_Warnings") -> "_Warnings":
        of_files = sorted([*self.of_files, *other.of_files])[:_MOST_WARNINGS]
        return _Warnings([*self.of_listing, *other.of_listing], of_files)


@dataclass
class BoxSource(AnnotatedSource):
    @abstractmethod
    def items(self, files: Sequence[File], warnings: list[str]) -> Iterable[Item]:
        """From the whole listing. The files that no item holds are counted as skipped."""

    @abstractmethod
    def with_boxes(self, image: AnnotatedImage, item: Item, warnings: list[str]) -> AnnotatedImage:
        """May raise BadAnnotation."""

    def is_description(self, file: File) -> bool:
        """Whether a file is read, though no item holds it: a list of classes, say."""
        return False

    def listed_together(self) -> tuple[Folder, ...]:
        return tuple(map(Folder, self.tree.roots))

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        listing, warnings = list(files), list[str]()
        items = sorted(self.items(listing, warnings), key=lambda item: item.path)
        own = {item.split for item in items if item.image and not self.is_added(item)}
        check_splits(own or {"train"}, self.options)
        for split, place in (self.options.from_ or {}).items():
            if not any(item.split == split for item in items):
                raise UsageError(
                    f"--from {split}={place} gives no image with annotations "
                    f"in SOURCE's format, {self.options.format}. Convert it on its own."
                )
        used = {file.key for item in items for file in item.files}
        rest = [file for file in listing if file.key not in used]
        described = tuple(filter(self.is_description, rest))
        skipped = Counter(units.skipped_as(file) for file in rest if not self.is_description(file))
        yield Unit(described, skipped, ((), _Warnings(warnings)))
        for lot in _lots(items):
            held = tuple(dict.fromkeys(file for item in lot for file in item.files))
            yield Unit(held, piece=(_packed(lot, held), _Warnings()))

    def is_added(self, item: Item) -> bool:
        """Whether --from brought it in."""
        return added_split(self.tree, item.path) is not None

    def survey(self, unit: Unit) -> Survey:
        items, earlier = unit.piece
        warnings = _Warnings(earlier.of_listing)
        survey = super().survey(replace(unit, piece=(items, warnings)))
        survey.details["warnings"] = warnings.merge(_Warnings())
        return survey

    def warnings(self, survey: Survey) -> Iterable[str]:
        found = survey.details.get("warnings", _Warnings())
        return map(as_text, [*found.of_listing, *found.of_files])

    def annotated(self, unit: Unit) -> Iterator[AnnotatedImage]:
        packed, warnings = unit.piece
        files = dict(enumerate(unit.files))
        items = (Item(files.get(image), files.get(other), *rest) for image, other, *rest in packed)
        return storage.overlapped(
            self.tree.roots[""], lambda item: self._annotated(item, warnings.of_files), items
        )

    def _annotated(self, item: Item, warnings: list[str]) -> AnnotatedImage:
        location = self.tree.locate(item.image.key) if item.image else ""
        name = as_text(item.annotation.key if item.annotation else item.path)
        image = AnnotatedImage(item.path, location, item.split, name, problem=item.problem)
        if item.problem:
            return image
        if any(file.kind == "special" for file in item.files):
            return replace(image, problem=("unreadable", f"it or {name} is a pipe or a device"))
        try:
            image = self.with_boxes(image, item, warnings)
        except BadAnnotation as error:
            return replace(image, problem=("bad_annotation", as_text(f"{name}, {error}")))
        # Any other OSError is the disk's or the network's fault, and must not become a reject.
        except (FileNotFoundError, PermissionError, DamagedFile) as error:
            return replace(image, problem=("unreadable", f"{name}: {error.strerror}"))
        boxes = (replace(box, class_name=class_name(box.class_name)) for box in image.boxes)
        return replace(image, boxes=tuple(boxes))


def _lots(items: Iterable[Item]) -> Iterator[list[Item]]:
    lot: list[Item] = []
    size = 0
    for item in items:
        lot.append(item)
        size += item.image.size if item.image else 0
        if size >= units.UNIT_BYTES or len(lot) >= _IMAGES_PER_UNIT:
            yield lot
            lot, size = [], 0
    if lot:
        yield lot


def _packed(items: Iterable[Item], files: Sequence[File]) -> tuple[tuple[Any, ...], ...]:
    """With numbers for the files, which the unit holds in less space."""
    numbers: dict[File | None, int] = {file: number for number, file in enumerate(files)}
    return tuple((numbers.get(i.image), numbers.get(i.annotation), *i[2:]) for i in items)


def imageless(annotation: File) -> Item:
    problem = "missing", "there is no image of this name for it to describe"
    return Item(None, annotation, "train", problem, annotation.key)


def paired(image: File, annotations: Sequence[File], split: str) -> Item:
    problem = None
    if len(annotations) > 1:
        names = as_text(listed(file.key for file in annotations))
        problem = "ambiguous", f"several files describe it: {names}; --exclude all but one"
    return Item(image, next(iter(annotations), None), split, problem)


def skip_warning(files: Iterable[File], cause: str) -> list[str]:
    keys = [f.key for f in files if is_picture(f) and f.kind != "ignored" and not is_mask(f)]
    return [f"Skipped {counted(len(keys), 'image')} {cause}: {listed(keys, 3)}."] if keys else []
