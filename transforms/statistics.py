"""Parse chunks of records, measure them and check them."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from shardmill.shards.model import Chunk
from shardmill.transforms.steps import Merge, flat_map, one_of
from shardmill.validation.criteria import ValidationTask
from shardmill.validation.summary import Summary, summarize_in_helper
from shardmill.workers import monitor


class ComputeStatistics(beam.PTransform[Any, Any]):
    """Gives one Summary, and the fingerprints' places. Provisional: its arguments may change."""

    def __init__(self, task: PCollection[ValidationTask]) -> None:
        super().__init__()
        self._task = task

    def expand(self, chunks: PCollection[Chunk]) -> Any:
        watcher = monitor.current()

        def summarize(chunk: Chunk, task: ValidationTask) -> Iterator[Any]:
            summary, fingerprints = summarize_in_helper(chunk, task.criteria)
            watcher.progress.advance(len(chunk))
            yield summary
            yield from (beam.pvalue.TaggedOutput("fingerprints", place) for place in fingerprints)

        step = flat_map(summarize, one_of(self._task), gives=Any)
        found = chunks | "Summarize" >> step.with_outputs("fingerprints", main="summaries")
        return found.summaries | beam.CombineGlobally(Merge(Summary)), found.fingerprints
