"""Strict PNG decoding.

The chunks are read here because Pillow skips the data's checksums, accepts too few rows, and
drops 16-bit colour to 8 bits. Pillow still undoes the row filters and the interlacing.
"""

import contextlib
import struct
import zlib
from functools import partial
from typing import NamedTuple

import deflate
import numpy as np
from PIL import Image

from shardmill.imaging.errors import check_pixel_count, corrupt, truncated
from shardmill.imaging.orientation import exif_orientation
from shardmill.imaging.settings import Size
from shardmill.imaging.source import CodePoints, Pixels, SourceImage

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GRAY, RGB, PALETTE, GRAY_ALPHA, RGBA = 0, 2, 3, 4, 6
_SAMPLES = {GRAY: 1, RGB: 3, PALETTE: 1, GRAY_ALPHA: 2, RGBA: 4}
_DEPTHS = {GRAY: (1, 2, 4, 8, 16), PALETTE: (1, 2, 4, 8)}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# Each interlace pass: first column, first row, column step, row step.
_ADAM7 = (
    (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)
)  # fmt: skip
_MAX_PROFILE_BYTES = 16 << 20
_LIBPNG_MAX_SIDE = 1_000_000


class _Png(NamedTuple):
    size: Size
    depth: int
    color_type: int
    interlaced: int
    palette: bytes
    transparency: bytes
    compressed: bytes


def open_png(data: bytes) -> SourceImage:
    chunks = _chunks(data)
    png = _parse(chunks)
    channels = 3 if png.color_type == PALETTE else _SAMPLES[png.color_type]
    with_alpha = channels + bool(png.transparency)
    # TensorFlow honours a palette's transparency, but not a transparent colour.
    tensorflow_channels = with_alpha if png.color_type == PALETTE else channels
    return SourceImage(
        "png",
        png.size,
        with_alpha,
        lossy=False,
        read=lambda _shrink: _read(png),
        verify=partial(_inflate, png),
        tensorflow_channels=tensorflow_channels if max(png.size) <= _LIBPNG_MAX_SIDE else None,
        bits=max(8, png.depth),
        orientation=exif_orientation(chunks[b"eXIf"]) if b"eXIf" in chunks else 1,
        profile=_profile(chunks),
    )


def _chunks(data: bytes) -> dict[bytes, bytes]:
    """The first chunk of each kind, with the image data joined. Checks every checksum."""
    if not SIGNATURE.startswith(data[:8]):
        raise corrupt("png", "its signature is altered, as by a transfer in text mode")
    view, position, previous = memoryview(data), 8, b""
    chunks: dict[bytes, bytes] = {}
    image_data: list[memoryview] = []
    while previous != b"IEND":
        end = position + 8 + int.from_bytes(data[position : position + 4])
        if end + 4 > len(data):
            raise truncated("png")
        kind = data[position + 4 : position + 8]
        if zlib.crc32(view[position + 4 : end]) != int.from_bytes(data[end : end + 4]):
            raise corrupt("png", f"wrong checksum in chunk {kind.decode('latin-1')!r}")
        if not _may_follow(kind, previous, after_data=bool(image_data), seen=kind in chunks):
            raise corrupt("png", f"unexpected chunk {kind.decode('latin-1')!r}")
        if kind == b"IDAT":
            image_data.append(view[position + 8 : end])
        elif not image_data or kind == b"eXIf":
            chunks.setdefault(kind, data[position + 8 : end])
        position, previous = end + 4, kind
    chunks[b"IDAT"] = b"".join(image_data)
    return chunks


def _may_follow(kind: bytes, previous: bytes, *, after_data: bool, seen: bool) -> bool:
    if not previous:
        return kind == b"IHDR"
    if kind == b"IDAT":
        return previous == b"IDAT" or not after_data
    if kind == b"PLTE":
        return not seen
    return kind == b"IEND" or (kind.isalpha() and kind[:1].islower())


def _parse(chunks: dict[bytes, bytes]) -> _Png:
    if len(chunks[b"IHDR"]) != 13:
        raise corrupt("png", "invalid header")
    width, height, depth, color_type, methods, interlaced = struct.unpack(
        ">IIBBHB", chunks[b"IHDR"]
    )
    valid_depth = color_type in _SAMPLES and depth in _DEPTHS.get(color_type, (8, 16))
    if not valid_depth or methods or interlaced > 1:
        raise corrupt("png", "invalid header")
    check_pixel_count("png", width, height)
    if not chunks[b"IDAT"]:
        raise corrupt("png", "it holds no image data")
    palette, transparency = chunks.get(b"PLTE", b""), chunks.get(b"tRNS", b"")
    if color_type == PALETTE:
        if len(palette) not in range(3, 769, 3):
            raise corrupt("png", "invalid palette")
        usable = len(transparency) <= min(len(palette) // 3, 1 << depth)
    else:
        usable = color_type in (GRAY, RGB) and len(transparency) == 2 * _SAMPLES[color_type]
    transparency = transparency if usable else b""  # libpng ignores an ill-fitting one too
    size = Size(width, height)
    return _Png(size, depth, color_type, interlaced, palette, transparency, chunks[b"IDAT"])


def _profile(chunks: dict[bytes, bytes]) -> bytes | CodePoints | None:
    if len(chunks.get(b"cICP", b"")) == 4:
        return CodePoints(*chunks[b"cICP"][:2])
    if b"iCCP" not in chunks:
        return None
    try:
        compressed = chunks[b"iCCP"].partition(b"\0")[2][1:]
        return zlib.decompressobj().decompress(compressed, _MAX_PROFILE_BYTES)
    except zlib.error:
        return None


def _inflate(png: _Png) -> bytes | bytearray:
    """The filtered rows, checked to be all there, each with a known filter."""
    passes = []
    for x, y, x_step, y_step in _ADAM7 if png.interlaced else ((0, 0, 1, 1),):
        if columns := len(range(x, png.size.width, x_step)):
            stride = 1 + (columns * _SAMPLES[png.color_type] * png.depth + 7) // 8
            passes.append((stride, stride * len(range(y, png.size.height, y_step))))
    rows = _decompress(png.compressed, sum(length for _, length in passes))
    start = 0
    for stride, length in passes:
        if max(rows[start : start + length : stride], default=0) > 4:
            raise corrupt("png", "unknown row filter")
        start += length
    return rows


def _decompress(compressed: bytes, expected: int) -> bytes | bytearray:
    """libdeflate is the quicker, and zlib can tell what is wrong."""
    with contextlib.suppress(deflate.DeflateError):
        if len(rows := deflate.zlib_decompress(compressed, expected)) == expected:
            return rows
    inflater = zlib.decompressobj()
    try:
        found = inflater.decompress(compressed, expected + 1)
    except zlib.error as error:
        raise corrupt("png", error) from None
    if len(found) > expected:
        raise corrupt("png", "more image data than its size allows")
    if len(found) < expected or not inflater.eof:
        raise truncated("png", "lacks part of its image data")
    return found


def _read(png: _Png) -> Pixels:
    samples = _samples(png)
    if png.color_type == PALETTE:
        colors = np.frombuffer(png.palette.ljust(768, b"\0"), np.uint8).reshape(256, 3)
        if png.transparency:
            alphas = np.frombuffer(png.transparency.ljust(256, b"\xff"), np.uint8)
            colors = np.column_stack([colors, alphas])
        return colors.take(samples[..., 0], axis=0)
    pixels = samples * np.uint8(255 // (2**png.depth - 1)) if png.depth < 8 else samples
    if png.transparency:
        opaque = (samples != np.frombuffer(png.transparency, ">u2")).any(axis=2)
        return np.dstack([pixels, opaque.astype(pixels.dtype) * np.iinfo(pixels.dtype).max])
    return pixels


def _samples(png: _Png) -> Pixels:
    stored = zlib.compress(_inflate(png), 0)  # spares Pillow a second inflate

    def unfilter(mode: str, layout: str) -> Pixels:
        image = Image.frombytes(mode, png.size, stored, "zip", layout, png.interlaced)
        return np.atleast_3d(np.asarray(image))

    mode = _MODES[_SAMPLES[png.color_type]]
    if png.depth < 8:
        return unfilter("P", f"P;{png.depth}")
    if png.depth == 8:
        return unfilter(mode, mode)
    if png.color_type in (GRAY, GRAY_ALPHA):
        byte_mode = _MODES[2 * _SAMPLES[png.color_type]]
        return unfilter(byte_mode, byte_mode).view(">u2").astype(np.uint16)
    # Pillow keeps one byte of each sample, so ask for each in turn.
    samples = unfilter(mode, f"{mode};16B").astype(np.uint16) << 8
    samples |= unfilter(mode, f"{mode};16L")
    return samples
