"""What `convert`, `validate` and `info` return."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ConvertResult:
    """The keys of `shardmill convert --json`, as attributes."""

    records: int
    rejected: int
    skipped: int
    encoded: int
    reused: int
    dropped_boxes: int
    splits: dict[str, int]
    warnings: list[str]
    filtered: int = 0


@dataclass(frozen=True)
class Launched:
    """What the command prints in place of a result, where it doesn't wait for the job."""

    job: str | None  # The runner's id, once the job is submitted.
    message: str


@dataclass(frozen=True)
class ValidateResult:
    """The keys of report.json, as attributes."""

    format_version: int
    ok: bool
    records: int
    splits: dict[str, Any]
    findings: list[dict[str, Any]]


@dataclass(frozen=True)
class DatasetInfo:
    """What a data set holds."""

    labels: list[str | None]  # Class names by id, with None for an id that no class has.
    splits: dict[str, int]  # How many records each has.
    features: dict[str, dict[str, Any]]  # As in manifest.json.


@dataclass(frozen=True)
class GateResult:
    """What the gate made of the staged shards. With no gate, there is nothing to say."""

    failure: str | None = None
    warnings: list[str] = field(default_factory=list)
