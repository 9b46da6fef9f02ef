"""Validation as one transform, for published shards and for staged ones."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.output.destination import Destination
from shardmill.result import GateResult
from shardmill.shards.model import ShardFile
from shardmill.transforms.duplicates import FindDuplicates
from shardmill.transforms.report import WriteReport
from shardmill.transforms.shards import ReadChunks
from shardmill.transforms.statistics import ComputeStatistics
from shardmill.transforms.steps import flat_map, map_each
from shardmill.validation.criteria import ValidationTask
from shardmill.validation.gate import Gate
from shardmill.validation.report.model import Report
from shardmill.validation.staged import Draft, as_task, rule_on


class Validate(beam.PTransform[Any, Any]):
    """Takes one ValidationTask and gives its Report, or takes none and gives none."""

    def expand(self, task: PCollection[ValidationTask]) -> Any:
        summary, fingerprints = (
            task
            | "ListShards" >> flat_map(lambda one: one.dataset.shards, gives=ShardFile)
            | "SpreadShards" >> beam.Reshuffle()
            | ReadChunks()
            | ComputeStatistics(task)
        )
        duplicates = fingerprints | FindDuplicates(task)
        return task | WriteReport(summary, duplicates)


class VetStagedShards(beam.PTransform[Any, Any]):
    """Takes one Draft, or None where publishing is refused already. Gives one GateResult."""

    def __init__(self, destination: Destination, gate: Gate) -> None:
        super().__init__()
        self._destination = destination
        self._gate = gate

    def expand(self, draft: PCollection[Any]) -> Any:
        gate, folder, staging = self._gate, self._destination.folder, self._destination.staging

        def describe(draft: Draft | None) -> Iterator[ValidationTask]:
            if draft:
                yield as_task(draft, gate, folder, staging)

        def rule(draft: Draft | None, reports: list[Report]) -> GateResult:
            return rule_on(reports[0], folder) if draft else GateResult()

        reports = draft | "Describe" >> flat_map(describe, gives=ValidationTask) | Validate()
        return draft | "Rule" >> map_each(rule, beam.pvalue.AsList(reports), gives=GateResult)
