"""What every annotation format is read into, before its image is opened."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shardmill.imaging.geometry import Box
from shardmill.imaging.settings import Size


@dataclass(frozen=True)
class LabelledBox:
    class_name: str
    box: Box  # As the annotation gives it, even if it is empty or inverted.
    # The format's own values, by field: is_crowd, area, difficult, truncated, view.
    extras: Mapping[str, int | float | str] = field(default_factory=dict)
    outline: bytes | None = None  # COCO's segmentation as JSON, where masks are asked for.


@dataclass(frozen=True)
class AnnotatedImage:
    path: str  # Below SOURCE or --image-root. It decides the split and the order.
    location: str  # Where to read it.
    split: str
    annotation: str  # The file that describes it, for messages.
    boxes: tuple[LabelledBox, ...] = ()
    in_fractions: bool = False  # The boxes are shares of the image's size, and not pixels.
    stated_size: Size | None = None
    source_id: int | None = None  # The format's own number for it.
    mask: str | None = None  # Where its class mask is.
    problem: tuple[str, str] | None = None  # A reason and a message, to reject it with.
