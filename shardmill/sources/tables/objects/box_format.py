"""What a box's four numbers mean, and noticing where that can't be x, y, width and height."""

import contextlib
import io
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from PIL import ExifTags, Image

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.imaging.geometry import Box
from shardmill.imaging.settings import Size
from shardmill.sources.tables.objects.cells import BBOX, Numbers

_LARGEST_FRACTION = 1.5
_HEADER_BYTES = 2**18
_TOO_MANY_FOR_CHANCE = 30
_FAR_OUTSIDE = 1.05  # Of the image's side. Hand-drawn boxes overhang by a pixel or two.
_CHOICES = (
    "Pass --box-format xyxy for two corners, cxcywh for the centre and size, or xywh for the top "
    "left and size."
)


def box_of(numbers: Numbers, format: str | None) -> Box:
    x, y, width, height = numbers
    if format == "xyxy":
        return Box(*numbers)
    if format == "cxcywh":
        x, y = x - width / 2, y - height / 2
    return Box(x, y, x + width, y + height)


@dataclass
class Extents:
    """Of all a table's boxes."""

    count: int = 0
    in_order: int = 0  # Those that could be two corners.
    largest: float = 0

    def add(self, boxes: Iterable[Numbers]) -> None:
        for box in boxes:
            self.count += 1
            self.in_order += box[0] <= box[2] and box[1] <= box[3]
            self.largest = max([self.largest, *filter(math.isfinite, box)])

    def merge(self, other: "Extents") -> "Extents":
        largest = max(self.largest, other.largest)
        return Extents(self.count + other.count, self.in_order + other.in_order, largest)

    @property
    def are_fractions(self) -> bool:
        return 0 < self.largest <= _LARGEST_FRACTION

    @property
    def may_be_corners(self) -> bool:
        return self.in_order >= 0.98 * self.count

    def doubts(self) -> list[str]:
        """For a call that names no format. Fractions are written in all three ways."""
        if self.are_fractions:
            raise UsageError(
                f"{BBOX} has no number above {self.largest:g}, so it holds fractions, and not x, "
                f"y, width and height in pixels. {_CHOICES}"
            )
        if not self.may_be_corners or self.count < _TOO_MANY_FOR_CHANCE:
            return []
        return [
            f"{BBOX} is read as x, y, width and height, but its boxes could all be two corners. "
            f"{_CHOICES}"
        ]


def check_are_no_corners(file: str, sized: Sequence[tuple[Numbers, Size]]) -> None:
    """Corners fit their image, and when they are taken for sizes, many reach far out of it."""

    def fits(box: Box, size: Size) -> bool:
        return box.right <= size.width * _FAR_OUTSIDE and box.bottom <= size.height * _FAR_OUTSIDE

    outside = [(box, size) for box, size in sized if not fits(box_of(box, "xywh"), size)]
    telling = [(box, size) for box, size in outside if fits(Box(*box), size)]
    if len(telling) > len(sized) / 10:
        box, size = telling[0]
        raise UsageError(
            f"{file}: {BBOX} seems to hold corners. As x, y, width and height, "
            f"{', '.join(f'{n:g}' for n in box)} would reach out of its image of "
            f"{size.width}×{size.height}. {_CHOICES}"
        )


def size_in_header(image: bytes, is_path: bool) -> Size | None:
    """Upright. What is wrong with an image is for the image step to say."""
    with contextlib.suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        head = storage.read(os.fsdecode(image), 0, _HEADER_BYTES) if is_path else image
        opened = Image.open(io.BytesIO(head), formats=["JPEG", "PNG", "WEBP", "BMP"])
        exif = opened.getexif() if "exif" in opened.info else {}
        return Size(*opened.size).turned(exif.get(ExifTags.Base.Orientation, 1))
    return None
