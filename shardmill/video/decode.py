"""A video file's frames, one at a time, each with the time for which it is shown."""

import contextlib
import struct
from collections.abc import Generator, Iterator
from fractions import Fraction
from functools import partial
from typing import BinaryIO, NamedTuple

import av
import av.logging
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.stream import Discard, Disposition
from av.video.reformatter import ColorPrimaries, ColorTrc, Interpolation, VideoReformatter

from shardmill.imaging.errors import MAX_PIXELS, BadImage, check_pixel_count, corrupt, unsupported
from shardmill.imaging.settings import Size
from shardmill.imaging.source import Pixels, SourceImage
from shardmill.video.structure import demuxer_for
from shardmill.workers import stalls

_NOTHING_ELSE = {"protocol_whitelist": "none"}  # No file or URL that this one names is opened.
_STRICT = {"err_detect": "crccheck+explode", "max_pixels": str(MAX_PIXELS)}
_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_WIDE = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)
_USUAL_RATE = 25
# EXIF's number, by the signs of a display matrix's a, b, c and d.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


class Frame(NamedTuple):
    start: Fraction  # In seconds from the first frame.
    end: Fraction
    image: SourceImage  # Its pixels are converted only if they are read.


def frames_of(file: BinaryIO) -> Generator[Frame, None, None]:
    """At least one frame. Bad content raises `BadImage`."""
    demuxer = demuxer_for(file)
    try:
        with av.open(
            file, "r", demuxer, container_options=_NOTHING_ELSE, metadata_errors="replace"
        ) as container:
            stream = _picture_stream(container)
            yield from _timed(_decoded(container, stream), stream, demuxer)
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        raise corrupt("video", error.strerror) from None


def _picture_stream(container: InputContainer) -> av.VideoStream:
    streams = [s for s in container.streams.video if Disposition.attached_pic not in s.disposition]
    if not streams and container.streams.audio:
        raise BadImage("unsupported_format", "it has sound, but no video; remove the file")
    if not streams:
        raise corrupt("video", "it has no video track")
    stream = max(streams, key=lambda each: Disposition.default in each.disposition)
    if not stream.codec_context:
        raise unsupported("its video codec", "export it as H.264")
    for other in container.streams:
        other.discard = Discard.default if other is stream else Discard.all
    # The workers fill the cores, and with threads, damage would show in some runs only.
    stream.codec_context.thread_count = 1
    stream.codec_context.options = dict(_STRICT)
    return stream


def _decoded(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    packets, count = container.demux(stream), 0
    while True:
        with _no_complaints():
            packet = next(packets, None)
        if packet is None:
            break
        stalls.next_image()
        count += bool(packet.size)
        frames = packet.decode()
        if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
            raise corrupt("video", f"near frame {count:,}")
        yield from frames
    if container.format.name == "avi" and count < len(stream.index_entries):
        raise corrupt("video", "some frames that it lists are missing")


@contextlib.contextmanager
def _no_complaints() -> Iterator[None]:
    """A demuxer skips what it can't read, and says so only in its log."""
    level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            yield
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips)
    if any("matroska" in name for _, name, _ in log):
        raise corrupt("video", "a part of it can't be read")


def _timed(
    frames: Iterator[av.VideoFrame], stream: av.VideoStream, demuxer: str
) -> Iterator[Frame]:
    if (frame := next(frames, None)) is None:
        raise corrupt("video", "it has no frames")
    size, orientation = _shown_size(frame, stream), _orientation(frame)
    reformatter, tick = VideoReformatter(), stream.time_base or Fraction(1)
    usual = 1 / Fraction(stream.guessed_rate or _USUAL_RATE)

    def stamp(of: av.VideoFrame) -> int | None:
        return of.dts if demuxer == "avi" else of.pts  # AVI stores no times of showing.

    start, origin = Fraction(0), (stamp(frame) or 0) * tick
    while frame is not None:
        following = next(frames, None)
        end = start + (frame.duration * tick if frame.duration > 0 and demuxer != "avi" else usual)
        if following is not None and (ticks := stamp(following)) is not None:
            if ticks * tick - origin >= start:
                end = ticks * tick - origin
            else:  # The clock was set back, as where two recordings were joined.
                origin = ticks * tick - end
        read = partial(_pixels, reformatter, frame, size)
        image = SourceImage("video", size, 3, True, read, bool, orientation=orientation)
        yield Frame(start, end, image)
        frame, start = following, end


def _shown_size(frame: av.VideoFrame, stream: av.VideoStream) -> Size:
    """With square pixels. Later frames of another size are scaled to this one."""
    size = Size(round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height)
    check_pixel_count("video", *size)
    return size


def _orientation(frame: av.VideoFrame) -> int:
    # `frame.side_data` makes a cycle, which would keep the frame until the next collection.
    side_data = SideDataContainer(frame)  # type: ignore[call-arg]
    if (matrix := side_data.get("DISPLAYMATRIX")) is None:
        return 1
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    nearest = (a, 0, 0, d) if abs(a) >= abs(b) else (0, b, c, 0)
    w, x, y, z = ((value > 0) - (value < 0) for value in nearest)
    return _ORIENTATIONS.get((w, x, y, z), 1)


def _pixels(reformatter: VideoReformatter, frame: av.VideoFrame, size: Size, _: int) -> Pixels:
    is_mapped = frame.color_trc in _HDR or frame.color_primaries in _WIDE
    try:
        return reformatter.reformat(
            frame,
            *size,
            "rgb24",
            interpolation=_EXACT,
            src_color_range=frame.color_range,
            dst_color_trc=ColorTrc.BT709 if is_mapped else None,
            dst_color_primaries=ColorPrimaries.BT709 if is_mapped else None,
            threads=1,
        ).to_ndarray()
    except av.FFmpegError:
        raise unsupported("its colour space", "export it as H.264 in BT.709") from None
