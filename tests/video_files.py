"""Small videos whose frames can be told apart."""

from fractions import Fraction

import av
import numpy as np

_ENCODERS = {".webm": "libvpx", ".avi": "mpeg4"}


def numbered(number):
    """Grey that gives its number, with red in the top left corner."""
    pixels = np.full((32, 48, 3), 8 * number % 256, np.uint8)
    pixels[:8, :16] = 200, 30, 30
    return pixels


def save_video(path, times=range(0, 800, 40), set_up=lambda stream: None, **colors):
    """`times` are in milliseconds, and `colors` are for PyAV's `reformat`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(path, "w", options=options) as file:
        stream = file.add_stream(_ENCODERS.get(path.suffix, "libx264"), 25, width=48, height=32)
        stream.codec_context.time_base = Fraction(1, 25)
        stream.codec_context.thread_count = 1
        set_up(stream)
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(numbered(number), "rgb24")
            frame = frame.reformat(format="yuv420p", **colors)
            frame.pts, frame.time_base = time // 40, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
