"""Drawing one COCO segmentation: polygons, or run lengths as a list or as compressed text."""

import json
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.imaging.settings import Size

# Polygons are traced point by point, so a far-off corner would cost gigabytes.
_FARTHEST_IN_IMAGES = 10


def rasterize(outline: bytes, size: Size) -> NDArray[np.uint8]:
    """1 inside and 0 outside, as pycocotools draws it. A ValueError says what is wrong."""
    try:
        segmentation = json.loads(outline)
    except ValueError:
        raise ValueError("the segmentation isn't JSON") from None
    if not segmentation:
        raise ValueError("the segmentation is empty")
    if isinstance(segmentation, dict):
        runs = _stated_runs(segmentation, size)
    elif isinstance(segmentation, list):
        runs = _polygon_runs(segmentation, size)
    else:
        raise ValueError("the segmentation is neither polygons nor run lengths")
    # Runs start outside, and go down each column in turn.
    pixels = np.repeat((np.arange(len(runs)) % 2).astype(np.uint8), runs)
    return np.ascontiguousarray(pixels.reshape(size.width, size.height).T)


def _stated_runs(segmentation: dict[str, Any], size: Size) -> list[int]:
    stated, counts = segmentation.get("size"), segmentation.get("counts")
    if not (isinstance(stated, list) and len(stated) == 2):
        raise ValueError("the run lengths have no size")
    if list(map(_number, stated)) != [size.height, size.width]:
        raise ValueError(
            f"the run lengths are for {stated[1]}×{stated[0]} pixels, "
            f"but the image has {size.width}×{size.height}"
        )
    lengths = _expand(counts) if isinstance(counts, str) else counts
    if not (
        isinstance(lengths, list) and all(n >= 0 and n % 1 == 0 for n in map(_number, lengths))
    ):
        raise ValueError("the run lengths aren't whole numbers from 0 up")
    runs = [int(_number(length)) for length in lengths]
    if sum(runs) != size.width * size.height:
        raise ValueError(
            f"the run lengths cover {sum(runs):,} pixels, "
            f"but the image has {size.width * size.height:,}"
        )
    return runs


def _number(value: Any) -> float:
    """Some tools write numbers as text. What is neither gives NaN."""
    try:
        return float(value)
    except (OverflowError, TypeError, ValueError):
        return math.nan


def _expand(text: str) -> list[int]:
    """pycocotools reads past the end of damaged text, so it is decoded and checked here."""
    runs: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - ord("0")  # Five bits of the number, and one for "more follow".
        if not 0 <= code < 64:
            raise ValueError(f"the compressed run lengths hold the character {character!r}")
        value |= (code & 31) << shift
        shift += 5
        if code < 32:
            signed = value - (1 << shift) if code & 16 else value
            runs.append(signed + runs[-2] if len(runs) > 2 else signed)
            value = shift = 0
    if shift:
        raise ValueError("the compressed run lengths are cut short")
    return runs


def _polygon_runs(polygons: list[Any], size: Size) -> list[int]:
    from pycocotools import mask

    if not isinstance(polygons[0], list):  # Some tools leave out the list around a lone polygon.
        polygons = [polygons]
    farthest = _FARTHEST_IN_IMAGES * max(size)
    polygons = [list(map(_number, p)) if isinstance(p, list) else [math.nan] for p in polygons]
    for polygon in polygons:
        if any(map(math.isnan, polygon)):
            raise ValueError("a polygon isn't a list of numbers")
        if len(polygon) % 2:
            raise ValueError(f"a polygon has {len(polygon)} numbers, which aren't pairs of x and y")
        if not all(abs(value) <= farthest for value in polygon):
            raise ValueError("a polygon has a corner far outside the image")
    # Fewer points enclose nothing, and pycocotools would take two for a box.
    enclosing = [polygon for polygon in polygons if len(polygon) >= 6]
    if not enclosing:
        raise ValueError("no polygon has three corners")
    merged = mask.merge(mask.frPyObjects(enclosing, size.height, size.width))
    return _expand(merged["counts"].decode())
