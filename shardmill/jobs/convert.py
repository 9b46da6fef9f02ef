"""One run of `convert`, from a checked call to its outcome. The command and the API share it."""

import contextlib
import posixpath
import tempfile
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from shardmill import messages, storage
from shardmill.config.call import ConvertCall
from shardmill.config.convert import ConvertOptions, registry
from shardmill.errors import SurroundingsError, blaming_surroundings
from shardmill.jobs.progress import progress_for
from shardmill.result import Launched
from shardmill.storage import mounts, s3_flags
from shardmill.workers import helpers
from shardmill.workers.monitor import Monitor

if TYPE_CHECKING:
    from shardmill.output.destination import Destination
    from shardmill.output.like import Like
    from shardmill.output.outcome import Outcome
    from shardmill.pipelines.launch.target import Target
    from shardmill.sources.base import Source


def run_conversion(call: ConvertCall, *, needs_result: bool = False) -> "Outcome | Launched":
    """Gives the outcome, with its `failure` set where the data failed."""
    like = None
    if call.options.like:
        from shardmill.jobs.like import follow

        with blaming_surroundings(), s3_flags.applied(call.options.beam_args):
            call, like = follow(call)
    count = call.options.local_workers if _expects_helpers(call) else 0
    preload = "shardmill.elements.map_call" if call.options.map else "shardmill.imaging.files"
    # The helpers start first, and import their libraries while this process imports Beam.
    with (
        blaming_surroundings(),
        s3_flags.applied(call.options.beam_args),
        helpers.started(count, preload),
    ):
        outcome = _convert(call, like, needs_result)
    if not isinstance(outcome, Launched):
        for warning in outcome.warnings:
            messages.warn(warning)
        for finding in outcome.findings:
            messages.say(*f"warning: {finding}".split("\n"))
    return outcome


def _expects_helpers(call: ConvertCall) -> bool:
    """A wrong guess costs only time, since a helper that is needed starts on its first call."""
    options = call.options
    if options.dry_run or options.image_column or options.map:
        return not options.dry_run
    if not isinstance(call.source, str) or options.given("tables") or options.given("arrays"):
        return False
    if options.query:
        return False
    name, formats = posixpath.basename(call.source), registry().formats.values()
    named = [
        f for f in formats if (f.name == options.format if options.format else f.is_named(name))
    ]
    return all(f.takes_option("resize") and not f.takes_option("image_column") for f in named)


def _convert(call: ConvertCall, like: "Like | None", needs_result: bool) -> "Outcome | Launched":
    from shardmill.jobs import tarballs
    from shardmill.media import codec_name_in
    from shardmill.output import outcome, staging
    from shardmill.output.like import first_clash
    from shardmill.output.reuse import state
    from shardmill.pipelines import convert
    from shardmill.pipelines.launch import preflight, run
    from shardmill.pipelines.launch.target import find_target
    from shardmill.shards.containers import container
    from shardmill.sources.database.source import open_database
    from shardmill.sources.memory.source import open_memory
    from shardmill.sources.merged.opening import open_merged
    from shardmill.sources.opening import open_source
    from shardmill.steps.class_choice import chosen_by

    options, folder = call.options, storage.resolve(call.output)
    container(options.container)  # Its library may be missing.
    if options.dry_run:
        options = replace(options, runner="DirectRunner")
    target = find_target(options)
    # The options travel with the graph, and keys mustn't.
    options = replace(options, beam_args=tuple(s3_flags.separate(options.beam_args)[1]))
    if target.flags["dry_run"] and not (target.is_dataflow or options.dry_run):
        messages.warn("--dry_run is Beam's own flag. To write nothing, pass --dry-run.")
    preflight.check(target, call.places, needs_result=needs_result)
    with contextlib.ExitStack() as cleanup:
        destination = replace(_open_destination(folder, options, target, cleanup), like=like)
        if like and (clash := first_clash(destination.own_labels, like.expected.labels)):
            messages.warn(
                f"{like.folder} has {clash}, but {call.output} keeps its own ids. To take the "
                "others, pass --overwrite."
            )
        digest = tarballs.digest_of(call) if target.waits else None
        if digest and (unchanged := state.outcome_by_digest(destination, digest)):
            staging.tidy(destination, published=True)
            return unchanged
        new_scratch = partial(_scratch, destination, cleanup)
        if options.dry_run and options.sequence_by:
            destination = replace(destination, scratch=new_scratch())
        archives = cleanup.enter_context(mounts.mounting(new_scratch))
        earlier = destination.earlier_labels
        if chosen_by(options):  # OUTPUT's ids are of the chosen classes, and not the source's.
            earlier = ()
        if isinstance(call.source, str) and not options.query:
            first: str | Source = call.source
        else:
            spill = open_database if options.query else open_memory
            first = spill(call.source, new_scratch(), options, () if options.add else earlier)
        media = codec_name_in(destination.replaces.schema) if destination.replaces else None
        source: Source
        if options.add:
            merged = open_merged(first, folder, options, earlier, destination.continues, media)
            source, destination = merged, replace(destination, added=merged.added)
        elif isinstance(first, str):
            source = open_source(first, folder, options, earlier, media)
        else:
            source = first
        if target.waits and not (options.dry_run or source.has_images):
            cleanup.callback(_discard_staging, destination)
        if not options.quiet:
            messages.say(f"Format: {archives.shown(source.describe())}")
        monitor = Monitor(None if options.quiet or options.dry_run else progress_for())
        build = partial(
            convert.build,
            source=source,
            destination=destination,
            may_run_later=target.may_run_later,
        )
        try:
            if launched := run.run(build, target, options, monitor):
                for warning in archives.warnings:
                    messages.warn(warning)
                written = f"The job writes {storage.join(call.output, 'manifest.json')} last."
                return replace(launched, message=f"{launched.message}\n{written}")
        except Exception:
            # A refusal to publish fails the job, and is reported from the record that it left.
            if outcome.recorded(folder, destination.run_id) is None:
                raise
        result: Outcome | None = monitor.result or outcome.recorded(folder, destination.run_id)
        if result is None:
            raise SurroundingsError(f"{folder}: the job ended without publishing anything.")
        result = _as_shown(result, archives)
        if digest and not result.failure and tarballs.is_self_contained(source):
            state.save_digest(destination, digest, result)
            staging.tidy(destination, published=True)
    return result


def _scratch(destination: "Destination", cleanup: contextlib.ExitStack) -> str:
    if destination.options.dry_run:  # It must not touch OUTPUT.
        return cleanup.enter_context(tempfile.TemporaryDirectory(prefix="shardmill-"))
    return destination.fresh_path("source")


def _as_shown(outcome: "Outcome", archives: mounts.Mounts) -> "Outcome":
    warnings = dict.fromkeys([*archives.warnings, *map(archives.shown, outcome.warnings)])
    failure = outcome.failure and archives.shown(outcome.failure)
    first = {reason: archives.shown(text) for reason, text in outcome.first_rejections.items()}
    return replace(outcome, warnings=list(warnings), failure=failure, first_rejections=first)


def _discard_staging(destination: "Destination") -> None:
    """Only images are reused, so there is no point in keeping other parts."""
    from shardmill.output import staging

    with contextlib.suppress(OSError):  # It must not hide the run's own result.
        staging.discard(destination)


def _open_destination(
    folder: str, options: ConvertOptions, target: "Target", cleanup: contextlib.ExitStack
) -> "Destination":
    from shardmill.output import lock
    from shardmill.output.destination import holding, open_destination

    if target.waits:
        lease = None if options.dry_run else cleanup.enter_context(holding(folder))
        return replace(open_destination(folder, options), lease=lease)
    untouched = open_destination(folder, replace(options, dry_run=True))
    if target.is_dry_run:
        return replace(untouched, options=options)
    # Only for the launch: what is staged is then the job's to delete.
    cleanup.enter_context(lock.held(folder))
    return open_destination(folder, options)
