"""What the stored images should be. Cheap to import: the command line reads it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Fit = Literal["stretch", "crop", "pad", "within", "shorter-side"]
Encoding = Literal["auto", "jpeg", "png", "raw", "original"]
Color = Literal["rgb", "gray", "keep"]


class Size(NamedTuple):
    width: int
    height: int

    def turned(self, orientation: int) -> "Size":
        """EXIF orientations from 5 on swap the sides."""
        return Size(self.height, self.width) if orientation >= 5 else self


@dataclass(frozen=True)
class ImageSettings:
    size: Size | None = None
    fit: Fit = "stretch"
    encoding: Encoding = "auto"
    quality: int = 90
    color: Color = "rgb"
