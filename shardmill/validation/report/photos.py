"""The page's images, as data URLs."""

import base64
import io
from dataclasses import dataclass, field
from typing import NamedTuple

from shardmill.shards.manifest import Manifest
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.findings import Example
from shardmill.validation.report.overlays import annotated
from shardmill.validation.report.thumbnails import thumbnail
from shardmill.validation.samples import Samples
from shardmill.workers import helpers

_SIDE, _ANNOTATED_SIDE, _FRAME_SIDE = 128, 280, 180


class Photo(NamedTuple):
    url: str
    is_tiny: bool  # To be enlarged without smoothing, so that its pixels can be seen.
    is_annotated: bool = False


@dataclass
class Photos:
    samples: Samples
    manifest: Manifest | None
    _made: dict[tuple[str, int | None, str | None], Photo | None] = field(default_factory=dict)

    def of(self, example: Example) -> Photo | None:
        key = example.shard, example.record, example.feature
        if key not in self._made:
            self._made[key] = self._make(example)
        return self._made[key]

    def _make(self, example: Example) -> Photo | None:
        found = self.samples.record(example)
        return found and photo_of(*found, example.feature, self.manifest)


def photo_of(
    chunk: DecodedChunk, row: int, feature: str | None, manifest: Manifest | None, side: int = _SIDE
) -> Photo | None:
    try:
        return helpers.call(_photo, chunk, row, feature, manifest, side)
    except helpers.HelperCrashed:  # The report may be about an image that does just that.
        return None


def _photo(
    chunk: DecodedChunk, row: int, feature: str | None, manifest: Manifest | None, side: int
) -> Photo | None:
    is_strip = feature == chunk.roles.image and chunk.roles.is_video
    is_annotated = feature == chunk.roles.image and not is_strip and chunk.is_annotated(row)
    side = min(side, _FRAME_SIDE) if is_strip else side
    side = max(side, _ANNOTATED_SIDE) if is_annotated else side
    image = thumbnail(chunk, row, feature, side, manifest)
    if not image:
        return None
    if is_annotated:
        image = annotated(image, chunk, row, side, manifest.schema.labels if manifest else ())
    is_tiny = max(image.size) <= _SIDE // 2
    format = "png" if is_tiny else "jpeg"
    file = io.BytesIO()
    # Without subsampling, thin lines keep their colour.
    image.save(file, format, quality=82, subsampling=0 if is_annotated else -1)
    content = base64.b64encode(file.getvalue()).decode()
    return Photo(f"data:image/{format};base64,{content}", is_tiny, is_annotated)
