"""Strict decoding of any readable format: damaged content raises `BadImage`, never passes."""

from shardmill.imaging.errors import BadImage, unsupported
from shardmill.imaging.jpeg import open_jpeg
from shardmill.imaging.sniff import READABLE_FORMATS, SNIFF_BYTES, sniff
from shardmill.imaging.source import SourceImage
from shardmill.workers import stalls


def open_image(data: bytes) -> SourceImage:
    """Read the header. The image is known to be sound only after its `read` or `verify`."""
    stalls.next_image()
    format = sniff(data[:SNIFF_BYTES])
    if format == "jpeg":
        return open_jpeg(data)
    # Imported late, so that a folder of plain JPEGs never loads Pillow's plug-ins.
    if format == "png":
        from shardmill.imaging.png import open_png

        return open_png(data)
    if format in READABLE_FORMATS:
        from shardmill.imaging.pillow_formats import open_with_pillow

        return open_with_pillow(format, data)
    if format:
        raise unsupported(f"the {format.replace('_', ' ').upper()} format")
    raise _not_an_image(data)


def _not_an_image(data: bytes) -> BadImage:
    if not data:
        return BadImage("empty", "the file is empty; copy or download it again")
    head = data[:SNIFF_BYTES].lower()
    if b"<html" in head or b"<!doctype html" in head:
        return BadImage("not_an_image", "it is a web page, not an image; download it again")
    if head.startswith(b"version https://git-lfs"):
        return BadImage("not_an_image", "it is a Git LFS pointer; run `git lfs pull`")
    return BadImage(
        "not_an_image",
        "its content is not JPEG, PNG, WebP, GIF, BMP, TIFF, PPM, AVIF or HEIC; "
        "export it as one of those, or remove it",
    )
