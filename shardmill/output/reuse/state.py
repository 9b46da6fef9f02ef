"""What the published data set was made from, to tell when a rerun has nothing to do."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace

import xxhash

from shardmill import storage, typed_json
from shardmill.errors import SurroundingsError
from shardmill.output import staging
from shardmill.output.contents import files_in
from shardmill.output.destination import Destination
from shardmill.output.moves import digest_of
from shardmill.output.outcome import Outcome
from shardmill.records.plan import Plan
from shardmill.records.schema import Schema
from shardmill.shards import names
from shardmill.shards.manifest import Manifest, Shard, read_manifest
from shardmill.steps import versions
from shardmill.steps.base import steps_for


@dataclass(frozen=True)
class State:
    inputs: str | None  # None where the same inputs could give another result.
    manifest: str  # A hash of the one that this state describes.
    stamps: dict[str, str]  # Of the data set's files, while they were known to be whole.
    outcome: Outcome
    rejects: str = ""  # A hash of their list, since the manifest holds none.
    outcome_hash: str = ""  # An outcome is repeated to the user, so a changed one must show.


def inputs_of(destination: Destination, plan: Plan) -> str:
    """A hash of the source's files, what the survey made of them, the options and the steps."""
    features = {name: feature.to_json() for name, feature in plan.schema.features.items()}
    decided = json.dumps([plan.digest, plan.items, features, plan.schema.labels], sort_keys=True)
    decided += ascii(plan.warnings)  # A run with nothing to do repeats the last one's.
    if destination.like:
        decided += ascii(destination.like.expected)
    options = json.dumps(destination.options.recorded())
    steps = [step.fingerprint for step in steps_for(destination.options)]
    if function := destination.options.map:  # The options hold only its name.
        steps.append(function.fingerprint)
    return xxhash.xxh3_128_hexdigest(
        versions.fingerprint([versions.READER_VERSION, decided, options, steps])
    )


def settle(plan: Plan, destination: Destination) -> Plan:
    """The plan, marked as settled if the data set is whole and is already what it would give."""
    manifest = destination.continues
    if manifest is None or manifest.side_files is None:
        return plan
    state = _read(destination.folder, manifest)
    files = {*manifest.files(), *manifest.side_files}
    is_settled = (
        state is not None
        and state.inputs == inputs_of(destination, plan)
        and manifest.rejected <= destination.options.max_rejects.of(plan.items)
        and whole_files(destination.folder, manifest, files) == files
        and _has_origins(destination.folder, manifest)
    )
    return replace(plan, is_settled=is_settled)


def save_digest(destination: Destination, digest: int, outcome: Outcome) -> None:
    """Let a digest that is known before the source is opened stand for the survey's."""
    manifest = read_manifest(destination.folder)
    state = _read(destination.folder, manifest) if manifest else None
    if manifest and state and state.inputs:
        save(destination, manifest, inputs_of(destination, _plan_of(digest, outcome)), outcome)


def outcome_by_digest(destination: Destination, digest: int) -> Outcome | None:
    """Where `save_digest` was given the same one, and there is nothing to do."""
    manifest = destination.continues
    state = _read(destination.folder, manifest) if manifest else None
    if state is None:
        return None
    plan = settle(_plan_of(digest, state.outcome), destination)
    return settled_outcome(destination, plan) if plan.is_settled else None


def _plan_of(digest: int, outcome: Outcome) -> Plan:
    counts = outcome.splits, outcome.rejected
    items = sum(sum(each.values()) for each in counts) - outcome.added
    return Plan("", items, 0, outcome.skipped, {}, Schema({}), (), None, digest)


def _has_origins(folder: str, manifest: Manifest) -> bool:
    files = staging.listing(storage.join(folder, names.ORIGINS))[1]
    found = {f"{names.ORIGINS}/{file.name}" for file in files}
    shards = (shard for split in manifest.splits.values() for shard in split.shards)
    return all(names.origins_of(shard.file) in found for shard in shards)


def settled_outcome(destination: Destination, plan: Plan) -> Outcome:
    """The last run's outcome, as this run's."""
    manifest = destination.continues
    state = _read(destination.folder, manifest) if manifest else None
    if manifest is None or state is None:
        raise SurroundingsError(f"{destination.folder} has changed during this run. Run it again.")
    if _stamps(destination.folder, manifest) != state.stamps:  # Spare the next run the hashing.
        save(destination, manifest, state.inputs, state.outcome)
    skipped = dict(sorted(plan.skipped.items()))
    return replace(state.outcome, reused=manifest.records, skipped=skipped, is_unchanged=True)


def whole_files(folder: str, manifest: Manifest, among: set[str]) -> set[str]:
    """Those of the data set's files that are as they were written. One with a new stamp is read."""
    if not among:
        return set()
    state = _read(folder, manifest)
    stamps = {name: stamp for name, stamp in _stamps(folder, manifest).items() if name in among}
    known = state.stamps if state else {}
    whole = {name for name, stamp in stamps.items() if known.get(name) == stamp}
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    doubtful = stamps.keys() - whole
    whole.update(s.file for s in shards if s.file in doubtful and _has_its_hash(folder, s))
    for name, digest in (manifest.side_files or {}).items():
        if name in doubtful and digest_of(storage.join(folder, name)) == digest:
            whole.add(name)
    if names.REJECTS in doubtful and state and state.rejects == _hash_rejects(folder):
        whole.add(names.REJECTS)
    return whole


def save(
    destination: Destination, manifest: Manifest, inputs: str | None, outcome: Outcome
) -> None:
    folder = destination.folder
    stamps = _stamps(folder, manifest)
    rejects = _hash_rejects(folder) if names.REJECTS in stamps else ""
    state = State(inputs, manifest.sha256(), stamps, outcome, rejects, _hash_outcome(outcome))
    staged = destination.fresh_path("json")  # So that a kill leaves nothing outside the staging.
    storage.write(staged, [json.dumps(asdict(state)).encode()])
    storage.rename(staged, storage.join(folder, names.STATE))


def _read(folder: str, manifest: Manifest) -> State | None:
    try:
        state = typed_json.parse(storage.read(storage.join(folder, names.STATE)), State)
    except (FileNotFoundError, typed_json.Malformed):
        return None
    if state.manifest != manifest.sha256():
        return None
    is_intact = state.outcome_hash == _hash_outcome(state.outcome)
    return state if is_intact else replace(state, inputs=None)


def _hash_outcome(outcome: Outcome) -> str:
    return hashlib.sha256(json.dumps(asdict(outcome)).encode()).hexdigest()


def _stamps(folder: str, manifest: Manifest) -> dict[str, str]:
    wanted = {*manifest.files(), *(manifest.side_files or ())}
    files = files_in(folder, wanted).items()
    return {name: f"{f.size}-{f.stamp}" for name, f in files if name in wanted and f.kind == "file"}


def _has_its_hash(folder: str, shard: Shard) -> bool:
    if storage.describe(folder, shard.file).size != shard.bytes:
        return False
    return digest_of(storage.join(folder, shard.file)) == shard.sha256


def _hash_rejects(folder: str) -> str:
    return digest_of(storage.join(folder, names.REJECTS))
