"""Compare the records of new and changed source files with the baseline, by themselves."""

import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.output.destination import Destination
from shardmill.output.judged import Judged
from shardmill.records.batch import Batch
from shardmill.records.hash_sample import HashSample
from shardmill.records.partitions import Piece, partition_of
from shardmill.records.plan import Plan
from shardmill.transforms.steps import Merge, flat_map, map_each, one_of
from shardmill.validation import new_data
from shardmill.validation.criteria import ValidationTask
from shardmill.validation.new_data import Verdicts

NewData = tuple[PCollection[Batch], PCollection[Plan]]  # The records as they are stored.


class JudgeNewData(beam.PTransform[Any, Any]):
    """Gives the ValidationTask, if there is one, with the findings; and what this run has seen."""

    def __init__(self, destination: Destination, new: NewData) -> None:
        super().__init__()
        self._destination = destination
        self._batches, self._plan = new

    def expand(self, task: PCollection[ValidationTask]) -> Any:
        destination, earlier = self._destination, _Earlier(self._destination)

        def set_aside(batch: Batch, plan: Plan) -> Iterator[Any]:
            if not len(batch):
                return
            are_several = len(plan.file_rows) > 1 or bool(destination.added)
            for found in earlier.judged.set_aside(batch, destination, are_several):
                if isinstance(found, Piece):
                    yield os.fsencode(partition_of(found.file or "")), found
                else:
                    yield beam.pvalue.TaggedOutput("seen", found)

        def judge(group: tuple[bytes, Iterable[Piece]], tasks: list[ValidationTask]) -> Any:
            for task in tasks:
                yield new_data.judge(group[1], earlier.judged.is_new, task.criteria)

        def conclude(task: ValidationTask, verdicts: Verdicts, plan: Plan) -> ValidationTask:
            return replace(task, findings=verdicts.findings(plan.file_rows, earlier.judged.is_new))

        def remember(images: HashSample, verdicts: Verdicts, plan: Plan) -> HashSample:
            return verdicts.seen(plan.file_rows).merge(images)

        plan = one_of(self._plan)
        step = flat_map(set_aside, plan, gives=Any).with_outputs("seen", main="pieces")
        staged = self._batches | "SetAside" >> step
        verdicts = one_of(
            staged.pieces
            | "Key" >> map_each(lambda pair: pair, gives=tuple[bytes, Any])
            | beam.GroupByKey()
            | "Judge" >> flat_map(judge, beam.pvalue.AsList(task), gives=Verdicts)
            | "MergeVerdicts" >> beam.CombineGlobally(Merge(Verdicts))
        )
        images = staged.seen | "MergeSeen" >> beam.CombineGlobally(Merge(HashSample))
        return (
            task | "Conclude" >> map_each(conclude, verdicts, plan, gives=ValidationTask),
            images | "Remember" >> map_each(remember, verdicts, plan, gives=HashSample),
        )


class _Earlier:
    """Read on the worker, and once: the job may run long after its graph was built."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination

    @functools.cached_property
    def judged(self) -> Judged:
        return Judged.recall(self._destination)
