"""EXIF orientation: reading it, and applying it."""

import struct

from shardmill.imaging.geometry import Box
from shardmill.imaging.settings import Size
from shardmill.imaging.source import Pixels

_ORIENTATION_TAG = 0x0112
_LONG = 4
# To stand upright: mirror left to right, then top to bottom, then (from 5 on) swap the axes.
_MIRRORS_X = (2, 3, 7, 8)
_MIRRORS_Y = (3, 4, 6, 7)
_OPPOSITE = {6: 8, 8: 6}  # Only the quarter turns don't undo themselves.


def exif_orientation(exif: bytes) -> int:
    """1 to 8. Damaged EXIF counts as upright, as it does in a viewer."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (entries,) = struct.unpack_from(order + "H", exif, directory)
        for entry in range(directory + 2, directory + 2 + 12 * entries, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, entry)
            if tag == _ORIENTATION_TAG:
                (value,) = struct.unpack_from(
                    order + ("I" if kind == _LONG else "H"), exif, entry + 8
                )
                return int(value) if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return 1


def turn_upright(pixels: Pixels, orientation: int) -> Pixels:
    if orientation in _MIRRORS_X:
        pixels = pixels[:, ::-1]
    if orientation in _MIRRORS_Y:
        pixels = pixels[::-1]
    return pixels.swapaxes(0, 1) if orientation >= 5 else pixels


def turn_back(pixels: Pixels, orientation: int) -> Pixels:
    return turn_upright(pixels, _OPPOSITE.get(orientation, orientation))


def upright_box(stored: Box, upright_size: Size, orientation: int) -> Box:
    return stored_box(stored, upright_size, _OPPOSITE.get(orientation, orientation))


def stored_box(upright: Box, stored_size: Size, orientation: int) -> Box:
    """Where a box of the upright image lies in the stored pixels."""
    left, top, right, bottom = upright
    if orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if orientation in _MIRRORS_X:
        left, right = stored_size.width - right, stored_size.width - left
    if orientation in _MIRRORS_Y:
        top, bottom = stored_size.height - bottom, stored_size.height - top
    return Box(left, top, right, bottom)
