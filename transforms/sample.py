"""Apply --sample and --max-per-class."""

from collections.abc import Callable
from typing import Any

from apache_beam.pvalue import PCollection

from shardmill.config.convert import ConvertOptions
from shardmill.records.batch import Batch
from shardmill.steps.sample import Limits, Sampler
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
    watcher = monitor.current()

    def keep(batch: Batch, limits: Limits) -> Batch:
        kept = sampler.keep(batch, limits)
        watcher.progress.advance(len(batch) - len(kept))  # No later step sees these.
        return kept

    return read("ReadUnits") | "Sample" >> map_each(keep, one_of(limits), gives=Batch)
