"""Where an annotation's coordinates land in the stored image."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.geometry import Box, Placement, place
from shardmill.imaging.orientation import stored_box, turn_back, turn_upright, upright_box
from shardmill.imaging.settings import ImageSettings, Size

_HAIR = 1e-3  # Of a pixel: what a point may have moved by being a float32's share of the image.


class WrongSize(ValueError):
    """A stated size is not the image's, whether upright or as the file holds it."""


@dataclass(frozen=True)
class Frame:
    source: Size  # As the file holds its pixels.
    orientation: int
    settings: ImageSettings
    is_upright: bool = True  # Whether the annotation was drawn on the image as a viewer shows it.

    def stating(self, size: Size | None) -> "Frame":
        """The frame of an annotation that says its image has this size. Raises WrongSize."""
        if size is None or size == self.upright:
            return replace(self, is_upright=True)
        if size == self.source:
            return replace(self, is_upright=False)
        width, height = self.upright
        raise WrongSize(f"{size.width}×{size.height}, but the image is {width}×{height}")

    @property
    def upright(self) -> Size:
        return self.source.turned(self.orientation)

    @property
    def annotated(self) -> Size:
        """The size of the picture that the annotation was drawn on."""
        return self.upright if self.is_upright else self.source

    @property
    def output(self) -> Size:
        return self.source if self._keeps_bytes else self._placement.output

    @property
    def moves_pixels(self) -> bool:
        is_moved = self.orientation != 1 or self._placement.changes(self.upright)
        return is_moved and not self._keeps_bytes

    def map_box(self, box: Box) -> Box | None:
        """What is left of a box, in the stored image's pixels. None where nothing is."""
        if not self.is_upright:
            box = upright_box(box, self.upright, self.orientation)
        seen = box.within(self._placement.crop)
        return None if seen is None else self._moved(seen)

    def map_point(self, x: float, y: float) -> tuple[float, float] | None:
        """In the stored image's pixels. None where it isn't in that image, whose edge counts."""
        point, crop = Box(x, y, x, y), self._placement.crop
        if not self.is_upright:
            point = upright_box(point, self.upright, self.orientation)
        x, y = point[:2]
        is_inside = crop.left - _HAIR <= x <= crop.right + _HAIR
        is_inside &= crop.top - _HAIR <= y <= crop.bottom + _HAIR
        return self._moved(point)[:2] if is_inside else None

    def _moved(self, seen: Box) -> Box:
        crop, scaled, padding = self._placement
        if self._keeps_bytes:
            return stored_box(seen, self.source, self.orientation)
        x, y = scaled.width / (crop.right - crop.left), scaled.height / (crop.bottom - crop.top)
        return Box(
            padding.left + (seen.left - crop.left) * x,
            padding.top + (seen.top - crop.top) * y,
            padding.left + (seen.right - crop.left) * x,
            padding.top + (seen.bottom - crop.top) * y,
        )

    def map_ids(self, ids: NDArray[Any], pad: int) -> NDArray[Any]:
        """A height × width array of the size `annotated`, as it lies on the stored image."""
        if ids.shape[::-1] != self.annotated:
            raise ValueError(f"expected ids for {self.annotated}, not of the shape {ids.shape}")
        if not self.is_upright:
            ids = turn_upright(ids, self.orientation)
        if self._keeps_bytes:
            return np.ascontiguousarray(turn_back(ids, self.orientation))
        crop, scaled, padding = placement = self._placement
        if not placement.changes(self.upright):
            return np.ascontiguousarray(ids)
        ids = ids.take(_nearest(crop.top, crop.bottom, scaled.height), axis=0)
        ids = ids.take(_nearest(crop.left, crop.right, scaled.width), axis=1)
        sides = (padding.top, padding.bottom), (padding.left, padding.right)
        return np.pad(ids, sides, constant_values=pad) if any(padding) else ids

    @property
    def _keeps_bytes(self) -> bool:
        """TensorFlow ignores EXIF, so it decodes such an image unturned."""
        return self.settings.encoding == "original"

    @cached_property
    def _placement(self) -> Placement:
        return place(self.upright, self.settings.size, self.settings.fit)


def _nearest(start: float, stop: float, count: int) -> NDArray[np.intp]:
    """The source pixel under the centre of each of `count` new ones."""
    return (start + (np.arange(count) + 0.5) * (stop - start) / count).astype(np.intp)
