"""A folder of images, whose subfolders give the splits and the classes."""

import itertools
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import pyarrow as pa

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.imaging.sniff import IMAGE_EXTENSIONS
from shardmill.media import CODECS, codec_named
from shardmill.messages import as_text, counted, listed
from shardmill.records.batch import Batch, origins
from shardmill.records.hashing import hash_each
from shardmill.records.plan import Place, Plan
from shardmill.records.schema import IMAGE_FILE, INT, TEXT, Schema, class_ids
from shardmill.sources import digests, units
from shardmill.sources.base import Sample, Source, Survey, Unit
from shardmill.sources.groups import check_rule, group_of
from shardmill.sources.images import captions, imagenet
from shardmill.sources.images.branches import (
    MASK_SUFFIX,
    Branch,
    Prober,
    find_branches,
    is_image,
    is_lost_folder,
    split_and_class,
)
from shardmill.sources.images.mask_folders import check_no_mask_among, check_no_mask_folder
from shardmill.sources.labels import Numbering, class_name, lookalike_warnings
from shardmill.sources.split_names import check_splits, split_named
from shardmill.sources.unread import checks as unread
from shardmill.storage.tree import File, Folder, Tree

_KAGGLE_NAME = r"([^/.]+)\.\d+\.\w+$"  # cat.0.jpg
# In bytes. Tiny images must come in hundreds to repay a batch's fixed cost.
_TINY_IMAGE_COST = 4 * 2**10


@dataclass(frozen=True)
class _FirstUnit:
    place: Place

    def merge(self, other: "_FirstUnit") -> "_FirstUnit":
        return _FirstUnit(min(self.place, other.place))


@dataclass
class ImageFolder(Source):
    tree: Tree
    options: ConvertOptions
    numbering: Numbering
    branches: list[Branch]
    answer_files: dict[str, str] = field(default_factory=dict)  # By split.
    samples: dict[str, str] = field(default_factory=dict)  # One image's key, by split.
    has_images = True

    @classmethod
    def is_data(cls, tree: Tree, file: File) -> bool:
        return is_image(tree, file)

    @classmethod
    def noun(cls) -> str:
        return "image"

    @classmethod
    def recognises(cls, tree: Tree, file: File) -> bool:
        is_lone = not file.key and File(tree.roots[""], 0).extension in IMAGE_EXTENSIONS
        return is_lone or is_image(tree, file)

    @classmethod
    def review(cls, tree: Tree, options: ConvertOptions, found: Sample) -> Sample:
        """Detection's last word: a folder in which nothing is known is taken for images."""
        if "images" not in found and found.keys() & CODECS.keys():
            return found
        if "images" not in found and (image := Prober(tree).first_image(Folder(""))):
            found = found | {"images": [image]}
        if images := found.get("images", []):
            unread.check_no_mask(tree, images[0], f"{MASK_SUFFIX}.png")
            unread.check_at_a_glance(tree, options, found.get("table", []))
            check_no_mask_among(tree, images)
            check_no_mask_folder(Prober(tree))
        if not found:
            unread.check_is_supported(tree, None)
        if not found and not storage.is_folder(tree.roots[""]):
            raise UsageError(
                f"{tree.roots['']} isn't an image, a table, an array or a shard by its name or its "
                "content. If it is delimited text, pass --format table. For a record a line, pass "
                "--format lines, and if it is a tar of samples, --format webdataset."
            )
        folders = {posixpath.dirname(file.key) for file in images} - {""}
        has_classes = len(folders) > 1 and len(images) == max(map(len, found.values()))
        if not found or (has_classes and not options.given("tables")):
            return {"images": images}  # Whatever lies beside class folders is notes.
        return found

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "ImageFolder":
        prober = Prober(tree, cls.is_data, f"{cls.noun()}s")
        branches = find_branches(prober, options.label_from)
        check_splits([b.split for b in branches if not b.key or b.key not in tree.roots], options)
        check_rule(options.group_by)
        source = cls(tree, options, numbering, branches)
        for branch in branches:
            if sample := prober.first_image(Folder(branch.key)):
                source.samples[branch.split] = sample.key
            if not options.label_from and (path := imagenet.find_answers(tree, branch)):
                source.answer_files[branch.split] = path
        return source

    def describe(self) -> str:
        found = [self.options.format or "images"]
        if any(branch.key for branch in self.branches):
            found.append(f"splits {listed(branch.split for branch in self.branches)}")
        first = self.branches[0].classes_in
        if first and not self.options.label_from:
            found.append(f"classes from the folders in {first}/")
        found += [f"{name}'s classes from {path}" for name, path in self.answer_files.items()]
        return "; ".join(found)

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        if self.reading and self.reading.is_images_alone:
            return self._cut_images(files)
        return captions.cut(self.tree, files, self._cut_images)

    def _cut_images(self, files: Iterator[File]) -> Iterator[Unit]:
        files, ahead = itertools.tee(files)  # A file with an odd name costs a read.
        answers = storage.overlapped(self.tree.roots[""], partial(self.is_data, self.tree), ahead)
        return units.pack(files, lambda _: next(answers), _TINY_IMAGE_COST)

    def survey(self, unit: Unit) -> Survey:
        images, texts = captions.apart(self.tree, unit.files)
        places = self._splits_and_classes(f for f in images if not is_lost_folder(f))
        found = captions.Captions.of(self.tree, images, texts)
        return Survey(
            items=len(images),
            bytes=sum(file.size for file in unit.files),
            skipped=Counter(unit.skipped),
            classes=Counter((split, name) for split, name in places if split),
            sizes={} if self.options.shuffle else {unit.place: len(images)},
            details={"first": _FirstUnit(unit.place), "captions": found},
        )

    def plan(self, survey: Survey) -> Plan:
        texts = survey.details.get("captions", captions.Captions())
        texts.check(self.tree)
        survey = replace(survey, skipped=survey.skipped + texts.skipped())
        labelled = {split for split, name in survey.classes if name is not None}
        rule = self.options.label_from
        if survey.items and not labelled and rule not in (None, "none"):
            example = next(iter(self.samples.values()), "")
            raise UsageError(f"--label-from {rule} finds no class in any path, such as {example}.")
        if survey.items and not labelled and self.options.stratify:
            raise UsageError(f"--stratify needs classes, and these {self.noun()}s have none.")
        if survey.items and not labelled and self.options.layout == "imagenet":
            raise UsageError("--layout imagenet needs classes, and these images have none.")
        labels = self.numbering.labels({name for _, name in survey.classes if name is not None})
        features = {"image": IMAGE_FILE, "path": TEXT}
        features |= {"label": INT, "class_name": TEXT} if labelled else {}
        features |= {"caption": TEXT} if texts.are_stored else {}
        warnings = [
            self._unlabelled_warning(split, count)
            for (split, _), count in sorted(survey.classes.items(), key=lambda item: item[0][0])
            if split not in labelled and rule != "none" and (labelled or not texts.are_stored)
        ]
        warnings += [*lookalike_warnings(labels), *self._nested_split_warnings(), *texts.warnings()]
        if self.media == "image" and not (self.reading and self.reading.is_images_alone):
            warnings += _clip_warnings(survey.skipped)
        ids = class_ids(labels)
        details = ids, labelled, survey.details.get("first")
        return survey.to_plan(self.noun(), Schema(features, labels), warnings, details)

    def read(self, unit: Unit, plan: Plan) -> Iterator[Batch]:
        ids, labelled, first = plan.details
        images, texts = captions.apart(self.tree, unit.files)
        paths = [os.fsencode(self._path(file.key)) for file in images]
        places = self._splits_and_classes(images)
        names = pa.array([name for _, name in places], pa.string())
        problems = {
            row: problem
            for row, (file, (split, name)) in enumerate(zip(images, places, strict=True))
            if (problem := self._problem(file, split, name is None and split in labelled))
        }
        hashes = groups = hash_each(paths)
        if rule := self.options.group_by:
            groups = hash_each(
                group_of(path, rule, places[row][0] == "train" and row not in problems)
                for row, path in enumerate(paths)
            )
        origin = origins(
            len(paths),
            source=paths,
            identity=hashes,
            position=plan.positions(unit.place, len(paths)),
            group=groups,
            split=[split for split, _ in places],
            class_name=names,
            stamp=[file.stamp for file in images],
        )
        locations = [os.fsencode(self.tree.locate(file.key)) for file in images]
        fields = {"image": pa.array(locations, pa.binary()), "path": origin["source"]}
        if labelled:
            fields["label"] = pa.array([ids.get(name) for _, name in places], pa.int64())
            fields["class_name"] = names
        if "caption" in plan.schema.features:
            read = partial(captions.read, self.tree)
            found = list(storage.overlapped(self.tree.roots[""], read, texts))
            problems = {row: c for row, c in enumerate(found) if isinstance(c, tuple)} | problems
            cells = [caption if isinstance(caption, str) else None for caption in found]
            fields["caption"] = pa.array(cells, pa.large_string())
        # The manifest needs the class list once, and it would outweigh every worker's counts.
        schema = plan.schema if unit.place == first.place else replace(plan.schema, labels=())
        yield Batch(origin, fields, schema).reject(problems)

    def digest_beside_units(self) -> int:
        answers = sum(map(digests.of_path, self.answer_files.values()))
        return super().digest_beside_units() + digests.of_value(self.branches) + answers

    def _path(self, key: str) -> str:
        """A SOURCE that is one image has no path below it, so it goes by its name."""
        root = self.tree.roots.get(key)
        return posixpath.join(key, posixpath.basename(root)) if root else key

    def _splits_and_classes(self, files: Iterable[File]) -> list[tuple[str | None, str | None]]:
        """Worked out once for each folder, unless a file's own name can matter."""
        keys = [file.key for file in files]
        if self.answer_files or self.options.label_from not in (None, "folder", "parent", "none"):
            return list(map(self._split_and_class, keys))
        tops = {*self.tree.roots, *(branch.key for branch in self.branches)}  # May be one image.
        folders = [key if key in tops else key[: key.rfind("/") + 1] for key in keys]
        one_in = dict(zip(folders, keys, strict=True))
        places = {folder: self._split_and_class(key) for folder, key in one_in.items()}
        return [places[folder] for folder in folders]

    def _split_and_class(self, key: str) -> tuple[str | None, str | None]:
        split, name = split_and_class(self._path(key), self.branches, self.options.label_from)
        if split is not None and split in self.answer_files:
            answer = self._answers[split].get(imagenet.stem(key))
            return split, class_name(answer) if answer else None
        return split, name

    @cached_property
    def _answers(self) -> dict[str, dict[str, str]]:
        return {split: imagenet.read_answers(path) for split, path in self.answer_files.items()}

    def _problem(self, file: File, split: str | None, lacks_class: bool) -> tuple[str, str] | None:
        if file.kind == "broken_link":
            return "broken_link", "the link points to nothing; mend it or remove it"
        if file.kind == "special":
            return "not_an_image", "it is a pipe, socket or device, and not a file"
        if split is None:
            return "no_split", "it lies beside the split folders; move it into one"
        if not lacks_class:
            return None
        if split in self.answer_files:
            return "no_label", f"{posixpath.basename(self.answer_files[split])} doesn't list it"
        if self.options.label_from not in (None, "folder", "parent"):
            return "no_label", f"its path doesn't match --label-from {self.options.label_from}"
        return "no_label", (
            "it lies beside the class folders; move it into one, or pass --label-from none"
        )

    def _nested_split_warnings(self) -> Iterator[str]:
        """As in cat/train/ and cat/test/, where the test images would be trained on."""
        sample, classes_in = self.samples.get("train", ""), self.branches[0].classes_in
        below = sample.removeprefix(classes_in or "").strip("/").split("/")[1:-1]
        if len(self.branches) == 1 and classes_in is not None and any(map(split_named, below)):
            yield (
                f"{as_text(sample)} has a split's name below its class, but only top folders are "
                "splits, so all of them count as train. Choose some with --include."
            )

    def _unlabelled_warning(self, split: str, count: int) -> str:
        sample = self.samples.get(split, "")
        warning = f"No class was found in {split}: no label for its {counted(count, self.noun())}."
        if not self.options.label_from and (match := re.search(_KAGGLE_NAME, sample)):
            warning += f" To label {sample} as {match[1]}, pass --label-from '{_KAGGLE_NAME}'."
        return as_text(warning)


def _clip_warnings(skipped: Counter[str]) -> Iterator[str]:
    for name in CODECS:
        if count := sum(skipped[extension] for extension in codec_named(name).extensions):
            yield (
                f"Took the images, and skipped {counted(count, f'{name} file')}. To convert those "
                f"instead, pass --format {name}. --format images ends this warning."
            )
