"""Reading a WAV file, with no audio library, and keeping what is needed of it."""

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
# By format and bits: the type of a sample, its value in silence, and at full scale.
_SAMPLES = {
    (_PCM, 8): ("u1", 128, 2**7),
    (_PCM, 16): ("<i2", 0, 2**15),
    (_PCM, 24): ("V3", 0, 2**31),
    (_PCM, 32): ("<i4", 0, 2**31),
    (_FLOAT, 32): ("<f4", 0, 1),
    (_FLOAT, 64): ("<f8", 0, 1),
}
_UNSTATED = 0x7FFF_0000  # And above: what a program that writes to a pipe gives as the length.
_MOST_CHUNKS = 1000
_BLOCK = 2**20  # Samples at a time, so that a long clip is never copied whole.
_WINDOWS_PER_SECOND = 50
_LEAST_CEILING = 0.25  # Under this, equal samples are only the steps of a coarse recording.
_SHORTEST_FLAT = 3  # Samples. The crest of a pure tone may have two that are equal.


class BadWav(ValueError):
    """The bytes are damaged."""


class UnusualWav(BadWav):
    """The file may be whole, and another encoding would mend it."""


class Wav(NamedTuple):
    rate: int
    stored: NDArray[Any]  # Frames × channels, as a view of the file.
    zero: int
    full_scale: int

    def floats(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        """Some of `stored`, from -1 to 1."""
        if stored.dtype.kind == "V":
            wide = np.zeros((*stored.shape, 4), np.uint8)
            wide[..., 1:] = np.ascontiguousarray(stored)[..., None].view(np.uint8)
            stored = wide.view("<i4")[..., 0]
        samples: NDArray[np.float32] = stored.astype(np.float32)
        if stored.dtype.kind == "f":
            samples = np.nan_to_num(samples.clip(-1e6, 1e6))
        samples -= self.zero
        samples /= self.full_scale
        return samples


@dataclass(frozen=True, slots=True)
class Sound:
    row: int
    problem: str | None = None  # Why it can't be decoded. If so, only `digest` says more.
    is_damaged: bool = False
    digest: int = 0  # Of the samples and their rate, whatever the header and the tags.
    rate: int = 0
    frames: int = 0
    channels: int = 0
    level: float = 0  # The RMS of its loudest moment, as a share of full scale.
    clipped: float = 0  # The share of a channel's samples that lie flat at its highest or lowest.


def is_wav(head: bytes) -> bool:
    return head[:4] == b"RIFF" and head[8:12] == b"WAVE"


def open_wav(data: bytes) -> Wav:
    if not is_wav(data):
        is_other = data.startswith((b"fLaC", b"OggS", b"ID3", b"\xff", b"RF64", b"FORM"))
        raise (UnusualWav if is_other else BadWav)("it is not a WAV file")
    at, header = 12, b""
    for _ in range(_MOST_CHUNKS):
        if at + 8 > len(data):
            break
        name, size = struct.unpack_from("<4sI", data, at)
        at += 8
        if name == b"fmt ":
            header = data[at : at + min(size, 26)]
        elif name == b"data" and len(header) >= 16:
            if at + size > len(data) and size < _UNSTATED:
                raise BadWav(f"it is cut short, at {len(data) - at:,} of {size:,} bytes of samples")
            return _with_samples(header, memoryview(data)[at : at + size])
        at += size + size % 2
    raise BadWav("its header is damaged or cut short")


def _with_samples(header: bytes, samples: memoryview) -> Wav:
    format, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", header)
    format = int.from_bytes(header[24:], "little") if format == _EXTENSIBLE else format
    if not channels or not rate:
        raise BadWav("its header gives no channels or no sample rate")
    if (format, bits) not in _SAMPLES:
        raise UnusualWav("its samples are compressed, and TensorFlow can't decode them; use PCM")
    dtype, zero, full_scale = _SAMPLES[format, bits]
    frames = len(samples) // (channels * bits // 8)
    stored = np.frombuffer(samples, dtype, frames * channels).reshape(frames, channels)
    return Wav(rate, stored, zero, full_scale)


def measure_sound(row: int, data: bytes) -> Sound:
    try:
        wav = open_wav(data)
    except BadWav as bad:
        return Sound(row, str(bad), not isinstance(bad, UnusualWav), xxhash.xxh3_64_intdigest(data))
    frames, channels = wav.stored.shape
    digest = xxhash.xxh3_64(seed=wav.rate << 16 | channels)
    window = min(max(wav.rate // _WINDOWS_PER_SECOND, 16), _BLOCK)
    step = window * max(_BLOCK // (window * channels), 1)
    level, ends = 0.0, [_End(channels), _End(channels)]
    for start in range(0, frames, step):
        block = np.ascontiguousarray(wav.floats(wav.stored[start : start + step]).T)
        digest.update(block.data)
        whole = block.shape[1] // window * window
        for part in (block[:, :whole].reshape(-1, window), block[:, -window:]):
            level = max(level, float(part.std(axis=1).max(initial=0)))  # An offset is no sound.
        ends[0].add(block)
        ends[1].add(-block)
    clipped = float((ends[0].flat() + ends[1].flat()).max()) / max(frames, 1)
    return Sound(row, None, False, digest.intdigest(), wav.rate, frames, channels, level, clipped)


class _End:
    """Each channel's highest value so far, which is its ceiling if the wave lies flat there."""

    def __init__(self, channels: int) -> None:
        self._top = np.full(channels, _LEAST_CEILING, np.float32)
        self._count, self._runs = np.zeros((2, channels), np.int64)

    def add(self, block: NDArray[np.float32]) -> None:
        top = np.maximum(self._top, block.max(axis=1))
        is_kept, is_top = top == self._top, block == top[:, None]
        runs = is_top
        for _ in range(_SHORTEST_FLAT - 1):
            runs = runs[:, 1:] & runs[:, :-1]
        self._count = self._count * is_kept + np.count_nonzero(is_top, axis=1)
        self._runs = self._runs * is_kept + np.count_nonzero(runs, axis=1)
        self._top = top

    def flat(self) -> NDArray[np.int64]:
        return np.where(self._runs > 0, self._count, 0)
