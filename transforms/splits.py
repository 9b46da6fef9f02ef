"""Divide the records between the splits."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.combiners import ToDict

from shardmill.config.convert import ConvertOptions
from shardmill.output.destination import Destination
from shardmill.records.batch import Batch
from shardmill.records.hashing import Hashes
from shardmill.steps.splits import Borders, Splitter, count_buckets
from shardmill.transforms.steps import flat_map, map_each, one_of


class AssignSplits(beam.PTransform[Any, Any]):
    """Applies --splits, if it is given."""

    def __init__(self, options: ConvertOptions, cut_points: PCollection[Any] | None = None) -> None:
        super().__init__()
        self._splitter = Splitter(options.splits, options.split_seed) if options.splits else None
        self._cut_points = cut_points

    def expand(self, batches: PCollection[Batch]) -> Any:
        if self._splitter is None:
            return batches
        cut_points = one_of(self._cut_points)
        return batches | "Assign" >> map_each(self._splitter.assign, cut_points, gives=Batch)


class FindCutPoints(beam.PTransform[Any, Any]):
    """Gives one CutPoints for --stratify. A class that has cut-points already keeps them.

    It counts each class's points by bucket, and then gathers only the buckets that a cut falls in.
    """

    def __init__(self, destination: Destination) -> None:
        super().__init__()
        options, manifest = destination.options, destination.continues
        self._splitter = Splitter(options.splits or {}, options.split_seed)
        self._earlier = dict(manifest.cut_points) if manifest else {}

    def expand(self, batches: PCollection[Batch]) -> Any:
        splitter, earlier = self._splitter, self._earlier

        def count(group: tuple[str, Hashes]) -> tuple[str, Counter[int]]:
            return group[0], count_buckets(group[1])

        def find_borders(group: tuple[str, Counter[int]]) -> tuple[str, Borders]:
            return group[0], splitter.borders(group[1])

        def narrow(group: tuple[str, Hashes], borders: dict[str, Borders]) -> Iterator[Any]:
            name, points = group
            if len(kept := borders[name].keep(points)):
                yield name, kept

        def cut(group: tuple[str, Iterable[Hashes]], borders: dict[str, Borders]) -> Any:
            name, kept = group
            return name, splitter.stratified_cuts(borders[name], kept)

        by_class = tuple[str, Any]
        points = batches | "HashByClass" >> flat_map(splitter.points_by_class, gives=by_class)
        borders = beam.pvalue.AsDict(
            points
            | "Count" >> map_each(count, gives=by_class)
            | beam.CombinePerKey(_add_up)
            | "FindBorders" >> map_each(find_borders, gives=by_class)
        )
        return (
            points
            | "Narrow" >> flat_map(narrow, borders, gives=by_class)
            | beam.GroupByKey()
            | "Cut" >> map_each(cut, borders, gives=by_class)
            | ToDict()
            | "KeepEarlier" >> map_each(lambda found: found | earlier, gives=Any)
        )


def _add_up(counters: Iterable[Counter[int]]) -> Counter[int]:
    total = Counter[int]()
    for counter in counters:
        total.update(counter)
    return total
