"""One run of `validate`, from a checked call to its report. The command and the API share it."""

import contextlib
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from shardmill import messages, storage
from shardmill.config.call import ValidateCall, plain_path
from shardmill.errors import SurroundingsError, UsageError, blaming_surroundings
from shardmill.jobs.progress import progress_for
from shardmill.messages import byte_size, counted
from shardmill.result import Launched
from shardmill.shards.names import FIXES
from shardmill.storage import editable, s3_flags
from shardmill.workers import helpers
from shardmill.workers.monitor import Monitor

if TYPE_CHECKING:
    from shardmill.pipelines.launch.target import Target
    from shardmill.validation.report.model import Report


def run_validation(call: ValidateCall, *, needs_result: bool = False) -> "Report | Launched":
    # The helpers start first, and import their libraries while this process imports Beam.
    with (
        blaming_surroundings(),
        s3_flags.applied(call.options.beam_args),
        helpers.started(call.options.local_workers, "shardmill.validation.summary"),
    ):
        target = _checked_target(call, needs_result)
        with _working_folder(target, call.options.report) as folder:
            return _validate(call, target, folder)


def _checked_target(call: ValidateCall, needs_result: bool) -> "Target":
    from shardmill.pipelines.launch import preflight
    from shardmill.pipelines.launch.target import find_target

    target = find_target(call.options)
    temporary = target.flags["temp_location"]
    places = {**call.places, "--temp_location": temporary} if temporary else call.places
    preflight.check(target, places, needs_result=needs_result)
    if not (target.waits or target.is_dry_run or call.options.report):
        raise UsageError("Nobody waits for this job, so its findings would be lost. Pass --report.")
    if not (target.shares_local_disk or temporary or call.options.report):
        raise UsageError("The workers need a folder to share. Pass --temp_location or --report.")
    return target


@contextlib.contextmanager
def _working_folder(target: "Target", report: str | None) -> Iterator[str]:
    """A place that the launcher and every worker can reach."""
    shared = None if target.is_in_process else target.flags["temp_location"] or report
    if not shared:
        with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
            yield folder
        return
    folder = storage.join(storage.resolve(plain_path(shared)), f".shardmill-{uuid.uuid4().hex}")
    try:
        yield folder
    finally:
        if target.waits:
            with contextlib.suppress(OSError):
                storage.delete_folder(folder)


def _validate(call: ValidateCall, target: "Target", folder: str) -> "Report | Launched":
    from shardmill.pipelines import validate
    from shardmill.pipelines.launch import run
    from shardmill.shards.locate import find_dataset
    from shardmill.validation.changes import blaming_changes
    from shardmill.validation.conclude import handed_over
    from shardmill.validation.criteria import ValidationTask
    from shardmill.validation.preparation import make_criteria
    from shardmill.validation.report.files import JSON
    from shardmill.validation.report.model import Report

    dataset = find_dataset(call.dataset)
    for warning in dataset.warnings:
        messages.warn(warning)
    criteria = make_criteria(dataset, call.options, storage.join(folder, "scratch"))
    if not target.is_in_process:
        criteria = replace(criteria, handover=storage.join(folder, "result.json"))
    if target.may_run_later:  # Such a job compares the data set for itself, as it starts.
        criteria = replace(criteria, stamps=None)
    monitor = Monitor(None if call.options.quiet else progress_for())
    if not call.options.quiet:
        size = byte_size(criteria.stored_bytes)
        messages.say(f"Reading {counted(len(dataset.shards), 'shard')}, {size}")
    if dataset.manifest and target.is_in_process:
        monitor.progress.begin(dataset.manifest.records, "record")
    build = partial(
        validate.build, dataset=dataset, criteria=criteria, may_run_later=target.may_run_later
    )
    # What a worker elsewhere says of an edited fixes.csv reaches only its log.
    is_unheard = criteria.report and not target.is_in_process
    fixes = storage.join(criteria.report or "", FIXES)
    kept = editable.kept_versions(fixes) if is_unheard else set()
    with blaming_changes(dataset, criteria.stamps):
        launched = run.run(build, target, call.options, monitor)
    for path in editable.kept_versions(fixes) - kept if is_unheard else ():
        messages.warn(editable.moved(fixes, path))
    if launched:
        written = (
            f"\nThe job writes {storage.join(criteria.report, JSON)} last."
            if criteria.report
            else ""
        )
        return replace(launched, message=launched.message + written)
    result = handed_over(criteria.handover) if criteria.handover else monitor.result
    if result is None:
        raise SurroundingsError(f"{dataset.location}: the job ended without a report.")
    return Report.of(result, ValidationTask(dataset, criteria))
