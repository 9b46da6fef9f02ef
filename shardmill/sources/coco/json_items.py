"""The items of the lists in a COCO file, read in bounded memory."""

import codecs
import itertools
import json
from collections.abc import Iterator
from typing import Any

from shardmill.errors import DataError
from shardmill.sources.json_scanner import JsonScanner
from shardmill.storage import text


def marked_encoding(path: str) -> str:
    """UTF-8, unless the first bytes show a wider encoding."""
    return json.detect_encoding(text.head(path, 4))


def list_items(
    path: str,
    encoding: str,
    errors: str = "strict",
    chunk_bytes: int = text.CHUNK_BYTES,
    most_chunks: int | None = None,
) -> Iterator[tuple[str, Any]]:
    """Each item of each top-level list, with that list's key."""
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    chunks = itertools.islice(text.chunks(path, size=chunk_bytes), most_chunks)
    scanner = JsonScanner(path, map(decoder.decode, chunks))
    if scanner.peek() == "[":
        raise DataError(f"{path} is a list, as of predictions, and not a COCO data set.")
    for key in scanner.members():
        if scanner.peek() == "[":
            for _ in scanner.items():
                yield key, scanner.value()
        elif scanner.value() and key in ("images", "annotations", "categories"):
            raise DataError(f'{path}: "{key}" must be a list.')
    if scanner.peek():
        scanner.fail("invalid JSON: more text follows the end")
