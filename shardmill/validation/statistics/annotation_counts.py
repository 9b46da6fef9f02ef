"""How many boxes each class has and how large they are, and the ids in the class masks."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from shardmill.validation.accumulator import Accumulator
from shardmill.validation.annotations import SOUND
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import (
    BoxClassFigures,
    BoxFigures,
    MaskFigures,
    MaskIdFigures,
    Spread,
)
from shardmill.validation.statistics.extent import Extent

_MOST_CLASSES = 50_000  # More are identifiers.
_STEPS = 1_000_000  # Of an image's side. Whole numbers add up the same in any order.
_AREAS = (32**2, 96**2)  # Where COCO's medium and large objects begin, in pixels.
_NO_CLASS = "(no class)"

_Key = int | str  # A class's id, or its name where the boxes have no ids.


@dataclass(frozen=True)
class _Tally:
    count: int = 0
    records: int = 0
    widths: Extent = field(default_factory=Extent)
    heights: Extent = field(default_factory=Extent)
    by_area: tuple[int, ...] = (0, 0, 0)

    def __add__(self, other: "_Tally") -> "_Tally":
        return _Tally(
            self.count + other.count,
            self.records + other.records,
            self.widths + other.widths,
            self.heights + other.heights,
            tuple(a + b for a, b in zip(self.by_area, other.by_area, strict=True)),
        )

    def figures(self) -> BoxClassFigures:
        small, medium, large = self.by_area
        found: BoxClassFigures = {
            "count": self.count,
            "records": self.records,
            "small": small,
            "medium": medium,
            "large": large,
        }
        if self.widths.count:
            found["width"], found["height"] = _shares(self.widths), _shares(self.heights)
        return found


@dataclass
class BoxCounts(Accumulator):
    every: _Tally = field(default_factory=_Tally)
    classes: dict[_Key, _Tally] = field(default_factory=dict)
    names: Counter[tuple[int, str]] = field(default_factory=Counter)  # As boxes name their ids.
    too_many: bool = False

    @classmethod
    def of(cls, chunk: DecodedChunk) -> "BoxCounts":
        boxes = chunk.boxes
        if not boxes:
            return cls()
        is_sound = boxes.faults() == SOUND
        edges = np.where(is_sound[:, None], boxes.edges, 0)
        sides = edges[:, 2:] - edges[:, :2]
        steps, sizes = (
            np.rint(sides * _STEPS).astype(np.int64),
            _image_sizes(chunk)[boxes.rows],
        )
        # Rounded, since a side of 32 pixels comes back from float32 as 31.999998.
        areas = np.round(sides * sizes, 2).prod(axis=1)
        bins = np.where(sizes.all(axis=1), np.digitize(areas, _AREAS), len(_AREAS) + 1)

        def tally(members: list[int]) -> _Tally:
            sound = np.array(members)[is_sound[members]]
            return _Tally(
                len(members),
                len(np.unique(boxes.rows[members])),
                Extent.of(steps[sound, 0]),
                Extent.of(steps[sound, 1]),
                tuple(np.bincount(bins[sound], minlength=3)[:3].tolist()),
            )

        pairs = list(zip(boxes.labels, boxes.names, strict=True))
        members: dict[_Key, list[int]] = {}
        for box, (label, name) in enumerate(pairs):
            members.setdefault((name or _NO_CLASS) if label is None else label, []).append(box)
        return cls(
            tally(list(range(len(pairs)))),
            {key: tally(found) for key, found in members.items()},
            Counter((label, name) for label, name in pairs if label is not None and name),
        )

    def merge(self, other: Self) -> Self:
        super().merge(other)
        self.too_many |= max(len(self.classes), len(self.names)) > _MOST_CLASSES
        if self.too_many:
            self.classes, self.names = {}, Counter()
        return self


def box_figures(splits: Mapping[str, BoxCounts], criteria: Criteria) -> dict[str, BoxFigures]:
    """For the splits that have boxes."""
    names = _class_names(splits, criteria)
    found: dict[str, BoxFigures] = {}
    for split, counts in splits.items():
        classes: dict[str, _Tally] = {}
        for key in sorted(counts.classes, key=lambda key: (isinstance(key, str), key)):
            name = names.get(key, str(key))
            classes[name] = classes.get(name, _Tally()) + counts.classes[key]
        if counts.every.count:
            by_class = {name: tally.figures() for name, tally in classes.items()}
            found[split] = {**counts.every.figures(), "classes": by_class}
    return found


def _class_names(splits: Mapping[str, BoxCounts], criteria: Criteria) -> dict[_Key, str]:
    """The manifest's name for each id, or else its commonest. Ids that share one stay apart."""
    pairs = sum((counts.names for counts in splits.values()), Counter[tuple[int, str]]())
    listed = [(label, name) for label, name in enumerate(criteria.labels) if name]
    names: dict[_Key, str] = {}
    owners: dict[str, int] = {}
    for label, name in [*listed, *sorted(pairs, key=lambda pair: (-pairs[pair], pair))]:
        if label not in names:
            names[label] = name + (
                "" if owners.setdefault(name, label) == label else f" (id {label})"
            )
    return names


def _image_sizes(chunk: DecodedChunk) -> np.ndarray:
    """Each row's width and height, or zeros where its image doesn't decode."""
    sizes = np.zeros((chunk.parsed.count, 2))
    for picture in chunk.pictures.get(chunk.roles.image or "", ()):
        sizes[picture.row] = picture.width, picture.height
    return sizes


def _shares(steps: Extent) -> Spread:
    mean = steps.total / (steps.count * _STEPS)
    return {"min": steps.least / _STEPS, "max": steps.most / _STEPS, "mean": mean}


@dataclass
class MaskCounts(Accumulator):
    count: int = 0
    pixels: Counter[int] = field(default_factory=Counter)  # By id, of which 16 bits allow few.
    records: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, chunk: DecodedChunk) -> "MaskCounts":
        found = cls()
        for mask in chunk.masks.get(chunk.roles.mask or "", ()):
            found.count += bool(mask.pixels)
            found.pixels.update(mask.pixels)
            found.records.update(mask.pixels.keys())
        return found

    def figures(self, criteria: Criteria) -> MaskFigures:
        names = criteria.roles.mask_names(criteria.labels)
        ids: dict[str, MaskIdFigures] = {}
        for id, pixels in sorted(self.pixels.items()):
            ids[str(id)] = {"pixels": pixels, "records": self.records[id]}
            if name := names.get(id):
                ids[str(id)]["name"] = name
        return {"count": self.count, "ids": ids}
