"""The image step: a batch that names image files becomes batches that hold the images."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import pyarrow as pa
import xxhash

from shardmill import storage
from shardmill.imaging.files import Prepared, prepare_files
from shardmill.imaging.prepare import StoredImage
from shardmill.imaging.settings import ImageSettings, Size
from shardmill.messages import as_text
from shardmill.records.annotations import BOXES, GEOMETRY, GEOMETRY_TYPE, MASK
from shardmill.records.batch import Batch
from shardmill.records.schema import (
    IMAGE_DATA,
    IMAGE_FILE,
    INT,
    TEXT,
    WORKING,
    Feature,
    merge_features,
)
from shardmill.steps import carried, versions
from shardmill.steps.cache import remember
from shardmill.workers import suspects

# Topics of a batch's notes.
REUSED = ("reused", "")
MAY_PASS = ("rejected for a cause that may pass", "")

_SIZES = ("height", "width", "channels")
_PATHS_PER_CALL, _CONTENTS_PER_CALL = 1024, 256
_ON_REQUEST = ("pixels", "format", "sha256")


@dataclass(frozen=True)
class ResizeStep:
    """Reads, checks, resizes and encodes each image."""

    settings: ImageSettings
    wanted: frozenset[str] = frozenset()  # The fields that the layout or `features` lists.

    @property
    def fingerprint(self) -> object:
        return self.settings

    def keys_of(self, names: Iterable[bytes]) -> list[bytes]:
        """A cache entry made with other settings or versions has another key, so is never found.

        A name is an image's path below the source, or for an image inside a table, its hash.
        """
        salt = xxhash.xxh3_128_digest(versions.fingerprint(self.fingerprint))
        return [xxhash.xxh3_128_digest(salt + name) for name in names]

    def __call__(self, batch: Batch) -> Iterator[Batch]:
        kind = batch.schema.features.get("image")
        if kind not in (IMAGE_FILE, IMAGE_DATA) or not len(batch):
            yield batch
            return
        most = _PATHS_PER_CALL if kind == IMAGE_FILE else _CONTENTS_PER_CALL
        done, at_once = 0, most
        while done < len(batch):
            files = batch.fields["image"][done : done + at_once].to_pylist()
            files = list(map(os.fsdecode, files)) if kind == IMAGE_FILE else files
            prepared = prepare_in_helper(files, self.settings, "sha256" in self.wanted)
            yield with_images(batch.piece(done, len(prepared)), prepared, self)
            done += len(prepared)
            # Files that were fetched ahead and didn't fit in the answer must be fetched again.
            at_once = min(len(prepared) + 1, most)


def prepare_in_helper(
    files: Sequence[str | bytes], settings: ImageSettings, digest: bool
) -> list[Prepared]:
    """Prepare the first of the files, and as many more as fit in a few MB."""
    return suspects.call_on_files(
        prepare_files, files, lambda _: (settings, digest), read=storage.read
    )


def with_images(batch: Batch, prepared: list[Prepared], step: ResizeStep) -> Batch:
    """`prepared` comes from a helper, or from an earlier run."""
    batch, settings, wanted = _with_cache_entries(batch, prepared, step), step.settings, step.wanted
    problems = {row: (p[0], p[1]) for row, p in enumerate(prepared) if isinstance(p[0], str)}
    if "path" in batch.fields and batch.origin["line"].null_count == 0:  # Name the row's image too.
        paths = batch.fields["path"].to_pylist()
        problems = {row: (p[0], f"{as_text(paths[row])}: {p[1]}") for row, p in problems.items()}
    batch = batch.reject(problems, for_image=True)
    images = [item[0] for item in prepared if isinstance(item[0], StoredImage)]
    if not images:
        return batch
    digests = [item[1] for item in prepared if isinstance(item[0], StoredImage)]
    contents = pa.array([image.data for image in images], pa.large_binary())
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


def _with_cache_entries(batch: Batch, prepared: list[Prepared], step: ResizeStep) -> Batch:
    if batch.schema.features["image"] == IMAGE_DATA:
        names = [item[2] if len(item) == 3 else b"" for item in prepared]
    else:
        names = batch.fields.get("path", batch.fields["image"]).to_pylist()
    stamps = batch.origin["stamp"].fill_null(0).to_pylist()
    cache_entries = list(map(remember, step.keys_of(names), stamps, prepared))
    notes = batch.notes + Counter({MAY_PASS: cache_entries.count(b"")})
    return replace(batch.with_origin(cache_entry=cache_entries), notes=notes)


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
