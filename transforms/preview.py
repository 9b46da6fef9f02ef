"""Count what a run would write, for --dry-run."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.config.convert import ConvertOptions
from shardmill.output.outcome import summarize
from shardmill.output.tally import Tally
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.transforms.steps import Merge, map_each, one_of
from shardmill.workers import monitor


class Preview(beam.PTransform[Any, Any]):
    """Hands the Outcome to the monitor, since a dry run may write no file. Local runs only."""

    def __init__(self, options: ConvertOptions, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._options = options
        self._plan = plan

    def expand(self, batches: PCollection[Batch]) -> Any:
        options, watcher = self._options, monitor.current()

        def hand_over(tally: Tally, plan: Plan) -> None:
            watcher.result = summarize(tally, plan, options)

        return (
            batches
            | "Count" >> map_each(lambda batch: Tally().add(batch), gives=Tally)
            | beam.CombineGlobally(Merge(Tally))
            | "HandOver" >> map_each(hand_over, one_of(self._plan), gives=Any)
        )
