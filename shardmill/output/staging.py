"""What runs leave under `.shardmill/staging`: the work worth keeping, and the litter.

On a store, or without the lock, a dead run looks like a slow one. So a run deletes only from runs
that began before it, and never from one that is publishing. A live run that loses a staged file
fails, because each is read by name and none by listing.
"""

import re
import uuid
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from shardmill import storage
from shardmill.output import journal
from shardmill.shards import names

if TYPE_CHECKING:
    from shardmill.output.destination import Destination

_PART = ".part"
_RUN_ID = re.compile(r"\d{8}T\d{12}Z-[0-9a-f]+")
_UNFINISHED = re.compile(r".*\.[0-9a-f]{32}\.tmp")


def new_run_id() -> str:
    """Ids sort by when their runs began."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}Z-{uuid.uuid4().hex[:16]}"


def earlier_parts(destination: "Destination") -> list[str]:
    """The finished parts of runs that didn't publish, the newest run's first.

    They were never flushed and may vanish, so a reader must check whatever it takes from one.
    """
    return [
        _path(destination, run, file.name)
        for run in reversed(_other_runs(destination))
        for file in _parts(destination, run)
    ]


def make_room(destination: "Destination") -> None:
    """Bound what failing runs pile up. Each copies what it reuses, so few are worth keeping."""
    runs = [run for run in _other_runs(destination) if _is_older(run, destination)]
    if len(runs) < 2:
        return
    sizes = {run: sum(file.size for file in _parts(destination, run)) for run in runs}
    with_work = [run for run in runs if sizes[run]]
    largest = max(reversed(runs), key=sizes.__getitem__)
    # The newest of all is the likeliest to be alive.
    _delete_runs(destination, set(runs) - {runs[-1], largest, *with_work[-1:]})


def tidy(destination: "Destination", published: bool) -> None:
    """End a run. One that published, or found nothing to change, leaves nothing of any run."""
    if published:
        _clear(destination)
    elif not journal.needs(destination.folder, destination.run_id):
        _keep_only_parts(destination)
    storage.delete_if_empty(destination.staging)
    storage.delete_if_empty(_path(destination))


def discard(destination: "Destination") -> None:
    """Delete all that this run staged."""
    _delete_runs(destination, {destination.run_id})
    storage.delete_if_empty(_path(destination))


def _clear(destination: "Destination") -> None:
    folder = destination.folder
    older = {run for run in _other_runs(destination) if _is_older(run, destination)}
    _delete_runs(destination, older | {destination.run_id})
    private = storage.join(folder, names.PRIVATE)
    for file in _listing(private)[1]:
        path = storage.join(private, file.name)
        if _UNFINISHED.fullmatch(file.name) or path == storage.join(folder, names.FAILED_REJECTS):
            storage.delete(path)

    def is_abandoned(name: str) -> bool:
        if name.startswith(f"{names.STAGING}/"):
            return _is_older(name.split("/")[2], destination) or destination.run_id in name
        is_ours = name.startswith(f"{names.PRIVATE}/") or re.fullmatch(names.SHARD_PATTERN, name)
        return bool(is_ours) and not storage.exists(storage.join(folder, names.JOURNAL))

    storage.abort_uploads(folder, is_abandoned)


def _keep_only_parts(destination: "Destination") -> None:
    folders, files = _listing(destination.staging)
    for name in folders:
        storage.delete_folder(storage.join(destination.staging, name))
    rest = [storage.join(destination.staging, f.name) for f in files if not f.name.endswith(_PART)]
    list(storage.overlapped(destination.staging, storage.delete, rest))


def _delete_runs(destination: "Destination", runs: set[str]) -> None:
    for run in sorted(runs):
        if not journal.needs(destination.folder, run):
            storage.delete_folder(_path(destination, run))


def _other_runs(destination: "Destination") -> list[str]:
    """Oldest first."""
    return sorted(set(_listing(_path(destination))[0]) - {destination.run_id}, key=_age)


def _age(run: str) -> tuple[bool, str]:
    return bool(_RUN_ID.fullmatch(run)), run


def _is_older(run: str, destination: "Destination") -> bool:
    return _age(run) < _age(destination.run_id)


def _parts(destination: "Destination", run: str) -> list[storage.Entry]:
    files = _listing(_path(destination, run))[1]
    return [file for file in files if file.name.endswith(_PART) and file.kind == "file"]


def _listing(folder: str) -> tuple[list[str], list[storage.Entry]]:
    try:
        folders, files = storage.list_folder(folder)
    except FileNotFoundError:
        return [], []
    return folders, list(files)


def _path(destination: "Destination", *below: str) -> str:
    return storage.join(destination.folder, names.STAGING, *below)
