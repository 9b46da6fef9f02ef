"""Apply --sample and --max-per-class."""

from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from shardmill.config.convert import ConvertOptions
from shardmill.records.batch import Batch
from shardmill.steps.sample import Limits, Refill, Sampler
from shardmill.transforms.ranks import KEYED, FindRanked
from shardmill.transforms.steps import flat_map, map_each, one_of
from shardmill.workers import monitor


def sampled(read: Callable[[str], PCollection[Batch]], options: ConvertOptions) -> Any:
    """The batches to keep. `read` reads the source under a label.

    Each pass reads it anew, since the local runner would hold what waits for the next in memory.
    """
    sampler = Sampler.of(options)
    if sampler is None:
        return read("ReadUnits")
    passes = tuple(
        read(f"ReadTo{job}") | f"HashTo{job}" >> flat_map(sampler.hashes_by_key, gives=KEYED)
        for job in ("Count", "Narrow")
    )
    limits = (
        passes
        | "RankForSample" >> FindRanked(sampler.last_rank)
        | "Limits" >> map_each(sampler.limits, gives=Any)
    )
    keep = beam.ParDo(_Keep(sampler), one_of(limits)).with_output_types(Batch)
    return read("ReadUnits") | "Sample" >> keep


class _Keep(beam.DoFn):
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._monitor = monitor.current()

    def start_bundle(self) -> None:
        self._refill = Refill()

    def process(self, batch: Batch, limits: Limits) -> Iterator[Batch]:
        with self._monitor.working():
            kept = self._sampler.keep(batch, limits)
            ready = list(self._refill.add(kept, len(batch)))
        self._monitor.progress.advance(len(batch) - len(kept))  # No later step sees these.
        yield from ready

    def finish_bundle(self) -> Iterator[Any]:
        with self._monitor.working():
            ready = list(self._refill.flush())
        yield from map(GlobalWindows.windowed_value, ready)
