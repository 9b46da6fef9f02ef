"""Strict JPEG decoding. libjpeg only warns of lost data, so here a warning is a reject."""

import io
import re
import struct
from functools import partial

import numpy as np
import simplejpeg

from shardmill.imaging import jpeg_markers as markers
from shardmill.imaging.errors import check_pixel_count, corrupt, truncated, unsupported
from shardmill.imaging.jpeg_markers import Segment
from shardmill.imaging.orientation import exif_orientation
from shardmill.imaging.settings import Size
from shardmill.imaging.source import Pixels, SourceImage

_COLORSPACES = {1: "GRAY", 3: "RGB", 4: "CMYK"}
_DCT_FRAMES = (*markers.HUFFMAN_FRAMES, 0xC9, 0xCA)
_ICC_PREFIX = b"ICC_PROFILE\0"
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
# libjpeg's count of spare bytes leaves out those that it has read ahead.
_READ_AHEAD = 10
# Below this, two scaling factors can round to one size, and the size is how we ask for a factor.
_MIN_SIDE_TO_SHRINK = 64


def open_jpeg(data: bytes) -> SourceImage:
    header = markers.header_segments(data)
    frame = next((segment for segment in header if segment.marker in markers.FRAMES), None)
    if frame is None or len(frame.body) < 6:
        raise corrupt("jpeg", "it has no frame header")
    bits, height, width, channels = struct.unpack_from(">BHHB", frame.body)
    check_pixel_count("jpeg", width, height)
    if bits != 8 or channels not in _COLORSPACES or frame.marker not in _DCT_FRAMES:
        raise unsupported("a lossless, 12-bit or two-channel JPEG", "export it as PNG")
    if frame.marker in markers.PROGRESSIVE_FRAMES or header[-1].body[:1] != bytes([channels]):
        markers.check_scans_complete(data, frame)
    size = Size(width, height)
    max_shrink = 8 if min(size) >= _MIN_SIDE_TO_SHRINK else 1
    read_as = partial(_read, data, header, frame, size)
    exif = _bodies(header, markers.APP1, b"Exif\0")
    return SourceImage(
        "jpeg",
        size,
        channels,
        lossy=True,
        read=partial(read_as, _COLORSPACES[channels]),
        read_padded=partial(read_as, "RGBX") if channels == 3 else None,
        # The smallest grey decode still reads every coded bit.
        verify=partial(read_as, "CMYK" if channels == 4 else "GRAY", max_shrink),
        tensorflow_channels=min(channels, 3) if frame.marker in markers.HUFFMAN_FRAMES else None,
        max_shrink=max_shrink,
        cmyk=channels == 4,
        orientation=exif_orientation(exif[0][1:]) if exif else 1,
        # Each piece starts with its number and the count of pieces.
        profile=b"".join(piece[2:] for piece in sorted(_bodies(header, markers.APP2, _ICC_PREFIX)))
        or None,
    )


def _bodies(header: list[Segment], marker: int, prefix: bytes) -> list[bytes]:
    return [
        segment.body[len(prefix) :]
        for segment in header
        if segment.marker == marker and segment.body.startswith(prefix)
    ]


def _read(
    data: bytes, header: list[Segment], frame: Segment, size: Size, colorspace: str, shrink: int
) -> Pixels:
    try:
        return _decode(data, size, colorspace, shrink)
    except ValueError:
        # Decoding stops at the first warning, so a harmless one is removed and not ignored.
        data = markers.with_tidy_header(data, header, frame)
    end = markers.end_marker_offset(data)
    try:
        return _decode(data, size, colorspace, shrink)
    except ValueError as error:
        complaint = str(error)
    if "subsampling" in complaint:
        return _decode_unusual_sampling(data[:end], size, shrink)
    if unpadded := _without_padding(data[:end], complaint):
        try:
            return _decode(unpadded + b"\xff\xd9", size, colorspace, shrink)
        except ValueError as error:
            complaint = str(error)
    if "premature end" in complaint.lower():
        raise truncated("jpeg", "lacks part of its image data")
    raise corrupt("jpeg", complaint.rpartition(": ")[2])


def _decode(data: bytes, size: Size, colorspace: str, shrink: int) -> Pixels:
    width, height = (-(-side // shrink) if shrink > 1 else 0 for side in size)
    pixels: Pixels = simplejpeg.decode_jpeg(
        data, colorspace, min_width=width, min_height=height, strict=True
    )
    return ~pixels if colorspace == "CMYK" else pixels  # JPEG stores ink inverted


def _without_padding(body: bytes, complaint: str) -> bytes | None:
    """Drop padding that follows a whole image. Other spare bytes mean the decoder lost step."""
    if not (match := _SPARE_BYTES.search(complaint)):
        return None
    spare = int(match[1])
    body = body.rstrip(b"\xff")  # Fill bytes belong to the marker, and aren't counted.
    # Cameras pad with zero bits, or with one bits, which are written FF 00.
    padding = len(body) - len(body.rstrip(b"\0\xff"))
    # With more padding than that, some was decoded as picture: the end of the data was wiped.
    return body[:-spare] if spare <= padding <= spare + _READ_AHEAD else None


def _decode_unusual_sampling(body: bytes, size: Size, shrink: int) -> Pixels:
    """Pillow reads the chroma layouts that TurboJPEG refuses, but hides libjpeg's warnings."""
    from PIL import JpegImagePlugin

    from shardmill.imaging.pillow_formats import strict_pillow

    def decode(data: bytes) -> Pixels:
        with strict_pillow("jpeg"):
            image = JpegImagePlugin.JpegImageFile(io.BytesIO(data + b"\xff\xd9"))
            image.draft(None, (size.width // shrink, size.height // shrink))
            return np.atleast_3d(np.asarray(image))

    pixels = decode(body)
    # A whole image never reads the bytes after its data, and always needs its last ones.
    if not np.array_equal(pixels, decode(body + bytes(range(1, 255)))):
        raise truncated("jpeg", "lacks part of its image data")
    if np.array_equal(pixels, decode(body[:-64] + bytes(range(101, 165)))):
        raise corrupt("jpeg", "the picture ends before its data does")
    return pixels
