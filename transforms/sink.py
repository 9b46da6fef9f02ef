"""Beam's WriteToTFRecord, for shards that have been planned.

Its own sink opens and closes every shard, and every byte goes through the handle that it opened.
The subclass is for what the stock transform can't do:

- It reaches a fixed shard count by shuffling every record, in no fixed order, and pads with empty
  shards. Here one element is one shard's plan, merged from staged parts that are framed already.
- It gives no hash of a file, so compression is done before the handle, where it can be hashed.
- It writes only TFRecords. Here the shard's container makes the bytes, of those same records.
- Its last step never syncs, and takes paths for globs, so it fails under a folder named `a[1]`.
  Renaming is left to the publish step.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict
from typing import Any

from apache_beam.io import iobase
from apache_beam.io.filesystem import CompressionTypes, FileSystem
from apache_beam.io.tfrecordio import WriteToTFRecord

from shardmill import storage
from shardmill.messages import as_text
from shardmill.output.destination import Destination
from shardmill.output.merge import ShardPlan, write_shard
from shardmill.output.sidecars import Sidecar, StagedFile, open_sidecars
from shardmill.shards.manifest import Shard
from shardmill.storage import local
from shardmill.storage.upload import Upload
from shardmill.workers import monitor

_SCHEME = "shardmill"


class WritePlannedShards(WriteToTFRecord):
    """Gives a receipt for each staged shard, for `read_receipts`."""

    _sink: Any

    def __init__(self, destination: Destination) -> None:
        super().__init__(  # type: ignore[no-untyped-call]
            as_text(storage.join(destination.staging, "shard")),
            compression_type=CompressionTypes.UNCOMPRESSED,
        )
        self._sink = _PlannedSink(self._sink, destination)

    def expand(self, plans: Any) -> Any:
        return plans | iobase.Write(self._sink)


def read_receipts(receipts: Iterable[str]) -> dict[str, Shard]:
    """Each staged shard's path, and what it holds."""
    return {path: Shard(**shard) for path, shard, _ in map(json.loads, receipts)}


def read_sidecars(receipts: Iterable[str]) -> dict[str, StagedFile]:
    """By their names in the output folder."""
    staged = (json.loads(receipt)[-1] for receipt in receipts)
    return {name: StagedFile(*file) for files in staged for name, file in files.items()}


class _StoreFileSystem(FileSystem):
    """How the sink reaches a store: `shardmill://s3://...` is written through `shardmill.storage`.

    Beam's own S3 and GCS streams have other settings and retries, make a client for each file, and
    publish one that is cut short.
    """

    @classmethod
    def scheme(cls) -> str:
        return _SCHEME

    def create(self, path: str, mime_type: Any = None, compression_type: Any = None) -> Any:
        return Upload(path.removeprefix(f"{_SCHEME}://"))

    def _refuse(self, *arguments: Any, **keywords: Any) -> Any:
        raise NotImplementedError(f"{_SCHEME}:// only creates files.")

    join = split = mkdirs = has_dirs = _list = open = copy = rename = _refuse
    exists = size = last_updated = checksum = metadata = delete = _refuse


class _PlannedSink(iobase.Sink):
    def __init__(self, stock: Any, destination: Destination) -> None:
        self.stock = stock
        self.destination = destination
        self.monitor = monitor.current()

    def initialize_write(self) -> str:
        return self.destination.run_id

    def open_writer(self, init_result: str, uid: str) -> iobase.Writer:
        return _ShardWriter(self, self.destination.fresh_path("shard"))

    def pre_finalize(self, init_result: str, writer_results: Any) -> None:
        return None

    def finalize_write(
        self, init_result: str, writer_results: Any, pre_finalize_result: Any
    ) -> Iterator[str]:
        return filter(None, writer_results)


class _ShardWriter(iobase.Writer):
    def __init__(self, sink: _PlannedSink, path: str) -> None:
        self._sink = sink
        self._path = path
        self._receipt = ""  # Stays empty in the writer that Beam opens when there is no input.

    def write(self, plan: ShardPlan) -> None:
        sidecars, staged = open_sidecars(plan.name), {}
        with self._sink.monitor.working(), storage.naming(self._path):
            shard = self._save(plan, sidecars.values())
            for name, sidecar in sidecars.items():
                if sidecar.chunks:
                    staged[name] = self._stage(sidecar)
        self._receipt = json.dumps([self._path, asdict(shard), staged])

    def _stage(self, sidecar: Sidecar) -> StagedFile:
        path, digest = self._sink.destination.fresh_path("sidecar"), hashlib.sha256()
        storage.write(path, sidecar.chunks)
        for chunk in sidecar.chunks:
            digest.update(chunk)
        return StagedFile(path, digest.hexdigest())

    def _save(self, plan: ShardPlan, sidecars: Collection[Sidecar]) -> Shard:
        def write_chunk(chunk: bytes | memoryview) -> None:
            self._sink.monitor.check()
            file.write(chunk)
            if not is_remote:  # Or the shards would push the parts out of the page cache.
                local.write_behind(file)

        stock, is_remote = self._sink.stock, storage.is_remote(self._path)
        file = stock.open(f"{_SCHEME}://{self._path}" if is_remote else self._path)
        try:
            shard = write_shard(plan, write_chunk, sidecars)
        except BaseException:
            file.abandon() if is_remote else stock.close(file)
            raise
        stock.close(file)
        storage.flush(self._path)  # Here it overlaps with the other workers' merging.
        return shard

    def at_capacity(self) -> bool:
        return True

    def close(self) -> str:
        return self._receipt
