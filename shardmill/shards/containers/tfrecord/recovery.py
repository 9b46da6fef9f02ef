"""What is wrong with a record that can't be read, and where the next one starts.

A payload may itself hold a TFRecord file, so the next sound header is only the last resort.
"""

from collections.abc import Iterator
from typing import NamedTuple

import google_crc32c

from shardmill.records.framing import mask
from shardmill.shards.containers.tfrecord.content import Content
from shardmill.shards.containers.tfrecord.headers import (
    FOOTER,
    FRAME,
    HEADER,
    LONGEST,
    find_headers,
    length_by_checksum,
    length_in,
)
from shardmill.shards.model import FaultCode

WRONG_DATA = "the data's checksum is wrong"
_WINDOW = 2**16
_PIECE = 2**20
_LOOK_AHEAD = 2**18  # Past the first sound header, for one that is surely the next record's.
_MOST_LINKS = 10_000


class Damage(NamedTuple):
    code: FaultCode
    cause: str
    end: int  # Where reading goes on.


def payload_at(content: Content, start: int) -> bytes | None:
    """The record's data, if it is sound. A long one is held only once that is known."""
    length = length_in(content.read(start, HEADER))
    if length is None or length > LONGEST:
        return None
    if length > 8 * _PIECE:
        return content.read(start + HEADER, length) if _fits(content, start, length) else None
    data = content.read(start + HEADER, length)
    return data if _is_stored(content, start + HEADER + length, google_crc32c.value(data)) else None


def diagnose(content: Content, start: int) -> Damage:
    header = content.read(start, HEADER)
    if len(header) < HEADER:
        return _cut(content, "the file ends inside the record's header")
    length = length_in(header)
    if length is None:
        return _after_bad_header(content, start)
    end = start + FRAME + length
    if length <= LONGEST and content.read(end - 1, 1):
        return _after_bad_data(content, start, end)
    cause = f"the record claims an impossible {length:,} bytes"
    proven, first = _search(content, start)
    if found := proven or (first if length > LONGEST else None):
        return Damage("damaged_record", cause, found)
    if length > LONGEST:
        return Damage("damaged_record", cause, content.size)
    while content.read(content.size, _PIECE):
        pass
    return _cut(content, f"the file ends {end - content.size:,} bytes before the record does")


def _cut(content: Content, cause: str) -> Damage:
    if content.flaw:
        return Damage(*content.flaw, content.size)
    return Damage("truncated_shard", cause, content.size)


def _after_bad_header(content: Content, start: int) -> Damage:
    cause = "the length's checksum is wrong"
    proven, first = _mended_end(content, start), None
    if proven is None:
        proven, first = _search(content, start)
    if proven:
        return Damage("damaged_record", cause, proven)
    end = first or content.size
    where = "next" if first else "last"
    cause = f"{cause}, and the {where} {end - start:,} bytes hold no whole record"
    return Damage("damaged_record", cause, end)


def _after_bad_data(content: Content, start: int, end: int) -> Damage:
    following = content.read(end, HEADER)
    if len(following) < HEADER or length_in(following) is not None or _mended_end(content, end):
        return Damage("damaged_record", WRONG_DATA, end)
    # Bytes were lost or added, or the damage runs on into later records.
    places = _headers_after(content, start)
    found = next((place for place in places if _leads_past(content, place, end)), content.size)
    cause = f"{WRONG_DATA}, and the next {found - start:,} bytes hold no whole record"
    return Damage("damaged_record", cause, found)


def _mended_end(content: Content, start: int) -> int | None:
    """Where a record ends, if either its length or the length's checksum is still right."""
    header = content.read(start, HEADER)
    for length in sorted({int.from_bytes(header[:8], "little"), length_by_checksum(header)}):
        end = start + FRAME + length
        if length > LONGEST or not content.is_near(length) or not content.read(end - 1, 1):
            continue
        following = content.read(end, HEADER)
        is_likely = length <= _PIECE or not following or length_in(following) is not None
        if is_likely and _fits(content, start, length):
            return end
    return None


def _search(content: Content, start: int) -> tuple[int | None, int | None]:
    """The place before which the record's data has the right checksum, and the first header."""
    first, checksum, summed = None, 0, start + HEADER
    for place in _headers_after(content, start, and_end=True):
        first = first or place
        if place > first + _LOOK_AHEAD:
            break
        if place - FOOTER >= summed:
            checksum, summed = _extend(content, checksum, summed, place - FOOTER), place - FOOTER
            if _is_stored(content, summed, checksum):
                return place, first
    return None, first if first and content.read(first, 1) else None


def _headers_after(content: Content, start: int, and_end: bool = False) -> Iterator[int]:
    start += 1
    while block := content.read(start, _WINDOW + HEADER - 1):
        yield from (start + place for place in find_headers(block))
        start += _WINDOW
    if and_end:
        yield content.size


def _leads_past(content: Content, place: int, end: int) -> bool:
    """Whether records follow each other from `place` to beyond `end`, as a payload's can't."""
    for _ in range(_MOST_LINKS):
        if place >= end:
            return True
        if (length := length_in(content.read(place, HEADER))) is None:
            return False
        place += FRAME + length
    return False


def _fits(content: Content, start: int, length: int) -> bool:
    end = start + HEADER + length
    return _is_stored(content, end, _extend(content, 0, start + HEADER, end))


def _extend(content: Content, checksum: int, start: int, stop: int) -> int:
    while start < stop and (piece := content.read(start, min(_PIECE, stop - start))):
        checksum, start = google_crc32c.extend(checksum, piece), start + len(piece)
    return checksum


def _is_stored(content: Content, place: int, checksum: int) -> bool:
    return bool(content.read(place, FOOTER) == mask(checksum).to_bytes(FOOTER, "little"))
