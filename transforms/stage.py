"""Park the records in sorted part files, and pass on only their names and counts."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics.metric import Metrics
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from shardmill.output.destination import Destination
from shardmill.output.parts import PartBuffer
from shardmill.output.tally import Tally
from shardmill.records.batch import Batch
from shardmill.shards.containers import container
from shardmill.transforms.steps import Merge
from shardmill.workers import monitor


class StageRecords(beam.PTransform[Any, Any]):
    """Gives the parts' paths, and one Tally.

    A part counts only if its path comes out of here. One left by a failed attempt is never read.
    """

    def __init__(self, destination: Destination) -> None:
        super().__init__()
        self._destination = destination

    def expand(self, batches: PCollection[Batch]) -> Any:
        stage = beam.ParDo(_Stage(self._destination)).with_output_types(Any)
        staged = batches | "Stage" >> stage.with_outputs("tally", main="parts")
        return staged.parts, staged.tally | beam.CombineGlobally(Merge(Tally))


class _Stage(beam.DoFn):
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._monitor = monitor.current()

    def start_bundle(self) -> None:
        self._buffer = PartBuffer(self._destination)

    def process(self, batch: Batch) -> Iterator[Any]:
        with self._monitor.working():
            if not isinstance(batch, Batch):
                raise TypeError("WriteShards takes the output of BuildExamples.")
            container(self._destination.options.container).check(batch.schema)
            self._buffer.add(batch)
        self._monitor.progress.advance(len(batch) + len(batch.rejections))
        # For a runner's dashboard only. Retries inflate metrics, so no decision rests on them.
        Metrics.counter("shardmill", "records").inc(len(batch))
        for reason, count in Counter(rejection.reason for rejection in batch.rejections).items():
            Metrics.counter("shardmill", f"rejected_{reason}").inc(count)
        if self._buffer.is_full:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        with self._monitor.working():
            path, tally = self._buffer.write()
        self.start_bundle()
        if path:
            yield GlobalWindows.windowed_value(os.fsencode(path))  # Beam's str must be UTF-8.
        yield beam.pvalue.TaggedOutput("tally", GlobalWindows.windowed_value(tally))
