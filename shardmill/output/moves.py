"""What a journal says: the files that go, and the staged ones that come, each with its hash."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass

from shardmill import storage
from shardmill.errors import SurroundingsError
from shardmill.shards import names

_READ_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Move:
    staged: str  # Relative, so that a folder which was moved in between can still be finished.
    bytes: int
    sha256: str


def plan_moves(folder: str, new: Mapping[str, str]) -> dict[str, Move]:
    """By final name, as `new` gives the staged paths."""
    known = _listed_digests(storage.read(new[names.MANIFEST]))

    def plan(name: str) -> Move:
        staged = new[name].removeprefix(folder).lstrip("/")
        digest = known.get(name) or digest_of(new[name])
        return Move(staged, storage.describe(folder, staged).size, digest)

    return dict(zip(new, storage.overlapped(folder, plan, new), strict=True))


def to_journal(old: Iterable[str], moves: Mapping[str, Move]) -> bytes:
    new = {name: asdict(move) for name, move in moves.items()}
    return json.dumps({"old": list(old), "new": new}).encode()


def from_journal(folder: str, journal: bytes) -> tuple[list[str], dict[str, Move]]:
    try:
        entry = json.loads(journal)
        return entry["old"], {name: Move(**move) for name, move in entry["new"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SurroundingsError(
            f"{storage.join(folder, names.JOURNAL)} is damaged, so publishing can't be finished. "
            "Convert into an empty folder."
        ) from None


def digest_of(path: str) -> str:
    digest, start = hashlib.sha256(), 0
    while True:
        data = storage.read(path, start, _READ_BYTES)
        digest.update(data)
        start += len(data)
        if len(data) < _READ_BYTES:
            return digest.hexdigest()


def _listed_digests(manifest: bytes) -> dict[str, str]:
    """Shards and side files were hashed as they were written, and needn't be read again."""
    try:
        found = json.loads(manifest)
        splits = found["splits"].values()
    except (ValueError, KeyError):
        return {}
    shards = (shard for split in splits for shard in split.get("shards", ()))
    return {**found.get("side_files", {}), **{shard["file"]: shard["sha256"] for shard in shards}}
