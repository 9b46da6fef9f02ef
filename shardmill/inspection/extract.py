"""Writing the images and sounds out. Their paths come from the records, so none is trusted."""

import io
import itertools
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardmill import storage
from shardmill.errors import UsageError
from shardmill.imaging.sniff import IMAGE_EXTENSIONS, SNIFF_BYTES, sniff
from shardmill.inspection.picking import Picked
from shardmill.inspection.values import class_of
from shardmill.media import CODECS, codec_named
from shardmill.messages import counted
from shardmill.records.schema import Schema
from shardmill.shards.dicts import Stored, restore, stored_records
from shardmill.validation.decoded import DecodedChunk
from shardmill.validation.sounds import is_wav

_EXTENSIONS = {
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "tiff": (".tif", ".tiff"),
    "heic": (".heic", ".heif"),
    "ppm": (".ppm", ".pgm", ".pbm", ".pnm"),
}
_CLIP_EXTENSIONS = {each for name in CODECS for each in codec_named(name).extensions}
_LONGEST_NAME = 200  # In bytes, which leaves room for a number and an extension.
_LONGEST_PATH = 800


def extract_images(
    picked: Iterable[Picked], schema: Schema, folder: str, warnings: list[str]
) -> int:
    """How many files were written. Encoded images keep their bytes, and raw ones their values."""
    if storage.exists(folder) and not storage.is_folder(folder):
        raise UsageError(f"--extract {folder} is a file. Name a folder.")
    storage.make_folder(folder)
    written = unshaped = 0
    tried: dict[tuple[str, ...], int] = {}  # So that many records with one path stay quick.
    for part in picked:
        chunk = part.chunk
        for row, stored in enumerate(stored_records(chunk.parsed)):
            *folders, name = _path_of(chunk, row, schema, part.indices[row])
            stem, extension = posixpath.splitext(name)
            if extension.lower() not in {*IMAGE_EXTENSIONS, *_CLIP_EXTENSIONS, ".npy"}:
                stem, extension = name, ""
            for suffix, data, extensions in _files(chunk, row, stored, schema):
                unshaped += extensions == (".bin",)
                fitting = extension if extension.lower() in extensions else extensions[0]
                _create(folder, folders, stem + suffix, fitting, data, tried)
                written += 1
    if unshaped:
        warnings.append(f"{counted(unshaped, 'value')} fit no image format or size: see *.bin.")
    return written


def _path_of(chunk: DecodedChunk, row: int, schema: Schema, index: int) -> list[str]:
    """The source's path, made relative, or else `split/class/index`."""
    path = chunk.first_value(chunk.roles.path, "bytes", row) or b""
    if names := _safe_names(os.fsdecode(path)):
        return names if len(path) <= _LONGEST_PATH else names[-1:]
    kind = class_of(chunk, row, schema, unnamed="{}")
    return [*_safe_names(chunk.split), *filter(None, [_one_name(kind)]), f"{index:06d}"]


def _safe_names(path: str) -> list[str]:
    names = (re.sub(r"[\x00-\x1f\x7f:]", "_", name) for name in re.split(r"[/\\]", path))
    return [_shortened(name) for name in names if name.strip(". ")]


def _one_name(text: str) -> str:
    return _shortened("_".join(_safe_names(text)))


def _shortened(name: str) -> str:
    raw = os.fsencode(name)
    return (
        name if len(raw) <= _LONGEST_NAME else raw[-_LONGEST_NAME:].decode("utf-8", "ignore") or "_"
    )


def _files(
    chunk: DecodedChunk, row: int, stored: Stored, schema: Schema
) -> Iterator[tuple[str, bytes, tuple[str, ...]]]:
    """For each of a record's images: what tells it from the others, its bytes, its extensions."""
    roles = chunk.roles
    names = *roles.images, roles.raw_image, *roles.masks, *roles.sounds
    for name in dict.fromkeys(filter(None, names)):
        kind, values = stored.get(name, ("bytes", []))
        for number, data in enumerate(values if kind == "bytes" else []):
            suffix = "" if name == roles.main else "." + re.sub(r"[^A-Za-z0-9]+", "_", name)[-30:]
            digits = len(str(len(values) - 1)) if roles.is_video else 1  # Frames sort in order.
            suffix += f".{number:0{digits}}" * (len(values) > 1)
            if name == roles.raw_image:
                pixels = _pixels(data, chunk, row, stored, schema)
                yield (suffix, data, (".bin",)) if pixels is None else (suffix, *_saved(pixels))
            elif data:
                format = sniff(data[:SNIFF_BYTES]) or ("wav" if is_wav(data) else "bin")
                yield suffix, data, _EXTENSIONS.get(format, (f".{format}",))


def _pixels(
    data: bytes, chunk: DecodedChunk, row: int, stored: Stored, schema: Schema
) -> NDArray[Any] | None:
    name = chunk.roles.raw_image or ""
    feature = schema.features.get(name)
    try:
        if feature and feature.encoding == "raw":
            return np.asarray(restore(name, feature, stored))
        height, width, channels = chunk.stated_size(row)
        return np.frombuffer(data, np.uint8).reshape(height or 0, width or 0, channels or -1)
    except ValueError:
        return None


def _saved(pixels: NDArray[Any]) -> tuple[bytes, tuple[str, ...]]:
    """As a PNG where Pillow writes one without loss, and else in NumPy's format."""
    file = io.BytesIO()
    plane = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    is_grey = plane.ndim == 2 and plane.dtype.name in ("uint8", "uint16")
    if plane.size and (
        is_grey or (plane.dtype == np.uint8 and plane.shape[2:] in [(2,), (3,), (4,)])
    ):
        Image.fromarray(plane).save(file, "PNG")
        return file.getvalue(), (".png",)
    np.save(file, pixels)
    return file.getvalue(), (".npy",)


def _create(
    root: str,
    folders: list[str],
    stem: str,
    extension: str,
    data: bytes,
    tried: dict[tuple[str, ...], int],
) -> None:
    """A name that is taken gets a number: by a file, or for a folder, by a file or a link."""
    for name in folders:
        paths = (storage.join(root, _numbered(name, number)) for number in itertools.count(1))
        root = next(filter(storage.claim_folder, paths))
    key = root, stem, extension
    for number in itertools.count(tried.get(key, 0) + 1):
        if storage.create(storage.join(root, _numbered(stem, number) + extension), data):
            if number > 1:
                tried[key] = number
            return


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}-{number}"
