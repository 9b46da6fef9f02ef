"""Count what a run would write, for --dry-run."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.output.publish import preview
from shardmill.output.tally import Tally
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.transforms.steps import Merge, map_each, one_of
from shardmill.transforms.views import stream_of
from shardmill.workers import monitor


class Preview(beam.PTransform[Any, Any]):
    """Hands the Outcome to the monitor, since a dry run may write no file. Local runs only."""

    def expand(self, batches: PCollection[Batch]) -> Any:
        stream = stream_of(batches)
        assert stream and stream.conversion
        run, watcher = stream.conversion, monitor.current()
        destination = run.destination
        is_grouped = bool(destination.options.group_by)

        def hand_over(tally: Tally, plan: Plan) -> None:
            watcher.result = preview(destination, tally, plan)

        return (
            batches
            | "Count" >> map_each(lambda batch: Tally().add(batch, is_grouped), gives=Tally)
            | beam.CombineGlobally(Merge(Tally))
            | "HandOver" >> map_each(hand_over, one_of(run.plan), gives=Any)
        )
