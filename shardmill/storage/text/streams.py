"""A text file's bytes in bounded memory, out of its gzip and turned into UTF-8."""

import codecs
import contextlib
import gzip
import zlib
from collections.abc import Iterable, Iterator

from shardmill import storage
from shardmill.errors import DataError

CHUNK_BYTES = 1 << 20

# Undecodable input becomes the byte FF, which UTF-8 never holds, so that its row can be found.
codecs.register_error("shardmill.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


def is_gzip(path: str) -> bool:
    return storage.read(path, 0, 2) == b"\x1f\x8b"


def chunks(path: str, start: int = 0, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """The content from `start` on. All chunks but the last have `size` bytes."""
    with storage.naming(path), storage.open_file(path) as file:
        stream = gzip.GzipFile(fileobj=file) if is_gzip(path) else contextlib.nullcontext(file)
        try:
            with stream as content:
                content.seek(start)
                while chunk := content.read(size):
                    yield chunk
        except EOFError:
            raise DataError(f"{path}: the gzip file is cut short. Copy it again.") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise DataError(f"{path}: the gzip file is corrupt ({error}). Copy it again.") from None


def head(path: str, size: int) -> bytes:
    return next(chunks(path, size=size), b"")


def as_utf8(source: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """The same text in UTF-8. What can't be decoded comes out as invalid UTF-8."""
    if encoding == "utf-8":
        yield from source
        return
    decoder = codecs.getincrementaldecoder(encoding)("shardmill.mark")
    for chunk in source:
        yield decoder.decode(chunk).encode("utf-8", "surrogateescape")
    yield decoder.decode(b"", final=True).encode("utf-8", "surrogateescape")


def count_line_ends(data: bytes) -> int:
    """LF, CRLF and a bare CR each end a line."""
    if b"\r" not in data:
        return data.count(b"\n")
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
