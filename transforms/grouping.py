"""Group a table's rows into sequences, for --sequence-by."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from shardmill.elements.grouping import parked, shaping, sorting
from shardmill.elements.grouping.parked import Waiting
from shardmill.output.destination import Destination
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.records.sequence_keys import rows_joined
from shardmill.steps.base import apply_steps
from shardmill.transforms.steps import Merge, flat_map, map_each, one_of
from shardmill.workers import monitor


class GroupRows(beam.PTransform[Any, Any]):
    """Gives what `ReadSequences` takes. Rows wait in files, and only their places are shuffled."""

    def __init__(self, destination: Destination, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._destination = destination
        self._plan = plan

    def expand(self, rows: PCollection[Batch]) -> Any:
        destination, plan = self._destination, one_of(self._plan)
        scratch, options = destination.scratch or destination.staging, destination.options

        def sort(partition: tuple[int, Iterable[Any]], plan: Plan) -> Iterator[Any]:
            spans, schema = sorted(partition[1]), (plan.as_read or plan).schema
            for found in sorting.sort_partition(spans, scratch, schema, options):
                yield found if isinstance(found, Waiting) else TaggedOutput("census", found)

        park = beam.ParDo(_Park(scratch), plan).with_output_types(Any)
        aside = rows | "Park" >> park.with_outputs("rest", main="spans")
        groups = (
            aside.spans
            | "Key" >> map_each(lambda pair: pair, gives=tuple[int, Any])
            | beam.GroupByKey()
            | "Sort" >> flat_map(sort, plan, gives=Any).with_outputs("census", main="waiting")
        )
        layout = (
            groups.census
            | beam.CombineGlobally(Merge(sorting.Census))
            | "Decide" >> map_each(shaping.decide, plan, destination, gives=Any)
        )
        waiting = (groups.waiting, aside.rest) | beam.Flatten() | "Spread" >> beam.Reshuffle()
        return waiting, layout


class ReadSequences(beam.PTransform[Any, Any]):
    """The plan's steps, such as --fixes, run here, so that they see whole sequences."""

    def __init__(self, destination: Destination, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._scratch = destination.scratch or destination.staging
        self._plan = plan

    def expand(self, grouped: Any) -> Any:
        (waiting, layout), scratch = grouped, self._scratch

        def read(one: Waiting, layout: shaping.Layout, plan: Plan) -> Iterator[Batch]:
            return apply_steps(shaping.as_batch(one, scratch, layout), plan.steps)

        return waiting | "Shape" >> flat_map(read, one_of(layout), one_of(self._plan), gives=Batch)


def count_progress(batches: PCollection[Batch]) -> Any:
    """The total is in rows, and later steps count only records."""
    watcher = monitor.current()

    def count(batch: Batch) -> Batch:
        watcher.progress.advance(rows_joined(batch.notes))
        return batch

    return batches | "CountRows" >> map_each(count, gives=Batch)


class _Park(beam.DoFn):
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._monitor = monitor.current()

    def start_bundle(self) -> None:
        self._rows: list[pa.Table] = []
        self._size = self._partitions = 0

    def process(self, batch: Batch, plan: Plan) -> Iterator[Any]:
        with self._monitor.working():
            rejections = parked.write_rejections(self._scratch, batch.rejections)
            if len(batch):
                self._rows.append(parked.as_rows(batch, (plan.as_read or plan).schema))
                self._size += self._rows[-1].nbytes
                self._partitions = parked.count_partitions(plan)
        if rejections or batch.notes:
            yield TaggedOutput("rest", Waiting(None, rejections, batch.notes))
        if self._size >= parked.PIECE_BYTES:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        if self._rows:
            with self._monitor.working():
                spans = parked.park(pa.concat_tables(self._rows), self._scratch, self._partitions)
            self.start_bundle()
            yield from map(GlobalWindows.windowed_value, spans)
