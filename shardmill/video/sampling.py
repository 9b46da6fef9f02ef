"""From a video file to the frames that are stored."""

import contextlib
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO, NamedTuple

from shardmill import limits
from shardmill.imaging.errors import BadImage
from shardmill.imaging.prepare import StoredImage, prepare_source
from shardmill.imaging.settings import ImageSettings
from shardmill.video.decode import Frame, frames_of

_ROUNDING = Fraction(1, 1000)  # WebM gives times in whole milliseconds.
_MICROSECONDS = 10**6


class Clip(NamedTuple):
    frames: list[StoredImage]
    timestamps: list[int]  # In microseconds, as is `end`.
    end: int
    frame_rate: float
    is_shortened: bool


def sample_clip(
    file: BinaryIO, settings: ImageSettings, fps: float | None, max_frames: int | None
) -> Clip:
    """Only the encoded frames are kept in memory. Bad content raises `BadImage`."""
    rate = Fraction(fps).limit_denominator(_MICROSECONDS) if fps else None
    images: list[StoredImage] = []
    times: list[int] = []
    size, end, is_shortened, last = 0, Fraction(0), False, None
    with contextlib.closing(frames_of(file)) as frames:
        for start, stop, frame in _steps(frames, rate):
            if is_shortened := len(images) == max_frames:
                break
            image = images[-1] if frame is last else prepare_source(b"", frame.image, settings)
            size += len(image.data)
            if size > limits.CLIP_BYTES:
                raise BadImage(
                    "too_large",
                    f"its frames pass the limit of {limits.CLIP_BYTES // limits.MB} MB after "
                    f"{float(start):,.1f} s; store less with --fps, --max-frames or --resize",
                )
            images.append(image)
            times.append(round(start * _MICROSECONDS))
            end, last = stop, frame
    frame_rate = float(rate or len(images) / end)
    return Clip(images, times, round(end * _MICROSECONDS), frame_rate, is_shortened)


def _steps(
    frames: Iterator[Frame], rate: Fraction | None
) -> Iterator[tuple[Fraction, Fraction, Frame]]:
    """Each step's start and end, and the frame that is on the screen as it starts."""
    done = 0
    for frame in frames:
        if rate is None:
            if frame.end > frame.start:
                yield frame.start, frame.end, frame
            continue
        due = max(1, math.ceil((frame.end - _ROUNDING) * rate))
        for step in range(done, due):
            yield step / rate, (step + 1) / rate, frame
        done = due
