"""Where a shard's records start and the last one ends: from its index, or from its framing."""

import hashlib
import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from shardmill import storage
from shardmill.shards import names
from shardmill.shards.content import open_content
from shardmill.shards.dicts import refuse_damage
from shardmill.shards.model import Fault, ShardFile
from shardmill.shards.recovery import WRONG_DATA, Damage
from shardmill.shards.walk import checked, chunk_of, walk

Bounds = NDArray[np.int64]


def find_bounds(shard: ShardFile, side_files: Mapping[str, str]) -> Bounds:
    """An index counts only if it has the manifest's hash.

    A wrong one can lead to sound records under the wrong numbers, which no checksum would show.
    """
    name = names.index_of(shard.name)
    if name not in side_files:
        return _scan(shard)
    path = shard.path.removesuffix(shard.name) + name
    try:
        index = storage.read(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return _scan(shard)
    if hashlib.sha256(index).hexdigest() == side_files[name]:
        offsets = np.fromstring(index, np.int64, sep=" ")[::2]
        return np.append(offsets, shard.size)
    warnings.warn(
        f"{path} isn't the index that the manifest lists, so its shard is scanned instead. "
        "Copy it again, or run convert again.",
        stacklevel=2,
    )
    return _scan(shard)


def _scan(shard: ShardFile) -> Bounds:
    """Damage to a record's data waits until it is read. Damaged framing hides records' numbers."""
    pieces = [np.zeros(1, np.int64)]
    with open_content(shard, "none") as content:
        for run in walk(content):
            if isinstance(run.alone, Damage) and run.alone.cause != WRONG_DATA:
                refuse_damage(checked(shard, run))
            pieces.append(np.array(run.bounds[1:], np.int64))
    bounds = np.concatenate(pieces)
    if shard.listed and shard.listed.records != (count := len(bounds) - 1):
        cause = f"it has {count:,} records, but the manifest says {shard.listed.records:,}"
        refuse_damage(chunk_of(shard, faults=[Fault("manifest_mismatch", shard.name, cause)]))
    return bounds
