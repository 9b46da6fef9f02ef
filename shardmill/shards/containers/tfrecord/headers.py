"""A record's first twelve bytes: its length, and the length's checksum."""

import functools

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from shardmill.records.framing import mask

HEADER = 12
FOOTER = 4  # The data's checksum.
FRAME = HEADER + FOOTER
LONGEST = 2**31 - 1  # Protobuf's limit.

_POLYNOMIAL = 0x82F63B78
_ONES = 0xFFFFFFFF


def length_in(header: bytes) -> int | None:
    """None unless the header is whole and its checksum is right."""
    stored = int.from_bytes(header[8:HEADER], "little")
    if len(header) < HEADER or mask(google_crc32c.value(header[:8])) != stored:
        return None
    return int.from_bytes(header[:8], "little")


def length_by_checksum(header: bytes) -> int:
    """The one length below 4 GiB that has this header's checksum: the CRC, run backwards."""
    turned = (int.from_bytes(header[8:HEADER], "little") - mask(0)) & _ONES
    state: int = ((turned << 15 | turned >> 17) & _ONES) ^ _ONES
    for _ in range(64):
        state = (state ^ _POLYNOMIAL) << 1 | 1 if state >> 31 else state << 1
    return state ^ _ONES


def find_headers(block: bytes) -> list[int]:
    """Every place in the block where a sound header starts."""
    if len(block) < HEADER:
        return []
    words = np.ndarray(len(block) - 3, "<u4", block, strides=(1,))  # One at every byte.
    places = np.flatnonzero((words[4:-4] == 0) & (words[8:] != 0))
    lengths = words[places]
    checksums = np.full(len(places), google_crc32c.value(bytes(8)), np.uint32)
    for byte, effects in enumerate(_effects()):
        checksums ^= effects[(lengths >> 8 * byte) & 0xFF]
    found: list[int] = places[
        (mask(checksums) == words[places + 8]) & (lengths <= LONGEST)
    ].tolist()
    return found


@functools.cache
def _effects() -> NDArray[np.uint32]:
    """A CRC is linear: what each value of each of a length's low bytes does to it."""
    lengths = ((value << shift) for shift in (0, 8, 16, 24) for value in range(256))
    checksums = [google_crc32c.value(length.to_bytes(8, "little")) for length in lengths]
    return np.array(checksums, np.uint32).reshape(4, 256) ^ np.uint32(checksums[0])
