"""Images, each with a mask of class ids in the folder that --masks names."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from shardmill import storage
from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.imaging.masks.class_ids import check_needs_no_map
from shardmill.imaging.masks.colors import ColorMap
from shardmill.imaging.masks.samples import is_deep
from shardmill.messages import as_text, counted, listed
from shardmill.records.annotations import AnnotatedImage, Columns, mask_column
from shardmill.records.plan import Plan
from shardmill.records.schema import Labels
from shardmill.sources import digests, units
from shardmill.sources.annotated.source import AnnotatedSource
from shardmill.sources.base import Survey, Unit
from shardmill.sources.labels import Numbering
from shardmill.sources.masks.color_map import read_color_map
from shardmill.sources.masks.listing import Pairing, find_pairing
from shardmill.sources.per_process import Shared
from shardmill.sources.split_names import check_splits
from shardmill.storage import mounts
from shardmill.storage.tree import File, Tree

_STRAYS = "masks with no image"  # The piece of the unit that rejects them.
_NOT_A_FILE = "is a pipe, socket or device, and not a file"


@dataclass(frozen=True)
class _DeepMask:
    name: str

    def merge(self, other: "_DeepMask") -> "_DeepMask":
        return _DeepMask(min(self.name, other.name))


@dataclass
class MaskedImages(AnnotatedSource):
    folder: str
    color_map: ColorMap | None
    # A pairing is too large to travel with its source, so each process finds it once for a run.
    shared: Shared[Pairing] = field(default_factory=Shared)

    @classmethod
    def is_implied(cls, tree: Tree, options: ConvertOptions) -> bool:
        return bool(options.masks) and options.format in (None, "images")

    @classmethod
    def open(cls, tree: Tree, options: ConvertOptions, numbering: Numbering) -> "MaskedImages":
        folder = mounts.resolve(options.masks or "")
        for place in (*tree.roots.values(), folder):
            if not storage.is_folder(place):
                raise UsageError(f"{place}: no such folder. --masks pairs the files of folders.")
        if options.color_map and options.classes:
            raise UsageError("--color-map names the classes, so leave --classes out.")
        colors = read_color_map(mounts.resolve(options.color_map)) if options.color_map else None
        source = cls(tree, options, numbering, folder, colors)
        check_splits(source._own_splits(), options)
        pairing = source._pairing
        sound = (key for key in pairing.pairs.masks.values() if pairing.masks[key].kind == "file")
        if not colors and (first := next(sound, None)):
            check_needs_no_map(storage.join(folder, first))
        return source

    def describe(self) -> str:
        found = [f"images with masks in {as_text(self.folder)}"]
        if self._pairing.lists or self._own_splits() != ["train"]:
            lists = f" from {as_text(self._pairing.lists)}" if self._pairing.lists else ""
            found.append(f"splits {listed(self._own_splits())}{lists}")
        return "; ".join(found)

    def cut(self, files: Iterator[File]) -> Iterator[Unit]:
        pairing = self._pairing
        first = next(iter(pairing.splits), None)
        others = (file for file in files if not pairing.is_counted_elsewhere(file.key))
        for unit in units.pack(others, lambda file: file.key in pairing.splits):
            yield unit
            if pairing.pairs.strays and any(file.key == first for file in unit.files):
                yield Unit((), piece=_STRAYS)

    def annotated(self, unit: Unit) -> Iterator[AnnotatedImage]:
        pairing = self._pairing
        for mask in pairing.pairs.strays if unit.piece == _STRAYS else ():
            problem = "no_image", "no image has this mask's name; add the image, or remove the mask"
            yield AnnotatedImage(self._name(mask), "", "train", self._name(mask), problem=problem)
        for file in unit.files:
            its_mask = pairing.pairs.masks.get(file.key)
            yield AnnotatedImage(
                file.key,
                self.tree.locate(file.key),
                pairing.splits.get(file.key, ("train",))[0],
                self._name(its_mask or ""),
                mask=its_mask and storage.join(self.folder, its_mask),
                problem=self._problem(file),
            )

    def declared_labels(self) -> Labels | None:
        return self.color_map.labels if self.color_map else None

    def survey(self, unit: Unit) -> Survey:
        """All masks get one depth, since TensorFlow rescales the ids of a PNG of another."""
        survey = super().survey(unit)
        if not self.color_map:
            masks = [i.mask for i in self.annotated(unit) if i.mask and not i.problem]
            answers = storage.overlapped(self.folder, is_deep, masks)
            if deep := [mask for mask, answer in zip(masks, answers, strict=True) if answer]:
                survey.details["deep"] = _DeepMask(deep[0])
        return survey

    def among(self, survey: Survey, merged: Sequence[Survey]) -> Survey:
        deep = next(filter(None, (each.details.get("deep") for each in merged)), None)
        return replace(survey, details={"deep": deep, **survey.details}) if deep else survey

    def plan(self, survey: Survey) -> Plan:
        plan = super().plan(survey)
        dtype = "uint16" if self._deep(survey) else "uint8"
        return replace(plan, details=(*plan.details, dtype))

    def columns(self, images: Sequence[AnnotatedImage], plan: Plan) -> Columns:
        masks = [(os.fsencode(i.annotation), os.fsencode(i.mask or ""), None) for i in images]
        return mask_column(masks, plan.details[-1], self.color_map)

    def warnings(self, survey: Survey) -> Iterator[str]:
        pairing = self._pairing
        if images := pairing.maskless:
            names = as_text(listed(images, 3))
            yield f"Skipped {counted(len(images), 'image')} with no mask: {names}."
        if images := pairing.unlisted:
            yield as_text(
                f"Skipped {counted(len(images), 'image')} that no list in {pairing.lists} names: "
                f"{listed(images, 3)}."
            )
        if cause := self._deep(survey):
            yield (
                f"{as_text(cause)} allows ids over 255, so all masks are stored with 16 bits. "
                "In your own code, decode them with dtype=tf.uint16."
            )

    def also_skipped(self, survey: Survey) -> Mapping[str, int]:
        kinds = {"no mask": self._pairing.maskless, "not listed": self._pairing.unlisted}
        return Counter(
            f"{units.skipped_as(File(key, 0))} ({kind})" for kind in kinds for key in kinds[kind]
        )

    def digest_beside_units(self) -> int:
        return super().digest_beside_units() + digests.of_value(self.color_map)

    @property
    def _pairing(self) -> Pairing:
        return self.shared.get(lambda: find_pairing(self.tree, self.folder))

    def _own_splits(self) -> list[str]:
        splits, roots = self._pairing.splits, self.tree.roots
        return sorted({splits[key][0] for key in splits if key.partition("/")[0] not in roots})

    def _listed(self, unit: Unit) -> dict[str, tuple[int, int]]:
        """The masks are listed too, which spares a store two requests for each."""
        pairing = self._pairing
        keys = filter(None, (pairing.pairs.masks.get(file.key) for file in unit.files))
        masks = (pairing.masks[key] for key in keys)
        stamps = {storage.join(self.folder, m.key): (m.size, m.stamp) for m in masks}
        return {**super()._listed(unit), **stamps}

    def _deep(self, survey: Survey) -> str | None:
        """The file that makes 16 bits necessary, if one does."""
        if self.color_map:
            return self.options.color_map if len(self.color_map.labels) > 256 else None
        return survey.details["deep"].name if "deep" in survey.details else None

    def _name(self, mask: str) -> str:
        folder = posixpath.basename(self.folder.rstrip("/"))
        prefix = self._pairing.prefix
        return f"{folder}/{mask}" if prefix is None else prefix + mask

    def _problem(self, file: File) -> tuple[str, str] | None:
        pairing = self._pairing
        if doubt := pairing.pairs.doubts.get(file.key):
            return "ambiguous_mask", doubt
        if file.key not in pairing.splits:
            return "missing", "it or its mask went missing during the run"
        if len(splits := pairing.splits[file.key]) > 1:
            return "two_splits", f"the lists put it in {' and '.join(splits)}; keep it in one"
        if file.kind == "special":
            return "not_an_image", f"it {_NOT_A_FILE}"
        if pairing.masks[mask := pairing.pairs.masks[file.key]].kind == "special":
            return "bad_mask", f"its mask {as_text(self._name(mask))} {_NOT_A_FILE}"
        return None
