"""The statistics of a whole data set."""

from dataclasses import dataclass, field

from shardmill.config.values import split_order
from shardmill.validation.accumulator import Accumulator
from shardmill.validation.criteria import Criteria
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.figures import SplitFigures, Splits
from shardmill.validation.statistics.annotation_counts import BoxCounts, MaskCounts, box_figures
from shardmill.validation.statistics.class_counts import Classes, class_counts
from shardmill.validation.statistics.feature import FeatureStatistics
from shardmill.validation.statistics.numbers import Numbers, shared_edges
from shardmill.validation.statistics.source_sizes import SourceSizes


@dataclass
class _Split(Accumulator):
    records: int = 0
    features: dict[str, FeatureStatistics] = field(default_factory=dict)
    classes: Classes = field(default_factory=Classes)
    boxes: BoxCounts = field(default_factory=BoxCounts)
    masks: MaskCounts = field(default_factory=MaskCounts)
    sources: SourceSizes = field(default_factory=SourceSizes)

    def figures(self, edges: dict[str, list[float]]) -> SplitFigures:
        features = {
            name: self.features[name].figures(self.records, edges.get(name, []))
            for name in sorted(self.features)
        }
        return {"records": self.records, "features": features}


@dataclass
class Statistics(Accumulator):
    _splits: dict[str, _Split] = field(default_factory=dict)

    def observe(self, chunk: DecodedChunk, criteria: Criteria) -> None:
        names = (name for name, kinds in chunk.parsed.features.items() if kinds)
        features = {name: FeatureStatistics.of(name, chunk, criteria) for name in names}
        annotations = BoxCounts.of(chunk), MaskCounts.of(chunk)
        seen = _Split(len(chunk), features, Classes.of(chunk, criteria), *annotations)
        seen.sources = SourceSizes.of(chunk)
        self._splits.setdefault(chunk.split, _Split()).merge(seen)

    def figures(self, criteria: Criteria) -> Splits:
        listed = {name: _Split() for name in criteria.manifest.splits} if criteria.manifest else {}
        splits = listed | self._splits
        edges = self._edges()
        classes = class_counts({name: split.classes for name, split in splits.items()}, criteria)
        boxes = box_figures({name: split.boxes for name, split in splits.items()}, criteria)
        found: Splits = {}
        for name in sorted(splits, key=split_order):
            found[name] = splits[name].figures(edges)
            if name in classes:
                found[name]["classes"] = classes[name]
            if name in boxes:
                found[name]["boxes"] = boxes[name]
            if splits[name].masks.count:
                found[name]["masks"] = splits[name].masks.figures(criteria)
            if splits[name].sources.bins:
                found[name]["source_sizes"] = splits[name].sources.figures()
        return found

    def together(self) -> SplitFigures:
        """The features of all the splits as one."""
        whole, edges = _Split(), self._edges()
        for split in self._splits.values():
            whole.merge(_Split(split.records, split.features))
        return whole.figures(edges)

    def _edges(self) -> dict[str, list[float]]:
        numbers: dict[str, list[Numbers]] = {}
        for split in self._splits.values():
            for name, feature in split.features.items():
                if feature.numbers:
                    numbers.setdefault(name, []).append(feature.numbers)
        return {name: shared_edges(splits) for name, splits in numbers.items()}
