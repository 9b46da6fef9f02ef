"""Read the shards' records, then parse them and compute their statistics, findings and report."""

from functools import partial

import apache_beam as beam

from shardmill.pipelines.launch.staleness import renew_validation
from shardmill.shards.model import Dataset
from shardmill.transforms.after_check import AfterCheck
from shardmill.transforms.statistics import ComputeStatistics, ReadRecords
from shardmill.transforms.validation import TellLauncher
from shardmill.validation.criteria import Criteria, ValidationTask


def build(
    pipeline: beam.Pipeline, dataset: Dataset, criteria: Criteria, may_run_later: bool = False
) -> None:
    task = pipeline | beam.Create([ValidationTask(dataset, criteria)])
    if may_run_later:
        task = task | "IfNotStale" >> AfterCheck(partial(renew_validation, dataset, criteria))
    embeds = bool(criteria.model or criteria.embeddings)
    _ = task | ReadRecords() | ComputeStatistics.for_task(task, embeds) | TellLauncher()
