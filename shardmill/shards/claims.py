"""Reading a manifest that may itself be damaged, and checking what it says against itself."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, get_args

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.records.schema import Feature, WireType
from shardmill.shards import names
from shardmill.shards.manifest import FORMAT_VERSION, Manifest, read_manifest
from shardmill.shards.model import Fault


def open_manifest(folder: str) -> tuple[Manifest | None, list[Fault]]:
    """One that can't be used is a fault, and the shards are then read as anyone's."""
    path = storage.join(folder, names.MANIFEST)
    if not storage.exists(path):
        return read_manifest(folder), []  # Which refuses a folder that is being published.
    data, found, manifest = storage.read(path), None, None
    try:
        found = json.loads(data)
        manifest = read_manifest(folder)
    except UsageError:
        version = found.get("format_version") if isinstance(found, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION and _is_ours(folder, data):
            raise
    except (ValueError, RecursionError):
        pass
    if manifest and found and _has_right_types(manifest, found):
        return manifest, [_fault(cause) for cause in _contradictions(manifest, found)]
    return None, [_fault("it is damaged, and can't be read")] if _is_ours(folder, data) else []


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


def _has_right_types(manifest: Manifest, found: dict[str, Any]) -> bool:
    splits = manifest.splits.values()
    if not all(isinstance(split.classes, dict) for split in splits):
        return False
    shards = [shard for split in splits for shard in split.shards]
    counts = [manifest.rejected, *(n for shard in shards for n in (shard.records, shard.bytes))]
    counts += [count for split in splits for count in split.classes.values()]
    return (
        bool(shards)
        and isinstance(found["labels"], list)
        and all(type(count) is int and count >= 0 for count in counts)
        and all(isinstance(label, str | None) for label in manifest.schema.labels)
        and all(isinstance(name, str) for split in splits for name in split.lacks)
        and all(re.fullmatch(r"\w+", name) for name in manifest.splits)
        and all(_is_sound(feature, manifest) for feature in manifest.schema.features.values())
    )


def _is_sound(feature: Feature, manifest: Manifest) -> bool:
    texts = feature.encoding, feature.dtype, feature.field
    shape, sources = feature.shape or (), feature.shape_from
    return (
        feature.type in get_args(WireType)
        and all(isinstance(text, str | None) for text in texts)
        and isinstance(shape, tuple)
        and all(isinstance(size, int | None) for size in shape)
        and isinstance(sources, tuple)
        and all(isinstance(name, str) and name in manifest.schema.features for name in sources)
    )


def _contradictions(manifest: Manifest, found: dict[str, Any]) -> Iterator[str]:
    files = Counter(shard.file for split in manifest.splits.values() for shard in split.shards)
    yield from (f"it lists {file} {n} times" for file, n in files.items() if n > 1)
    wanted = {"none": ".tfrecord", "gzip": ".gz"}.get(str(manifest.compression), "/")
    if other := next((file for file in files if not file.endswith(wanted)), None):
        yield f"it gives the compression as {manifest.compression!r}, but lists {other}"
    for name, split in manifest.splits.items():
        stated = found["splits"][name].get("records", 0)
        if stated != split.records:
            yield f"it gives {name} {stated} records, and the split's shards {split.records:,}"
        if other := next((s.file for s in split.shards if not s.file.startswith(f"{name}-")), None):
            yield f"it lists {other} under the split {name}"
