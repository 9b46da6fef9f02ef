"""Decoding a few chunks of a file that the library can't open, since it is remote or damaged.

Only the library has the checksum and the codecs, and it reads only whole files. So the chunks are
copied into a small temporary one, under a footer that lists only them.
"""

import contextlib
import functools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

from shardmill.records.binary import varint

BLOCK = 2**16  # Each starts with a header, so a chunk can be moved only by whole blocks.


def open_reader(path: str) -> Any:
    """Without the library's threads, which don't survive a fork."""
    options = "readahead_buffer_size:0,max_parallelism:0"
    return ArrayRecordReader(path, options, file_reader_buffer_size=4096)


@contextlib.contextmanager
def written(records: Iterable[bytes], group_size: int) -> Iterator[IO[bytes]]:
    """A temporary file, since the library writes only to local paths."""
    with tempfile.NamedTemporaryFile(prefix="shardmill-") as file:
        options = f"group_size:{group_size},uncompressed,max_parallelism:1"
        writer = ArrayRecordWriter(file.name, options)
        for record in records:
            try:
                writer.write(record)
            except RuntimeError:  # Closing gives the cause again.
                break
        try:
            writer.close()
        except RuntimeError as error:
            raise OSError(f"Couldn't write the temporary file {file.name}: {error}") from None
        yield file


def decode(data: bytes, bounds: Sequence[int], group: int, wanted: range) -> list[bytes]:
    """The `wanted` records of neighbouring chunks, each of `group` records, up to any damage.

    `bounds` are where each chunk starts in its file, and the last one ends.
    """
    totals = _message(1, len(bounds), len(bounds) * group)  # Version, chunks and records.
    footer = [b"\n" + varint(len(totals)) + totals]
    # The footer comes first, so one more entry, which is never read, ends the last chunk.
    shift = (2 + len(bounds) // 1024 - bounds[0] // BLOCK) * BLOCK
    footer += [_message(start + shift, 1, group) for start in bounds]  # Place, size and records.
    records: list[bytes] = []
    with written(footer, len(footer)) as file:
        file.seek(bounds[0] + shift)
        file.write(data)
        file.seek(-file.tell() % BLOCK, 1)
        file.write(_postscript())
        file.flush()
        reader = open_reader(file.name)
        reader.seek(wanted.start)
        with contextlib.suppress(RuntimeError), contextlib.closing(reader):
            records.extend(reader.read() for _ in wanted)
    return records


@functools.cache
def _postscript() -> bytes:
    """An empty file's last block, which says that the first chunk is the footer."""
    with written([], 1) as file:
        return file.read()[-BLOCK:]


def _message(*numbers: int) -> bytes:
    """A protocol buffer whose fields are numbered from 1."""
    return b"".join(bytes([field << 3]) + varint(n) for field, n in enumerate(numbers, 1))
