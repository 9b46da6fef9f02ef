"""Reading .npy and .npz files a few rows at a time. Nothing is ever unpickled."""

import contextlib
import io
import itertools
import math
import shutil
import tempfile
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from shardmill import limits, storage
from shardmill.errors import DataError
from shardmill.records.arrays import Array

_BLOCK_BYTES = 4 * 2**20
_WORTH_A_SEEK = 16 * 2**10
_LONGEST_HEADER = 10_000  # NumPy's own limit.


class BadArrayFile(DataError):
    """Stops the run, unless the file is one of many and can be rejected."""

    def __init__(self, file: str, reason: str, cause: str) -> None:
        super().__init__(file, reason, cause)
        self.file, self.reason, self.cause = file, reason, cause

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}."


@dataclass(frozen=True)
class SavedArray:
    path: str
    member: str | None  # Its name inside a .npz.
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_fortran: bool
    offset: int  # Where its values start.

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> Array:
        with self._opened() as file:
            file.seek(self.offset)
            flat = self._take(file, math.prod(self.shape))
        return flat.reshape(self.shape, order="F" if self.is_fortran else "C")

    def read_rows(self, rows: range, at_once: int) -> Iterator[Array]:
        with self._opened() as file, contextlib.ExitStack() as cleanup:
            if self.is_fortran and self.member:  # A zip file can't seek back and forth cheaply.
                unpacked = cleanup.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, unpacked)
                file = unpacked
            for start in rows[::at_once]:
                count = min(at_once, rows.stop - start)
                if self.is_fortran:
                    yield self._gather(file, start, count)
                else:
                    file.seek(self.offset + start * self.row_bytes)
                    flat = self._take(file, count * math.prod(self.shape[1:]))
                    yield flat.reshape(count, *self.shape[1:])

    def _gather(self, file: IO[Any], start: int, count: int) -> Array:
        """In Fortran order, the rows are a short run out of every column."""
        length, size = self.shape[0], self.dtype.itemsize
        columns = np.empty((math.prod(self.shape[1:]), count), self.dtype)
        is_dense = (length - count) * size < _WORTH_A_SEEK
        together = max(1, _BLOCK_BYTES // max(length * size, 1)) if is_dense else 1
        for first in range(0, len(columns), together):
            block = columns[first : first + together]
            file.seek(self.offset + (first * length + start) * size)
            run = self._take(file, (len(block) - 1) * length + count)
            block[:] = np.ndarray(block.shape, self.dtype, run, strides=(length * size, size))
        return columns.reshape(*self.shape[:0:-1], count).T

    def _take(self, file: IO[Any], count: int) -> Array:
        data = file.read(count * self.dtype.itemsize)
        if len(data) < count * self.dtype.itemsize:
            raise BadArrayFile(self.path, "truncated", "it was cut short while it was being read")
        return np.ndarray(count, self.dtype, data)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[IO[Any]]:
        if self.member is None:
            with storage.naming(self.path), storage.open_file(self.path) as file:
                yield file
        else:
            with _archive(self.path) as archive, archive.open(self.member) as member:
                yield member


def open_npy(path: str) -> SavedArray:
    with storage.naming(path), storage.open_file(path) as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        return _read_header(file, size, path, None)


def open_npz(path: str, excluded: Callable[[str], bool]) -> dict[str, SavedArray]:
    arrays = {}
    with _archive(path) as archive:
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            if not entry.is_dir() and not excluded(name):
                with archive.open(entry) as member:
                    arrays[name] = _read_header(member, entry.file_size, path, entry.filename)
    if not arrays:
        raise BadArrayFile(path, "not_an_array", "it holds no arrays, or all are excluded")
    return arrays


@contextlib.contextmanager
def _archive(path: str) -> Iterator[zipfile.ZipFile]:
    try:
        with storage.naming(path), storage.open_file(path) as file, zipfile.ZipFile(file) as found:
            if any(entry.flag_bits & 1 or entry.header_offset < 0 for entry in found.infolist()):
                raise zipfile.BadZipFile("it is encrypted, or its start is missing")
            yield found
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as error:
        raise BadArrayFile(path, "corrupt", f"it isn't a whole .npz file ({error})") from None


def _read_header(file: IO[Any], size: int, path: str, member: str | None) -> SavedArray:
    it = "it" if member is None else f"its array {member.removesuffix('.npy')}"
    head = io.BytesIO(file.read(_LONGEST_HEADER))
    try:
        is_first_version = np.lib.format.read_magic(head) == (1, 0)
        with warnings.catch_warnings(action="ignore"):  # About headers from Python 2.
            shape, is_fortran, dtype = (
                np.lib.format.read_array_header_1_0(head)
                if is_first_version
                else np.lib.format.read_array_header_2_0(head)
            )
        if min(shape, default=0) < 0 or dtype.shape:
            raise ValueError(shape)
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError):
        cause = f"{it} doesn't start with a whole .npy header; write it with numpy.save"
        raise BadArrayFile(path, "not_an_array", cause) from None
    if dtype.hasobject:
        raise BadArrayFile(
            path,
            "pickled",
            f"{it} holds pickled Python objects, which are never loaded, since that can run code. "
            "Save numbers or text, with a file for each array if their shapes vary",
        )
    array = SavedArray(path, member, dtype, shape, is_fortran, head.tell())
    if not array.size and math.prod(itertools.takewhile(bool, shape)) > limits.EMPTY_ROWS:
        cause = f"{it} has no values in the shape {shape}, which is over the limit of"
        raise BadArrayFile(path, "too_large", f"{cause} {limits.EMPTY_ROWS:,} empty rows")
    held = size - array.offset
    if held < array.size:
        cause = f"{it} is cut short, with {held:,} of {array.size:,} bytes"
        raise BadArrayFile(path, "truncated", cause)
    if held > array.size:
        cause = f"{it} has {held - array.size:,} bytes after its values; save one array to a file"
        raise BadArrayFile(path, "corrupt", cause)
    return array
