"""Decoding every image of a chunk, as strictly as `convert` does, and keeping what is needed."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from shardmill.imaging.decode import open_image
from shardmill.imaging.errors import BadImage
from shardmill.imaging.source import Pixels, SourceImage
from shardmill.shards.model import Parsed
from shardmill.validation.criteria import Criteria
from shardmill.validation.pixels import Strips, add_rows, measure
from shardmill.validation.quality.measures import Measures, Sample, measures_of, sample
from shardmill.validation.shapes import each_value, raw_images

_MOST_JPEG_SAMPLES = 2**29 - 1  # That TensorFlow decodes.
# Measuring after every decode costs a third more than measuring a few dozen images in a row.
_MEASURED_TOGETHER = 32


@dataclass(frozen=True, slots=True)
class Picture:
    row: int
    problem: str | None = None  # Why it can't be decoded. If so, the rest is empty.
    format: str = ""
    height: int = 0
    width: int = 0
    channels: int = 0
    # By channel, over all its pixels: the exact sums of the samples and of their squares.
    sums: tuple[int, ...] = ()
    squares: tuple[int, ...] = ()
    full_scale: int = 255
    miniature: bytes = b""  # See `pixels.measure`.
    is_damaged: bool = False  # The problem is one that no other encoding or size would mend.
    measures: Measures | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels


class _Decoded(NamedTuple):
    row: int
    format: str
    strips: Strips
    sample: Sample


def decode_pictures(
    parsed: Parsed, criteria: Criteria, refused: Mapping[bytes, str] | None = None
) -> dict[str, list[Picture]]:
    """Raw bytes that don't fit their shape give no Picture. `ShapeMismatch` reports them.

    `refused` gives the problem of each image that is known to bring the decoder down.
    """
    pictures = {
        name: _measured(
            Picture(row, refused[data])
            if refused and data in refused
            else decode_picture(row, data)
            for row, data in each_value(parsed, name)
        )
        for name in criteria.roles.images
    }
    for video in pictures.keys() & parsed.steps.keys():
        pictures[video] = list(_with_frame_numbers(pictures[video]))
    if name := criteria.roles.raw_image:
        pictures[name] = _measured(
            _Decoded(raw.row, "raw", add_rows(raw.pixels), sample(raw.pixels))
            for raw in raw_images(parsed, criteria)
            if raw.pixels is not None
        )
    return pictures


def _with_frame_numbers(frames: list[Picture]) -> Iterator[Picture]:
    for _, clip in itertools.groupby(frames, lambda frame: frame.row):
        for number, each in enumerate(clip):
            yield replace(each, problem=f"frame {number}: {each.problem}") if each.problem else each


def decode_picture(row: int, data: bytes) -> _Decoded | Picture:
    try:
        source = open_image(data)
        pixels = source.read(1)
        if source.format == "gif":
            source.verify()  # The later frames, which TensorFlow decodes too.
    except BadImage as bad:
        is_whole = bad.reason in ("unsupported_format", "too_large")
        return Picture(row, bad.message, is_damaged=not is_whole)
    channels = source.tensorflow_channels
    if channels is None:
        kind = source.format.upper()
        return Picture(row, f"TensorFlow refuses or misreads this {kind} file; use JPEG or PNG")
    if source.format == "jpeg" and len(pixels) * source.size.width * channels > _MOST_JPEG_SAMPLES:
        return Picture(row, "it is too large for TensorFlow to decode; shrink it")
    pixels = _with_channels(pixels, source, channels)
    return _Decoded(row, source.format, add_rows(pixels), sample(pixels))


def _with_channels(pixels: Pixels, source: SourceImage, channels: int) -> Pixels:
    if source.cmyk:
        from shardmill.imaging.channels import cmyk_to_rgb  # Late, as it loads Pillow.

        return cmyk_to_rgb(pixels)
    if pixels.shape[2] == channels:
        return pixels
    colors = pixels[..., :-1] if source.has_alpha else pixels
    return colors.repeat(3, axis=2) if colors.shape[2] < channels else colors


def _measured(images: Iterator[_Decoded | Picture]) -> list[Picture]:
    pictures: list[Picture] = []
    while batch := list(itertools.islice(images, _MEASURED_TOGETHER)):
        pictures += (_picture(*image) if isinstance(image, _Decoded) else image for image in batch)
    return pictures


def _picture(row: int, format: str, strips: Strips, taken: Sample) -> Picture:
    sums, squares, miniature = measure(strips)
    (height, width, channels), full_scale = strips.shape, strips.full_scale
    kept = sums, squares, full_scale, miniature
    return Picture(row, None, format, height, width, channels, *kept, measures=measures_of(taken))
