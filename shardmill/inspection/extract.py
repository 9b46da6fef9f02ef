"""Writing the images out. Their paths come from the records, so none is trusted."""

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
from shardmill.inspection.values import class_name
from shardmill.messages import as_text, counted
from shardmill.records.schema import Schema
from shardmill.shards.dicts import Stored, restore, stored_records
from shardmill.validation.roles import Roles

_EXTENSIONS = {
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "tiff": (".tif", ".tiff"),
    "heic": (".heic", ".heif"),
    "ppm": (".ppm", ".pgm", ".pbm", ".pnm"),
}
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
        roles = part.chunk.roles
        for index, stored in zip(part.indices, stored_records(part.chunk.parsed), strict=True):
            *folders, name = _path_of(stored, roles, schema, part.chunk.split, index)
            stem, extension = posixpath.splitext(name)
            if extension.lower() not in {*IMAGE_EXTENSIONS, ".npy"}:
                stem, extension = name, ""
            for suffix, data, extensions in _files(stored, roles, schema):
                unshaped += extensions == (".bin",)
                fitting = extension if extension.lower() in extensions else extensions[0]
                _create(folder, folders, stem + suffix, fitting, data, tried)
                written += 1
    if unshaped:
        warnings.append(f"{counted(unshaped, 'value')} fit no image format or size: see *.bin.")
    return written


def _first(stored: Stored, name: str | None, kind: str) -> Any:
    found, values = stored.get(name or "", (kind, []))
    return values[0] if values and found == kind else None


def _path_of(stored: Stored, roles: Roles, schema: Schema, split: str, index: int) -> list[str]:
    """The source's path, made relative, or else `split/class/index`."""
    path = _first(stored, roles.path, "bytes") or b""
    if names := _safe_names(os.fsdecode(path)):
        return names if len(path) <= _LONGEST_PATH else names[-1:]
    label = _first(stored, roles.label, "int64")
    name = _first(stored, roles.class_name, "bytes") or class_name(schema, label)
    kind = as_text(name) if name else "" if label is None else str(label)
    return [*_safe_names(split), *filter(None, [_one_name(kind)]), f"{index:06d}"]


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
    stored: Stored, roles: Roles, schema: Schema
) -> Iterator[tuple[str, bytes, tuple[str, ...]]]:
    """For each of a record's images: what tells it from the others, its bytes, its extensions."""
    for name in dict.fromkeys(filter(None, (*roles.images, roles.raw_image, *roles.masks))):
        kind, values = stored.get(name, ("bytes", []))
        for number, data in enumerate(values if kind == "bytes" else []):
            suffix = "" if name == roles.image else "." + re.sub(r"[^A-Za-z0-9]+", "_", name)[-30:]
            suffix += f".{number}" * (len(values) > 1)
            if name == roles.raw_image:
                pixels = _pixels(name, data, stored, roles, schema)
                yield (suffix, data, (".bin",)) if pixels is None else (suffix, *_saved(pixels))
            elif data:
                format = sniff(data[:SNIFF_BYTES]) or "bin"
                yield suffix, data, _EXTENSIONS.get(format, (f".{format}",))


def _pixels(
    name: str, data: bytes, stored: Stored, roles: Roles, schema: Schema
) -> NDArray[Any] | None:
    feature = schema.features.get(name)
    try:
        if feature and feature.encoding == "raw":
            return np.asarray(restore(name, feature, stored))
        height, width, channels = (
            _first(stored, size, "int64") for size in (roles.height, roles.width, roles.channels)
        )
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
