"""Masks from a labelling tool's shapes: polygons, and patches of pixels painted with a brush."""

import base64
import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.masks.outlines import rasterize
from shardmill.imaging.masks.samples import read_samples
from shardmill.imaging.settings import Size

SIGNATURE = b"\0drawing"

# A polygon's x, y, x, y…, or a patch: its `left` and `top`, with a `png` in base64, or with its
# `width` and its `runs`, which start outside and go along each row in turn.
Part = list[float] | dict[str, Any]


def outline_of(parts: Sequence[Part]) -> bytes:
    return SIGNATURE + json.dumps(parts).encode()


def drawing_of(layers: Iterable[tuple[int, bytes]], size: Size | None) -> bytes:
    """Class ids with their outlines, lowest first, and the size that the annotation states."""
    text = json.dumps([size, [(number, outline.decode()) for number, outline in layers]])
    return SIGNATURE + zlib.compress(text.encode(), 1)


def layers_of(drawing: bytes) -> tuple[list[tuple[int, bytes]], Size | None]:
    size, layers = json.loads(zlib.decompress(drawing.removeprefix(SIGNATURE)))
    return [(number, text.encode()) for number, text in layers], size and Size(*size)


def draw(outline: bytes, size: Size) -> NDArray[np.uint8]:
    """1 inside any part, or inside COCO's segmentation. A ValueError says what is wrong."""
    if not outline.startswith(SIGNATURE):
        return rasterize(outline, size)
    parts = json.loads(outline.removeprefix(SIGNATURE))
    if polygons := [part for part in parts if isinstance(part, list)]:
        pixels = rasterize(json.dumps(polygons).encode(), size)
    else:
        pixels = np.zeros(size[::-1], np.uint8)
    for part in (part for part in parts if isinstance(part, dict)):
        left, top = part["left"], part["top"]
        patch = _patch(part, size)[max(-top, 0) :, max(-left, 0) :]
        covered = pixels[max(top, 0) :, max(left, 0) :][: patch.shape[0], : patch.shape[1]]
        covered |= patch[: covered.shape[0], : covered.shape[1]]
    return pixels


def _patch(part: dict[str, Any], size: Size) -> NDArray[np.bool_]:
    if "png" in part:
        return read_samples(base64.b64decode(part["png"])).values[..., 0] > 0
    if sum(runs := part["runs"]) > 4 * size.width * size.height:
        raise ValueError("its run lengths cover far more than the image")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(-1, part["width"])
