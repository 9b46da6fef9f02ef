"""What kind of video file this is, and whether all of it is there, from its outer structure.

FFmpeg reads a cut file as a shorter one, and left to guess a format, it would follow a playlist.
"""

import io
from collections.abc import Callable
from typing import BinaryIO

from shardmill.imaging.errors import BadImage, truncated

_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"pnot")
_EBML = b"\x1a\x45\xdf\xa3"
_SEGMENT = b"\x18\x53\x80\x67"
_HEAD_BYTES = 16

# From the head of a part: how far on the next one is, and whether the clip needs this one.
_Step = Callable[[bytes], tuple[int, bool]]


def demuxer_for(file: BinaryIO) -> str:
    """FFmpeg's name for the format. Any other file, or a cut one, raises `BadImage`."""
    head = file.read(_HEAD_BYTES)
    step: _Step
    if head[4:8] in _FIRST_BOXES:
        demuxer, step = "mp4", _box
    elif head.startswith(_EBML):
        demuxer, step = "matroska", _element
    elif head.startswith(b"RIFF") and head[8:12] == b"AVI ":
        demuxer, step = "avi", _chunk
    elif not head:
        raise BadImage("empty", "the file is empty; copy or download it again")
    else:
        raise BadImage(
            "unsupported_format", "it is not an MP4, MOV, WebM, MKV or AVI file; export it as MP4"
        )
    size, at = file.seek(0, io.SEEK_END), 0
    while at < size:
        file.seek(at)
        head = file.read(_HEAD_BYTES)
        length, is_needed = step(head)
        at += length
        if at > size and is_needed:
            raise truncated(demuxer)
        if not length or (head.startswith(_SEGMENT) and length > _HEAD_BYTES):
            break  # What follows is no part of the clip.
    file.seek(0)
    return demuxer


def _box(head: bytes) -> tuple[int, bool]:
    size = int.from_bytes(head[:4])
    size = int.from_bytes(head[8:16]) if size == 1 else size
    return size if size >= 8 else 0, head[4:8] in (b"moov", b"moof", b"mdat")


def _chunk(head: bytes) -> tuple[int, bool]:
    size = int.from_bytes(head[4:8], "little")
    is_known = head.startswith(b"RIFF") and size != 2**32 - 1  # Not so, if written to a pipe.
    return 8 + size if is_known else 0, True


def _element(head: bytes) -> tuple[int, bool]:
    """A live recording doesn't know its segment's or clusters' sizes, so those are entered."""
    start = 9 - head[0].bit_length()
    if start > 4 or head[start : start + 1] == b"\0":
        return 0, False
    if start >= len(head):
        return start + 1, True
    width = 9 - head[start].bit_length()
    unknown = 2 ** (7 * width) - 1
    size = int.from_bytes(head[start : start + width]) & unknown
    return start + width + (0 if size == unknown else size), True
