"""Reading and preparing a codec's files, inside a helper process."""

import contextlib
import io
from collections.abc import Sequence
from typing import BinaryIO

import xxhash

from shardmill import storage
from shardmill.imaging.errors import BadImage
from shardmill.imaging.files import ANSWER_BYTES, READ_FAULTS, Problem, problem_of
from shardmill.media.base import Codec, Stored
from shardmill.workers import stalls

# As `imaging.files.Prepared`, with no SHA-256.
Prepared = tuple[Stored, str, bytes] | tuple[str, str, bytes] | Problem

_BLOCK_BYTES = 4 * 2**20  # A file below it is read once. A larger one is streamed.


def prepare_files(files: Sequence[str | bytes], codec: Codec) -> list[Prepared]:
    """Prepare the first of the files, and as many more as fit in a few MB.

    Each is a path, or as bytes, a file's content.
    """
    prepared: list[Prepared] = []
    size = 0
    place = files[0] if files and isinstance(files[0], str) else ""
    with contextlib.closing(storage.overlapped(place, _content_if_small, files)) as contents:
        for content in contents:
            stalls.next_image()
            prepared.append(item := _prepare(content, codec))
            size += len(item[0].data) if isinstance(item[0], Stored) else 0
            if size >= ANSWER_BYTES:
                break
    return prepared


def hash_stream(file: BinaryIO) -> bytes:
    """What `hash_content` gives for all of it."""
    digest = xxhash.xxh3_128()
    file.seek(0)
    while block := file.read(_BLOCK_BYTES):
        digest.update(block)
        stalls.next_image()
    return digest.digest()


def _content_if_small(file: str | bytes) -> str | bytes | Problem:
    try:
        head = storage.read(file, 0, _BLOCK_BYTES) if isinstance(file, str) else file
    except READ_FAULTS as error:
        return problem_of(error)
    return head if len(head) < _BLOCK_BYTES else file


def _prepare(content: str | bytes | Problem, codec: Codec) -> Prepared:
    if isinstance(content, tuple):
        return content
    try:
        if isinstance(content, bytes):
            return _from_stream(io.BytesIO(content), codec)
        with storage.naming(content), storage.open_file(content) as file:
            return _from_stream(file, codec)
    except READ_FAULTS as error:
        return problem_of(error)


def _from_stream(file: BinaryIO, codec: Codec) -> Prepared:
    try:
        return codec.prepare(file), "", hash_stream(file)
    except BadImage as error:
        # What is too large isn't read to its end, and so gets no hash that could match.
        is_unread = error.reason == "too_large"
        return error.reason, error.message, bytes(16) if is_unread else hash_stream(file)
