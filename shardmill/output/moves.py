"""What a journal says: the files that go, and the staged ones that come, each with its hash."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Annotated

from msgspec import Meta

from shardmill import storage, typed_json
from shardmill.shards import names
from shardmill.shards.manifest import parse_manifest
from shardmill.typed_json import Count, Malformed

# What a journal names is deleted or replaced, so no name may lead out of the folder.
_Inside = Annotated[str, Meta(pattern=r"^(?!/)(?!(.*/)?\.\.?(/|\Z))[^\0\n]+\Z")]
_READ_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Move:
    staged: _Inside  # Relative, so that a folder which was moved in between can still be finished.
    bytes: Count
    sha256: str


@dataclass(frozen=True)
class _Journal:
    old: list[_Inside]
    new: dict[_Inside, Move]
    checksum: str | None = None  # None from before there was one.


def plan_moves(folder: str, new: Mapping[str, str]) -> dict[str, Move]:
    """By final name, as `new` gives the staged paths."""
    known = _listed_digests(storage.read(new[names.MANIFEST]))

    def plan(name: str) -> Move:
        staged = new[name].removeprefix(folder).lstrip("/")
        digest = known.get(name) or digest_of(new[name])
        return Move(staged, storage.describe(folder, staged).size, digest)

    return dict(zip(new, storage.overlapped(folder, plan, new), strict=True))


def to_journal(old: Iterable[str], moves: Mapping[str, Move]) -> bytes:
    entry = {"old": list(old), "new": {name: asdict(move) for name, move in moves.items()}}
    checksum = hashlib.sha256(json.dumps(entry).encode()).hexdigest()
    return json.dumps({**entry, "checksum": checksum}).encode()


def from_journal(journal: bytes) -> tuple[list[str], dict[str, Move]]:
    """Raises Malformed."""
    entry = typed_json.parse(journal, _Journal)
    if names.MANIFEST not in entry.new:
        raise Malformed(f"new: it lacks {names.MANIFEST}")
    expected = typed_json.load(to_journal(entry.old, entry.new))["checksum"]
    if entry.checksum not in (None, expected):
        raise Malformed("checksum: it doesn't match")
    return entry.old, entry.new


def digest_of(path: str) -> str:
    """Like `storage.sha256_of`, in fewer requests to a store: one for a small file."""
    digest, start = hashlib.sha256(), 0
    while True:
        data = storage.read(path, start, _READ_BYTES)
        digest.update(data)
        start += len(data)
        if len(data) < _READ_BYTES:
            return digest.hexdigest()


def _listed_digests(content: bytes) -> dict[str, str]:
    """Shards and side files were hashed as they were written, and needn't be read again."""
    try:
        return parse_manifest(content, names.MANIFEST).manifest().digests()
    except Malformed:
        return {}
