"""Records that TensorFlow can't read itself: in another container, or on a store such as S3."""

import itertools
import os
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill import storage
from shardmill.errors import DataError
from shardmill.readers.dataset import Origin
from shardmill.readers.shares import Piece
from shardmill.shards.model import ShardFile

_MOST_OPEN = 256  # More than a shuffle has open. It bounds what abandoned iterators leave behind.


def is_needed(shard: ShardFile, schemes: Collection[str]) -> bool:
    """`schemes` are TensorFlow's. It would pass an emulator by, and go to Google."""
    scheme = shard.path.partition("://")[0]
    is_emulated = scheme == "gs" and bool(os.environ.get("STORAGE_EMULATOR_HOST"))
    is_out_of_reach = storage.is_remote(shard.path) and (is_emulated or scheme not in schemes)
    return is_out_of_reach or shard.container != "tfrecord"


class Blocks:
    """Pieces' records, a few MB at a time and by number.

    A checkpoint can hold a number, as it can't a generator. Reading in order reads nothing twice.
    """

    def __init__(self, pieces: Sequence[Piece], origins: Mapping[str, Origin]) -> None:
        self._pieces, self._origins = pieces, origins
        self._open: dict[tuple[int, int], Iterator[NDArray[Any]]] = {}
        self._lock = threading.Lock()

    def get(self, piece: int, number: int) -> NDArray[Any]:
        """Empty after the last."""
        piece, number = int(piece), int(number)
        with self._lock:
            blocks = self._open.pop((piece, number), None)
        blocks = blocks or itertools.islice(self._unchanged(self._pieces[piece]), number, None)
        if (block := next(blocks, None)) is None:
            return np.array([], object)
        with self._lock:
            self._open[piece, number + 1] = blocks
            if len(self._open) > _MOST_OPEN:
                del self._open[next(iter(self._open))]
        return block

    def _unchanged(self, piece: Piece) -> Iterator[NDArray[Any]]:
        origin = self._origins.get(piece.shard.path)
        check = origin.version.check if origin else lambda: None
        check()
        try:
            yield from _blocks(piece)
        except (DataError, OSError):
            check()  # A shard that is replaced between two reads looks damaged.
            raise
        check()


def _blocks(piece: Piece) -> Iterator[NDArray[Any]]:
    # Late, as these load Arrow, which shards that TensorFlow reads can do without.
    from shardmill.shards.dicts import describe_fault
    from shardmill.shards.read import read_range

    start = piece.skipped
    stop = None if piece.records is None else start + piece.records
    passed = 0
    for chunk in read_range(piece.within):
        if chunk.faults and piece.shard.size:
            raise DataError(f"{describe_fault(chunk.faults[0], piece.shard.path)}.")
        own = chunk.records[max(start - passed, 0) : None if stop is None else stop - passed]
        if len(own):
            yield np.array(own.to_pylist(), object)
        passed += len(chunk)
        if stop is not None and passed >= stop:
            return
