"""Images inside a table wait in a staged file, so that only pointers to them are shuffled."""

import os
import struct
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from shardmill import storage
from shardmill.imaging.files import hash_content
from shardmill.output.parts import read_exactly
from shardmill.records import binary
from shardmill.records.batch import Batch

_POINTER = struct.Struct("<16sQQ")  # The image's hash, start and size. The file's path follows.
_IMAGES_PER_BATCH = 16


def set_aside(batch: Batch, path: str) -> Batch:
    images = batch.fields["image"]
    storage.write(path, [binary.contents(images)])
    pointers, start = [], 0
    for image in images.to_pylist():
        pointers.append(_POINTER.pack(hash_content(image), start, len(image)) + os.fsencode(path))
        start += len(image)
    return _with_image(batch, pointers)


def hashes_of(batch: Batch) -> list[bytes]:
    return [_POINTER.unpack_from(pointer)[0] for pointer in batch.fields["image"].to_pylist()]


def take_back(batch: Batch) -> Iterator[Batch]:
    def read(pointer: bytes) -> bytes:
        return read_exactly(path_in(pointer), *_POINTER.unpack_from(pointer)[1:])

    def path_in(pointer: bytes) -> str:
        return os.fsdecode(pointer[_POINTER.size :])

    for start in range(0, len(batch), _IMAGES_PER_BATCH):
        piece = batch.piece(start, _IMAGES_PER_BATCH)
        pointers = piece.fields["image"].to_pylist()
        yield _with_image(piece, list(storage.overlapped(path_in(pointers[0]), read, pointers)))


def _with_image(batch: Batch, values: list[bytes]) -> Batch:
    return replace(batch, fields={**batch.fields, "image": pa.array(values, pa.large_binary())})
