"""Video: MP4, MOV, WebM, MKV and AVI files, stored as a feature list of frames."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, BinaryIO, Self

from shardmill.config.convert import ConvertOptions
from shardmill.errors import UsageError
from shardmill.imaging.settings import ImageSettings
from shardmill.media.base import Codec, Fields, Stored
from shardmill.records.binary import delimiter
from shardmill.records.schema import FLOAT, INT, TEXT, Feature, merge_shapes

SHORTENED = ("shortened", "")  # A topic of a batch's notes.
_SIZES = ("height", "width", "channels")
_BESIDE = {
    **dict.fromkeys((*_SIZES, "frames", "start", "end"), INT),
    "frame_rate": FLOAT,
    "frame_format": TEXT,
    "timestamps": replace(INT, has_steps=True),
}


@dataclass(frozen=True)
class Video(Codec):
    settings: ImageSettings = ImageSettings()  # noqa: RUF009 - it is frozen
    fps: float | None = None
    max_frames: int | None = None

    name = "video"
    noun = "clip"
    extensions = frozenset({".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi"})
    libraries = ("av",)
    # DMVR's, and where it has none, those of MediaPipe's MediaSequence, from which it took them.
    stored_names = {  # noqa: RUF012
        "video": "image/encoded",
        "label": "clip/label/index",
        "class_name": "clip/label/text",
        "path": "video/filename",
        "start": "clip/start/timestamp",
        "end": "clip/end/timestamp",
        "frames": "clip/frames",
        "timestamps": "image/timestamp",
        "frame_rate": "image/frame_rate",
        "frame_format": "image/format",
        **{size: f"image/{size}" for size in _SIZES},
    }

    @classmethod
    def of(cls, options: ConvertOptions) -> Self:
        if options.image_encoding in ("raw", "original"):
            raise UsageError(
                f"--image-encoding {options.image_encoding} can't be used with video, whose "
                "frames are stored as jpeg or png."
            )
        if options.container in ("webdataset", "parquet"):
            raise UsageError(
                f"--container {options.container} can't hold video. Use tfrecord or arrayrecord."
            )
        return cls(options.images, options.fps, options.max_frames)

    def prepare(self, file: BinaryIO) -> Stored:
        from shardmill.video.sampling import sample_clip

        clip = sample_clip(file, self.settings, self.fps, self.max_frames)
        first, frames = clip.frames[0], [frame.data for frame in clip.frames]
        details = {size: getattr(first, size) for size in _SIZES} | {
            "frames": len(frames),
            "start": 0,
            "end": clip.end,
            "frame_rate": clip.frame_rate,
            "frame_format": first.format.upper(),
            "timestamps": clip.timestamps,
            "lengths": list(map(len, frames)),
            "is_shortened": clip.is_shortened,
        }
        return Stored(b"".join(p for data in frames for p in (_header(len(data)), data)), details)

    def fields(self, stored: Sequence[Stored]) -> Fields:
        shapes: list[Any] = [tuple(each.details[size] for size in _SIZES) for each in stored]
        shape = reduce(merge_shapes, shapes) if shapes else None
        frames = Feature("bytes", "image", "uint8", shape, has_steps=True)
        return {"video": (frames, list(map(_frames_in, stored)))} | {
            name: (feature, [each.details[name] for each in stored])
            for name, feature in _BESIDE.items()
        }

    def notes(self, stored: Sequence[Stored]) -> Counter[tuple[str, str]]:
        return Counter(SHORTENED for each in stored if each.details["is_shortened"])

    @classmethod
    def stores(cls, feature: Feature) -> bool:
        return feature.has_steps and feature.encoding == "image" and not feature.is_list


def _header(size: int) -> bytes:
    """What comes before a frame in a FeatureList: its Feature's, BytesList's and value's."""
    header = b""
    for _ in range(3):
        header = delimiter(1, len(header) + size) + header
    return header


def _frames_in(stored: Stored) -> list[memoryview]:
    frames, end = [], 0
    for size in stored.details["lengths"]:
        end += len(_header(size)) + size
        frames.append(memoryview(stored.data)[end - size : end])
    return frames
