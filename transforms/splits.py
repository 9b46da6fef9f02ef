"""Divide the records between the splits."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.combiners import ToList

from shardmill.config.convert import ConvertOptions
from shardmill.output.destination import Destination
from shardmill.records.batch import Batch
from shardmill.steps import group_balance
from shardmill.steps.ranks import Ranked
from shardmill.steps.splits import Splitter, Strata
from shardmill.transforms.ranks import KEYED, FindRanked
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
    """Gives one Strata for --stratify. What an earlier run decided stands."""

    def __init__(self, destination: Destination) -> None:
        super().__init__()
        options = destination.options
        self._splitter = Splitter(options.splits or {}, options.split_seed)
        self._is_grouped = bool(options.group_by)
        self._earlier = destination.kept_strata

    def expand(self, batches: PCollection[Batch]) -> Any:
        if not self._is_grouped:
            return self._cut_classes(batches)
        if self._earlier:  # New groups can't be told from old ones, so no more may move.
            return batches.pipeline | "Earlier" >> beam.Create([self._earlier])
        return self._move_groups(batches)

    def _cut_classes(self, batches: PCollection[Batch]) -> Any:
        splitter, earlier = self._splitter, self._earlier or Strata()

        def cut(found: dict[str, Ranked]) -> Strata:
            cuts = {name: splitter.stratified_cuts(ranked) for name, ranked in found.items()}
            return Strata({**cuts, **earlier.cut_points})

        hashes = batches | "HashByClass" >> flat_map(splitter.hashes_by_class, gives=KEYED)
        return (
            (hashes, hashes)
            | FindRanked(lambda _, total: splitter.ranks_beside_cuts(total))
            | "Cut" >> map_each(cut, gives=Strata)
        )

    def _move_groups(self, batches: PCollection[Batch]) -> Any:
        splitter = self._splitter
        return (
            batches
            | "Partition" >> flat_map(group_balance.partitioned, splitter, gives=tuple[int, Any])
            | beam.GroupByKey()
            | "Census" >> map_each(lambda p: group_balance.census(p[1], splitter), gives=Any)
            | ToList()
            | "Balance" >> map_each(group_balance.balanced, splitter, gives=Strata)
        )
