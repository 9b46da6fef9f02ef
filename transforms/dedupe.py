"""Leave out the records that `validate` would find to be copies."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.combiners import ToList

from shardmill.elements import dedupe
from shardmill.elements.parking import Parked
from shardmill.output.destination import Destination
from shardmill.records.batch import Batch
from shardmill.transforms.steps import Merge, flat_map, map_each, one_of
from shardmill.validation.duplicates import find_drops
from shardmill.workers import monitor


class DropCopies(beam.PTransform[Any, Any]):
    """Gives the batches without their copies, and the files that keep those for a rerun.

    Records wait in files until all have been compared. Only the files' names are shuffled.
    """

    def __init__(self, destination: Destination) -> None:
        super().__init__()
        self._destination = destination

    def expand(self, batches: PCollection[Batch]) -> Any:
        destination, watcher = self._destination, monitor.current()

        def set_aside(batch: Batch) -> Iterator[Any]:
            parked, survey = dedupe.set_aside(batch, destination)
            watcher.progress.advance(len(batch) + len(batch.rejections))
            yield dedupe.name_of(parked), parked
            yield TaggedOutput("surveys", survey)

        def resume(group: tuple[str, tuple[Iterable[Parked], Iterable[Any]]]) -> Iterator[Any]:
            _, (waiting, drops) = group
            for parked in waiting:  # Those without records share a name, and have no drops.
                batch, path = dedupe.resume(parked, drops, destination)
                yield batch
                if path:
                    yield TaggedOutput("copies", path)

        step = flat_map(set_aside, gives=Any).with_outputs("surveys", main="parked")
        aside = batches | "SetAside" >> step
        parked = aside.parked | "Key" >> map_each(lambda pair: pair, gives=tuple[str, Any])
        criteria = one_of(
            aside.surveys
            | beam.CombineGlobally(Merge(dedupe.Survey))
            | "Describe" >> map_each(dedupe.criteria_for, destination, gives=Any)
        )
        drops = (
            parked
            | beam.Values()
            | "Spread" >> beam.Reshuffle()
            | "Fingerprint" >> flat_map(dedupe.fingerprint, criteria, gives=tuple[int, Any])
            | ToList()
            | "FindDrops" >> flat_map(find_drops, criteria, gives=Any)
            | "SortOut" >> flat_map(dedupe.sort_out, destination, gives=tuple[str, Any])
        )
        step = flat_map(resume, gives=Any).with_outputs("copies", main="batches")
        resumed = (parked, drops) | beam.CoGroupByKey() | "Resume" >> step
        resumed.batches.element_type = Batch
        return resumed.batches, resumed.copies
