"""The last step: turn staged shards into the data set, or record why not. Safe to repeat."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from shardmill import storage
from shardmill.errors import DataError, SurroundingsError
from shardmill.messages import listed
from shardmill.output import differences, journal, lists, lock, members, outcome, staging
from shardmill.output.destination import Destination
from shardmill.output.moves import digest_of
from shardmill.output.outcome import Outcome
from shardmill.output.publish_checks import failed_check
from shardmill.output.reuse import copies, results, state
from shardmill.output.sample_rates import check_rates
from shardmill.output.side_files import SideFiles, plan_side_files, replaceable
from shardmill.output.sidecars import StagedFile
from shardmill.output.tally import Tally
from shardmill.records.plan import Plan
from shardmill.records.schema import Schema
from shardmill.result import GateResult
from shardmill.shards import names
from shardmill.shards.manifest import Manifest, Shard, Split, read_manifest
from shardmill.shards.model import ShardFile
from shardmill.steps import versions
from shardmill.steps.downloads import check_network
from shardmill.steps.media import MAY_PASS
from shardmill.steps.splits import Strata
from shardmill.storage import editable

_NOT_CALLED = "A dry run doesn't call --map's function, so these are the records that it would get."
_NOT_FETCHED = "A dry run fetches nothing, so it counts every URL as a record."
_NOT_COMPARED = "A dry run doesn't look for copies, so --dedupe may leave fewer records."


@dataclass(frozen=True)
class Staged:
    """All that a run has staged, and what it knows about it."""

    shards: Mapping[str, Shard]  # By staged path.
    sidecars: Mapping[str, StagedFile]  # By name in the output folder.
    tally: Tally
    plan: Plan | None
    strata: Strata | None


def draft(destination: Destination, staged: Staged) -> tuple[Manifest, list[ShardFile]] | None:
    """What would be published, or None where that is refused already or there is nothing new."""
    if failed_check(destination, staged.tally, staged.plan):
        return None
    manifest = _manifest(destination, staged)
    paths = {shard.file: path for path, shard in staged.shards.items()}
    origins = {name: staged.sidecars[names.origins_of(name)].path for name in paths}
    return manifest, [  # Each goes by the name that it would be published under.
        ShardFile(paths[s.file], s.file, name, s.bytes, s, origins[s.file], schema=manifest.schema)
        for name, split in manifest.splits.items()
        for s in split.shards
    ]


def preview(destination: Destination, tally: Tally, plan: Plan) -> Outcome:
    """A dry run's outcome. With no records there is nothing to show, so it fails as a run would."""
    result = outcome.summarize(tally, plan, destination.options)
    if destination.options.map:
        result = replace(result, warnings=[*result.warnings, _NOT_CALLED])
    if destination.options.dedupe:
        result = replace(result, warnings=[*result.warnings, _NOT_COMPARED])
    if destination.options.download:
        result = replace(result, warnings=[*result.warnings, _NOT_FETCHED])
    if not tally.records:
        return replace(result, failure=failed_check(destination, tally, plan))
    return outcome.warning_of_rejects(result, "which a real run would list")


def publish(
    destination: Destination, staged: Staged, gate_result: GateResult | None = None
) -> Outcome:
    """Raises DataError on a refusal."""
    folder = destination.folder
    result = outcome.recorded(folder, destination.run_id)
    if result is None:
        with lock.publishing(folder, destination.run_id, destination.lease):
            if staged.plan and staged.plan.is_settled:
                result = state.settled_outcome(destination, staged.plan)
            else:
                result = _publish_or_refuse(destination, staged, gate_result or GateResult())
            outcome.record(folder, destination.run_id, result)
    staging.tidy(destination, published=not result.failure)
    if result.failure:
        raise DataError(result.failure)
    fixes = storage.join(folder, names.FAILED_REPORT, names.FIXES)
    editable.delete_folder_of(fixes, keep=bool(destination.options.recorded().get("fixes")))
    had_function = destination.replaces and destination.replaces.options.get("map")
    if (destination.options.map or had_function) and not result.is_unchanged:
        results.forget_earlier(destination)
    return result


def _publish_or_refuse(
    destination: Destination, staged: Staged, gate_result: GateResult
) -> Outcome:
    tally, plan = staged.tally, staged.plan
    check_network(tally.notes)
    check_rates(tally.notes)
    result = outcome.summarize(tally, plan, destination.options)
    result = replace(result, findings=gate_result.warnings)
    if failure := failed_check(destination, tally, plan) or gate_result.failure:
        rejects = tally.lists.get(names.REJECTS, ())
        lists.merge(rejects, storage.join(destination.folder, names.FAILED_REJECTS))
        return replace(result, failure=f"{failure} Nothing was published.")
    result = outcome.warning_of_rejects(result, f"listed in OUTPUT's {names.REJECTS}")
    manifest = _manifest(destination, staged)
    differences.check_rows_stay(destination, manifest, plan)
    news = list(differences.warnings(destination, manifest, tally, plan))
    if destination.like:
        present = {name for split in tally.splits.values() for name in +split.present}
        news += destination.like.warnings(tally.schema, tally.schema.features.keys() - present)
    journal.finish(destination.folder)
    staged = _with_lists(destination, staged)
    # Read again, since a pipeline of one's own holds no lock and may have been built long ago.
    current = read_manifest(destination.folder)
    ours = replaceable(destination.folder, current)
    side_files = plan_side_files(destination.folder, manifest, tally, staged.sidecars, ours)
    manifest = replace(manifest, side_files=side_files.digests)
    _swap_in(destination, manifest, staged, side_files)
    result = replace(
        result,
        warnings=[*result.warnings, *_taken_warnings(destination.folder, side_files.taken)],
        shards={name: len(split.shards) for name, split in manifest.splits.items()},
        stored_bytes=sum(shard.bytes for shard in staged.shards.values()),
    )
    members.save(destination, manifest, tally.members())
    if plan:
        may_differ = tally.notes[MAY_PASS] or tally.rejected["unreadable"] or side_files.taken
        inputs = None if may_differ else state.inputs_of(destination, plan)
        state.save(destination, manifest, inputs, result)
    # Not in the state, from which a run with nothing to do repeats its warnings.
    return replace(result, warnings=[*result.warnings, *news])


def _with_lists(destination: Destination, staged: Staged) -> Staged:
    """Those that exist only if they have entries. The list of rejects always does."""
    added = {}
    for name in staged.tally.lists.keys() - {names.REJECTS}:
        path = destination.fresh_path("jsonl")
        lists.merge(staged.tally.lists[name], path)
        added[name] = StagedFile(path, digest_of(path))
    return replace(staged, sidecars={**staged.sidecars, **added})


def _taken_warnings(folder: str, taken: list[str]) -> Iterator[str]:
    if taken:
        yield (
            f"{folder}: {listed(taken, 3)} can't be written, since something that shardmill didn't "
            "write is in the way, and may not match the shards. Move it away and run this again."
        )


def _swap_in(
    destination: Destination,
    manifest: Manifest,
    staged: Staged,
    side_files: SideFiles,
) -> None:
    folder, content = destination.folder, manifest.to_bytes()
    taken = set(side_files.taken)
    sidecars = {name: file.path for name, file in staged.sidecars.items() if name not in taken}
    paths = [*staged.shards, *sidecars.values()]
    if not all(storage.overlapped(folder, storage.is_file, paths)):
        # An earlier attempt got as far as its journal.
        path = storage.join(folder, names.MANIFEST)
        if not storage.is_file(path) or storage.read(path) != content:
            raise SurroundingsError(f"{destination.staging}: staged shards have disappeared.")
        return
    kept = _already_there(destination, staged)
    new = {shard.file: path for path, shard in staged.shards.items() if shard.file not in kept}
    new |= {**sidecars, **_stage_rejects(destination, staged.tally)}
    if staged.tally.copies:
        new[names.COPIES] = destination.fresh_path("images")
        copies.join(staged.tally.copies, new[names.COPIES])
    for name, data in {**side_files.unstaged, names.MANIFEST: content}.items():
        new[name] = destination.fresh_path(name.rpartition(".")[2])
        storage.write(new[name], [data])
    current = read_manifest(folder)  # As late as can be.
    has_changed = _content(current) not in (_content(destination.replaces), content)
    if has_changed and (kept or storage.is_remote(folder)):
        raise SurroundingsError(
            f"{folder}: its manifest has changed since this run began, so another run has "
            "published here. This one has published nothing. Run it again."
        )
    old = current.files() if current else []
    old += [*map(names.catalog_of, old), *map(names.origins_of, old)]
    old += replaceable(folder, current)
    if current and current.options.get("dedupe"):
        old.append(names.COPIES)
    if destination.lease:
        destination.lease.confirm()
    journal.swap(folder, [name for name in old if name not in kept], new)


def _already_there(destination: Destination, staged: Staged) -> set[str]:
    """The shards that came out as they were. They are left alone."""
    before = destination.continues
    if before is None or staged.plan is None:
        return set()
    old = {shard for split in before.splits.values() for shard in split.shards}
    same = {shard.file for shard in staged.shards.values() if shard in old}
    return state.whole_files(destination.folder, before, same)


def _stage_rejects(destination: Destination, tally: Tally) -> dict[str, str]:
    new = {names.REJECTS: destination.fresh_path("jsonl")}
    lists.merge(tally.lists.get(names.REJECTS, ()), new[names.REJECTS])
    if tally.reject_catalogs:
        path = new[names.catalog_of(names.REJECTS)] = destination.fresh_path("catalog")
        storage.write(path, storage.overlapped(path, storage.read, tally.reject_catalogs))
    return new


def _content(manifest: Manifest | None) -> bytes | None:
    return manifest.to_bytes() if manifest else None


def final_schema(destination: Destination, tally: Tally) -> Schema:
    schema = tally.final_schema()
    return destination.like.conform(schema) if destination.like else schema


def _manifest(destination: Destination, staged: Staged) -> Manifest:
    tally, strata = staged.tally, staged.strata or Strata()
    if destination.like:
        destination.like.check_ids(tally.schema.labels, destination.own_labels)
    schema = final_schema(destination, tally)
    required = [name for name, f in schema.features.items() if not (f.optional or f.is_list)]
    in_order = sorted(staged.shards.values(), key=lambda shard: shard.file)
    splits = {}
    for name, counts in tally.sorted_splits().items():
        splits[name] = Split(
            tuple(shard for shard in in_order if names.split_of(shard.file) == name),
            dict(sorted(counts.classes.items())),
            lacks=tuple(feature for feature in required if not counts.present[feature]),
        )
        if splits[name].records != counts.records:
            raise SurroundingsError(
                f"The counts don't reconcile: {counts.records:,} records of {name} were staged, "
                f"but its shards hold {splits[name].records:,}. Nothing was published."
            )
    return Manifest(
        schema,
        splits,
        destination.options.compression,
        tally.rejected.total(),
        destination.options.recorded(),
        versions.libraries(),
        {name: list(cuts) for name, cuts in sorted(strata.cut_points.items())},
        added=destination.added,
        moved_groups={name: list(points) for name, points in strata.moved_groups.items()},
        steps=outcome.steps_taken(tally, destination.options),
    )
