"""Audio: WAV, FLAC, MP3 and Ogg files, stored as 16-bit WAVs."""

import functools
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from shardmill import limits
from shardmill.config.convert import ConvertOptions
from shardmill.imaging.errors import BadImage, corrupt, truncated
from shardmill.media import audio_files
from shardmill.media.base import Codec, Fields, Stored
from shardmill.records import wav
from shardmill.records.schema import INT, Feature
from shardmill.records.wav import SIZES
from shardmill.workers import stalls

_FIT_16_BITS = ("PCM_16", "PCM_S8", "PCM_U8", "ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM", "GSM610")
_BLOCK_SAMPLES = 2**16  # A block stays in the processor's cache from decoding to rounding.
_NO_LENGTH = 2**63 - 1  # As libsndfile gives it, for a FLAC file that was written to a pipe.


@dataclass(frozen=True)
class Audio(Codec):
    sample_rate: int | None = None

    name = "audio"
    noun = "clip"
    # The last are rejected by name, so that none is skipped unnoticed.
    extensions = frozenset(
        {".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus"}
        | {".aac", ".aif", ".aiff", ".m4a", ".wma"}
    )
    libraries = ("soundfile", "soxr")

    @classmethod
    def of(cls, options: ConvertOptions) -> Self:
        return cls(options.sample_rate)

    @classmethod
    def sniffs(cls, head: bytes) -> bool:
        return audio_files.format_of(head) in ("wav", "flac")  # An Ogg file may be a video.

    def prepare(self, file: BinaryIO) -> Stored:
        import soundfile

        if not (size := file.seek(0, io.SEEK_END)):
            raise BadImage("empty", "the file is empty; copy or download it again")
        if size > limits.AUDIO_FILE_BYTES:
            raise _too_long(f"{limits.AUDIO_FILE_BYTES // limits.MB:,} MB")
        file.seek(0)
        format, data = audio_files.whole(file.read())
        try:
            with _forward_reader()(io.BytesIO(data)) as sound:
                return self._store(sound, format)
        except soundfile.LibsndfileError as error:
            cause = error.error_string.removeprefix("Error : ").rstrip(".")
            fault = f"the {format.upper()} file is damaged or cut short ({cause})"
            raise BadImage("corrupt", f"{fault}; replace or remove it") from None

    def _store(self, sound: Any, format: str) -> Stored:
        rate = self.sample_rate or sound.samplerate
        if sound.samplerate > limits.SAMPLE_RATE:
            raise corrupt(format, f"its header gives the rate {sound.samplerate:,} Hz")
        if sound.frames != _NO_LENGTH:
            _check_length(sound.frames * rate // sound.samplerate * sound.channels)
        blocks, count, is_clipped = [], 0, False
        for block in _blocks(sound, format, rate):
            stalls.next_image()
            _check_length(count := count + block.size)
            if block.dtype != np.int16:
                try:
                    block, is_beyond = wav.quantize(block)
                except ValueError as error:
                    raise corrupt(format, error) from None
                is_clipped |= is_beyond
            blocks.append(block)
        if not count:
            raise BadImage("empty", "it has no samples; replace or remove the file")
        change = "" if sound.subtype in _FIT_16_BITS else "rounded to 16 bits"
        change = "resampled" if rate != sound.samplerate else change
        details = dict(zip(SIZES, (rate, count // sound.channels, sound.channels), strict=True))
        return Stored(
            wav.encode(blocks, rate), details | {"change": change + " and clipped" * is_clipped}
        )

    def fields(self, stored: Sequence[Stored]) -> Fields:
        sizes = {name: [each.details[name] for each in stored] for name in SIZES}
        shape = tuple(sizes[n][0] if len(set(sizes[n])) == 1 else None for n in SIZES[1:])
        audio = Feature("bytes", "audio", "float32", shape), [each.data for each in stored]
        return {"audio": audio} | {name: (INT, values) for name, values in sizes.items()}

    def notes(self, stored: Sequence[Stored]) -> Counter[tuple[str, str]]:
        changes = (each.details["change"] for each in stored)
        return Counter(("re-encoded", change) for change in changes if change)

    @classmethod
    def decode(cls, value: Any, feature: Feature) -> NDArray[Any]:
        return wav.decode(value)

    @classmethod
    def decode_tensor(cls, tf: Any, value: Any, feature: Feature) -> Any:
        return tf.audio.decode_wav(value).audio


@functools.cache
def _forward_reader() -> Any:
    import soundfile

    class ForwardReader(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            """Or each read ends in a seek, which garbles MP3, and fails in FLAC of no length."""
            return False

    return ForwardReader


def _blocks(sound: Any, format: str, rate: int) -> Iterator[NDArray[Any]]:
    """Samples × channels at `rate`: int16 where they are the file's own, and otherwise floats."""
    import soxr

    dtype = "int16" if sound.subtype in _FIT_16_BITS else "float32"
    # In floats, since soxr dithers 16 bits at random.
    is_resampled = rate != sound.samplerate
    resampler = is_resampled and soxr.ResampleStream(sound.samplerate, rate, sound.channels)
    at_once, count = (
        max(_BLOCK_SAMPLES * min(sound.samplerate, rate) // rate // sound.channels, 1),
        0,
    )
    while len(block := sound.read(at_once, dtype, always_2d=True)):
        count += len(block)
        if resampler:
            block = resampler.resample_chunk(block / wav.FULL_SCALE if dtype == "int16" else block)
        yield block
    if format != "mp3" and count < sound.frames != _NO_LENGTH:  # An MP3's frames were counted.
        raise truncated(format, f"has {count:,} of the {sound.frames:,} samples that it promises")
    if resampler:
        yield resampler.resample_chunk(np.empty((0, sound.channels), np.float32), last=True)


def _check_length(samples: int) -> None:
    if samples > limits.AUDIO_SAMPLES:
        raise _too_long(f"{limits.AUDIO_SAMPLES:,} stored samples, in all its channels")


def _too_long(limit: str) -> BadImage:
    return BadImage("too_large", f"the clip is over the limit of {limit}; cut it into shorter ones")
