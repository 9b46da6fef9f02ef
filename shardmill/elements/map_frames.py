"""A clip's frames as one array for --map's function, and what it gives as frames again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from shardmill import limits
from shardmill.errors import DataError
from shardmill.imaging.decode import open_image
from shardmill.imaging.encode import encode
from shardmill.imaging.errors import BadImage
from shardmill.records.schema import Schema
from shardmill.workers import stalls

_SIZES = ("frames", "height", "width", "channels")
_TIMES = ("timestamps", "frame_rate", "end")


class OpenClip:
    def __init__(self, frames: list[bytes], quality: int) -> None:
        first = open_image(frames[0])
        shape = len(frames), *first.read(1).shape
        if np.prod(shape) > limits.CLIP_ARRAY_BYTES:
            raise BadImage(
                "too_large",
                f"as an array for --map, it is over {limits.CLIP_ARRAY_BYTES // limits.MB:,} MB; "
                "store less with --fps, --max-frames or --resize",
            )
        self.pixels = np.empty(shape, np.uint8)
        self._format, self._quality = "jpeg" if first.lossy else "png", quality
        self._known: dict[object, bytes] = {}  # A frame that is left alone keeps its bytes.
        for number, data in enumerate(frames):
            stalls.next_image()
            pixels = open_image(data).read(1)
            if pixels.shape != shape[1:] or pixels.dtype != np.uint8:
                raise BadImage("bad_value", "its frames aren't all of one size, and of 8 bits")
            self.pixels[number] = pixels
            self._known[_key(pixels)] = data

    def stored(self, name: str, record: Mapping[str, Any], schema: Schema) -> dict[str, Any]:
        """The changes to a result: its frames encoded, and what describes them made true."""
        clip = np.asarray(record[name])
        if clip.dtype != np.uint8 or clip.ndim != 4 or clip.shape[3] not in (1, 3) or not clip.size:
            raise DataError(
                f"{name!r} must be uint8 frames × height × width × 3 or 1, not {clip.dtype} "
                f"{clip.shape}. Give any other array another key"
            )
        frames = [self._known.get(_key(f)) or encode(f, self._format, self._quality) for f in clip]
        changes: dict[Any, Any] = dict(zip(map(schema.name_of, _SIZES), clip.shape, strict=True))
        times = record.get(schema.name_of("timestamps") or "")
        if len(clip) != len(self.pixels) and times is not None and len(times) != len(clip):
            changes |= dict.fromkeys(map(schema.name_of, _TIMES))  # Nothing tells which remain.
        return {key: value for key, value in changes.items() if key in record} | {name: frames}


def _key(pixels: Any) -> object:
    return pixels.shape, xxhash.xxh3_128_digest(pixels.tobytes())
