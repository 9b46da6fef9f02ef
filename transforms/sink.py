"""A WriteToTFRecord in which one element is one whole, planned shard.

The stock transform sends every record through a GroupByKey to reach a fixed shard count, writes
them in no fixed order, and pads with empty shards. This one gets each shard's plan instead, and
merges the shard from staged parts.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from apache_beam.io import iobase
from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.tfrecordio import WriteToTFRecord

from shardmill import storage
from shardmill.messages import as_text
from shardmill.output.destination import Destination
from shardmill.output.merge import ShardMerge, ShardPlan, write_shard
from shardmill.output.sidecars import Sidecar, StagedFile, open_sidecars
from shardmill.shards.manifest import Shard
from shardmill.workers import monitor


class WritePlannedShards(WriteToTFRecord):
    """Gives a receipt for each staged shard, for `read_receipts`."""

    _sink: Any

    def __init__(self, destination: Destination) -> None:
        # Compression is ours, because the manifest needs a hash of the compressed bytes.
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


class _PlannedSink(iobase.Sink):
    """Opens files through the stock sink, and leaves their renaming to the publish step.

    The stock finalize step treats paths as globs, and so fails under a folder named `a[1]`.
    """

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
        write = self._upload if storage.is_remote(self._path) else self._save
        with self._sink.monitor.working(), storage.naming(self._path):
            shard = write(plan, sidecars.values())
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

    def _upload(self, plan: ShardPlan, sidecars: Iterable[Sidecar]) -> Shard:
        """Beam's own streams make a client for each file, and publish one that is cut short."""

        def chunks() -> Iterator[bytes | memoryview]:
            for chunk in merge.chunks():
                self._sink.monitor.check()
                yield chunk

        merge = ShardMerge(plan, sidecars)
        storage.write(self._path, chunks())
        return merge.shard()

    def _save(self, plan: ShardPlan, sidecars: Iterable[Sidecar]) -> Shard:
        def write_chunk(chunk: bytes | memoryview) -> None:
            self._sink.monitor.check()
            file.write(chunk)

        file = self._sink.stock.open(self._path)
        try:
            shard = write_shard(plan, write_chunk, sidecars)
        finally:
            self._sink.stock.close(file)
        storage.flush(self._path)  # Here it overlaps with the other workers' merging.
        return shard

    def at_capacity(self) -> bool:
        return True

    def close(self) -> str:
        return self._receipt
