"""What the launcher settles before a validation starts, so that a wrong call fails at once."""

import itertools
from collections.abc import Iterator

from shardmill import storage
from shardmill.config.findings import ERRORS
from shardmill.config.validate import ValidateOptions
from shardmill.errors import UsageError
from shardmill.shards.model import Dataset, Parsed
from shardmill.shards.parse import parse_examples
from shardmill.shards.read import first_records
from shardmill.validation.checks.baseline_file import read_baseline
from shardmill.validation.checks.schema_file import read_schema
from shardmill.validation.criteria import Criteria
from shardmill.validation.roles import SAMPLED_RECORDS, Roles, find_roles

_SHARDS_TO_SAMPLE = 3  # Of each split.


def make_criteria(dataset: Dataset, options: ValidateOptions, scratch: str) -> Criteria:
    report = storage.resolve(options.report) if options.report else None
    if report and storage.exists(report) and not storage.is_folder(report):
        raise UsageError(f"--report {report} is a file. Name a folder.")
    sample = [] if dataset.manifest or options.quick else list(_sample(dataset))
    return Criteria(
        dataset.location,
        dataset.manifest,
        dataset.faults,
        Roles() if options.quick else find_roles(sample, dataset.manifest),
        sum(shard.size for shard in dataset.shards),
        scratch,
        options.fail_on | set(ERRORS),
        report,
        options.quick,
        read_schema(storage.resolve(options.schema)) if options.schema else None,
        read_baseline(storage.resolve(options.baseline)) if options.baseline else None,
    )


def _sample(dataset: Dataset) -> Iterator[Parsed]:
    by_split = sorted(dataset.shards, key=lambda shard: shard.split)
    for _, shards in itertools.groupby(by_split, key=lambda shard: shard.split):
        for shard in itertools.islice(shards, _SHARDS_TO_SAMPLE):
            yield parse_examples(first_records(shard, SAMPLED_RECORDS).records)
