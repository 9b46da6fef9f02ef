"""Spare a rerun the work that an earlier run has done."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from shardmill.output.destination import Destination
from shardmill.output.reuse import embedded, join, state
from shardmill.output.reuse.recall import recall
from shardmill.records.batch import Batch
from shardmill.records.plan import Plan
from shardmill.records.schema import IMAGE_DATA
from shardmill.sources import digests
from shardmill.steps.catalog import Holder
from shardmill.steps.media import MediaStep
from shardmill.transforms.steps import flat_map, map_each, one_of
from shardmill.workers import monitor


class SurveyNamedImages(beam.PTransform[Any, Any]):
    """Gives the Plan again, now that the images which a table names have been looked up."""

    def __init__(self, destination: Destination, plan: PCollection[Plan]) -> None:
        super().__init__()
        self._destination = destination
        self._plan = plan

    def expand(self, batches: PCollection[Batch]) -> Any:
        destination = self._destination

        def complete(digest: int, plan: Plan) -> Plan:
            return state.settle(replace(plan, digest=plan.digest + digest), destination)

        return (
            batches
            | "Hash" >> map_each(digests.of_named_images, gives=Any)
            | beam.CombineGlobally(_add_up)
            | "Complete" >> map_each(complete, one_of(self._plan), gives=Plan)
        )


def _add_up(digests: Iterable[int]) -> Any:  # As `int`, Beam would allow only 64 bits.
    return sum(digests)


class ReuseImages(beam.PTransform[Any, Any]):
    """Fills in the images that `holders` have, and shares out the other rows to be decoded.

    Only rows and cache entries cross its shuffles. No Flatten may follow the recall, since the
    local runner would hold its images in memory.
    """

    def __init__(
        self,
        destination: Destination,
        holders: Sequence[Holder],
        plan: PCollection[Plan],
        step: MediaStep,
    ) -> None:
        super().__init__()
        self._destination = destination
        self._holders = list(holders)
        self._plan = plan
        self._step = step

    def expand(self, batches: PCollection[Batch]) -> Any:
        destination, holders, step = self._destination, self._holders, self._step

        def read_catalog(number: int, plan: Plan) -> Iterable[tuple[int, bytes]]:
            if plan.is_settled:
                return ()
            return join.partition_catalog(number, holders[number], _partitions(destination, plan))

        def match(group: tuple[int, Iterable[bytes]]) -> Iterator[tuple[join.Lot, bytes]]:
            return join.match(*group, holders, step)

        def fill_in(group: tuple[join.Lot, Iterable[bytes]]) -> Iterator[Batch]:
            for batch, holder in join.open_lot(*group, holders):
                yield from recall(batch, holder, step)

        plan = one_of(self._plan)
        gather = beam.ParDo(_PartitionRows(destination, step), plan).with_output_types(
            tuple[int, bytes]
        )
        rows = batches | "PartitionRows" >> gather
        entries = (
            batches.pipeline
            | "Holders" >> beam.Create(range(len(holders)))
            | "ReadCatalogs" >> flat_map(read_catalog, plan, gives=tuple[int, bytes])
        )
        return (
            (rows, entries)
            | "RowsAndEntries" >> beam.Flatten()
            | "GroupByKey" >> beam.GroupByKey()
            | "Match" >> flat_map(match, gives=tuple[join.Lot, bytes])
            | "GroupByHolder" >> beam.GroupByKey()
            | "Recall" >> flat_map(fill_in, gives=Batch)
        )


def _partitions(destination: Destination, plan: Plan) -> int:
    before = destination.continues.records if destination.continues else 0
    return join.count_partitions(max(before, plan.items))


class _PartitionRows(beam.DoFn):
    """Gathers rows first, or each partition would get a great many tiny batches."""

    def __init__(self, destination: Destination, step: MediaStep) -> None:
        self._destination = destination
        self._step = step
        self._monitor = monitor.current()

    def start_bundle(self) -> None:
        self._batches: list[Batch] = []
        self._rows = 0

    def process(self, batch: Batch, plan: Plan) -> Iterator[Any]:
        if plan.is_settled:
            return
        self._partitions = _partitions(self._destination, plan)
        if batch.rejections or batch.notes or batch.dropped or batch.schema.labels:
            yield join.pass_through(batch, self._partitions)
        if not len(batch):
            return
        with self._monitor.working():
            if batch.schema.features["image"] == IMAGE_DATA:
                batch = embedded.set_aside(batch, self._destination.fresh_path("images"))
        self._batches.append(replace(batch, schema=replace(batch.schema, labels=())))
        self._rows += len(batch)
        if self._rows >= join.ROWS_PER_PARTITION:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        batches = self._batches
        self.start_bundle()
        if batches:
            keyed = join.partition_rows(batches, self._step, self._partitions)
            yield from map(GlobalWindows.windowed_value, keyed)
