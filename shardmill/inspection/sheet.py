"""A contact sheet: the images in a grid, a section for each split, with their labels below."""

import io
import itertools
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from shardmill.inspection.picking import Picked
from shardmill.inspection.values import class_of
from shardmill.messages import as_text, counted
from shardmill.records.schema import Schema
from shardmill.shards.manifest import Manifest
from shardmill.validation.report.overlays import annotated, in_ascii
from shardmill.validation.report.thumbnails import STRIP_FRAMES, thumbnail

_LONGEST_CAPTION = 200  # In bytes. No tile is that wide.
_SIDE, _GAP, _CAPTION, _HEADING = 160, 12, 38, 36
_COLUMNS = 8
_ANNOTATED_SIDE, _ANNOTATED_COLUMNS = 280, 6  # Boxes and their names need more room.
_STRIP_COLUMNS = 2
_PAPER, _TILE, _INK, _FAINT = "#ffffff", "#f1f2f4", "#1c2024", "#60646c"


@dataclass(frozen=True)
class _Tile:
    split: str
    image: Image.Image | None
    label: str
    source: str
    side: int
    height: int


def draw_sheet(picked: Iterable[Picked], schema: Schema, manifest: Manifest | None) -> bytes:
    """A PNG file's content."""
    tiles = (tile for part in picked for tile in _tiles(part, schema, manifest))
    sections = {split: list(found) for split, found in itertools.groupby(tiles, lambda t: t.split)}
    side = max((tile.side for found in sections.values() for tile in found), default=_SIDE)
    tall = max((tile.height for found in sections.values() for tile in found), default=_SIDE)
    most = _COLUMNS if side == _SIDE else _ANNOTATED_COLUMNS if side == tall else _STRIP_COLUMNS
    columns = min(most, max(map(len, sections.values()), default=1))
    across, down = side + _GAP, tall + _CAPTION + _GAP
    heights = [_HEADING + down * -(-len(found) // columns) for found in sections.values()]
    sheet = Image.new("RGB", (_GAP + columns * across, _GAP + sum(heights)), _PAPER)
    draw = ImageDraw.Draw(sheet)
    large, medium, small = (ImageFont.load_default(size) for size in (20, 14, 11))
    top = _GAP
    for (split, found), height in zip(sections.items(), heights, strict=True):
        draw.text((_GAP, top + 2), _fitted(split, large, sheet.width - 2 * _GAP), _INK, large)
        for number, tile in enumerate(found):
            x, y = _GAP + number % columns * across, top + _HEADING + number // columns * down
            draw.rectangle((x, y, x + side - 1, y + tall - 1), _TILE)
            if tile.image:
                image = _enlarged(tile.image, side, tall)
                sheet.paste(image, (x + (side - image.width) // 2, y + (tall - image.height) // 2))
            else:
                draw.text((x + side / 2, y + tall / 2), "nothing to show", _FAINT, medium, "mm")
            draw.text((x, y + tall + 3), _fitted(tile.label, medium, side), _INK, medium)
            below = y + tall + (22 if tile.label else 4)
            draw.text((x, below), _fitted(tile.source, small, side), _FAINT, small)
        top += height
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()


def _tiles(part: Picked, schema: Schema, manifest: Manifest | None) -> Iterator[_Tile]:
    chunk, roles = part.chunk, part.chunk.roles
    has_annotations = not roles.is_video and any(map(chunk.is_annotated, range(len(part.indices))))
    side = _ANNOTATED_SIDE if has_annotations else _SIDE
    for row, index in enumerate(part.indices):
        path = as_text(chunk.first_value(roles.path, "bytes", row) or "")
        image = thumbnail(chunk, row, roles.main, side, manifest)
        if image and has_annotations:
            image = annotated(image, chunk, row, side, schema.labels)
        caption = class_of(chunk, row, schema, unnamed="label {}")
        if not caption and (text := chunk.first_value(schema.name_of("caption"), "bytes", row)):
            caption = " ".join(as_text(text[:_LONGEST_CAPTION]).split())
        if not caption and chunk.boxes:
            caption = counted(int((chunk.boxes.rows == row).sum()), "box", "boxes")
        source, size = f"#{index}  {posixpath.basename(path)}", (side, side)
        if roles.is_video:
            size = image.size if image else (STRIP_FRAMES * side, side // 2)
        yield _Tile(chunk.split, image, caption, source, *size)


def _enlarged(image: Image.Image, width: int, height: int) -> Image.Image:
    """By a whole factor, so that the pixels of a small image stay sharp and square."""
    factor = min(width // image.width, height // image.height)
    return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)


def _fitted(text: str, font: Any, width: int) -> str:
    text = in_ascii(text)
    if font.getlength(text) <= width:
        return text
    while text and font.getlength(f"{text}...") > width:
        text = text[:-1]
    return f"{text}..."
