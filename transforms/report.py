"""Draw the conclusions of a validation, and write its report."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.transforms.steps import map_each, one_of
from shardmill.validation.conclude import conclude_once
from shardmill.validation.criteria import ValidationTask
from shardmill.validation.duplicates import Duplicates
from shardmill.validation.report.model import Report
from shardmill.validation.summary import Summary
from shardmill.workers import monitor


class WriteReport(beam.PTransform[Any, Any]):
    """Gives the ValidationTask's Report."""

    def __init__(self, summary: PCollection[Summary], duplicates: PCollection[Duplicates]) -> None:
        super().__init__()
        self._summary = summary
        self._duplicates = duplicates

    def expand(self, task: PCollection[ValidationTask]) -> Any:
        def finish(task: ValidationTask, summary: Summary, duplicates: Duplicates) -> Report:
            return conclude_once(summary, duplicates, task.dataset, task.criteria)

        side_inputs = one_of(self._summary), one_of(self._duplicates)
        return task | "Conclude" >> map_each(finish, *side_inputs, gives=Report)


class TellLauncher(beam.PTransform[Any, Any]):
    """Makes the Report the result of a local run."""

    def expand(self, report: PCollection[Report]) -> Any:
        watcher = monitor.current()

        def tell(report: Report) -> None:
            watcher.result = report

        return report | "Tell" >> map_each(tell, gives=Any)
