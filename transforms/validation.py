"""What becomes of a validation's result: the launcher hears it, or it rules on publishing."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.output.destination import Destination
from shardmill.result import GateResult, ValidateResult
from shardmill.transforms.new_data import JudgeNewData, NewData
from shardmill.transforms.statistics import ComputeStatistics, ReadRecords
from shardmill.transforms.steps import flat_map, map_each
from shardmill.validation.criteria import ValidationTask
from shardmill.validation.gate import Gate
from shardmill.validation.report.model import Report
from shardmill.validation.staged import Draft, as_task, rule_on
from shardmill.workers import monitor


class TellLauncher(beam.PTransform[Any, Any]):
    """Makes its one element the result of a local run."""

    def expand(self, result: PCollection[ValidateResult]) -> Any:
        watcher = monitor.current()

        def tell(result: ValidateResult) -> None:
            watcher.result = result

        return result | "Tell" >> map_each(tell, gives=Any)


class VetStagedShards(beam.PTransform[Any, Any]):
    """Takes one Draft, or None where publishing is refused already. Gives one GateResult.

    With `new`, it also gives the hashes to save once the shards are published.
    """

    def __init__(self, destination: Destination, gate: Gate, new: NewData | None = None) -> None:
        super().__init__()
        self._new = new
        self._destination = destination
        self._gate = gate

    def expand(self, draft: PCollection[Any]) -> Any:
        gate, folder, staging = self._gate, self._destination.folder, self._destination.staging

        def describe(draft: Draft | None) -> Iterator[ValidationTask]:
            if draft:
                yield as_task(draft, gate, folder, staging)

        def rule(draft: Draft | None, results: list[ValidateResult]) -> GateResult:
            for task in describe(draft):
                return rule_on(Report.of(results[0], task), folder)
            return GateResult()

        task = draft | "Describe" >> flat_map(describe, gives=ValidationTask)
        seen = None
        if self._new:
            task, seen = task | JudgeNewData(self._destination, self._new)
        results = task | ReadRecords() | ComputeStatistics.for_task(task)
        ruled = draft | "Rule" >> map_each(rule, beam.pvalue.AsList(results), gives=GateResult)
        return {"result": ruled} | ({} if seen is None else {"seen": seen})
