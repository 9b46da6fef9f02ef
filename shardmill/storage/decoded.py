"""An object that was stored with `Content-Encoding: gzip`, as the file that was uploaded."""

import gzip
import os
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable
from typing import IO

from shardmill.storage import store

_GZIP = b"\x1f\x8b"


class DecodedCopy:
    """On disk, since the store knows neither the file's size nor where its ranges lie."""

    def __init__(self, url: str, download: Callable[[IO[bytes]], object]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as this object
        weakref.finalize(self, self._file.close)
        with tempfile.TemporaryFile() as stored:
            download(stored)
            try:
                shutil.copyfileobj(_content(url, stored), self._file)
            except (gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise store.unusable(
                    url, f"its gzip encoding is damaged ({error}). Upload it again"
                ) from None
        self._file.flush()
        self.size = self._file.tell()

    def read(self, start: int, size: int) -> bytes:
        end = self.size if size < 0 else min(start + size, self.size)
        starts = range(start, end, 2**30)  # One call gives less than 2 GB.
        return b"".join(os.pread(self._file.fileno(), min(2**30, end - at), at) for at in starts)


def _content(url: str, stored: IO[bytes]) -> IO[bytes] | gzip.GzipFile:
    """Tools also put the label on a `.gz` file as it is, and on files they didn't compress."""
    stored.seek(0)
    is_encoded = stored.read(2) == _GZIP
    if is_encoded and url.lower().endswith((".gz", ".tgz")):
        stored.seek(0)
        is_encoded = gzip.GzipFile(fileobj=stored, mode="rb").read(2) == _GZIP
    stored.seek(0)
    return gzip.GzipFile(fileobj=stored, mode="rb") if is_encoded else stored
