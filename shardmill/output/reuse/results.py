"""What --map's function gave, in files. They wait there for the class list, and for a rerun.

A file is a few of its keys, a JSON header and Arrow streams. Nothing in it is code or a pickle, and
one that is damaged counts as empty.
"""

import json
import struct
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from shardmill import storage, typed_json
from shardmill.output import staging
from shardmill.output.destination import Destination
from shardmill.records.batch import ORIGIN, Batch
from shardmill.records.hash_sample import is_among
from shardmill.records.hashing import Hashes
from shardmill.records.schema import Feature, Schema
from shardmill.shards import names

# Working columns: a hash of the record that the function was given, and which of its results it is.
KEY, CHILD = ".key", ".child"
# So many of a file's keys are indexed: all of its images', and enough of its rows' to find it.
INDEXED = 64

_HEAD = struct.Struct("<QQQ")  # How many keys are indexed, the header's size, and a checksum.


@dataclass(frozen=True)
class Results:
    keys: list[int] = field(default_factory=list)  # Those answered, even if with no record.
    batches: list[Batch] = field(default_factory=list)
    dropped: list[tuple[int, str, str]] = field(default_factory=list)  # Key, reason and message.
    warnings: list[str] = field(default_factory=list)

    def only(self, wanted: Hashes) -> "Results":
        keys, wanted = set(self.keys).intersection(wanted.tolist()), np.sort(wanted)
        batches = []
        for batch in self.batches:
            rows = np.flatnonzero(is_among(batch.fields[KEY].to_numpy(), wanted))
            if len(rows):
                batches.append(batch if len(rows) == len(batch) else batch.take(rows))
        dropped = [box for box in self.dropped if box[0] in keys]
        return Results(sorted(keys), batches, dropped, self.warnings)


@dataclass(frozen=True)
class _Header:
    keys: list[int]
    features: list[dict[str, Feature]]
    dropped: list[tuple[int, str, str]]
    warnings: list[str]


def write(destination: Destination, results: Results) -> str:
    streams = pa.BufferOutputStream()
    for batch in results.batches:
        columns = [*batch.origin.columns, *(batch.fields[name] for name in batch.schema.features)]
        table = pa.record_batch(columns, names=list(map(str, range(len(columns)))))
        with pa.ipc.new_stream(streams, table.schema) as writer:
            writer.write_batch(table)
    features = [{n: f.to_json() for n, f in b.schema.features.items()} for b in results.batches]
    header = json.dumps(vars(results) | {"batches": None, "features": features}).encode()
    header += b" " * (-len(header) % 8)  # Arrow's buffers are aligned.
    body = memoryview(streams.getvalue()).cast("B")
    index = np.sort(np.array(results.keys, "<u8"))[:INDEXED]
    checksum = xxhash.xxh3_64(header)
    checksum.update(body)
    head = _HEAD.pack(len(index), len(header), checksum.intdigest())
    path = storage.join(destination.folder, names.MAPPED, destination.run_id, uuid.uuid4().hex)
    storage.write(path, [head, index.tobytes(), header, body])
    return path


def read(path: str) -> Results | None:
    try:
        data = memoryview(storage.read(path))
        indexed, size, checksum = _HEAD.unpack_from(data)
        data = data[_HEAD.size + 8 * indexed :]
        if xxhash.xxh3_64_intdigest(data) != checksum:
            return None
        header = typed_json.parse(bytes(data[:size]), _Header)
        streams = pa.BufferReader(data[size:])
        batches = [_batch(pa.ipc.open_stream(streams), each) for each in header.features]
    except (FileNotFoundError, struct.error, ValueError, pa.ArrowException):
        return None
    return Results(header.keys, batches, header.dropped, header.warnings)


def _batch(stream: pa.RecordBatchReader, features: dict[str, Feature]) -> Batch:
    (table,) = stream
    table.validate(full=True)
    origin = pa.RecordBatch.from_arrays(table.columns[: len(ORIGIN)], schema=ORIGIN)
    fields = dict(zip(features, table.columns[len(ORIGIN) :], strict=True))
    return Batch(origin, fields, Schema(features))


@dataclass(frozen=True)
class Index:
    """Which of the earlier runs' files hold which keys."""

    paths: Sequence[str]
    keys: Hashes  # Sorted.
    files: NDArray[np.uint32]  # Each key's place in `paths`.

    @classmethod
    def of(cls, paths: Sequence[str]) -> "Index":
        found = list(storage.overlapped(paths[0], _indexed_keys, paths)) if paths else []
        keys = np.concatenate([np.empty(0, np.uint64), *found])
        files = np.repeat(np.arange(len(found), dtype=np.uint32), list(map(len, found)))
        order = np.argsort(keys, kind="stable")
        return cls(paths, keys[order], files[order])

    def recall(self, keys: Hashes) -> Iterator[Results]:
        """The results for as many of the keys as have some, each only once."""
        places = np.searchsorted(self.keys, keys[is_among(keys, self.keys)])
        for file in np.unique(self.files[places]).tolist():
            found = (read(self.paths[file]) or Results()).only(keys)
            if found.keys:
                keys = np.setdiff1d(keys, np.array(found.keys, np.uint64))
                yield found


def _indexed_keys(path: str) -> Hashes:
    try:
        data = storage.read(path, 0, _HEAD.size + 8 * INDEXED)
        return np.frombuffer(data, "<u8", min(_HEAD.unpack_from(data)[0], INDEXED), _HEAD.size)
    except (FileNotFoundError, struct.error, ValueError):
        return np.empty(0, np.uint64)


def earlier_files(destination: Destination) -> list[str]:
    """Each run copies what it reuses, so only the newest and the largest are kept."""
    files = {}
    for run in _older_runs(destination):
        entries = staging.listing(run)[1]
        files[run] = [storage.join(run, file.name) for file in entries if file.kind == "file"]
    sizes = Counter({run: len(files[run]) for run in reversed(files)})
    kept = {*list(files)[-1:], *dict(sizes.most_common(1))}
    for run in files.keys() - kept:
        storage.delete_folder(run)
    return [path for run in sorted(kept, reverse=True) for path in files[run]]


def forget_earlier(destination: Destination) -> None:
    """Once a run has published."""
    for run in _older_runs(destination):
        storage.delete_folder(run)
    storage.delete_if_empty(storage.join(destination.folder, names.MAPPED))


def _older_runs(destination: Destination) -> list[str]:
    folder = storage.join(destination.folder, names.MAPPED)
    runs = sorted(staging.listing(folder)[0])
    return [storage.join(folder, run) for run in runs if run < destination.run_id]
