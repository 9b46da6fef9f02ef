"""From a merged Summary to the report."""

from dataclasses import replace

from shardmill import storage
from shardmill.config.findings import ERRORS, WARNINGS
from shardmill.shards.model import Dataset
from shardmill.validation import handover
from shardmill.validation.criteria import Criteria
from shardmill.validation.duplicates import Duplicates
from shardmill.validation.findings import Finding
from shardmill.validation.report.files import write_report
from shardmill.validation.report.model import Report
from shardmill.validation.samples import Samples
from shardmill.validation.summary import Summary


def conclude_once(
    summary: Summary, duplicates: Duplicates, dataset: Dataset, criteria: Criteria
) -> Report:
    """Hands the report over and deletes the working files, which a repeat then can't need."""
    if not criteria.handover:
        return conclude(summary, duplicates, dataset, criteria)
    report = handover.recorded(criteria.handover)
    if report is None:
        report = conclude(summary, duplicates, dataset, criteria)
        handover.record(criteria.handover, report)
    storage.delete_folder(criteria.scratch)
    return report


def conclude(
    summary: Summary, duplicates: Duplicates, dataset: Dataset, criteria: Criteria
) -> Report:
    """Also writes the report's files, if they were asked for. Safe to repeat."""
    splits = summary.statistics.figures(criteria)
    findings = [*summary.findings(splits, criteria), *duplicates.findings(splits, criteria)]
    findings.sort(key=lambda finding: (ERRORS + WARNINGS).index(finding.code))
    shown = [example for finding in findings for example in finding.examples]
    samples = Samples.fetch(
        dataset, criteria, [*shown, *(summary.gallery.examples if criteria.report else ())]
    )
    findings = [_with_names(finding, samples, criteria) for finding in findings]
    report = Report(
        criteria.location, len(dataset.shards), splits, findings, criteria.fail_on, criteria.quick
    )
    if criteria.report and (criteria.reports_a_pass or not report.ok):
        write_report(criteria.report, report, summary.gallery, samples, criteria)
    return report


def _with_names(finding: Finding, samples: Samples, criteria: Criteria) -> Finding:
    examples = map(samples.with_path, finding.examples)
    if finding.code == "label_conflict" and not criteria.labels:
        examples = map(samples.with_class_names, examples)
    return replace(finding, examples=tuple(examples))
