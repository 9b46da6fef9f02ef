"""The TFRecord format: a length, its checksum, the data, and the data's checksum."""

import struct
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardmill.records import binary

_HEADER_BYTES, FOOTER_BYTES = 12, 4


def mask(crc: Any) -> Any:
    """TFRecord's twist on a CRC-32C, for one number or an array of them."""
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def header(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + struct.pack("<I", mask(google_crc32c.value(length)))


def checksums_of(records: pa.Array) -> NDArray[np.uint32]:
    crcs = np.fromiter(map(google_crc32c.value, binary.each(records)), np.uint32, len(records))
    return np.asarray(mask(crcs))


def unframed(framed: pa.Array) -> pa.Array:
    return pc.binary_slice(framed, _HEADER_BYTES, -FOOTER_BYTES)


def frame(records: pa.Array, *after: pa.Array) -> tuple[pa.Array, NDArray[np.uint32]]:
    """Each record as it stands in a shard, followed by its pieces of `after`, and its checksum."""
    checksums = checksums_of(records)
    headers = binary.by_size(binary.sizes_of(records), header)
    return binary.join([headers, records, binary.from_rows(checksums), *after]), checksums
