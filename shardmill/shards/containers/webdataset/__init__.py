"""WebDataset: a tar file in which each record is a few members that share a key."""

import functools
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardmill import storage
from shardmill.records import framing
from shardmill.records.schema import Schema
from shardmill.shards.containers.base import Container, Cut, Index, ReadBytes, Target, chunk_of
from shardmill.shards.containers.tfrecord.content import open_content
from shardmill.shards.containers.webdataset import ours, tar, theirs
from shardmill.shards.dicts import refuse_damage
from shardmill.shards.manifest import Manifest
from shardmill.shards.model import Chunk, Compression, Fault, ShardFile, ShardRange

_CHUNK_BYTES = 2**20
_PACKED_AT_ONCE = 4096  # A small record grows to a KB or two.
_LONGEST_PREFIX = 40  # With the longest extension, a name then fits a plain header's 100 bytes.


class _Decoder:
    """Samples as Examples."""

    def __init__(self, shard: ShardFile, schema: Schema) -> None:
        self.shard, self._features = shard, schema.features
        self._layout = ours.Layout(schema) if shard.schema else None

    def chunk(self, samples: Iterable[tuple[int, tar.Sample]]) -> Chunk:
        rows, numbers, offsets, faults = [], [], [], []
        for number, sample in samples:
            try:
                if not (flaw := sample.flaw):
                    rows.append(self._row(sample))
            except ValueError as error:
                flaw = "damaged_record", f"sample {sample.key}: {error}"
            if flaw:
                cause = flaw[1].encode(errors="backslashreplace").decode()
                faults.append(Fault(flaw[0], self.shard.name, cause, number, sample.start))
            else:
                numbers.append(number)
                offsets.append(sample.start)
        records = ours.serialize_rows(rows, self._features)
        return chunk_of(self.shard, records.cast(pa.large_binary()), numbers, offsets, faults)

    def _row(self, sample: tar.Sample) -> ours.Row:
        if not sample.has_all_marked:
            if self._layout and (lacking := self._layout.lacking(sample.members)):
                raise ValueError(f"it lacks its {' and '.join(lacking)}")
            if sample.mark:
                raise ValueError(f"it has {len(sample.members)} of its {sample.mark[1]} members")
        if sample.has_changed:
            raise ValueError("the data's checksum is wrong")
        if self._layout:
            return self._layout.row(sample.members)
        return theirs.row(sample, self._features)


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
        decoder = self._decoder(shard)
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
        with open_content(shard, self.compression(shard)) as content:
            for number, offset in sorted(offsets.items()):
                for sample in itertools.islice(tar.samples(content.read, offset), 1):
                    decoder = _Decoder(shard, shard.schema or theirs.survey([sample]))
                    if len(chunk := decoder.chunk([(number, sample)])):
                        yield chunk

    def index(self, shard: ShardFile, side_files: Mapping[str, str]) -> Index:
        decoder = self._decoder(shard)
        if (bounds := _stored_bounds(shard)) is None:
            starts: list[int] = []
            with open_content(shard, "none") as content:
                for sample in tar.samples(content.read, wanted=lambda _: False):
                    if sample.flaw:  # It may hide the numbers of the records after it.
                        refuse_damage(decoder.chunk([(len(starts), sample)]))
                    starts.append(sample.start)
            bounds = np.array([*starts, shard.size], np.int64)
        if shard.listed and shard.listed.records != (count := len(bounds) - 1):
            cause = f"it has {count:,} records, but the manifest says {shard.listed.records:,}"
            refuse_damage(chunk_of(shard, faults=[Fault("manifest_mismatch", shard.name, cause)]))
        return _SampleIndex(decoder, bounds)

    def schema(self, shard: ShardFile) -> Schema:
        folder, _, file = shard.path.rpartition("/")
        return _survey(shard, self.compression(shard), storage.describe(folder or ".", file).stamp)

    def _decoder(self, shard: ShardFile) -> _Decoder:
        return _Decoder(shard, shard.schema or self.schema(shard))


def _stored_bounds(shard: ShardFile) -> NDArray[np.int64] | None:
    with storage.naming(shard.path):
        return tar.stored_bounds(functools.partial(storage.read, shard.path), shard.size)


@functools.lru_cache(maxsize=256)
def _survey(shard: ShardFile, compression: Compression, stamp: str) -> Schema:
    """Of every sample, since the last may be the first whose number has a fraction."""
    with open_content(shard, compression) as content:
        return theirs.survey(tar.samples(content.read, wanted=theirs.decides_type))


CONTAINER = WebDataset()
