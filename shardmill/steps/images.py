"""The image step: a batch that names image files becomes batches that hold the images."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import pyarrow as pa

from shardmill import storage
from shardmill.imaging.files import Prepared, prepare_files
from shardmill.imaging.prepare import StoredImage
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.records import binary
from shardmill.records.annotations import BOXES, GEOMETRY, GEOMETRY_TYPE, MASK
from shardmill.records.batch import Batch
from shardmill.records.schema import (
    INT,
    TEXT,
    WORKING,
    Feature,
    merge_features,
)
from shardmill.steps import carried
from shardmill.steps.media import MediaStep
from shardmill.workers import suspects

_SIZES = ("height", "width", "channels")
_ON_REQUEST = ("pixels", "format", "sha256")


@dataclass(frozen=True)
class ResizeStep(MediaStep):
    """Reads, checks, resizes and encodes each image."""

    settings: ImageSettings
    wanted: frozenset[str] = frozenset()  # The fields that the layout or `features` lists.

    @property
    def fingerprint(self) -> object:
        return self.settings

    def prepare(self, files: Sequence[str | bytes]) -> list[Prepared]:
        return prepare_in_helper(files, self.settings, "sha256" in self.wanted)

    def restore(self, data: bytes, details: list[Any]) -> tuple[Any, str]:
        sha256 = hashlib.sha256(data).hexdigest() if "sha256" in self.wanted else ""
        return StoredImage(data, *details), sha256

    def with_values(self, batch: Batch, values: list[Any], digests: list[str]) -> Batch:
        return _with_images(batch, values, digests, self)


def prepare_in_helper(
    files: Sequence[str | bytes], settings: ImageSettings, digest: bool
) -> list[Prepared]:
    """Prepare the first of the files, and as many more as fit in a few MB."""
    return suspects.call_on_files(
        prepare_files, files, lambda _: (settings, digest), read=storage.read
    )


def _with_images(
    batch: Batch, images: list[StoredImage], digests: list[str], step: ResizeStep
) -> Batch:
    settings, wanted = step.settings, step.wanted
    contents = binary.from_values([image.data for image in images])
    fields = {
        "image": (_feature(images, settings), contents),
        "height": (INT, pa.array([image.height for image in images])),
        "width": (INT, pa.array([image.width for image in images])),
        "channels": (INT, pa.array([image.channels for image in images])),
        "pixels": (INT, pa.array([image.height * image.width for image in images])),
        "format": (TEXT, pa.array([image.format for image in images])),
        "sha256": (TEXT, pa.array(digests)),
    }
    sizes = [Size(i.source_width, i.source_height).turned(i.orientation) for i in images]
    batch = batch.with_origin(
        height=[size.height for size in sizes],
        width=[size.width for size in sizes],
        bytes=[image.source_bytes or None for image in images],
    )
    batch, misfits = carried.follow(batch, images, settings)
    batch = batch.with_fields({n: f for n, f in fields.items() if wanted or n not in _ON_REQUEST})
    if BOXES in batch.fields or MASK in batch.fields:
        is_unturned = settings.encoding == "original"
        rows = [(i.source_width, i.source_height, i.orientation, is_unturned) for i in images]
        batch = batch.with_fields({GEOMETRY: (WORKING, pa.array(rows, GEOMETRY_TYPE))})
    causes = Counter(("re-encoded", image.reencoded) for image in images if image.reencoded)
    return replace(batch, notes=batch.notes + causes).reject(misfits)


def _feature(images: list[StoredImage], settings: ImageSettings) -> Feature:
    is_raw = settings.encoding == "raw"
    is_fixed = bool(settings.size) and settings.fit in ("stretch", "crop", "pad")
    needs_sizes = is_raw and not (is_fixed and settings.color != "keep")
    kinds = {(image.dtype, (image.height, image.width, image.channels)) for image in images}
    features = {
        Feature(
            "bytes",
            "raw" if is_raw else "image",
            dtype if settings.color == "keep" else "uint8",
            shape,
            _SIZES if needs_sizes else (),
        )
        for dtype, shape in kinds
    }
    return reduce(lambda first, second: merge_features("image", first, second), features)
