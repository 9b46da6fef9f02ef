"""Records by number from a local file, which the library reads far faster than an excerpt."""

import contextlib
import weakref
from typing import Any

from shardmill.shards.containers.arrayrecord.excerpt import open_reader
from shardmill.shards.containers.arrayrecord.layout import Layout
from shardmill.shards.containers.base import ReadBytes
from shardmill.shards.model import Fault

_MOST_READERS = 128  # Each holds a file open, and some systems allow a process only 256.
_readers: weakref.WeakSet[Any] = weakref.WeakSet()


class LocalIndex:
    """Its readers have no threads and no file position, so they survive a fork."""

    def __init__(self, path: str, layout: Layout) -> None:
        self._path, self._layout = path, layout
        self._idle: list[Any] = []  # A reader serves one thread at a time.

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalIndex, (self._path, self._layout)

    def __len__(self) -> int:
        return len(self._layout)

    def record(self, number: int, read: ReadBytes) -> bytes | Fault:
        with contextlib.suppress(RuntimeError, IndexError):  # The layout will give the cause.
            if (reader := self._take()) is not None:
                reader.seek(number)
                record: bytes = reader.read()
                read(0, 0)  # It raises if the shard has changed.
                self._idle.append(reader)
                return record
        return self._layout.record(number, read)

    def _take(self) -> Any:
        with contextlib.suppress(IndexError):
            return self._idle.pop()
        if len(_readers) >= _MOST_READERS:
            return None
        _readers.add(reader := open_reader(self._path))
        return reader
