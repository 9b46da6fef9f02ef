"""Stored audio: a 16-bit WAV with the plain 44-byte header, which `tf.audio.decode_wav` reads."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIZES = ("sample_rate", "samples", "channels")  # The features that are stored beside it.
FULL_SCALE = np.float32(2**15)

_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")


def encode(blocks: Sequence[NDArray[np.int16]], rate: int) -> bytes:
    """Each block is samples × channels."""
    header = _header(rate, blocks[0].shape[1], sum(block.nbytes for block in blocks))
    return b"".join([header, *(np.ascontiguousarray(block, "<i2").data for block in blocks)])


def sizes_of(data: bytes | memoryview) -> tuple[int, int, int]:
    """The values of SIZES. Raises ValueError, with a clause, for anything but such a WAV."""
    try:
        channels, rate = _HEADER.unpack_from(data)[5:7]
        samples, rest = divmod(size := len(data) - _HEADER.size, 2 * channels)
        if rate and not rest and data[: _HEADER.size] == _header(rate, channels, size):
            return rate, samples, channels
    except (struct.error, ZeroDivisionError):
        pass
    raise ValueError("is no whole 16-bit WAV")


def decode(data: bytes) -> NDArray[np.float32]:
    """Samples × channels, from -1 to 1."""
    shape = sizes_of(data)[1:]
    samples = np.frombuffer(data, "<i2", offset=_HEADER.size).reshape(shape).astype(np.float32)
    samples /= FULL_SCALE
    return samples


def quantize(samples: NDArray[Any]) -> tuple[NDArray[np.int16], bool]:
    """Floats as 16 bits, and whether any lay beyond full scale. Raises ValueError for NaN."""
    peak = max(samples.max(initial=0), -samples.min(initial=0))
    if not np.isfinite(peak):
        raise ValueError("some samples are NaN or infinite")
    scaled = samples.clip(-1, 1 - 1 / FULL_SCALE)
    scaled *= FULL_SCALE
    return np.rint(scaled, out=scaled).astype(np.int16), bool(peak > 1)


def _header(rate: int, channels: int, size: int) -> bytes:
    layout = 1, channels, rate, 2 * channels * rate, 2 * channels, 16
    return _HEADER.pack(b"RIFF", 36 + size, b"WAVEfmt ", 16, *layout, b"data", size)
