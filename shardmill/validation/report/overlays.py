"""A record's boxes, keypoints and masks, drawn over its thumbnail."""

import colorsys
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from shardmill.imaging.decode import open_image
from shardmill.imaging.errors import BadImage
from shardmill.imaging.source import Pixels
from shardmill.validation.annotations import IGNORED, read_ids
from shardmill.validation.decoded import DecodedChunk

Color = tuple[int, int, int]
_OPACITY = 0.5
_LUMA = (0.299, 0.587, 0.114)
_MOST_NAMED = 12  # Of a record's boxes. In a crowd, only each class's first box is named.
_LONGEST_NAME = 24
_DOT = 2  # The radius of a keypoint.
_FONT_SIZE, _TAG_HEIGHT = 10, 12


class _Drawn(NamedTuple):
    edges: list[float]
    name: str
    color: Color


def id_color(id: int) -> Color:
    """Steps of the golden angle keep the hues of neighbouring ids far apart."""
    red, green, blue = colorsys.hsv_to_rgb(id * 0.618034 % 1, 0.75, 1 - 0.12 * (id % 2))
    return round(red * 255), round(green * 255), round(blue * 255)


def mask_color(id: int) -> Color:
    return (255, 255, 255) if id == IGNORED else id_color(id)


def in_ascii(text: str) -> str:
    """Pillow's own font has little beyond ASCII, and one empty box looks like another."""
    return "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text[:60])[:60]


def annotated(
    thumbnail: Image.Image,
    chunk: DecodedChunk,
    row: int,
    side: int,
    labels: tuple[str | None, ...],
) -> Image.Image:
    """Scaled to fill a square's width or height, so that a tiny image has room for the names."""
    scale = side / max(thumbnail.size)
    size = max(1, round(thumbnail.width * scale)), max(1, round(thumbnail.height * scale))
    pixels = np.array(thumbnail.resize(size, Image.Resampling.NEAREST))
    for ids in _planes(chunk, chunk.roles.mask, row, size, has_ids=True):
        present, places = np.unique(ids, return_inverse=True)
        colors = np.array([mask_color(id) for id in present.tolist()])[places.reshape(ids.shape)]
        _tint(pixels, ids != 0, colors[ids != 0])
    masks = chunk.roles.boxes.masks if chunk.roles.boxes else None
    for number, plane in enumerate(_planes(chunk, masks, row, size, has_ids=False), 1):
        _tint(pixels, plane != 0, np.array(id_color(number)))
    image = Image.fromarray(pixels)
    _draw_boxes(image, list(_boxes(chunk, row, labels)))
    _draw_keypoints(image, chunk, row)
    return image


def _draw_keypoints(image: Image.Image, chunk: DecodedChunk, row: int) -> None:
    """A dot for a point that is seen, and a ring for a hidden one. Each point has its colour."""
    if not (points := chunk.keypoints):
        return
    draw, own = ImageDraw.Draw(image), points.rows == row
    boxes = int((chunk.boxes.rows == row).sum()) if chunk.boxes else 0
    width = max(1, int(own.sum()) // max(1, boxes))
    is_shown = own & (points.visibility > 0) & (np.abs(points.xy - 0.5) < 1).all(axis=1)
    for point in np.flatnonzero(is_shown).tolist():
        x, y = (points.xy[point] * image.size).astype(int).tolist()
        color = id_color(int(points.places[point]) % width)
        fill, outline = (None, color) if points.visibility[point] == 1 else (color, "black")
        draw.ellipse((x - _DOT, y - _DOT, x + _DOT, y + _DOT), fill, outline)


def _planes(
    chunk: DecodedChunk, feature: str | None, row: int, size: tuple[int, int], has_ids: bool
) -> Iterator[Pixels]:
    """Each mask that decodes, sampled at the thumbnail's pixels."""
    column = chunk.column(feature, "bytes")
    for data in (None if column is None else column[row].as_py()) or ():
        try:
            source = open_image(data)
            plane = read_ids(source, data)[0] if has_ids else source.read(1)[..., 0]
        except BadImage:
            continue
        if plane is not None:
            ys, xs = (
                ((np.arange(new) + 0.5) * old / new).astype(int)
                for new, old in zip(size[::-1], plane.shape, strict=True)
            )
            yield plane[np.ix_(ys, xs)]


def _tint(pixels: Pixels, where: Pixels, colors: Pixels) -> None:
    pixels[where] = pixels[where] * (1 - _OPACITY) + colors * _OPACITY


def _boxes(chunk: DecodedChunk, row: int, labels: tuple[str | None, ...]) -> Iterator[_Drawn]:
    boxes = chunk.boxes
    if not boxes:
        return
    for box in np.flatnonzero((boxes.rows == row) & np.isfinite(boxes.edges).all(axis=1)).tolist():
        label, name = boxes.labels[box], boxes.names[box]
        if label is None:
            color = id_color(zlib.crc32((name or "").encode()) % 1000)
        else:
            listed = labels[label] if 0 <= label < len(labels) else None
            name, color = name or listed or str(label), id_color(label)
        yield _Drawn(boxes.edges[box].tolist(), in_ascii(name or "")[:_LONGEST_NAME], color)


def _draw_boxes(image: Image.Image, boxes: list[_Drawn]) -> None:
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(_FONT_SIZE)
    tags: dict[int | str, tuple[int, int, _Drawn]] = {}
    for number, box in enumerate(boxes):
        (left, right), (top, bottom) = (
            sorted(min(max(round(edge * length), 0), length - 1) for edge in box.edges[axis::2])
            for axis, length in enumerate(image.size)
        )
        draw.rectangle((left, top, right, bottom), outline=box.color, width=2)
        if box.name:
            tags.setdefault(number if len(boxes) <= _MOST_NAMED else box.name, (left, top, box))
    taken: set[tuple[int, int]] = set()
    for left, top, box in tags.values():  # Last, so that no line crosses a name.
        width = round(font.getlength(box.name)) + 4
        x, y = max(0, min(left, image.width - width)), max(0, top - _TAG_HEIGHT)
        while (x, y) in taken:  # Boxes that share a corner.
            y += _TAG_HEIGHT
        taken.add((x, y))
        draw.rectangle((x, y, x + width - 1, y + _TAG_HEIGHT - 1), box.color)
        is_dark = np.dot(box.color, _LUMA) < 140
        draw.text((x + 2, y), box.name, "white" if is_dark else "black", font)
