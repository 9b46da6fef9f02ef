"""What runs leave under `.shardmill/staging`: the work worth keeping, and the litter.

Without the lock, or once a lease has lapsed, a slow run looks dead. So a run deletes only from runs
that began before it, and never from one that is publishing. A live run that loses a staged file
fails, because each is read by name and none by listing.
"""

import re
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime

from shardmill import storage
from shardmill.output import journal
from shardmill.shards import names

_PART = ".part"
_RUN_ID = re.compile(r"\d{8}T\d{12}Z-[0-9a-f]+")
_UNFINISHED = re.compile(r".*\.[0-9a-f]{32}\.tmp")


def new_run_id() -> str:
    """Ids sort by when their runs began."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}Z-{uuid.uuid4().hex[:16]}"


@dataclass(frozen=True)
class StagingArea:
    """One run's own corner of an output folder."""

    folder: str
    run_id: str = field(default_factory=new_run_id, kw_only=True)

    @property
    def staging(self) -> str:
        return _path(self, self.run_id)

    def fresh_path(self, suffix: str) -> str:
        """Every attempt writes under a new name, so a retry never touches another's file."""
        return _path(self, self.run_id, f"{uuid.uuid4().hex}.{suffix}")


def earlier_parts(area: StagingArea) -> list[str]:
    """The finished parts of runs that didn't publish, the newest run's first.

    They were never flushed and may vanish, so a reader must check whatever it takes from one.
    """
    return [
        _path(area, run, file.name)
        for run in reversed(_other_runs(area))
        for file in _parts(area, run)
    ]


def make_room(area: StagingArea) -> None:
    """Bound what failing runs pile up. Each copies what it reuses, so few are worth keeping."""
    runs = [run for run in _other_runs(area) if _is_older(run, area)]
    if len(runs) < 2:
        return
    sizes = {run: sum(file.size for file in _parts(area, run)) for run in runs}
    with_work = [run for run in runs if sizes[run]]
    largest = max(reversed(runs), key=sizes.__getitem__)
    # The newest of all is the likeliest to be alive.
    _delete_runs(area, set(runs) - {runs[-1], largest, *with_work[-1:]})


def tidy(area: StagingArea, published: bool) -> None:
    """End a run. One that published, or found nothing to change, leaves nothing of any run."""
    if published:
        _clear(area)
    elif not journal.needs(area.folder, area.run_id):
        _keep_only_parts(area)
    storage.delete_if_empty(area.staging)
    storage.delete_if_empty(_path(area))


def discard(area: StagingArea) -> None:
    """Delete all that this run staged."""
    _delete_runs(area, {area.run_id})
    storage.delete_if_empty(_path(area))


def _clear(area: StagingArea) -> None:
    folder = area.folder
    older = {run for run in _other_runs(area) if _is_older(run, area)}
    _delete_runs(area, older | {area.run_id})
    private = storage.join(folder, names.PRIVATE)
    for file in listing(private)[1]:
        path = storage.join(private, file.name)
        if _UNFINISHED.fullmatch(file.name) or path == storage.join(folder, names.FAILED_REJECTS):
            storage.delete(path)

    def is_abandoned(name: str) -> bool:
        if name.startswith(f"{names.STAGING}/"):
            return _is_older(name.split("/")[2], area) or area.run_id in name
        is_ours = name.startswith(f"{names.PRIVATE}/") or re.fullmatch(names.SHARD_PATTERN, name)
        return bool(is_ours) and not storage.exists(storage.join(folder, names.JOURNAL))

    storage.abort_uploads(folder, is_abandoned)


def _keep_only_parts(area: StagingArea) -> None:
    folders, files = listing(area.staging)
    for name in folders:
        storage.delete_folder(storage.join(area.staging, name))
    rest = [storage.join(area.staging, f.name) for f in files if not f.name.endswith(_PART)]
    list(storage.overlapped(area.staging, storage.delete, rest))


def _delete_runs(area: StagingArea, runs: set[str]) -> None:
    for run in sorted(runs):
        if not journal.needs(area.folder, run):
            storage.delete_folder(_path(area, run))


def _other_runs(area: StagingArea) -> list[str]:
    """Oldest first."""
    return sorted(set(listing(_path(area))[0]) - {area.run_id}, key=_age)


def _age(run: str) -> tuple[bool, str]:
    return bool(_RUN_ID.fullmatch(run)), run


def _is_older(run: str, area: StagingArea) -> bool:
    return _age(run) < _age(area.run_id)


def _parts(area: StagingArea, run: str) -> list[storage.Entry]:
    files = listing(_path(area, run))[1]
    return [file for file in files if file.name.endswith(_PART) and file.kind == "file"]


def listing(folder: str) -> tuple[list[str], list[storage.Entry]]:
    try:
        folders, files = storage.list_folder(folder)
    except FileNotFoundError:
        return [], []
    return folders, list(files)


def _path(area: StagingArea, *below: str) -> str:
    return storage.join(area.folder, names.STAGING, *below)
