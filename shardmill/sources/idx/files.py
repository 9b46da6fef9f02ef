"""One IDX file: two zero bytes, a type, a rank, the sizes, and then big-endian values."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shardmill import limits
from shardmill.errors import DataError
from shardmill.records.arrays import Array
from shardmill.storage import text

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: "i2", 0x0C: "i4", 0x0D: "f4", 0x0E: "f8"}
_MOST_EXPANSION = 1032  # Of deflate.


@dataclass(frozen=True)
class IdxFile:
    path: str
    dtype: str
    shape: tuple[int, ...]
    is_gzip: bool

    @classmethod
    def open(cls, path: str, size: int) -> "IdxFile":
        head = text.head(path, 4 + 4 * limits.DEPTH)
        rank = head[3] if head[3:] and head[:2] == b"\0\0" and head[2] in _DTYPES else 0
        if not rank or len(head) < 4 + 4 * rank:
            raise DataError(f"{path}: it doesn't start like an IDX file. Download it again.")
        shape = struct.unpack_from(f">{rank}I", head, 4)
        file = cls(path, _DTYPES[head[2]], shape, text.is_gzip(path))
        if not 0 < file.row_bytes <= limits.ROW_BYTES:
            raise DataError(
                f"{path}: its header gives the shape {shape}, whose rows are empty or over the "
                f"limit of {limits.ROW_BYTES // limits.MB} MB."
            )
        whole = file._offset(shape[0])
        if whole > size * _MOST_EXPANSION if file.is_gzip else whole != size:
            raise file._misfit(is_short=whole > size)
        return file

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    def read(self, rows: range, at_once: int) -> Iterator[Array]:
        chunks = text.chunks(self.path, self._offset(rows.start), at_once * self.row_bytes)
        for start in rows[::at_once]:
            data, wanted = next(chunks, b""), min(at_once, rows.stop - start) * self.row_bytes
            if len(data) != wanted:
                raise self._misfit(is_short=len(data) < wanted)
            values = np.frombuffer(data, f">{self.dtype}").astype(self.dtype)
            yield values.reshape(-1, *self.shape[1:])
        if rows.stop == self.shape[0] and next(chunks, None):  # Also checks gzip's checksum.
            raise self._misfit(is_short=False)

    def _offset(self, row: int) -> int:
        return 4 + 4 * len(self.shape) + row * self.row_bytes

    def _misfit(self, is_short: bool) -> DataError:
        cause = "is cut short" if is_short else "holds more"
        return DataError(
            f"{self.path}: its header gives the shape {self.shape}, but the file {cause}. "
            "Download it again."
        )
