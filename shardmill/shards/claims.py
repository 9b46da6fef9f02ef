"""Reading a manifest that may itself be damaged, and checking what it says against itself."""

import re
from collections import Counter
from collections.abc import Iterator

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.shards import names
from shardmill.shards.manifest import Manifest, StoredManifest, parse_manifest, read_manifest
from shardmill.shards.model import Fault
from shardmill.typed_json import Malformed


def open_manifest(folder: str) -> tuple[Manifest | None, list[Fault]]:
    """One that can't be used is a fault, and the shards are then read as anyone's."""
    path = storage.join(folder, names.MANIFEST)
    if not storage.exists(path):
        return read_manifest(folder), []  # Which refuses a folder that is being published.
    data = storage.read(path)
    try:
        stored = parse_manifest(data, path)
    except (Malformed, UsageError) as error:
        if not _is_ours(folder, data):
            return None, []
        if isinstance(error, UsageError):
            raise
        return None, [_fault(f"it is damaged, and can't be read ({error})")]
    return stored.manifest(), [_fault(cause) for cause in _contradictions(stored)]


def _fault(cause: str) -> Fault:
    return Fault("manifest_mismatch", names.MANIFEST, cause)


def _is_ours(folder: str, data: bytes) -> bool:
    """Many programs write a manifest.json."""
    if any(storage.exists(storage.join(folder, name)) for name in (names.REJECTS, names.PRIVATE)):
        return True
    marks = (b'"format_version"', b'"rejected"', b'"sha256"', b'"shardmill"', b'"labels"')
    if sum(mark in data for mark in marks) >= 3:
        return True
    files = (entry.name for entry in storage.list_folder(folder)[1])
    is_cut = b'{\n  "format_version": 1,\n  "compression"'.startswith(data[:40])
    return is_cut and any(re.fullmatch(names.SHARD_PATTERN, name) for name in files)


def _contradictions(manifest: StoredManifest) -> Iterator[str]:
    files = Counter(shard.file for split in manifest.splits.values() for shard in split.shards)
    yield from (f"it lists {file} {n} times" for file, n in files.items() if n > 1)
    if other := next((f for f in files if names.container_of(f) != manifest.container), None):
        yield f"it gives the container as {manifest.container!r}, but lists {other}"
    is_packed = manifest.compression == "gzip"
    if other := next((file for file in files if file.endswith(".gz") != is_packed), None):
        yield f"it gives the compression as {manifest.compression!r}, but lists {other}"
    for name, split in manifest.splits.items():
        if split.records != (held := sum(shard.records for shard in split.shards)):
            yield f"it gives {name} {split.records} records, and the split's shards {held:,}"
        if other := next((s.file for s in split.shards if names.split_of(s.file) != name), None):
            yield f"it lists {other} under the split {name}"
