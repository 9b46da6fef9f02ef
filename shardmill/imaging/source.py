"""What every format's reader gives: the header's facts, and a way to get the pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from shardmill.imaging.settings import Size

# Height × width × channels, uint8 or uint16. Channels: grey, grey and alpha, RGB, RGBA or CMYK.
Pixels = NDArray[Any]


class CodePoints(NamedTuple):
    """A colour space by its ITU-T H.273 numbers, as in an nclx box or a cICP chunk."""

    primaries: int
    transfer: int


@dataclass(slots=True)
class SourceImage:
    format: str
    size: Size  # as stored, before `orientation` is applied
    channels: int
    lossy: bool
    # Decodes strictly, at 1/n of the size (rounded up), for n of 1, 2, 4, 8 up to `max_shrink`.
    read: Callable[[int], Pixels]
    # Raises where `read` would, at less cost.
    verify: Callable[[], object]
    # What `tf.io.decode_image` gives for the file's own bytes; None if it refuses or misreads them.
    tensorflow_channels: int | None = None
    # As `read`, but an RGB pixel may have a fourth, unused byte. Those resize twice as fast.
    read_padded: Callable[[int], Pixels] | None = None
    max_shrink: int = 1
    bits: int = 8  # 8 or 16 in the file, though `read` may only be able to give 8
    cmyk: bool = False
    orientation: int = 1
    profile: bytes | CodePoints | None = None

    @property
    def has_alpha(self) -> bool:
        return self.channels in (2, 4) and not self.cmyk

    @property
    def upright_size(self) -> Size:
        return self.size.turned(self.orientation)
