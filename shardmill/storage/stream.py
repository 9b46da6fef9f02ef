"""An object as a seekable stream."""

import errno
import io
from collections.abc import Callable
from typing import Any

_FIRST_BYTES = 256 * 2**10
_MOST_BYTES = 4 * 2**20


class RangeReader(io.RawIOBase):
    """Fetches little after a seek, and more and more while the reads follow on from each other."""

    def __init__(
        self, url: str, size: int, fetch: Callable[[int, int], bytes], least: int = _FIRST_BYTES
    ) -> None:
        self.name = url
        self._size, self._fetch, self._least = size, fetch, least
        self._position = self._start = 0
        self._held = b""
        self._failure: OSError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "Invalid argument", self.name)
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: bytes(self._take(self._size)), b""))

    def close(self) -> None:
        """Raises a failed read again, since zipfile and others pass it off as a damaged file."""
        super().close()
        failure, self._failure, self._held = self._failure, None, b""
        if failure:
            raise failure

    def _take(self, wanted: int) -> memoryview:
        if self._position >= self._size:
            return memoryview(b"")
        if not 0 <= self._position - self._start < len(self._held):
            self._refill(wanted)
        offset = self._position - self._start
        data = memoryview(self._held)[offset : offset + wanted]
        self._position += len(data)
        return data

    def _refill(self, wanted: int) -> None:
        follows_on = self._position == self._start + len(self._held)
        ahead = min(4 * len(self._held), _MOST_BYTES) if follows_on else 0
        size = min(max(wanted, ahead, self._least), self._size - self._position)
        try:
            data = self._fetch(self._position, size)
            if len(data) != size:
                raise OSError(errno.EIO, "its size changed while it was being read.", self.name)
        except OSError as error:
            self._failure = error
            raise
        self._start, self._held = self._position, data
