"""The closing summary of `validate`, and the findings of `convert --validate`."""

import re
from collections.abc import Iterator, Sequence
from typing import get_args

from shardmill import storage
from shardmill.messages import as_lines, counted, listed
from shardmill.shards.find import as_argument
from shardmill.shards.model import FaultCode
from shardmill.shards.names import FIXES
from shardmill.validation.findings import Example, Finding
from shardmill.validation.report import charts, wording
from shardmill.validation.report.files import PAGE
from shardmill.validation.report.model import Report

_MOST_EXAMPLES = 3
_MOST_FINDINGS_PER_CODE = 5
_MOST_SPLITS = 8
_MOST_IMAGE_FEATURES = 3
_MOST_SIZES = 5
_MOST_CLASSES = 8
_LONGEST_TEXT = 300


def validation_summary(report: Report, report_folder: str | None) -> str:
    return as_lines(_lines(report, report_folder))


def finding_texts(findings: Sequence[Finding], listed_by: str) -> Iterator[str]:
    """A paragraph for each, for `convert --validate`. It leaves out the severity."""
    for first, *examples in _paragraphs(findings, listed_by):
        yield as_lines([re.sub("^(error|warning|notice) ", "", first), *examples])


def _lines(report: Report, report_folder: str | None) -> Iterator[str]:
    yield f"{wording.headline(report)}: {wording.tally(report)} in {report.location}."
    splits = (f"{name} {split['records']:,}" for name, split in report.splits.items())
    total = f"{counted(report.records, 'record')} in {counted(report.shards, 'shard')}"
    yield f"{total}: {listed(splits, _MOST_SPLITS)}." if report.splits else f"{total}."
    if report.quick:
        yield "Only framing, checksums and the manifest were checked."

    for paragraph in _paragraphs(report.findings, "--json"):
        yield ""
        yield from paragraph

    if found := list(_annotations(report)):
        yield ""
        yield from found
    if clips := list(_clips(report)):
        yield ""
        yield from clips
    if channels := list(_channels(report)):
        yield ""
        yield from channels
    if report_folder or report.findings:
        yield ""
    if report_folder:
        yield f"Report: {storage.join(report_folder, PAGE)}"
    if report.findings:  # The first line has often scrolled away.
        verdict = f"{wording.headline(report)} with {wording.tally(report)}."
        yield verdict + _next_step(report, report_folder)


def names_records(findings: Sequence[Finding]) -> bool:
    """Whether fixes.csv has a row that convert can act on. Damage has advice of its own."""
    whole = (finding for finding in findings if finding.code not in get_args(FaultCode))
    return any(example.record is not None for finding in whole for example in finding.examples)


def _next_step(report: Report, report_folder: str | None) -> str:
    """A command comes last, with no full stop, so that it can be copied."""
    if not names_records(report.findings):
        return ""
    if not report_folder:
        return f" To list every record in {FIXES}, run this again with --report DIR"
    path = storage.join(report_folder, FIXES)
    if report.had_fixes:  # By itself, the new file would undo them.
        step = "add its rows to the --fixes file that made these shards, and convert again."
    elif report.copy_command:
        step = f"run: {report.copy_command} --fixes {as_argument(path)}"
    else:
        step = f"run your convert command again with --fixes {as_argument(path)}"
    return f" Review {path}, then {step}"


def _paragraphs(findings: Sequence[Finding], listed_by: str) -> Iterator[list[str]]:
    for code in dict.fromkeys(finding.code for finding in findings):
        alike = [finding for finding in findings if finding.code == code]
        yield from (list(_finding(finding)) for finding in alike[:_MOST_FINDINGS_PER_CODE])
        if rest := alike[_MOST_FINDINGS_PER_CODE:]:
            yield [f"And {counted(len(rest), f'more {code} finding')}, which {listed_by} lists."]


def _finding(finding: Finding) -> Iterator[str]:
    # Not wrapped, since a message may hold a command to copy.
    yield f"{finding.severity} {finding.code}: {finding.message}"
    for example in finding.examples[:_MOST_EXAMPLES]:
        yield f"  {_example(example)}"
        if example.same_as:
            yield f"    and {_example(example.same_as)}"


def _example(example: Example) -> str:
    where = wording.place(example)
    if example.path:
        where = f"{wording.shortened(example.path, _LONGEST_TEXT)} ({where})"
    detail = f": {wording.shortened(example.detail, _LONGEST_TEXT)}" if example.detail else ""
    return where + detail


def _annotations(report: Report) -> Iterator[str]:
    """Of all splits together."""
    if boxes := [split["boxes"] for split in report.splits.values() if "boxes" in split]:
        count, records, small, medium, large = (
            sum(each)
            for each in zip(
                *((b["count"], b["records"], b["small"], b["medium"], b["large"]) for b in boxes),
                strict=True,
            )
        )
        classes = (
            f"{wording.shortened(row.label, 40)} ({sum(bar.number or 0 for bar in row.bars):,})"
            for row in charts.box_balance(report.splits).rows
        )
        total = f"{counted(count, 'box', 'boxes')} in {counted(records, 'record')}"
        yield f"{total}: {listed(classes, _MOST_CLASSES) or 'too many classes to list'}."
        if small + medium + large:
            yield f"  By area: {small:,} small, {medium:,} medium, {large:,} large."
    if ids := charts.mask_ids(report.splits):
        pixels = {row.label: sum(bar.number or 0 for bar in row.bars) for row in ids}
        every = sum(pixels.values())
        shares = (f"{label} ({wording.percent(n / every)})" for label, n in pixels.items())
        yield f"Mask ids, with their share of the pixels: {listed(shares, 3 * _MOST_CLASSES)}."


def _clips(report: Report) -> Iterator[str]:
    lines: dict[str, list[str]] = {}
    for split, figures in list(report.splits.items())[:_MOST_SPLITS]:
        for name, feature in figures["features"].items():
            if audio := feature.get("audio"):
                rates = listed((f"{int(rate):,}" for rate in audio["sample_rates"]), _MOST_SIZES)
                channels = listed(audio["channels"], _MOST_SIZES)
                lines.setdefault(f"Audio in {name!r}:", []).append(
                    f"  {split}: {counted(audio['count'], 'clip')} of "
                    f"{wording.spread(audio['seconds'])} s, "
                    f"{wording.duration(audio['total_seconds'])} in all; {rates} Hz; "
                    f"{channels} channel{'s' * (channels != '1')}"
                )
            elif "image" in feature and "steps" in feature:
                image = feature["image"]
                lines.setdefault(f"Video in {name!r}:", []).append(
                    f"  {split}: {counted(feature['present'], 'clip')} of "
                    f"{wording.spread(feature['steps'])} frames; "
                    f"{wording.spread(image['width'])} wide, {wording.spread(image['height'])} high"
                )
    for title in list(lines)[:_MOST_IMAGE_FEATURES]:
        yield from (title, *lines[title])


def _channels(report: Report) -> Iterator[str]:
    """Of the training split, or else of the largest: images are normalized by that one."""
    if not report.splits:
        return
    split = max(report.splits, key=lambda name: (name == "train", report.splits[name]["records"]))
    features = report.splits[split]["features"].items()
    images = [(name, f["image"]) for name, f in features if "image" in f and f["image"]["mean"]]
    for name, image in images[:_MOST_IMAGE_FEATURES]:
        yield f"Channels of {name!r} in {split}, from 0 to 1:"
        yield f"  mean = {wording.channel_values(image['mean'])}"
        yield f"  std = {wording.channel_values(image['std'])}"
