"""The figures of an audio feature."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from shardmill.validation.accumulator import Accumulator
from shardmill.validation.figures import AudioFigures
from shardmill.validation.sounds import Sound
from shardmill.validation.statistics.extent import Extent


@dataclass
class Audio(Accumulator):
    frames: dict[int, Extent] = field(default_factory=dict)  # By rate, to add up exactly.
    channels: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, sounds: Iterable[Sound]) -> "Audio":
        decoded = [sound for sound in sounds if not sound.problem]
        frames: dict[int, list[int]] = {}
        for sound in decoded:
            frames.setdefault(sound.rate, []).append(sound.frames)
        extents = {rate: Extent.of(np.array(each)) for rate, each in frames.items()}
        return cls(extents, Counter(sound.channels for sound in decoded))

    def figures(self) -> AudioFigures:
        by_rate, count = sorted(self.frames.items()), self.channels.total()
        total = sum(frames.total / rate for rate, frames in by_rate)
        return {
            "count": count,
            "total_seconds": total,
            "seconds": {
                "min": min(frames.least / rate for rate, frames in by_rate),
                "max": max(frames.most / rate for rate, frames in by_rate),
                "mean": total / count,
            },
            "sample_rates": {str(rate): frames.count for rate, frames in by_rate},
            "channels": {str(number): n for number, n in sorted(self.channels.items())},
        }
