"""Where a file's chunks lie: by its footer, or without one by stepping from header to header.

A file is a signature, chunks of records, a footer that lists them, and in its last block a
postscript that points to the footer. The last two are chunks of protocol buffers.
"""

import re
import struct
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardmill.shards.containers.arrayrecord.excerpt import BLOCK, decode
from shardmill.shards.containers.base import ReadBytes
from shardmill.shards.model import Fault

_SIGNATURE = bytes.fromhex("83af70d10d884a3f")
_FIRST_CHUNK = 64
_BLOCK_HEADER = 24
_CHUNK_HEADER = struct.Struct("<8xQ8xQ8x")  # The data's size, then a type and a count of records.
_FOOTER = re.compile(rb"\n[\x80-\xff]?[\x00-\x7f]\x08\x01\x10")  # How its first record starts.
_POSTSCRIPT = b"\x10\xde\xc0\xeb\xfe\x84\xce\xc3\xc9\x71"  # How each of its records ends.


@dataclass(frozen=True)
class Layout:
    shard: str
    bounds: NDArray[np.int64]  # Where each chunk starts, and the last one ends.
    firsts: NDArray[np.int64]  # Each chunk's first record, and then how many there are.
    fault: Fault | None = None  # Why the footer was of no use.

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def record(self, number: int, read: ReadBytes) -> bytes | Fault:
        chunk = self.chunk_with(number)
        row = number - int(self.firsts[chunk])
        found = self.records(chunk, chunk + 1, read, range(row, row + 1))
        return found[0] if found else replace(self.damage(chunk), record=number)

    def chunk_with(self, number: int) -> int:
        return int(self.firsts.searchsorted(number, "right")) - 1

    def run_end(self, start: int, size: int) -> int:
        """The chunk after about `size` bytes of chunks that hold equally many records."""
        stop = int(self.bounds.searchsorted(self.bounds[start] + size))
        counts = np.diff(self.firsts[start : stop + 1])
        return start + int(np.argmax(counts != counts[0]) or len(counts))

    def records(
        self, start: int, stop: int, read: ReadBytes, wanted: range | None = None
    ) -> list[bytes]:
        """Of those chunks, which hold equally many, up to the first that is damaged."""
        bounds = self.bounds[start : stop + 1].tolist()
        group, count = (self.firsts[[start + 1, stop]] - self.firsts[start]).tolist()
        return decode(
            read(bounds[0], bounds[-1] - bounds[0]), bounds, group, wanted or range(count)
        )

    def damage(self, chunk: int) -> Fault:
        first, stop = self.firsts[chunk : chunk + 2].tolist()
        cause = "the record's checksum is wrong"
        if stop - first > 1:
            cause = f"the checksum that records {first:,} to {stop - 1:,} share is wrong"
        return Fault("damaged_record", self.shard, cause, first, int(self.bounds[chunk]))


class _Header(NamedTuple):
    """Of a chunk. It isn't checked until the chunk is decoded."""

    start: int
    end: int
    records: int


def find_layout(shard: str, size: int, read: ReadBytes) -> Layout:
    def records_of(header: _Header) -> list[bytes]:
        start, end, count = header
        if end > size or not count:
            return []
        return decode(read(start, end - start), [start, end], count, range(count))

    last_block = max(size - 1, 0) // BLOCK * BLOCK
    postscript = records_of(_header(last_block, read))
    is_ended = len(postscript) == 3 and postscript[0].endswith(_POSTSCRIPT)
    stop = int(_varints(postscript[0].removesuffix(_POSTSCRIPT))[1]) if is_ended else size
    footer = records_of(_header(stop, read)) if is_ended and not size % BLOCK else []
    if footer and _FOOTER.match(footer[0]):
        entries = _varints(b"".join(footer[1:])).reshape(-1, 6)  # Three tags, each with a number.
        starts, counts = entries[:, 1], entries[:, 5]
        return Layout(shard, np.append(starts, stop), np.append(0, counts.cumsum()))
    if not is_ended and not _SIGNATURE.startswith(read(0, len(_SIGNATURE))):
        fault = Fault("damaged_record", shard, "it isn't an ArrayRecord file", 0, 0)
        return Layout(shard, np.zeros(1, np.int64), np.zeros(1, np.int64), fault)

    bounds, firsts, group, is_whole = [_FIRST_CHUNK], [0], 0, False
    while bounds[-1] < stop and (header := _header(bounds[-1], read)).end <= stop:
        if not header.records:  # Padding.
            bounds[-1] = header.end
            continue
        # A new count may be damage, and the footer has a record more than there are chunks.
        if header.records != group or header.records == len(bounds):
            records = records_of(header)
            if (is_whole := bool(records and _FOOTER.match(records[0]))) or not records:
                break
        group = header.records
        bounds.append(header.end)
        firsts.append(firsts[-1] + group)
    if not is_whole and not is_ended:
        cause = "the file ends before its footer"
        fault = Fault("truncated_shard", shard, cause, firsts[-1], min(bounds[-1], size))
    elif not is_whole and bounds[-1] != stop:
        cause = "bytes are missing or damaged, so the records from here on can't be found"
        fault = Fault("damaged_record", shard, cause, firsts[-1], bounds[-1])
    elif size % BLOCK:
        fault = Fault("truncated_shard", shard, "the file doesn't end where its footer does")
    else:
        fault = Fault("damaged_record", shard, "its footer, which lists the records, is damaged")
    return Layout(shard, np.array(bounds, np.int64), np.array(firsts, np.int64), fault)


def _header(start: int, read: ReadBytes) -> _Header:
    data = read(start, _CHUNK_HEADER.size + _BLOCK_HEADER)
    room = -start % BLOCK
    data = data[:room] + data[room + _BLOCK_HEADER :]
    size, kind_and_count = _CHUNK_HEADER.unpack_from(data.ljust(_CHUNK_HEADER.size, b"\0"))
    if kind_and_count & 0xFF not in b"rtp":  # Records, transposed records or padding.
        size = 2**64
    size, count = size + _CHUNK_HEADER.size, kind_and_count >> 8
    blocks = (size + (start - _BLOCK_HEADER - 1) % BLOCK) // (BLOCK - _BLOCK_HEADER)
    # A chunk has a byte or more for each record, and never ends in or just after a block's header.
    least = start + count
    least += max(-least % BLOCK - (BLOCK - _BLOCK_HEADER - 1), 0)
    return _Header(start, max(start + size + blocks * _BLOCK_HEADER, least), count)


def _varints(data: bytes) -> NDArray[np.int64]:
    digits = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(digits < 128)
    lengths, numbers = np.diff(ends, prepend=-1), digits[ends].astype(np.int64)
    for back in range(1, lengths.max(initial=0)):
        rows = lengths > back
        numbers[rows] = numbers[rows] << 7 | digits[ends[rows] - back] & 127
    return numbers
