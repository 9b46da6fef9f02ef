"""Leave out the records that `validate` would find to be copies."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput

from shardmill.elements import dedupe
from shardmill.elements.parking import Parked
from shardmill.output.destination import Destination
from shardmill.records.batch import Batch
from shardmill.transforms.steps import Merge, flat_map, map_each, one_of
from shardmill.validation.criteria import Criteria
from shardmill.validation.duplicates import Duplicates, find_drops, is_near, search_partition
from shardmill.workers import monitor

Partition = tuple[int, Iterable[Any]]  # Its number, and the places of its fingerprints.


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
        partitions = (
            parked
            | beam.Values()
            | "Spread" >> beam.Reshuffle()
            | "Fingerprint" >> flat_map(dedupe.fingerprint, criteria, gives=tuple[int, Any])
            | beam.GroupByKey()
        )
        links = (
            partitions
            | "FindLinks" >> flat_map(_find_links, criteria, gives=Duplicates)
            | "MergeLinks" >> beam.CombineGlobally(Merge(Duplicates))
        )
        drops = (
            partitions
            | "FindDrops" >> flat_map(_find_drops, criteria, one_of(links), gives=Any)
            | "SortOut" >> flat_map(dedupe.sort_out, destination, gives=tuple[str, Any])
        )
        step = flat_map(resume, gives=Any).with_outputs("copies", main="batches")
        resumed = (parked, drops) | beam.CoGroupByKey() | "Resume" >> step
        resumed.batches.element_type = Batch
        return resumed.batches, resumed.copies


def _find_links(group: Partition, criteria: Criteria) -> Iterator[Duplicates]:
    if is_near(group[0]):
        yield search_partition(*group, criteria)


def _find_drops(group: Partition, criteria: Criteria, links: Duplicates) -> list[str]:
    number, places = group
    return [] if is_near(number) else find_drops(((number, p) for p in places), criteria, links)
