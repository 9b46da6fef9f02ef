"""A split as a sequence of NumPy dicts, for PyTorch, Grain or a plain loop."""

import bisect
import hashlib
import itertools
import operator
from collections.abc import Iterator
from functools import partial
from typing import Any, SupportsIndex

from shardmill import storage
from shardmill.errors import DataError, UsageError, blaming_surroundings
from shardmill.readers.dataset import OpenSplit
from shardmill.readers.indexed import IndexedShard
from shardmill.readers.numpy_features import parse_record, undecoded


class Records:
    """What `shardmill.read` gives: `len(records)`, and `records[i]` as a dict."""

    def __init__(self, split: OpenSplit, decode: bool = True) -> None:
        for path, compression in zip(split.paths, split.compressions, strict=True):
            if compression != "none":
                raise UsageError(
                    f"{path} is compressed with {compression}, so a record can't be reached "
                    "without reading all before it. Use shardmill.load, or make an uncompressed "
                    "copy with `shardmill convert`."
                )
        self._split, self._features = split.name, split.schema.features
        if not decode:
            self._features = {name: undecoded(f) for name, f in self._features.items()}
        open_shard = partial(IndexedShard.open, split)
        try:
            with blaming_surroundings():
                place = next(iter(split.paths), "")
                self._shards = list(storage.overlapped(place, open_shard, split.shards))
        finally:
            # A shard that is replaced meanwhile looks damaged, or even sound.
            for version in split.versions:
                version.check()
        self._firsts = [0, *itertools.accumulate(map(len, self._shards))]

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        wanted = operator.index(index)
        if not -len(self) <= wanted < len(self):
            raise IndexError(
                f"{self._split} has no record {wanted:,}: its length is {len(self):,}."
            )
        wanted %= len(self)
        which = bisect.bisect_right(self._firsts, wanted) - 1
        shard, number = self._shards[which], wanted - self._firsts[which]
        with blaming_surroundings():
            payload = shard.payload(number)
        try:
            return parse_record(payload, self._features)
        except ValueError as error:
            raise DataError(f"{shard.file.path}, record {number:,}: {error}.") from None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        """Grain restores a checkpoint only if this is the same, so it names content, not place."""
        files = [shard.file for shard in self._shards]
        marks = [file.listed.sha256 if file.listed else (file.name, file.size) for file in files]
        digest = hashlib.sha256(ascii(marks).encode()).hexdigest()[:16]
        return f"<shardmill records: split {self._split!r}, length {len(self)}, shards {digest}>"
