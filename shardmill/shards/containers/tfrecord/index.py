"""Where each record of an uncompressed TFRecord file lies."""

import hashlib
import io
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shardmill import storage
from shardmill.shards import names
from shardmill.shards.containers.base import ReadBytes, check_count
from shardmill.shards.containers.tfrecord.content import Content, open_content
from shardmill.shards.containers.tfrecord.headers import FRAME, HEADER, length_in
from shardmill.shards.containers.tfrecord.recovery import WRONG_DATA, Damage, payload_at
from shardmill.shards.containers.tfrecord.walk import checked, walk
from shardmill.shards.dicts import refuse_damage
from shardmill.shards.model import Fault, ShardFile

Bounds = NDArray[np.int64]


@dataclass(frozen=True)
class FrameIndex:
    shard: str
    bounds: Bounds

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def record(self, number: int, read: ReadBytes) -> bytes | Fault:
        start, end = self.bounds[number : number + 2].tolist()
        frame = read(start, end - start)
        if length_in(frame[:HEADER]) != len(frame) - FRAME:
            cause = "the record's header is damaged, or isn't where the index says"
        elif (payload := payload_at(Content(io.BytesIO(frame), len(frame)), 0)) is None:
            cause = WRONG_DATA
        else:
            return payload
        return Fault("damaged_record", self.shard, cause, number, start)


def find_bounds(shard: ShardFile, side_files: Mapping[str, str]) -> Bounds:
    """An index counts only if it has the manifest's hash.

    A wrong one can lead to sound records under the wrong numbers, which no checksum would show.
    """
    folder, _, file = shard.path.rpartition("/")
    name = names.index_of(file)
    if name not in side_files:
        return _scan(shard)
    path = storage.join(folder, name)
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
    check_count(shard, len(bounds) - 1)
    return bounds
