"""The statistics of a whole data set."""

from dataclasses import dataclass, field

from shardmill.config.values import split_order
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import Splits
from shardmill.validation.plan import Criteria
from shardmill.validation.statistics.boxes import BoxCounts, box_figures
from shardmill.validation.statistics.classes import Classes, class_counts
from shardmill.validation.statistics.feature import FeatureStatistics
from shardmill.validation.statistics.masks import MaskCounts
from shardmill.validation.statistics.numbers import Numbers, shared_edges


@dataclass
class _Split:
    records: int = 0
    features: dict[str, FeatureStatistics] = field(default_factory=dict)
    classes: Classes = field(default_factory=Classes)
    boxes: BoxCounts = field(default_factory=BoxCounts)
    masks: MaskCounts = field(default_factory=MaskCounts)

    def merge(self, other: "_Split") -> None:
        self.records += other.records
        for name, feature in other.features.items():
            self.features.setdefault(name, FeatureStatistics()).merge(feature)
        self.classes.merge(other.classes)
        self.boxes.merge(other.boxes)
        self.masks.merge(other.masks)


@dataclass
class Statistics:
    _splits: dict[str, _Split] = field(default_factory=dict)

    def observe(self, decoded_chunk: DecodedChunk, plan: Criteria) -> None:
        names = (name for name, kinds in decoded_chunk.parsed.features.items() if kinds)
        features = {name: FeatureStatistics.of(name, decoded_chunk, plan) for name in names}
        annotations = BoxCounts.of(decoded_chunk), MaskCounts.of(decoded_chunk)
        seen = _Split(
            len(decoded_chunk.chunk), features, Classes.of(decoded_chunk, plan), *annotations
        )
        self._splits.setdefault(decoded_chunk.split, _Split()).merge(seen)

    def merge(self, other: "Statistics") -> "Statistics":
        """Leaves `other` as it is, as Beam requires."""
        for name, split in other._splits.items():
            self._splits.setdefault(name, _Split()).merge(split)
        return self

    def figures(self, plan: Criteria) -> Splits:
        listed = {name: _Split() for name in plan.manifest.splits} if plan.manifest else {}
        splits = listed | self._splits
        edges = self._edges()
        classes = class_counts({name: split.classes for name, split in splits.items()}, plan)
        boxes = box_figures({name: split.boxes for name, split in splits.items()}, plan)
        found: Splits = {}
        for name in sorted(splits, key=split_order):
            records, features = splits[name].records, splits[name].features
            found[name] = {
                "records": records,
                "features": {
                    key: features[key].figures(records, edges.get(key, []))
                    for key in sorted(features)
                },
            }
            if name in classes:
                found[name]["classes"] = classes[name]
            if name in boxes:
                found[name]["boxes"] = boxes[name]
            if splits[name].masks.count:
                found[name]["masks"] = splits[name].masks.figures(plan)
        return found

    def _edges(self) -> dict[str, list[float]]:
        numbers: dict[str, list[Numbers]] = {}
        for split in self._splits.values():
            for name, feature in split.features.items():
                if feature.numbers:
                    numbers.setdefault(name, []).append(feature.numbers)
        return {name: shared_edges(splits) for name, splits in numbers.items()}
