"""Whether what a run staged may be published."""

from collections.abc import Iterator

from shardmill import storage
from shardmill.config.option import flag_for
from shardmill.config.values import Allowance
from shardmill.messages import counted, listed, printable
from shardmill.output.destination import Destination
from shardmill.output.leakage import shared_groups
from shardmill.output.tally import Tally
from shardmill.records.batch import ADDED, BY_RECORD, FILTERED, ON_PURPOSE
from shardmill.records.plan import Plan
from shardmill.records.sequence_keys import rows_joined
from shardmill.shards import names
from shardmill.shards.manifest import Manifest
from shardmill.steps.class_choice import Choice
from shardmill.steps.sample import REJECTED_UNSAMPLED

# Options that set a feature's type on purpose.
_TYPE_OPTIONS = ("features", "image_encoding", "color", "column", "label_column", "array_encoding")

_NONE_ARRIVED = "none reached WriteShards. Check the input, your filters and the rejects"


def failed_check(destination: Destination, tally: Tally, plan: Plan | None) -> str | None:
    """The first reason not to publish, if there is one."""
    return next(map(printable, _failures(destination, tally, plan)), None)


def _failures(destination: Destination, tally: Tally, plan: Plan | None) -> Iterator[str]:
    rejected = tally.rejected.total()
    joined = rows_joined(tally.notes)
    seen = tally.records + joined + rejected
    filtered, added = (sum(tally.noted(topic).values()) for topic in (FILTERED, ADDED))
    if plan and plan.items + added != seen + filtered:
        yield (
            f"The counts don't reconcile: {counted(plan.items, plan.noun)} listed, but "
            f"{tally.records + joined - added:,} converted, {rejected:,} rejected and "
            f"{filtered:,} filtered. Did the source change during the run?"
        )
    allowed = _rejects_allowed(destination.options.max_rejects, tally)
    if rejected and (rejected > allowed or not tally.records):
        first = tally.first_rejections[min(tally.rejected, key=lambda r: (-tally.rejected[r], r))]
        remedy = f", or pass --max-rejects {rejected}" if tally.records else ""
        limit = f", and --max-rejects allows {allowed:,}" if tally.records else ""
        kept = storage.join(destination.folder, names.FAILED_REJECTS)
        where = "" if destination.options.dry_run else f"They are listed in {kept}. "
        yield (
            f"{rejected:,} of {counted(seen, plan.noun if plan else 'record')} rejected{limit}. "
            f"For example, {str(first).rstrip('.')}. {where}Mend or remove them{remedy}."
        )
    if not tally.records:
        skipped = [f"{count:,} {kind}" for kind, count in (plan.skipped if plan else {}).items()]
        beside = f" Files skipped: {listed(sorted(skipped))}." if skipped else ""
        beside += " See --format and --include." if skipped else ""
        if plan and plan.noun == "image" and ".txt" in plan.skipped:
            beside += " For text with a record a line, pass --format lines."
        cause = f"no {plan.noun} was found" if plan else _NONE_ARRIVED
        if filtered:
            cause = f"{listed(map(flag_for, tally.noted(FILTERED)))} left out all {filtered:,}"
        yield f"There are no records: {cause}.{beside}"
    if "leakage" in (destination.options.fail_on or ()) and (leak := shared_groups(tally)):
        yield leak
    if destination.continues:
        yield from _moves(destination, destination.continues, plan)
        yield from _losses(destination, destination.continues, tally)
        yield from _type_changes(destination, destination.continues, tally)


def _rejects_allowed(most: Allowance, tally: Tally) -> int:
    """What was rejected before sampling is a share of all that was read, not of the sample."""
    seen = tally.records + rows_joined(tally.notes) + tally.rejected.total()
    early = tally.notes[REJECTED_UNSAMPLED]
    of_all = most.of(seen + sum(tally.noted(FILTERED).values()))
    return min(of_all, early + most.of(seen))


def _moves(destination: Destination, previous: Manifest, plan: Plan | None) -> Iterator[str]:
    """A data set may be from before a table's rows took the split of their image's folder."""
    others = set(plan.image_splits if plan else ()) - {"train"}
    if others and others.isdisjoint(previous.splits):
        yield (
            f"The images' folders give the split {listed(sorted(others))}, which "
            f"{destination.folder} lacks, so rows that it holds may move there. Pass --overwrite "
            "if that is meant, and --classes to keep its class ids."
        )


def _losses(destination: Destination, previous: Manifest, tally: Tally) -> Iterator[str]:
    max_drop = destination.options.max_drop
    if max_drop.share >= 1:
        return
    remedy = "Check the source, or pass --max-drop 100% if that is meant."
    if left_out := {*tally.noted(FILTERED), *tally.dropped.keys() & ON_PURPOSE} - {*BY_RECORD}:
        flags = listed(map(flag_for, sorted(left_out)))
        remedy = f"If {flags} is meant to do that, pass --max-drop 100%, or else check the source."
    emptied = tally.emptied()
    if splits := [n for n in previous.splits if n not in {*tally.splits, *emptied["split"]}]:
        yield f"{destination.folder} would lose the split {listed(splits)}. {remedy}"
    before = {name for split in previous.splits.values() for name in split.classes}
    now = {name for split in tally.splits.values() for name in split.classes} | emptied["class"]
    # An id that had to name itself may have been given its name since.
    named = enumerate(zip(previous.schema.labels, tally.schema.labels, strict=False))
    before = before - {old for n, (old, new) in named if old == str(n) and new in now}
    renames = Choice.of(destination.options, before).renames
    before = {name for name in before if renames.get(name) not in now}
    if before - now:
        yield f"{destination.folder} would lose the class {listed(sorted(before - now))}. {remedy}"
    # Only those beyond the last run's explain a loss, or they would hide a real one.
    more = {name: tally.notes[FILTERED, name] for name in BY_RECORD}
    for step in (step for step in previous.steps if step.get("step") in BY_RECORD):
        more[step["step"]] -= step.get("filtered", 0)
    # --map would have made several records of each that the fixes drop.
    made, added = tally.records + tally.notes[FILTERED, "dedupe"], tally.notes[ADDED, "map"]
    meant = max(more["dedupe"] + more["fixes"] * made // max(made - added, 1), 0)
    if previous.records - tally.records - meant > max_drop.of(previous.records):
        yield (
            f"{destination.folder} would shrink from {previous.records:,} records to "
            f"{tally.records:,}, and --max-drop allows {max_drop}. {remedy}"
        )


def _type_changes(destination: Destination, previous: Manifest, tally: Tally) -> Iterator[str]:
    now = destination.options.recorded()
    if any(now.get(name) != previous.options.get(name) for name in _TYPE_OPTIONS):
        return
    for name, before in previous.schema.features.items():
        after = tally.schema.features.get(name, before)
        if (after.type, after.describe()) != (before.type, before.describe()):
            yield (
                f"{name!r} is {before.describe()} in {destination.folder}, and the new data would "
                f"make it {after.describe()}. Fix its type, or pass --overwrite if that is meant."
            )
