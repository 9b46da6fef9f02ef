"""Audio: WAV, FLAC, MP3 and Ogg files, stored as 16-bit WAVs."""

import io
import wave
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from shardmill.config.convert import ConvertOptions
from shardmill.imaging.errors import corrupt
from shardmill.media.base import Codec, Fields, Stored
from shardmill.records.schema import INT, Feature

SIZES = ("sample_rate", "samples", "channels")  # The features that are stored beside `audio`.


@dataclass(frozen=True)
class Audio(Codec):
    sample_rate: int | None = None

    name = "audio"
    noun = "clip"
    extensions = frozenset({".wav", ".wave", ".flac", ".mp3", ".ogg", ".oga", ".opus"})
    libraries = ("soundfile", "soxr")

    @classmethod
    def of(cls, options: ConvertOptions) -> Self:
        return cls(options.sample_rate)

    def prepare(self, file: BinaryIO) -> Stored:
        import soundfile

        try:
            samples, rate = soundfile.read(file, dtype="int16", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise corrupt("audio", error.error_string) from None
        soundfile.write(data := io.BytesIO(), samples, rate, format="WAV")
        return Stored(data.getvalue(), dict(zip(SIZES, (rate, *samples.shape), strict=True)))

    def fields(self, stored: Sequence[Stored]) -> Fields:
        sizes = {name: [each.details[name] for each in stored] for name in SIZES}
        shape = tuple(sizes[n][0] if len(set(sizes[n])) == 1 else None for n in SIZES[1:])
        audio = Feature("bytes", "audio", "float32", shape), [each.data for each in stored]
        return {"audio": audio} | {name: (INT, values) for name, values in sizes.items()}

    @classmethod
    def decode(cls, value: Any, feature: Feature) -> NDArray[Any]:
        with wave.open(io.BytesIO(value)) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
            return samples.reshape(-1, file.getnchannels()) / np.float32(2**15)

    @classmethod
    def decode_tensor(cls, tf: Any, value: Any, feature: Feature) -> Any:
        return tf.audio.decode_wav(value).audio
