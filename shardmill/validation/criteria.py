"""What the records are judged against, which every step of a validation knows beforehand."""

from collections.abc import Mapping
from dataclasses import dataclass

from shardmill.config.findings import ERRORS
from shardmill.records.schema import Feature
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Dataset, Fault
from shardmill.validation.findings import Finding
from shardmill.validation.roles import Roles


@dataclass(frozen=True)
class Criteria:
    location: str  # DATASET, as the user gave it.
    manifest: Manifest | None
    faults: tuple[Fault, ...]  # Missing and stray shards.
    roles: Roles
    stored_bytes: int  # Of all the shards.
    scratch: str  # A folder for this run's working files, which the run deletes.
    fail_on: frozenset[str] = frozenset(ERRORS)
    report: str | None = None  # The folder to write to.
    quick: bool = False  # Nothing is parsed, so there are no statistics.
    schema: str | None = None  # The text of --schema.
    baseline: bytes | None = None  # The report.json of --baseline.
    handover: str | None = None  # Where the graph leaves its result, for a launcher or a retry.
    reports_a_pass: bool = True  # Otherwise the files are written only if the data fails.
    stated_labels: tuple[str | None, ...] = ()  # By other files, where there is no one manifest.
    stamps: Mapping[str, str] | None = None  # The shards' at the start, where they may change.
    stated_features: Mapping[str, Feature] | None = None  # By shards that have no manifest.
    container: str = "tfrecord"
    is_list: bool = False  # Several paths were given, so `location` is no path.
    folders: Mapping[str, Manifest] | None = None  # By prefix, where `manifest` joins several.
    ignore_drift: frozenset[str] = frozenset()
    model: str | None = None  # A name on the model hub, or an absolute path.
    embeddings: str | None = None  # The feature that holds them.

    @property
    def features(self) -> Mapping[str, Feature]:
        return self.manifest.schema.features if self.manifest else self.stated_features or {}

    @property
    def labels(self) -> tuple[str | None, ...]:
        return self.manifest.schema.labels if self.manifest else self.stated_labels


@dataclass(frozen=True)
class ValidationTask:
    """What to validate, and how. It is an element, since a gate learns it only as the job runs."""

    dataset: Dataset
    criteria: Criteria
    findings: tuple[Finding, ...] = ()  # Known beforehand: a gate's, of the new source files.
