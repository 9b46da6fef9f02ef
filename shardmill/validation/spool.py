"""A pipeline's records as shards in the working folder.

One pass isn't enough: a sample must show which features are images before any is measured, and
the records that a report shows are known only at the end.
"""

import hashlib
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from shardmill import storage
from shardmill.errors import DataError
from shardmill.records import binary, framing
from shardmill.shards.containers.tfrecord.headers import FRAME
from shardmill.shards.model import Dataset, Parsed, ShardFile
from shardmill.shards.naming import UNNAMED
from shardmill.shards.parse import parse_examples
from shardmill.shards.read import first_records
from shardmill.validation.criteria import Criteria, ValidationTask
from shardmill.validation.roles import SAMPLED_RECORDS, find_roles

NO_RECORDS = Dataset("the pipeline's records", (), None, ())
_PART_BYTES = 8 * 2**20


class Spool:
    """Both methods give the parts that they wrote."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._records: list[bytes] = []
        self._size = 0

    def add(self, record: object) -> list[ShardFile]:
        if not isinstance(record, bytes):
            raise DataError(
                f"ComputeStatistics takes serialized Examples, not {type(record).__name__}. Put "
                "BuildExamples() before it, or call SerializeToString on an Example."
            )
        self._records.append(record)
        self._size += FRAME + len(record)
        return self.flush() if self._size >= _PART_BYTES else []

    def flush(self) -> list[ShardFile]:
        if not self._records:
            return []
        # Fresh, so that a retry touches no earlier try's file, and in order on any one worker.
        name = f"{time.time_ns()}-{uuid.uuid4().hex}.tfrecord"
        part = ShardFile(storage.join(self._folder, name), name, UNNAMED, self._size)
        frames, _ = framing.frame(pa.array(self._records, pa.large_binary()))
        storage.write(part.path, [binary.contents(frames)])
        self._records, self._size = [], 0
        return [part]


def as_task(parts: Iterable[ShardFile], criteria: Criteria, folder: str) -> ValidationTask:
    ordered = sorted(parts, key=lambda part: part.name)
    shards = tuple(replace(part, name=f"part-{n:05d}") for n, part in enumerate(ordered))
    # A graph may be run twice, and its second run must not take the first one's result.
    run = hashlib.sha256("".join(part.name for part in ordered).encode()).hexdigest()[:16]
    criteria = replace(
        criteria,
        roles=find_roles(list(_sample(shards)), None),
        stamps=None,
        stored_bytes=sum(shard.size for shard in shards),
        handover=storage.join(folder, f"result-{run}.json"),
    )
    return ValidationTask(replace(NO_RECORDS, shards=shards), criteria)


def _sample(parts: Iterable[ShardFile]) -> Iterator[Parsed]:
    """As many records as one shard would give, however few a runner puts in a bundle."""
    wanted = SAMPLED_RECORDS
    for part in parts:
        chunk = first_records(part, wanted)
        yield parse_examples(chunk.records)
        if not (wanted := wanted - len(chunk)):
            return
