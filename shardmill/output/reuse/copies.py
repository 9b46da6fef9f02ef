"""The images that --dedupe left out. No shard has them, so a file keeps them for a rerun."""

from collections.abc import Iterable, Iterator

import numpy as np

from shardmill import storage
from shardmill.output.staging import StagingArea
from shardmill.records import binary, framing
from shardmill.records.batch import Batch
from shardmill.steps import catalog


def catalog_of(batch: Batch, start: int = 0) -> bytes:
    """For a file that holds the batch's Examples end to end, from `start`."""
    if batch.examples is None or batch.origin["cache_entry"].null_count == len(batch):
        return b""
    # A mark counts from the end of a framed record.
    ends = start + np.cumsum(binary.sizes_of(batch.examples)) + framing.FOOTER_BYTES
    return catalog.pack_marked(ends, batch.origin["cache_entry"])


def stage(batch: Batch, area: StagingArea) -> str | None:
    """None where a rerun has no use for them."""
    if not (entries := catalog_of(batch)):
        return None
    path = area.fresh_path("copies")
    storage.write(path, [binary.contents(batch.examples), catalog.as_tail(entries)])
    return path


def join(paths: Iterable[str], target: str) -> None:
    def read(path: str) -> tuple[bytes, list[tuple[int, bytes]]]:
        return storage.read(path), list(catalog.read(catalog.Holder(path)))

    def chunks() -> Iterator[bytes]:
        start, catalogs = 0, []
        for data, entries in map(read, paths):
            catalogs.append(catalog.pack((start + end, entry) for end, entry in entries))
            start += len(data)
            yield data
        yield catalog.as_tail(b"".join(catalogs))

    storage.write(target, chunks())
