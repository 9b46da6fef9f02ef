"""Find records that repeat one another, within a split or across splits."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.transforms.steps import Merge, map_each, one_of
from shardmill.validation.criteria import ValidationTask
from shardmill.validation.duplicates import Duplicates, search_partition


class FindDuplicates(beam.PTransform[Any, Any]):
    """Takes (partition, place) pairs, and gives one Duplicates.

    Only the places are shuffled. The fingerprints stay in their files until they are searched.
    """

    def __init__(self, task: PCollection[ValidationTask]) -> None:
        super().__init__()
        self._task = task

    def expand(self, places: PCollection[Any]) -> Any:
        def search(partition: tuple[int, Iterable[Any]], task: ValidationTask) -> Duplicates:
            return search_partition(*partition, task.criteria)

        return (
            places
            | beam.GroupByKey()
            | "Search" >> map_each(search, one_of(self._task), gives=Duplicates)
            | beam.CombineGlobally(Merge(Duplicates))
        )
