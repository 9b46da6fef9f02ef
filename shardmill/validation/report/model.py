"""A finished validation."""

import json
from dataclasses import dataclass
from typing import Any, Self

from shardmill.result import ValidateResult
from shardmill.validation.advice import copy_command
from shardmill.validation.criteria import ValidationTask
from shardmill.validation.figures import Splits
from shardmill.validation.findings import Finding

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Report:
    location: str
    shards: int
    splits: Splits
    findings: list[Finding]  # Errors first.
    fail_on: frozenset[str]  # The codes that fail it: every error, and those asked for.
    quick: bool
    # For the advice that ends a summary.
    copy_command: str | None = None  # Where the shards have no convert command to run again.
    had_fixes: bool = False

    @classmethod
    def of(cls, result: ValidateResult, task: ValidationTask) -> Self:
        criteria, shards = task.criteria, len(task.dataset.shards)
        findings = list(map(Finding.from_json, result.findings))
        manifest = None if criteria.folders else criteria.manifest
        return cls(
            criteria.location,
            shards,
            result.splits,
            findings,
            criteria.fail_on,
            criteria.quick,
            copy_command=None if manifest else copy_command(criteria),
            had_fixes=bool(manifest and manifest.options.get("fixes")),
        )

    def result(self) -> ValidateResult:
        """With the very types that report.json is read as."""
        return ValidateResult(**json.loads(json.dumps(self.to_json())))

    @property
    def ok(self) -> bool:
        return not any(finding.code in self.fail_on for finding in self.findings)

    @property
    def records(self) -> int:
        return sum(split["records"] for split in self.splits.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "ok": self.ok,
            "records": self.records,
            "splits": self.splits,
            "findings": [finding.to_json() for finding in self.findings],
        }
