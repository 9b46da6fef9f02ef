"""What the launcher settles before a validation starts, so that a wrong call fails at once."""

from shardmill import storage
from shardmill.config.findings import ERRORS
from shardmill.config.validate import ValidateOptions
from shardmill.errors import UsageError, did_you_mean
from shardmill.shards.described import stated_features, stated_labels
from shardmill.shards.model import Dataset
from shardmill.shards.side_files import side_file_faults
from shardmill.validation.changes import blaming_changes, stamps_of
from shardmill.validation.checks.baseline_file import read_baseline
from shardmill.validation.checks.schema_file import read_schema
from shardmill.validation.criteria import Criteria
from shardmill.validation.embeddings.model import checked_model
from shardmill.validation.roles import Roles, roles_in


def make_criteria(dataset: Dataset, options: ValidateOptions, scratch: str) -> Criteria:
    report = storage.resolve(options.report) if options.report else None
    if report and storage.exists(report) and not storage.is_folder(report):
        raise UsageError(f"--report {report} is a file. Name a folder.")
    stamps = stamps_of(dataset)
    with blaming_changes(dataset, stamps):
        roles = Roles() if options.quick else roles_in(dataset)
        faults = (*dataset.faults, *side_file_faults(dataset))
    if dataset.shards:  # A pipeline's records aren't known yet.
        _check_embeddable(dataset, options, roles)
    return Criteria(
        dataset.location,
        dataset.manifest,
        faults,
        roles,
        sum(shard.size for shard in dataset.shards),
        scratch,
        options.fail_on | set(ERRORS),
        report,
        options.quick,
        read_schema(storage.resolve(options.schema)) if options.schema else None,
        read_baseline(storage.resolve(options.baseline)) if options.baseline else None,
        stated_labels=stated_labels(dataset.described, roles.label),
        stamps=stamps,
        folders={d.prefix: d.manifest for d in dataset.described if d.prefix and d.manifest},
        stated_features=stated_features(dataset.described),
        container=dataset.shards[0].container if dataset.shards else "tfrecord",
        is_list=bool(dataset.places),
        ignore_drift=frozenset(options.ignore_drift),
        model=checked_model(options.model) if options.model else None,
        embeddings=options.embeddings,
    )


def _check_embeddable(dataset: Dataset, options: ValidateOptions, roles: Roles) -> None:
    if options.model and not roles.image:
        raise UsageError(
            f"--model takes images, and {dataset.location} has none. Use --embeddings FEATURE."
        )
    name, manifest = options.embeddings, dataset.manifest
    if name and manifest and name not in (features := manifest.schema.features):
        raise UsageError(
            f"--embeddings {name}: {dataset.location} has no such feature."
            + did_you_mean(name, features)
        )
