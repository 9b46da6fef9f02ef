"""WebDataset: a tar file in which each record is a few members that share a key."""

import functools
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.messages import listed
from shardmill.records import framing
from shardmill.records.schema import Schema
from shardmill.shards.containers.base import (
    Container,
    Cut,
    Index,
    ReadBytes,
    Target,
    check_count,
    chunk_of,
)
from shardmill.shards.containers.tfrecord.content import open_content
from shardmill.shards.containers.webdataset import ours, tar, theirs
from shardmill.shards.dicts import refuse_damage
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Chunk, Compression, Fault, ShardFile, ShardRange

_CHUNK_BYTES = 2**20
_PACKED_AT_ONCE = 4096  # A small record grows to a KB or two.
_LONGEST_PREFIX = 40  # With the longest extension, a name then fits a plain header's 100 bytes.
# Anyone's types come from this much of a data set, taken evenly from the start of each shard.
_SURVEYED_BYTES, _SURVEYED_SAMPLES = 2**28, 100_000


class _Decoder:
    """Samples as Examples."""

    def __init__(self, shard: ShardFile) -> None:
        self.shard = shard
        schema = shard.schema or shard.stated or _survey([shard])
        self._features = {name: replace(f, optional=False) for name, f in schema.features.items()}
        self._layout = ours.Layout(shard.schema) if shard.schema else None

    def chunk(self, samples: Iterable[tuple[int, tar.Sample]]) -> Chunk:
        records, numbers, offsets, faults = [], [], [], []
        for number, sample in samples:
            try:
                if not (flaw := sample.flaw):
                    records.append(self._example(sample))
            except ValueError as error:
                flaw = "damaged_record", f"sample {sample.key}: {error}"
            if flaw:
                cause = flaw[1].encode(errors="backslashreplace").decode()
                faults.append(Fault(flaw[0], self.shard.name, cause, number, sample.start))
            else:
                numbers.append(number)
                offsets.append(sample.start)
        return chunk_of(self.shard, records, numbers, offsets, faults)

    def _example(self, sample: tar.Sample) -> bytes:
        if not sample.has_all_marked:
            if self._layout and (lacking := self._layout.lacking(sample.members)):
                raise ValueError(f"it lacks its {' and '.join(lacking)}")
            if sample.mark:
                raise ValueError(f"it has {len(sample.members)} of its {sample.mark[1]} members")
        if sample.has_changed:
            raise ValueError("the data's checksum is wrong")
        if self._layout:
            return ours.serialize_row(self._layout.row(sample.members), self._features)
        return theirs.example(sample, self._features)


@dataclass(frozen=True)
class _SampleIndex:
    decoder: _Decoder
    bounds: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def record(self, number: int, read: ReadBytes) -> bytes | Fault:
        start, end = self.bounds[number : number + 2].tolist()
        data = read(start, end - start)
        found = tar.samples(lambda at, size: data[at - start : at - start + size], start, end)
        blank = tar.Sample(None, start, flaw=("damaged_record", "the sample is all zeros"))
        chunk = self.decoder.chunk([(number, next(found, blank))])
        return chunk.faults[0] if chunk.faults else bytes(chunk.records[0].as_py())


class WebDataset(Container):
    def check(self, schema: Schema) -> None:
        if lists := schema.feature_lists:
            raise UsageError(
                f"WebDataset can't hold the feature lists of SequenceExamples ({listed(lists)}). "
                "Use --container tfrecord, arrayrecord or parquet."
            )

    def write(self, framed: Iterable[pa.Array], target: Target) -> Iterator[bytes | memoryview]:
        layout, bounds = ours.Layout(target.schema), [0]
        prefix = target.name.rpartition("-of-")[0]
        if len(prefix.encode()) > _LONGEST_PREFIX:
            prefix = hashlib.sha256(prefix.encode()).hexdigest()[:16]
        for records in map(framing.unframed, framed):
            for start in range(0, len(records), _PACKED_AT_ONCE):
                pieces: list[bytes] = []
                for members in layout.samples(records.slice(start, _PACKED_AT_ONCE)):
                    sample = tar.pack(f"{prefix}-{len(bounds) - 1:08d}", members)
                    bounds.append(bounds[-1] + sum(map(len, sample)))
                    pieces += sample
                yield b"".join(pieces)
        yield tar.ending(bounds)

    def side_files(self, manifest: Manifest) -> dict[str, bytes]:
        files = {}
        for name, split in manifest.splits.items():
            shards = [
                {"url": shard.file, "nsamples": shard.records, "filesize": shard.bytes}
                for shard in split.shards
            ]
            index = {"__kind__": "wids-shard-index-v1", "wids_version": 1, "shardlist": shards}
            files[f"{name}.wids.json"] = json.dumps(index, indent=2).encode() + b"\n"
        return files

    def compression(self, shard: ShardFile) -> Compression:
        return "gzip" if storage.read(shard.path, 0, 2) == b"\x1f\x8b" else "none"

    def cuts(self, shard: ShardFile) -> Iterator[Cut]:
        if (bounds := _stored_bounds(shard)) is not None:
            yield from map(Cut, bounds[:-1].tolist(), itertools.count())
            return
        with open_content(shard, "none") as content:
            for number, sample in enumerate(tar.samples(content.read, wanted=lambda _: False)):
                if sample.flaw:
                    return
                yield Cut(sample.start, number)

    def read(self, shard_range: ShardRange) -> Iterator[Chunk]:
        shard, stop = shard_range.shard, None if shard_range.is_last else shard_range.stop
        decoder = _Decoder(shard)
        held: list[tuple[int, tar.Sample]] = []
        with open_content(shard, shard_range.compression) as content:
            found = tar.samples(content.read, shard_range.start, stop)
            for number, sample in enumerate(found, shard_range.first_record):
                if held and sample.start - held[0][1].start >= _CHUNK_BYTES:
                    yield decoder.chunk(held)
                    held = []
                held.append((number, sample))
        if content.flaw and held and held[-1][1].flaw:  # One cause gets one fault.
            held[-1][1].flaw = content.flaw
        elif content.flaw:
            yield chunk_of(shard, faults=[Fault(content.flaw[0], shard.name, content.flaw[1])])
        yield decoder.chunk(held)

    def fetch(self, shard: ShardFile, offsets: Mapping[int, int]) -> Iterator[Chunk]:
        decoder = _Decoder(shard)
        with open_content(shard, self.compression(shard)) as content:
            for number, offset in sorted(offsets.items()):
                for sample in itertools.islice(tar.samples(content.read, offset), 1):
                    if len(chunk := decoder.chunk([(number, sample)])):
                        yield chunk

    def index(self, shard: ShardFile, side_files: Mapping[str, str]) -> Index:
        decoder = _Decoder(shard)
        if (bounds := _stored_bounds(shard)) is None:
            starts: list[int] = []
            with open_content(shard, "none") as content:
                for sample in tar.samples(content.read, wanted=lambda _: False):
                    if sample.flaw:  # It may hide the numbers of the records after it.
                        refuse_damage(decoder.chunk([(len(starts), sample)]))
                    starts.append(sample.start)
            bounds = np.array([*starts, shard.size], np.int64)
        check_count(shard, len(bounds) - 1)
        return _SampleIndex(decoder, bounds)

    def schema(self, shard: ShardFile) -> Schema:
        return _survey([shard])

    def schemas(self, shards: Sequence[ShardFile]) -> list[Schema | None]:
        return [_survey(shards)] * len(shards)


def _stored_bounds(shard: ShardFile) -> NDArray[np.int64] | None:
    with storage.naming(shard.path):
        return tar.stored_bounds(functools.partial(storage.read, shard.path), shard.size)


def _survey(shards: Sequence[ShardFile]) -> Schema:
    """One schema for them all, since JSON may have 1 in one shard and 1.5 in the next."""

    def first_samples(shard: ShardFile) -> list[tar.Sample]:
        with open_content(shard, CONTAINER.compression(shard)) as content:
            found = tar.samples(content.read, wanted=theirs.decides_type)
            near = itertools.takewhile(lambda s: s.start * len(shards) < _SURVEYED_BYTES, found)
            return list(itertools.islice(near, max(1, _SURVEYED_SAMPLES // len(shards))))

    found = storage.overlapped(shards[0].path, first_samples, shards)
    return theirs.survey(itertools.chain.from_iterable(found))


CONTAINER = WebDataset()
