"""From a merged Summary to the report."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import get_args

from shardmill import storage, typed_json
from shardmill.config.findings import CODES
from shardmill.errors import SurroundingsError
from shardmill.result import ValidateResult
from shardmill.shards.model import FaultCode
from shardmill.validation.changes import refuse_changed
from shardmill.validation.criteria import Criteria, ValidationTask
from shardmill.validation.duplicates import Duplicates
from shardmill.validation.findings import Finding
from shardmill.validation.report.files import write_report
from shardmill.validation.report.model import Report
from shardmill.validation.samples import Samples
from shardmill.validation.summary import Summary


def conclude_once(
    task: ValidationTask, summary: Summary, duplicates: Duplicates, notices: Iterable[Finding] = ()
) -> ValidateResult:
    """Hands the result over and deletes the working files, which a repeat then can't need."""
    task = replace(task, findings=(*task.findings, *notices))
    handover = task.criteria.handover
    if not handover:
        return _conclude(task, summary, duplicates).result()
    result = handed_over(handover)
    if result is None:
        result = _conclude(task, summary, duplicates).result()
        storage.write(handover, [json.dumps(vars(result)).encode()])
    storage.delete_folder(task.criteria.scratch)
    return result


def handed_over(path: str) -> ValidateResult | None:
    """The run's result, once it has one."""
    try:
        return typed_json.parse(storage.read(path), ValidateResult)
    except FileNotFoundError:
        return None
    except typed_json.Malformed as error:
        raise SurroundingsError(f"{path} is damaged ({error}). Run this again.") from None


def _conclude(task: ValidationTask, summary: Summary, duplicates: Duplicates) -> Report:
    """Also writes the report's files, if they were asked for. Safe to repeat."""
    dataset, criteria = task.dataset, task.criteria
    splits = summary.statistics.figures(criteria)
    findings = [*summary.findings(splits, criteria), *duplicates.findings(splits, criteria)]
    findings = [*task.findings, *findings]
    unlisted = {finding.code for finding in findings}.difference(CODES)
    assert not unlisted, f"shardmill/config/findings.py doesn't list {sorted(unlisted)}"
    findings.sort(key=lambda finding: CODES.index(finding.code))
    shown = [example for finding in findings for example in finding.examples]
    samples = Samples.fetch(
        dataset, criteria, [*shown, *(summary.gallery.examples if criteria.report else ())]
    )
    findings = [_with_names(finding, samples, criteria) for finding in findings]
    report = Report(
        criteria.location, len(dataset.shards), splits, findings, criteria.fail_on, criteria.quick
    )
    seems_damaged = any(finding.code in get_args(FaultCode) for finding in findings)
    refuse_changed(dataset, criteria.stamps, seems_damaged)
    if criteria.report and (criteria.reports_a_pass or not report.ok):
        together = summary.statistics.together() if len(splits) > 1 else None
        write_report(criteria.report, report, summary.gallery, samples, criteria, together)
    return report


def _with_names(finding: Finding, samples: Samples, criteria: Criteria) -> Finding:
    examples = map(samples.with_path, finding.examples)
    if finding.code == "label_conflict" and not criteria.labels:
        examples = map(samples.with_class_names, examples)
    return replace(finding, examples=tuple(examples))
