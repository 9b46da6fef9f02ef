"""Which records each split holds, as hashes, so that a rerun can tell when some have moved."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardmill import storage, typed_json
from shardmill.output.staging import StagingArea
from shardmill.records import binary
from shardmill.records.batch import Batch
from shardmill.records.hash_sample import MOST, is_among
from shardmill.records.hashing import Hashes, hash_each
from shardmill.shards import names
from shardmill.shards.manifest import Manifest
from shardmill.steps import versions

_SPLIT_WORDS = r"(?i)train(ing)?|val(id(ation)?)?|test(ing)?|/"

Members = Mapping[str, Hashes]  # By split, sorted.


@dataclass(frozen=True)
class _Saved:
    reader: int
    manifest: str  # A hash of the one that this describes.
    splits: dict[str, str]


def hashes_of(batch: Batch) -> Hashes | None:
    """An image file is known by its path, less any split's name, and a row by its content."""
    origin = batch.origin
    if not origin["stamp"].null_count and origin["line"].null_count == len(batch):
        paths = origin["source"].fill_null(b"")
        return hash_each(pc.replace_substring_regex(paths, _SPLIT_WORDS, "").to_pylist())
    examples: pa.Array | None = batch.examples
    return None if examples is None else hash_each(binary.each(examples))


def count_moves(before: Members, after: Members) -> dict[tuple[str, str], int]:
    """How many left one split and entered another."""
    # A full sample says nothing of the hashes above its last.
    full = [hashes[-1] for hashes in (*before.values(), *after.values()) if len(hashes) == MOST]
    highest = min(full, default=np.uint64(2**64 - 1))

    def only_in(these: Members, others: Members) -> Members:
        kept = {split: hashes[hashes <= highest] for split, hashes in these.items()}
        return {split: h[~is_among(h, others.get(split, h[:0]))] for split, h in kept.items()}

    left, entered = only_in(before, after), only_in(after, before)
    counts = {(a, b): int(is_among(left[a], entered[b]).sum()) for a in left for b in entered}
    return {pair: count for pair, count in counts.items() if count}


def save(area: StagingArea, manifest: Manifest, members: Members) -> None:
    splits = {name: b64encode(h.astype("<u8").tobytes()).decode() for name, h in members.items()}
    saved = _Saved(versions.READER_VERSION, manifest.sha256(), splits)
    staged = area.fresh_path("json")  # So that a kill leaves nothing outside the staging.
    storage.write(staged, [json.dumps(asdict(saved)).encode()])
    storage.rename(staged, storage.join(area.folder, names.MEMBERS))


def recall(folder: str, manifest: Manifest) -> tuple[Members | None, bool]:
    """The members if they are known, and whether this version may read a source differently."""
    try:
        saved = typed_json.parse(storage.read(storage.join(folder, names.MEMBERS)), _Saved)
        members = {name: np.frombuffer(b64decode(h), "<u8") for name, h in saved.splits.items()}
    except FileNotFoundError:
        return None, True
    except ValueError:
        return None, False
    is_current = saved.manifest == manifest.sha256()
    return members if is_current else None, saved.reader != versions.READER_VERSION
