"""A shard's uncompressed bytes, read by position, and what its first bytes say about it."""

import contextlib
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from shardmill import storage
from shardmill.shards.containers.tfrecord.headers import HEADER, length_in
from shardmill.shards.model import Compression, FaultCode, ShardFile

HEAD_BYTES = 4096  # Enough for `compression_of`.
_GZIP = b"\x1f\x8b\x08"
_WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "zlib": zlib.MAX_WBITS}
_INPUT_BYTES = 2**16
_OUTPUT_BYTES = 2**20
_HISTORY_BYTES = 2**24


def compression_of(head: bytes) -> Compression:
    """A record's length can spell either signature, as 376 does zlib's, so its checksum wins."""
    if length_in(head[:4] + bytes(4) + head[8:HEADER]) is not None:
        return "none"
    if head.startswith(_GZIP) or length_in(inflate_head(head, "gzip")) is not None:
        return "gzip"
    is_zlib = len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    return "zlib" if is_zlib and any(head[4:8]) else "none"


def inflate_head(head: bytes, compression: Compression) -> bytes:
    """What would be the first record's header, or nothing where it can't be decompressed."""
    if compression == "none":
        return head[:HEADER]
    mended = _GZIP + head[len(_GZIP) :] if compression == "gzip" else head
    try:
        return zlib.decompressobj(_WINDOW_BITS[compression]).decompress(mended, HEADER)
    except zlib.error:
        return b""


class Content:
    """Of an uncompressed shard."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self.size = size  # Of a compressed shard: as much as has been seen.
        self.flaw: tuple[FaultCode, str] | None = None  # Of the compression, once it is met.
        self.lost_nothing = False  # The flaw hides no bytes.

    def read(self, start: int, size: int) -> bytes:
        """Fewer bytes only at the end."""
        if start >= self.size:
            return b""
        self._file.seek(start)
        return self._file.read(min(size, self.size - start))

    def is_near(self, distance: int) -> bool:
        """Whether it is cheap to look that far ahead and come back."""
        return True


class _Inflated(Content):
    """Holds only the last few MB. Going back further starts again from the top."""

    def __init__(self, file: BinaryIO, compression: Compression, is_uncut: bool) -> None:
        super().__init__(file, 0)
        self._is_uncut = is_uncut
        self._compression = compression
        self._rewind()

    def read(self, start: int, size: int) -> bytes:
        if start < self._start:
            self._rewind()
        while (end := self._start + len(self._held)) < start + size:
            if (spare := min(start, end) - self._start - _HISTORY_BYTES) > 0:
                del self._held[:spare]
                self._start += spare
            if (piece := next(self._pieces, None)) is None:
                break
            self._held += piece
            self.size = max(self.size, end + len(piece))
        with memoryview(self._held) as held:
            return bytes(held[start - self._start : start - self._start + size])

    def is_near(self, distance: int) -> bool:
        return distance < _HISTORY_BYTES // 2

    def _rewind(self) -> None:
        self._file.seek(0)
        self._start, self._held, self._pieces = 0, bytearray(), self._inflate()

    def _inflate(self) -> Iterator[bytes]:
        name, data = self._compression, self._file.read(_INPUT_BYTES)
        if name == "gzip" and not data.startswith(_GZIP):
            self._fail("damaged_record", "the gzip signature is wrong", lost_nothing=True)
            data = _GZIP + data[len(_GZIP) :]
        stream = zlib.decompressobj(_WINDOW_BITS[name])
        while True:
            before = stream.copy()
            try:
                piece = stream.decompress(data, _OUTPUT_BYTES)
            except zlib.error as error:
                # The failed call keeps its output, which may hold whole records.
                place = 0
                with contextlib.suppress(zlib.error):
                    for place in range(len(data)):
                        yield before.decompress(data[place : place + 1])
                cause = str(error).rpartition(": ")[2]
                at_end = len(data) - place <= 8 and not self._file.read(1)
                self._fail("damaged_record", f"the {name} data is damaged ({cause})", at_end)
                return
            yield piece
            if stream.eof:
                data = stream.unused_data + self._file.read(len(_GZIP))
                if not data:
                    return
                if name != "gzip" or not data.startswith(_GZIP):  # Gzip files can be joined.
                    self._fail("damaged_record", f"stray bytes follow the {name} data")
                    return
                stream = zlib.decompressobj(_WINDOW_BITS[name])
            elif not (data := stream.unconsumed_tail or self._file.read(_INPUT_BYTES)) + piece:
                if self._is_uncut:
                    self._fail("damaged_record", f"the {name} data is damaged (it has no end)")
                else:
                    self._fail("truncated_shard", f"the file ends before its {name} data does")
                return

    def _fail(self, code: FaultCode, cause: str, lost_nothing: bool = False) -> None:
        self.flaw, self.lost_nothing = (code, cause), lost_nothing


def sniff(shard: ShardFile) -> Compression:
    return compression_of(storage.read(shard.path, 0, HEAD_BYTES))


@contextlib.contextmanager
def open_content(shard: ShardFile, compression: Compression) -> Iterator[Content]:
    with storage.naming(shard.path), storage.open_file(shard.path) as file:
        if compression == "none":
            yield Content(file, shard.size)
        else:
            is_uncut = shard.listed is not None and shard.listed.bytes == shard.size
            yield _Inflated(file, compression, is_uncut)
