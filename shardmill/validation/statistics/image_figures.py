"""The figures of an image feature."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from shardmill.validation.accumulator import Accumulator
from shardmill.validation.figures import ImageFigures
from shardmill.validation.pictures import Picture
from shardmill.validation.statistics.extent import Extent
from shardmill.validation.statistics.moments import Moments
from shardmill.validation.statistics.strings import Strings

_MOST_SIZES = 10
_ByChannels = dict[int, list[Moments]]  # For the images of each channel count: each channel.


@dataclass
class Images(Accumulator):
    formats: Counter[str] = field(default_factory=Counter)
    channels: Counter[int] = field(default_factory=Counter)
    heights: Extent = field(default_factory=Extent)
    widths: Extent = field(default_factory=Extent)
    sizes: Strings = field(default_factory=Strings)
    pixels: _ByChannels = field(default_factory=dict)
    means: _ByChannels = field(default_factory=dict)  # Of each image's own mean.

    @classmethod
    def of(cls, pictures: Iterable[Picture]) -> "Images":
        decoded = [picture for picture in pictures if picture.problem is None]
        found = cls(
            Counter(picture.format for picture in decoded),
            Counter(picture.channels for picture in decoded),
            Extent.of(np.array([picture.height for picture in decoded])),
            Extent.of(np.array([picture.width for picture in decoded])),
            Strings(len(decoded), Counter(b"%dx%d" % (p.width, p.height) for p in decoded)),
        )
        alike: dict[tuple[int, int], list[Picture]] = {}
        for picture in decoded:
            if picture.sums and picture.height * picture.width:
                alike.setdefault((len(picture.sums), picture.full_scale), []).append(picture)
        for (count, _), group in alike.items():
            pixels = {count: [_pixels(group, channel) for channel in range(count)]}
            means = {count: [_means(group, channel) for channel in range(count)]}
            found.merge(cls(pixels=pixels, means=means))
        return found

    def figures(self) -> ImageFigures:
        pixels, means = _together(self.pixels), _together(self.means)
        return {
            "count": self.heights.count,
            "formats": dict(sorted(self.formats.items(), key=lambda item: (-item[1], item[0]))),
            "channels": {str(count): n for count, n in sorted(self.channels.items())},
            "height": self.heights.spread(),
            "width": self.widths.spread(),
            "sizes": self.sizes.figures()["top"][:_MOST_SIZES],
            "mean": [channel.mean for channel in pixels],
            "std": [channel.std for channel in pixels],
            "per_image": {
                "mean": [channel.mean for channel in means],
                "std": [channel.std for channel in means],
            },
        }


def _pixels(group: Sequence[Picture], channel: int) -> Moments:
    scale = group[0].full_scale
    return Moments(
        sum(picture.height * picture.width for picture in group),
        Fraction(sum(picture.sums[channel] for picture in group)) / scale,
        Fraction(sum(picture.squares[channel] for picture in group)) / scale**2,
    )


def _means(group: Sequence[Picture], channel: int) -> Moments:
    means = [p.sums[channel] / (p.height * p.width * p.full_scale) for p in group]
    return Moments.of(*np.unique(means, return_counts=True))


def _together(groups: _ByChannels) -> list[Moments]:
    """Mixed images as a loader would give them: grey as RGB, and alpha only if all have it."""
    if not groups:
        return []
    if max(groups) > 4:  # Bands that aren't colours have nothing in common with other images'.
        return groups[max(groups)]
    colours = 3 if max(groups) >= 3 else 1
    has_alpha = all(count in (2, 4) for count in groups)
    rows = [
        (channels[:3] if count >= 3 else channels[:1] * colours) + channels[-1:] * has_alpha
        for count, channels in groups.items()
    ]
    return [sum(column, Moments()) for column in zip(*rows, strict=True)]
