"""From a merged Summary to the report."""

from dataclasses import replace

from shardmill import storage
from shardmill.config.findings import ERRORS, WARNINGS
from shardmill.shards.model import Dataset
from shardmill.validation import handover
from shardmill.validation.duplicates import Duplicates
from shardmill.validation.findings import Finding
from shardmill.validation.plan import Criteria
from shardmill.validation.report.files import write_report
from shardmill.validation.report.model import Report
from shardmill.validation.samples import Samples
from shardmill.validation.summary import Summary


def conclude_once(
    summary: Summary, duplicates: Duplicates, dataset: Dataset, plan: Criteria
) -> Report:
    """Hands the report over and deletes the working files, which a repeat then can't need."""
    if not plan.handover:
        return conclude(summary, duplicates, dataset, plan)
    report = handover.recorded(plan.handover)
    if report is None:
        report = conclude(summary, duplicates, dataset, plan)
        handover.record(plan.handover, report)
    storage.delete_folder(plan.scratch)
    return report


def conclude(summary: Summary, duplicates: Duplicates, dataset: Dataset, plan: Criteria) -> Report:
    """Also writes the report's files, if they were asked for. Safe to repeat."""
    splits = summary.statistics.figures(plan)
    findings = [*summary.findings(splits, plan), *duplicates.findings(splits, plan)]
    findings.sort(key=lambda finding: (ERRORS + WARNINGS).index(finding.code))
    shown = [example for finding in findings for example in finding.examples]
    samples = Samples.fetch(
        dataset, plan, [*shown, *(summary.gallery.examples if plan.report else ())]
    )
    findings = [_with_names(finding, samples, plan) for finding in findings]
    report = Report(plan.location, len(dataset.shards), splits, findings, plan.fail_on, plan.quick)
    if plan.report and (plan.reports_a_pass or not report.ok):
        write_report(plan.report, report, summary.gallery, samples, plan)
    return report


def _with_names(finding: Finding, samples: Samples, plan: Criteria) -> Finding:
    examples = map(samples.with_path, finding.examples)
    if finding.code == "label_conflict" and not plan.labels:
        examples = map(samples.with_class_names, examples)
    return replace(finding, examples=tuple(examples))
