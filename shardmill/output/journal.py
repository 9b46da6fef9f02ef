"""Swapping one data set for another, in steps that can be repeated from any point.

The manifest goes first and comes back last, and all old shards go before a new one arrives. So
whenever the swap is cut short, the folder can't pass for whole. TensorFlow Datasets trusts its
dataset_info.json instead, so that goes second and comes back last but one.

A lease on a store can lapse, so a run that starts may carry out a journal while its owner still
does. There an old file is overwritten, not deleted, or one run could delete what the other moved.
"""

import contextlib
import hashlib
import posixpath
from collections.abc import Iterable, Mapping

from shardmill import storage
from shardmill.errors import SurroundingsError
from shardmill.output.moves import digest_of, from_journal, plan_moves, to_journal
from shardmill.output.salvage import salvaged_journal
from shardmill.shards import names
from shardmill.typed_json import Malformed

_SEALS = (names.TFDS_INFO, names.MANIFEST)  # Each tells a reader that the rest is whole.


class FilesLost(SurroundingsError):
    """The old data set is gone, and so is a file of the new one."""


def swap(folder: str, old: Iterable[str], new: Mapping[str, str]) -> None:
    """Replace the `old` files with the `new` ones (final name → staged path), manifest last.

    A name may lead into a subfolder. A file that is neither old nor new stays as it is.
    """
    for staged in new.values():
        storage.flush(staged)
    moves = plan_moves(folder, new)
    _flush_folders(folder, [move.staged for move in moves.values()])
    journal, path = to_journal(old, moves), storage.join(folder, names.JOURNAL)
    if not storage.is_remote(folder):
        storage.write(path, [journal], durable=True)
    elif not storage.create(path, journal):
        raise SurroundingsError(f"{folder}: another run is publishing here. This one has not.")
    if not _carry_out(folder, journal):
        raise SurroundingsError(f"{folder}: staged files have disappeared. Nothing was published.")


def finish(folder: str) -> None:
    """Carry out the journal, if there is one."""
    if journal := _mended(folder):
        _carry_out(folder, journal)


def _mended(folder: str) -> bytes | None:
    """The journal. A damaged one is written anew, or deleted where no swap is left to finish."""
    path = storage.join(folder, names.JOURNAL)
    try:
        from_journal(journal := storage.read(path))
    except FileNotFoundError:
        return None
    except Malformed:
        if salvaged := salvaged_journal(folder):
            storage.write(path, [salvaged], durable=True)
        else:
            storage.delete(path)
        return salvaged
    return journal


def needs(folder: str, run_id: str) -> bool:
    """Whether an unfinished swap has files in that run's staging."""
    return f"{names.STAGING}/{run_id}/".encode() in _read(folder, names.JOURNAL)


def abandon(folder: str) -> None:
    """Delete both data sets of a swap that can't be finished."""
    if journal := _read(folder, names.JOURNAL):
        old, moves = from_journal(journal)
        _delete(folder, {*old, *moves})
        _close(folder, journal)


def _carry_out(folder: str, journal: bytes) -> bool:
    """False if the swap was given up, with no published data lost."""
    old, moves = from_journal(journal)
    seals = {name: _read(folder, moves[name].staged) for name in _SEALS if name in moves}

    def is_waiting(name: str) -> bool:
        if name in seals:
            return hashlib.sha256(seals[name]).hexdigest() == moves[name].sha256
        found = storage.describe(folder, moves[name].staged)
        return (found.kind, found.size) == ("file", moves[name].bytes)

    def has_arrived(name: str) -> bool:
        # By content, since the old file of that name may be just as long.
        try:
            return digest_of(storage.join(folder, name)) == moves[name].sha256
        except FileNotFoundError:
            return False

    def move(name: str) -> None:
        try:
            storage.rename(storage.join(folder, moves[name].staged), storage.join(folder, name))
        except FileNotFoundError:
            if not has_arrived(name):  # Otherwise another run has just moved it.
                raise _lost(folder, name) from None

    answers = storage.overlapped(folder, is_waiting, moves)
    waiting = {name for name, answer in zip(moves, answers, strict=True) if answer}
    gone = sorted(moves.keys() - waiting)
    answers = storage.overlapped(folder, has_arrived, gone)
    lost = [name for name, answer in zip(gone, answers, strict=True) if not answer]
    if _read(folder, names.JOURNAL) != journal:  # Another run has dealt with it.
        return not lost
    if lost:
        if storage.exists(storage.join(folder, names.MANIFEST)):
            _close(folder, journal)
        elif old:
            raise _lost(folder, lost[0])
        else:
            abandon(folder)
        return False
    if names.MANIFEST in waiting:  # It moves last, so otherwise all is done.
        _delete(folder, [names.MANIFEST])
        if names.TFDS_INFO in {*old, *waiting}.difference(gone):
            _delete(folder, [names.TFDS_INFO])
        spared = moves if storage.is_remote(folder) else gone
        _delete(folder, set(old).difference(spared))
        list(storage.overlapped(folder, move, sorted(waiting - seals.keys())))
        for name in filter(waiting.__contains__, seals):
            _flush_folders(folder, moves)
            _move_seal(folder, name, moves[name].staged, seals[name])
    storage.flush(folder)
    _close(folder, journal)
    return True


def _move_seal(folder: str, name: str, staged: str, content: bytes) -> None:
    source, target = storage.join(folder, staged), storage.join(folder, name)
    if storage.is_remote(folder):  # Another run may have moved it, and this one then deleted it.
        storage.write(target, [content])
        storage.delete(source)
    else:
        storage.rename(source, target)


def _lost(folder: str, name: str) -> FilesLost:
    return FilesLost(
        f"{folder}: publishing was interrupted, and the staged copy of {name} has since been lost. "
        "Pass --overwrite to build the data set afresh, which numbers the classes anew."
    )


def _close(folder: str, journal: bytes) -> None:
    if _read(folder, names.JOURNAL) == journal:  # And not already the next run's.
        storage.delete(storage.join(folder, names.JOURNAL))
        storage.flush(storage.join(folder, names.PRIVATE))


def _delete(folder: str, files: Iterable[str]) -> None:
    files = sorted(files)
    list(storage.overlapped(folder, storage.delete, [storage.join(folder, f) for f in files]))
    for name in _folders_of(files)[:-1]:
        storage.delete_if_empty(storage.join(folder, name))
    _flush_folders(folder, files)


def _flush_folders(folder: str, files: Iterable[str]) -> None:
    for name in _folders_of(files):
        with contextlib.suppress(FileNotFoundError):
            storage.flush(storage.join(folder, name))


def _folders_of(files: Iterable[str]) -> list[str]:
    """Each folder before the one that holds it, so the top one, "", is last."""
    found = {""}
    for name in files:
        while name := posixpath.dirname(name).rstrip("/"):
            found.add(name)
    return sorted(found, reverse=True)


def _read(folder: str, name: str) -> bytes:
    try:
        return storage.read(storage.join(folder, name))
    except FileNotFoundError:
        return b""
