"""Staged shards as a data set to validate, and what their report means for publishing."""

from collections.abc import Sequence
from typing import get_args

from shardmill import storage
from shardmill.errors import SurroundingsError
from shardmill.messages import printable
from shardmill.result import GateResult
from shardmill.shards import names
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Dataset, FaultCode, ShardFile
from shardmill.validation.criteria import Criteria, ValidationTask
from shardmill.validation.gate import Gate
from shardmill.validation.report.files import PAGE
from shardmill.validation.report.model import Report
from shardmill.validation.report.terminal import finding_texts, names_records
from shardmill.validation.roles import roles_in

Draft = tuple[Manifest, Sequence[ShardFile]]  # The would-be manifest, and its staged shards.


def as_task(draft: Draft, gate: Gate, folder: str, staging: str) -> ValidationTask:
    manifest, shards = draft
    dataset = Dataset(folder, tuple(shards), manifest, ())
    criteria = Criteria(
        folder,
        manifest,
        faults=(),
        roles=roles_in(dataset),
        stored_bytes=sum(shard.size for shard in shards),
        scratch=storage.join(staging, "validation"),
        fail_on=gate.fail_on,
        report=storage.join(folder, names.FAILED_REPORT),
        reports_a_pass=False,
        schema=gate.schema,
        baseline=gate.baseline,
        ignore_drift=gate.ignore_drift,
    )
    return ValidationTask(dataset, criteria)


def rule_on(report: Report, folder: str) -> GateResult:
    page = storage.join(folder, names.FAILED_REPORT, PAGE)
    if any(finding.code in get_args(FaultCode) for finding in report.findings):
        # This run has just written them, so the source isn't at fault.
        raise SurroundingsError(
            f"{folder}: the staged shards don't read back as they were written. See {page}. "
            "Nothing was published. Check the storage, and run it again."
        )
    failing = [finding for finding in report.findings if finding.code in report.fail_on]
    # Notices are for someone who reviews the data, and would be noise in a scheduled run's log.
    others = [f for f in report.findings if f.code not in report.fail_on and f.severity != "notice"]
    warnings = list(finding_texts(others, "the report" if failing else "validate --json"))
    if not failing:
        return GateResult(None, warnings)
    texts = finding_texts(failing, "the report")
    last = f"The full report is {page}."
    if names_records(failing):
        last += f" Copy {names.FIXES} from its folder, review it, and pass the copy as --fixes."
    parts = "The new data failed validation.", *texts, printable(last)
    return GateResult("\n\n".join(parts), warnings)
