"""How a rerun's data set differs from the one that it replaces, in ways that its users notice."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from shardmill import storage
from shardmill.config.convert import options_in
from shardmill.errors import UsageError
from shardmill.messages import counted, listed
from shardmill.output import lists, members
from shardmill.output.destination import Destination
from shardmill.output.tally import Tally
from shardmill.records.hash_sample import MOST
from shardmill.records.plan import Plan
from shardmill.records.schema import Feature
from shardmill.shards.manifest import Manifest
from shardmill.shards.names import LEFT_OUT, TITLES
from shardmill.steps.fixes import fixes_in

# They change what is stored of a row, and not the values that decide its split.
_STORING_OPTIONS = ("features", "layout", "label_column", "array_encoding", "image_column")
_LEAK = "A model trained on the earlier data set may have seen them."


def check_rows_stay(destination: Destination, after: Manifest, plan: Plan | None) -> None:
    """A row's values decide its split, so a change to a whole column deals every row anew."""
    before = destination.continues
    if before is None or not _is_split_by_values(destination, plan):
        return
    changed = _changed_options(before, after)
    if changed.intersection(_STORING_OPTIONS) - {"features"}:
        return
    if before.options.get("map") or after.options.get("map"):  # It comes after the split.
        return
    old, new = before.schema.features, after.schema.features
    names = {name for name in old.keys() & new.keys() if _wire(old[name]) != _wire(new[name])}
    if "features" not in changed:
        # A column that only some rows had may have left with their source.
        names |= {n for n in old.keys() - new.keys() if not ("add" in changed and old[n].optional)}
        names |= {n for n in new.keys() - old.keys() if not (new[n].optional or new[n].is_list)}
    # A folder's value is no part of a row's hash.
    names = {n for n in names if not all(f[n].is_partition for f in (old, new) if n in f)}
    if names:
        raise UsageError(
            f"A row's values decide its split, so the change to {listed(map(repr, sorted(names)))} "
            f"would move rows between the splits of {destination.folder}. Pass --overwrite if "
            "that is meant, and with --group-by on an id column, no later change will move them. "
            "Nothing was published."
        )


def warnings(
    destination: Destination, after: Manifest, tally: Tally, plan: Plan | None
) -> Iterator[str]:
    before = destination.continues
    if before is None or (before.splits == after.splits and before.schema == after.schema):
        return
    if before.container != after.container == "tfrecord":  # As when --container is forgotten.
        yield (
            f"The shards were {TITLES[before.container]}, and are now {TITLES[after.container]}. "
            f"If that isn't meant, run again with --container {before.container}."
        )
    yield from _of_features(before, after)
    if before.options.get("fixes"):
        yield from _of_fixes(destination.folder, plan)
    known, is_of_another_version = members.recall(destination.folder, before)
    changed = _changed_options(before, after)
    moved = list(_of_moves(known, tally.members())) if known else []
    read_anew = changed.intersection(options_in("tables")) - set(_STORING_OPTIONS)
    is_by_values = _is_split_by_values(destination, plan)
    if moved:
        yield from moved
    elif read_anew and is_by_values:
        yield (
            f"A row's values decide its split, so those that the new {listed(sorted(read_anew))} "
            f"reads differently may have changed split. {_LEAK}"
        )
    elif known is None or (is_by_values and before.records == after.records):
        yield from _of_sizes(before, after)
    if is_of_another_version and plan and not changed:
        yield (
            "The data set was written by another version of shardmill, and what is stored has "
            "changed. If the source hasn't, this version reads or encodes it differently."
        )


def _of_fixes(folder: str, plan: Plan | None) -> Iterator[str]:
    """A second review's file lacks the records that the first one dropped."""
    named = fixes.by_id if (fixes := fixes_in(plan)) else {}
    undone = []
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # It is the user's to edit.
        entries = lists.read(storage.join(folder, LEFT_OUT))
        undone = [e["id"] for e in entries if e["option"] == "fixes" and e["id"] not in named]
    if undone:
        yield (
            f"--fixes no longer drops {counted(len(undone), 'record')} that it dropped in the last "
            f"run: {listed(undone, 3)}. If that isn't meant, pass the earlier fixes too."
        )


def _of_features(before: Manifest, after: Manifest) -> Iterator[str]:
    old, new = _described(before), _described(after)
    by_change = defaultdict(list)
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            by_change[old.get(name, "absent"), new.get(name, "absent")].append(repr(name))
    for (was, now), names in by_change.items():
        yield (
            f"{listed(names)} changed from {was} to {now}. Check the code that reads the data set."
        )


def _described(manifest: Manifest) -> dict[str, str]:
    """All that shapes what `load` gives."""
    lacked = {name for split in manifest.splits.values() for name in split.lacks}

    def describe(name: str, feature: Feature) -> str:
        text = feature.describe()
        if feature.shape is not None:
            text += f" of shape {feature.shape}"
        elif feature.is_list:
            text = f"a ragged list of {text}"
        if feature.optional:
            return f"{text} that some records lack (so it isn't dense)"
        return f"{text} that some splits lack" if name in lacked else text

    return {name: describe(name, feature) for name, feature in manifest.schema.features.items()}


def _of_moves(before: members.Members, after: members.Members) -> Iterator[str]:
    if moves := members.count_moves(before, after):
        is_sampled = any(len(hashes) == MOST for hashes in (*before.values(), *after.values()))
        each = listed(f"{count:,} from {a} to {b}" for (a, b), count in sorted(moves.items()))
        total = counted(sum(moves.values()), "record")
        yield f"{'At least ' if is_sampled else ''}{total} changed split: {each}. {_LEAK}"


def _of_sizes(before: Manifest, after: Manifest) -> Iterator[str]:
    """Where the records can't be followed, a move shows only in the counts."""
    old, new = ({name: s.records for name, s in m.splits.items()} for m in (before, after))
    shrunk = [name for name in old if new.get(name, 0) < old[name]]
    grown = [name for name in new if old.get(name, 0) < new[name]]
    if shrunk and grown:
        each = (f"{n} from {old.get(n, 0):,} to {new.get(n, 0):,}" for n in (*shrunk, *grown))
        yield f"Records may have changed split, since the sizes went: {listed(each)}. {_LEAK}"


def _is_split_by_values(destination: Destination, plan: Plan | None) -> bool:
    options = destination.options
    is_divided = len(options.splits or ()) > 1 and not (options.group_by or options.image_column)
    return is_divided and not options.sequence_by and plan is not None and plan.noun == "row"


def _changed_options(before: Manifest, after: Manifest) -> set[str]:
    names = {*before.options, *after.options}
    return {name for name in names if before.options.get(name) != after.options.get(name)}


def _wire(feature: Feature) -> tuple[str, bool]:
    return feature.type, feature.encoding == "float64"
