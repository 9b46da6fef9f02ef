"""Records from a store that TensorFlow has no file system for, such as S3."""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill import storage
from shardmill.errors import DataError
from shardmill.readers.dataset import Version
from shardmill.shards.model import ShardFile


def is_needed(path: str, schemes: Collection[str]) -> bool:
    """`schemes` are TensorFlow's. It would pass an emulator by, and go to Google."""
    scheme = path.partition("://")[0]
    is_emulated = scheme == "gs" and bool(os.environ.get("STORAGE_EMULATOR_HOST"))
    return storage.is_remote(path) and (is_emulated or scheme not in schemes)


def records(versions: Mapping[str, Version], url: bytes) -> Iterator[NDArray[Any]]:
    """A shard's records, a few MB at a time."""
    version = versions.get(url.decode())
    check = version.check if version else lambda: None
    check()
    try:
        yield from _records(url.decode())
    except (DataError, OSError):
        check()  # A shard that is replaced between two reads looks damaged.
        raise
    check()


def _records(path: str) -> Iterator[NDArray[Any]]:
    # Late, as it loads Arrow, which shards that TensorFlow reads can do without.
    from shardmill.shards.read import read_shard

    folder, _, name = path.rpartition("/")
    shard = ShardFile(path, name, "", storage.describe(folder, name).size)
    for chunk in read_shard(shard):
        if chunk.faults and shard.size:
            raise DataError(f"{path}: {chunk.faults[0].cause}.")
        yield np.array(chunk.records.to_pylist(), object)
