"""A cache entry says what the media step made of one file, so that a rerun need not ask again."""

import json
import struct
from typing import NamedTuple

import xxhash

from shardmill.imaging import files as image_files
from shardmill.media import files as codec_files

Prepared = image_files.Prepared | codec_files.Prepared

KEY_BYTES = 16
_HEAD = struct.Struct(f"<{KEY_BYTES}sQ16sIQ")


class CacheEntry(NamedTuple):
    key: bytes
    stamp: int  # The file's, when it was listed.
    content: bytes  # A hash of the file.
    size: int  # Of the stored image. 0 where the file was rejected.
    checksum: int  # Of the stored image.
    details: bytes  # As JSON: the stored value's other fields, or a reason and a message.

    def pack(self) -> bytes:
        return _HEAD.pack(*self[:-1]) + self.details

    @classmethod
    def unpack(cls, data: bytes) -> "CacheEntry":
        return cls._make((*_HEAD.unpack_from(data), data[_HEAD.size :]))

    def vouches_for(self, stored: bytes) -> bool:
        return xxhash.xxh3_64_intdigest(stored) == self.checksum


def remember(key: bytes, stamp: int, prepared: Prepared) -> bytes:
    """Empty for a failure that may pass, such as a denied permission."""
    if len(prepared) == 2:
        return b""
    first, second, content = prepared
    data, details = (b"", (first, second)) if isinstance(first, str) else (first.data, first[1:])
    checksum = xxhash.xxh3_64_intdigest(data)
    return CacheEntry(key, stamp, content, len(data), checksum, json.dumps(details).encode()).pack()
