"""What a run did. The graph records it, and the launcher reports it."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from shardmill import storage, typed_json
from shardmill.config.convert import ConvertOptions, options_in
from shardmill.media import codec_of, media_in
from shardmill.media.video import SHORTENED
from shardmill.messages import counted, listed
from shardmill.output.leakage import shared_groups
from shardmill.output.missing_classes import missing_classes
from shardmill.output.tally import Tally
from shardmill.records.batch import ADDED, BY_RECORD, FILTERED
from shardmill.records.plan import Plan
from shardmill.records.sequence_keys import CONTEXT, FEATURE_LISTS, GROUPED
from shardmill.result import ConvertResult
from shardmill.shards import names
from shardmill.steps.fixes import CHANGED, MATCHED, MOVED, fixes_in
from shardmill.steps.media import REUSED
from shardmill.storage.archives.inside import EXTENSION as ARCHIVE

_ON_ROWS = ("add", "derive", "where")  # The steps that come before --sequence-by.


@dataclass(frozen=True)
class Outcome:
    splits: dict[str, int]
    classes: dict[str, dict[str, int]]  # Records by split and class.
    rejected: dict[str, int]  # By reason.
    first_rejections: dict[str, str]  # By reason.
    skipped: dict[str, int]  # By extension.
    reencoded: dict[str, int]  # By cause.
    source_bytes: int
    warnings: list[str]
    supervised: bool  # Whether `load` can give (image, label).
    stackable: bool  # Whether all records have one shape, as a model's batches need.
    shards: dict[str, int] = field(default_factory=dict)  # By split.
    dropped_boxes: dict[str, int] = field(default_factory=dict)  # By reason.
    first_dropped: list[str] = field(default_factory=list)
    filtered: dict[str, int] = field(default_factory=dict)  # By option, in the order of the steps.
    fixed: dict[str, int] = field(default_factory=dict)  # Records relabelled, and moved.
    added: int = 0  # Records beyond one for each that --map was given.
    stored_bytes: int = 0
    reused: int = 0  # Records whose images weren't decoded again, or that were left as they were.
    is_unchanged: bool = False  # Whether every shard was already as it should be.
    failure: str | None = None  # Why nothing was published. Its lines are printable.
    findings: list[str] = field(default_factory=list)  # The gate's warnings, as such lines too.
    container: str = "tfrecord"
    grouped: dict[str, int] = field(default_factory=dict)  # --sequence-by's rows, and sequences.
    context: list[str] = field(default_factory=list)  # The columns that it put there.
    noun: str = "image"  # What a record's file is called.

    def result(self) -> ConvertResult:
        records = sum(self.splits.values())
        return ConvertResult(
            records=records,
            rejected=sum(self.rejected.values()),
            skipped=sum(self.skipped.values()),
            encoded=records - self.reused,
            reused=self.reused,
            dropped_boxes=sum(self.dropped_boxes.values()),
            splits=self.splits,
            warnings=[*self.warnings, *self.findings],
            filtered=sum(self.filtered.values()),
        )


def summarize(tally: Tally, plan: Plan | None, options: ConvertOptions) -> Outcome:
    splits, filtered = tally.sorted_splits(), tally.noted(FILTERED)
    warnings = [*(plan.warnings if plan else ()), *tally.noted("warning")]
    warnings += filter(
        None, [shared_groups(tally), missing_classes(tally, options, plan is not None)]
    )
    if kinds := sorted(
        kind for kind in (plan.skipped if plan else ()) if re.fullmatch(ARCHIVE, kind)
    ):
        warnings.append(
            f"Skipped the {' and '.join(kinds)} files in SOURCE. To read an archive, name it as "
            "SOURCE, or with --add or --from."
        )
    if shortened := tally.notes[SHORTENED]:
        warnings.append(f"--max-frames shortened {counted(shortened, 'clip')}.")
    if fixes := fixes_in(plan):
        warnings += fixes.mismatches(tally.noted(MATCHED))
    if made := [n for n, split in splits.items() if split.records == tally.notes[MOVED, n]]:
        warnings.append(f"The split {listed(made)} holds only records that --fixes moved there.")
    emptied = tally.emptied()
    flags = " and ".join(f"--{name}" for name in BY_RECORD if getattr(options, name))
    for kind, lost in emptied.items():
        if lost and tally.records:
            warnings.append(f"{flags} left no record of the {kind} {listed(sorted(lost))}.")
    had_records = {*splits, *emptied["split"]}
    if tally.records and (empty := [n for n in options.splits or () if n not in had_records]):
        advice = "" if options.stratify or not plan else " --stratify meets the shares exactly."
        warnings.append(f"No record fell into the split {listed(empty)}.{advice}")
    shards = options.shards if isinstance(options.shards, Mapping) else {}
    if tally.records and (unknown := [name for name in shards if name not in splits]):
        warnings.append(f"--shards names {listed(unknown)}, but there is no such split.")
    if options.container == "parquet" and "all" in splits:
        warnings.append("Hugging Face's datasets refuses a split named all. Give it another name.")
    label = tally.schema.name_of("label")
    return Outcome(
        splits={name: split.records for name, split in splits.items()},
        classes={name: dict(sorted(split.classes.items())) for name, split in splits.items()},
        rejected=dict(sorted(tally.rejected.items())),
        first_rejections={reason: str(r) for reason, r in sorted(tally.first_rejections.items())},
        skipped=dict(sorted(plan.skipped.items())) if plan else {},
        reencoded=tally.noted("re-encoded"),
        filtered={name: filtered[name] for name in options_in("reshaping") if name in filtered},
        fixed=tally.noted(CHANGED),
        grouped=tally.noted(GROUPED),
        context=list(tally.noted(CONTEXT)),
        added=sum(tally.noted(ADDED).values()),
        dropped_boxes=dict(sorted(tally.dropped.items())),
        first_dropped=list(map(str, tally.first_dropped)),
        source_bytes=plan.bytes if plan else 0,
        warnings=warnings,
        container=options.container,
        noun=next((c.noun for c in map(codec_of, tally.schema.features.values()) if c), "image"),
        reused=min(tally.notes[REUSED], tally.records),  # --dedupe may drop --map's results.
        stackable=all(f.has_one_shape for f in tally.schema.features.values()),
        supervised=bool(
            media_in(tally.schema)
            and label
            and any(split.present[label] == split.records for split in list(splits.values())[:1])
        ),
    )


def steps_taken(tally: Tally, options: ConvertOptions) -> tuple[dict[str, Any], ...]:
    """For the manifest: each reshaping option in the order in which it ran, and what it did."""
    given, steps = options.recorded(), []
    counts = {"added": tally.noted(ADDED), "dropped_boxes": dict(tally.dropped)}
    # Boxes are measured in the stored image, and copies are found among the stored records.
    for name in sorted(options_in("reshaping"), key=lambda n: (n == "dedupe", n == "min_box")):
        if name in given:
            step = {"step": name, "argument": given[name], "filtered": tally.notes[FILTERED, name]}
            steps.append(step | {key: each[name] for key, each in counts.items() if name in each})
    if options.sequence_by:  # With its layout, which a rerun keeps.
        step = {"step": "sequence_by", "argument": options.sequence_by, "filtered": 0}
        layout = {topic: list(tally.noted(topic)) for topic in (CONTEXT, FEATURE_LISTS)}
        steps.insert(0, step | tally.noted(GROUPED) | layout)
        steps.sort(key=lambda step: step["step"] not in _ON_ROWS)
    return tuple(steps)


def warning_of_rejects(outcome: Outcome, where: str) -> Outcome:
    """For a run that succeeds in spite of them, whose summary --quiet and --json leave out."""
    if not (rejected := outcome.rejected):
        return outcome
    total = sum(rejected.values())
    read = counted(total + sum(outcome.splits.values()), "record")
    if outcome.grouped:
        read = counted(total + outcome.grouped["rows"], "row")
    first = outcome.first_rejections[max(rejected, key=rejected.__getitem__)]
    warning = f"Rejected {total:,} of {read}, {where}. For example, {first}"
    return replace(outcome, warnings=[*outcome.warnings, warning])


@dataclass(frozen=True)
class _LastRun:
    run_id: str
    outcome: Outcome


def record(folder: str, run_id: str, outcome: Outcome) -> None:
    entry = json.dumps(asdict(_LastRun(run_id, outcome)), indent=2)
    storage.write(storage.join(folder, names.LAST_RUN), [entry.encode()])


def recorded(folder: str, run_id: str) -> Outcome | None:
    """The run's outcome, once it has one."""
    try:
        last = typed_json.parse(storage.read(storage.join(folder, names.LAST_RUN)), _LastRun)
    except (FileNotFoundError, typed_json.Malformed):
        return None
    return last.outcome if last.run_id == run_id else None
