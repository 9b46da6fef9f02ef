"""Working out what a damaged journal said.

The new manifest moves last, so during a swap it is still staged, and it has the hashes by which
the other files are found, wherever they have got to.
"""

from collections.abc import Iterator

from shardmill import storage
from shardmill.output.contents import unlisted_shards
from shardmill.output.moves import Move, digest_of, to_journal
from shardmill.shards import names
from shardmill.shards.manifest import Manifest, parse_manifest
from shardmill.typed_json import Malformed


def salvaged_journal(folder: str) -> bytes | None:
    """None where the swap hadn't begun, had ended, or lacks a file."""
    if storage.exists(storage.join(folder, names.MANIFEST)):
        return None
    for run in sorted(_listing(folder, names.STAGING)[0], reverse=True):
        staged = _staged_files(folder, f"{names.STAGING}/{run}")
        for move, manifest in _manifests(folder, staged):
            if (moves := _moves(folder, manifest, staged)) is not None:
                old = _old_files(folder, manifest)
                return to_journal(old, {**moves, names.MANIFEST: move})
    return None


def _staged_files(folder: str, run: str) -> list[Move]:
    files = [f for f in _listing(folder, run)[1] if not f.name.endswith((".part", ".tmp"))]
    paths = [storage.join(folder, run, file.name) for file in files]
    digests = storage.overlapped(folder, digest_of, paths)
    return [Move(f"{run}/{f.name}", f.size, sha) for f, sha in zip(files, digests, strict=True)]


def _manifests(folder: str, staged: list[Move]) -> Iterator[tuple[Move, Manifest]]:
    for move in staged:
        if move.staged.endswith(".json"):
            path = storage.join(folder, move.staged)
            try:
                yield move, parse_manifest(storage.read(path), path).manifest()
            except Malformed:  # One of TFDS's files.
                continue


def _moves(folder: str, manifest: Manifest, staged: list[Move]) -> dict[str, Move] | None:
    """Of the files that haven't arrived. Two with one hash, such as indexes, each get their own."""
    waiting: dict[str, list[Move]] = {}
    for move in staged:
        waiting.setdefault(move.sha256, []).append(move)
    moves = {}
    for name, digest in manifest.digests().items():
        path = storage.join(folder, name)
        has_arrived = storage.is_file(path) and digest_of(path) == digest
        if waiting.get(digest) and not has_arrived:
            moves[name] = waiting[digest].pop()
        elif not has_arrived:
            return None
    listed = set(manifest.digests().values())
    for move in staged:  # The manifest has no hash of the rejects.
        if move.staged.endswith(".jsonl") and move.sha256 not in listed:
            moves[names.REJECTS] = move
    return moves


def _old_files(folder: str, manifest: Manifest) -> list[str]:
    """Other files stay, since only the old manifest told ours from the user's."""
    shards = unlisted_shards(folder, manifest, manifest.container)
    origins = set(map(names.origins_of, manifest.files()))
    indexes = set(map(names.index_of, shards)).difference(manifest.side_files or ())
    # Shards of two containers can share a stem, and so these names.
    stale = [n for n in shards if names.origins_of(n) not in origins]
    private = [*map(names.catalog_of, stale), *map(names.origins_of, stale)]
    return [*shards, *private, *sorted(indexes)]


def _listing(folder: str, below: str) -> tuple[list[str], list[storage.Entry]]:
    try:
        folders, files = storage.list_folder(storage.join(folder, below) if below else folder)
    except FileNotFoundError:
        return [], []
    return folders, [file for file in files if file.kind == "file"]
