"""What the annotation formats share. Each has only to say which images a unit describes."""

import itertools
import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import pyarrow as pa
import xxhash

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.messages import as_text
from shardmill.records.annotations import AnnotatedImage, Columns, box_columns
from shardmill.records.batch import Batch, origins
from shardmill.records.hashing import hash_each
from shardmill.records.plan import Place, Plan
from shardmill.records.schema import IMAGE_DATA, IMAGE_FILE, TEXT, Labels, Schema, class_ids
from shardmill.sources import digests
from shardmill.sources.annotated.fields import UnstoredFields
from shardmill.sources.base import Source, Survey, Unit
from shardmill.sources.groups import group_of
from shardmill.sources.labels import Numbering, lookalike_warnings
from shardmill.storage.tree import Tree, stamp_of

_IMAGES_PER_BATCH = 512


@dataclass
class _Found:
    first: Place  # Of the units that have an image.
    extras: set[str]
    points: int  # The most keypoints that a box has.

    def merge(self, other: "_Found") -> "_Found":
        points = max(self.points, other.points)
        return _Found(min(self.first, other.first), self.extras | other.extras, points)


@dataclass
class AnnotatedSource(Source):
    """A format adds `open`, `describe`, `cut` and `annotated`.

    To count something of its own, it extends `survey`, and puts that in the survey's `details`.
    """

    tree: Tree
    options: ConvertOptions
    numbering: Numbering  # For boxes, its ids start at 1.

    has_images = True

    @property
    def own_layout(self) -> str:
        has_masks = self.options.masks or self.options.layout == "deeplab"
        return "deeplab" if has_masks else "object-detection"

    @abstractmethod
    def annotated(self, unit: Unit) -> Iterator[AnnotatedImage]:
        """Called for the survey, and again for reading."""

    def declared_labels(self) -> Labels | None:
        """Class names by stored id, where the format gives ids. Id 0 is never a box's."""
        return None

    def warnings(self, survey: Survey) -> Iterable[str]:
        """The format's own, from the merged survey."""
        return ()

    def unstored_elsewhere(self) -> UnstoredFields:
        """The fields that no image or box carries in its `unstored`."""
        return UnstoredFields()

    def also_skipped(self, survey: Survey) -> Mapping[str, int]:
        """Files that no unit counts as skipped, such as unlisted images, by heading."""
        return {}

    def survey(self, unit: Unit) -> Survey:
        survey = Survey(bytes=sum(file.size for file in unit.files), skipped=Counter(unit.skipped))
        extras: set[str] = set()
        points = 0
        unstored = survey.details["unstored"] = UnstoredFields()
        # Images that one file names are looked up once, when they are read.
        listed = None if self.names_many_images else self._listed(unit)
        for images in self._lots(unit):
            for image in images:
                boxes = () if image.problem else image.boxes
                survey.classes.update((image.split, box.class_name) for box in boxes)
                survey.classes.setdefault((image.split, None), 0)  # A split may have no box.
                extras.update(name for box in boxes for name in box.extras)
                points = max([points, *(box.points for box in boxes)])
                unstored.add(image.annotation, image.unstored)
                unstored.add(image.annotation, (name for box in boxes for name in box.unstored))
            survey.items += len(images)
            # What was read, and not the stamps of files, since a unit needn't list them all.
            survey.digest += sum(map(digests.of_value, images))
            if listed is not None:
                places = [place for i in images for place in (i.location, i.mask) if place]
                entries = self._look_up(places, listed)
                survey.digest += digests.of_value(entries)
                survey.bytes += sum(
                    entry[0]
                    for place, entry in zip(places, entries, strict=True)
                    if entry and place not in listed
                )
        if survey.items:
            survey.details["annotated"] = _Found(unit.place, extras, points)
            survey.sizes = {} if self.options.shuffle else {unit.place: survey.items}
        return survey

    def among(self, survey: Survey, merged: Sequence[Survey]) -> Survey:
        """A box gets the default of each value that only another source's boxes have."""
        if (own := survey.details.get("annotated")) is None:
            return survey
        found = filter(None, (each.details.get("annotated") for each in merged))
        whole = replace(reduce(_Found.merge, found, own), first=own.first)
        return replace(survey, details=survey.details | {"annotated": whole})

    def plan(self, survey: Survey) -> Plan:
        names = {name for _, name in survey.classes if name is not None}
        numbering = self.numbering
        if (declared := self.declared_labels()) is not None:
            numbering = numbering.adopting(declared)
        labels = numbering.labels(names) or numbering.earlier
        warnings = [*self.warnings(survey), *lookalike_warnings(labels, "one of them")]
        unstored = self.unstored_elsewhere().merge(survey.details.get("unstored", UnstoredFields()))
        warnings += filter(None, [unstored.warning(), *numbering.renamed_warning()])
        survey = replace(survey, skipped=survey.skipped + Counter(self.also_skipped(survey)))
        schema = Schema({"image": IMAGE_FILE, "path": TEXT, "source_id": TEXT}, labels)
        details = class_ids(labels), survey.details.get("annotated")
        plan = survey.to_plan("image", schema, warnings, details)
        return replace(plan, has_boxes=self.own_layout != "deeplab")

    def read(self, unit: Unit, plan: Plan) -> Iterator[Batch]:
        found = plan.details[1]
        listed, done = self._listed(unit), 0
        for images in self._lots(unit):
            entries = self._look_up([image.location for image in images], listed)
            problems = {
                row: problem
                for row, (image, entry) in enumerate(zip(images, entries, strict=True))
                if (problem := image.problem or (None if entry else _missing(image)))
            }
            paths = [os.fsencode(image.path) for image in images]
            hashes = groups = hash_each(paths)
            if rule := self.options.group_by:
                groups = hash_each(
                    group_of(path, rule, image.split == "train" and row not in problems)
                    for row, (image, path) in enumerate(zip(images, paths, strict=True))
                )
            origin = origins(
                len(images),
                source=paths,
                identity=hashes,
                position=plan.positions(unit.place, len(images), done),
                group=groups,
                split=[image.split for image in images],
                stamp=[entry[1] if entry else 0 for entry in entries],
            )
            fields = {
                "image": pa.array([os.fsencode(image.location) for image in images], pa.binary()),
                "path": origin["source"],
                "source_id": pa.array(map(_source_id, images), pa.string()),
            }
            # The manifest needs the class list once, and it would outweigh every worker's counts.
            is_first = unit.place == found.first and not done
            schema = plan.schema if is_first else replace(plan.schema, labels=())
            batch = Batch(origin, fields, schema).with_fields(self.columns(images, plan))
            if images[0].content is not None:
                contents = pa.array((image.content for image in images), pa.large_binary())
                batch = batch.with_fields({"image": (IMAGE_DATA, contents)})
            yield batch.reject(problems)
            done += len(images)

    def columns(self, images: Sequence[AnnotatedImage], plan: Plan) -> Columns:
        """The annotations, for the steps that take them to the stored images."""
        ids, found = plan.details
        outline = {"outline"} if self.options.instance_masks else set()
        return box_columns(images, ids, found.extras | outline, found.points)

    def _lots(self, unit: Unit) -> Iterator[list[AnnotatedImage]]:
        """A batch either names its images or holds them."""
        for _, images in itertools.groupby(self.annotated(unit), lambda i: i.content is None):
            while lot := list(itertools.islice(images, _IMAGES_PER_BATCH)):
                yield lot

    def _listed(self, unit: Unit) -> dict[str, tuple[int, int]]:
        files = (file for file in unit.files if file.kind == "file")
        return {self.tree.locate(file.key): (file.size, file.stamp) for file in files}

    def _look_up(
        self, places: Sequence[str], listed: Mapping[str, tuple[int, int]]
    ) -> list[tuple[int, int] | None]:
        """Each file's size and stamp, or None where there is no such file."""
        root = next(filter(None, places), self.tree.roots[""])
        return list(storage.overlapped(root, partial(_size_and_stamp, listed), places))


def _size_and_stamp(listed: Mapping[str, tuple[int, int]], path: str) -> tuple[int, int] | None:
    if path in listed:
        return listed[path]
    folder, _, name = path.rpartition("/")
    entry = storage.describe(folder, name) if name else None
    return (entry.size, stamp_of(entry)) if entry and entry.kind == "file" else None


def _missing(image: AnnotatedImage) -> tuple[str, str]:
    return "missing", as_text(f"{image.annotation} describes it, but there is no such image")


def _source_id(image: AnnotatedImage) -> str:
    own = image.source_id
    return source_id_of(os.fsencode(image.path)) if own is None else str(own)


def source_id_of(path: bytes) -> str:
    # 53 bits, since evaluation code passes the number through floats.
    return str(xxhash.xxh3_64_intdigest(path) >> 11)
