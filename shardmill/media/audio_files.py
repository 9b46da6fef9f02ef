"""Whether an audio file is whole. libsndfile reads what there is of a cut one, and says nothing."""

import functools
import struct

from shardmill.imaging.errors import corrupt, truncated, unsupported

_ADVICE = "export it as WAV or FLAC"
# A writer that can't go back leaves a size near 2 or 4 GB, which is above our limit on files.
_UNKNOWN_SIZE = 0x7FFF0000
_OGG_PAGE = struct.Struct("<4sxB20xB")  # Its mark, its flags and how many segments it has.
_FIRST_PAGE, _LAST_PAGE = 2, 4
_MPEG_RATES = (44_100, 48_000, 32_000)
_MPEG_KILOBITS = {  # By whether it is MPEG-1, and the layer.
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_TAGS = (b"TAG", b"APETAGEX", b"LYRICSBEGIN")
_SEARCH_BYTES = 2**16  # As far as libsndfile's decoder looks for the next frame.


def format_of(head: bytes) -> str | None:
    """By its first bytes. An MP3's mark is so short that other files have it too."""
    if head[:4] in (b"RIFF", b"RIFX", b"RF64") and head[8:12] == b"WAVE":
        return "wav"
    return {b"fLaC": "flac", b"OggS": "ogg"}.get(head[:4])


def whole(data: bytes) -> tuple[str, bytes]:
    """Its format, and the file as libsndfile must see it to read all of it. Raises BadImage."""
    data = data[_after_id3(data, 0) :]
    format = format_of(data) or "mp3"
    if format == "ogg":
        _check_ogg(data)
    mend = {"wav": _whole_wav, "mp3": _whole_mp3}.get(format)
    return format, mend(data) if mend else data


def _whole_wav(data: bytes) -> bytes:
    chunk = struct.Struct(">4sI" if data[:4] == b"RIFX" else "<4sI")
    at, long_size = 12, 0
    while at + chunk.size <= len(data):
        name, size = chunk.unpack_from(data, at)
        at += chunk.size
        if name == b"ds64":
            long_size = int.from_bytes(data[at + 8 : at + 16], "little")
        if name != b"data":
            # Not every writer pads a chunk of an odd size.
            at += size + (size % 2 and not data[at + size : at + size + 4].strip().isalnum())
            continue
        size, rest = long_size or size, len(data) - at
        if rest < size and (long_size or size < _UNKNOWN_SIZE):
            raise truncated("wav", f"has {rest:,} of the {size:,} bytes that its header promises")
        if size or data[at : at + 4] in (b"LIST", b"id3 "):
            return data
        return data[: at - chunk.size] + chunk.pack(name, rest) + data[at:]
    raise truncated("wav", "ends before its samples start")


def _check_ogg(data: bytes) -> None:
    at, flags = 0, 0
    while data.startswith(b"OggS", at) and at + _OGG_PAGE.size <= len(data):
        _, flags, segments = _OGG_PAGE.unpack_from(data, at)
        if at and flags & _FIRST_PAGE:  # Only the first would be read.
            raise unsupported("an Ogg file of several streams", _ADVICE)
        at += _OGG_PAGE.size
        at += segments + sum(data[at : at + segments])
    if at > len(data) or not flags & _LAST_PAGE:
        is_cut = at + _OGG_PAGE.size > len(data)
        raise truncated("ogg") if is_cut else corrupt("ogg", f"there is no page at byte {at:,}")


def _whole_mp3(data: bytes) -> bytes:
    """Without a true count of frames, libsndfile guesses the length and stops there."""
    runs, count = _mp3_runs(data)
    if not count:
        raise unsupported("a file that is no WAV, FLAC, MP3 or Ogg", _ADVICE)
    data = b"".join(data[start:end] for start, end in runs)
    size, tag_at = _mp3_frame(data[:4])
    if data[tag_at : tag_at + 4] in (b"Xing", b"Info"):
        count -= 1
        has_count = data[tag_at + 7] & 1
        promised = int.from_bytes(data[tag_at + 8 : tag_at + 12]) if has_count else 0
        if count < promised - 1:  # Some writers count the header's own frame.
            raise truncated("mp3", f"has {count:,} of the {promised:,} frames that it promises")
        if has_count and promised:
            return data[: tag_at + 8] + count.to_bytes(4) + data[tag_at + 12 :]
        data = data[size:]
    # The guess is from the first frame's size, so it is long enough if that is the least.
    if not tag_at or _mp3_frame(data[:4])[0] - 1 <= len(data) / max(count, 1):
        return data
    header = bytes([0xFF, data[1] | 1, data[2] & 0x0C | 0x90, data[3]])
    size, tag_at = _mp3_frame(header)
    tag = header.ljust(tag_at, b"\0") + b"Xing" + struct.pack(">II", 1, count)
    return tag.ljust(size, b"\0") + data


def _mp3_runs(data: bytes) -> tuple[list[tuple[int, int]], int]:
    """Where frames follow one another, between the tags, and how many there are."""
    runs: list[tuple[int, int]] = []
    count, at = 0, _next_frames(data, 0)
    while at is not None:
        start = at
        while size := _mp3_frame(data[at : at + 4])[0]:
            at, count = at + size, count + 1
        if at > len(data) or data[at : at + 4] in (data[start : start + n] for n in (1, 2, 3)):
            raise truncated("mp3", "ends within a frame")
        runs.append((start, at))
        end, at = at, _next_frames(data, _after_id3(data, at))
        if at is not None and not data.startswith((b"ID3", *_TAGS), end):
            raise corrupt("mp3", f"there is no frame at byte {end:,}")
    return runs, count


def _next_frames(data: bytes, start: int) -> int | None:
    """Where three frames follow one another, or fewer that reach the end."""
    at = start - 1
    while (at := data.find(b"\xff", at + 1, start + _SEARCH_BYTES)) >= 0:
        end, frames = at, 0
        while frames < 3 and (size := _mp3_frame(data[end : end + 4])[0]):
            end, frames = end + size, frames + 1
        if frames == 3 or (frames and at == 0 and end >= len(data)):
            return at
    return None


@functools.lru_cache(maxsize=1024)
def _mp3_frame(header: bytes) -> tuple[int, int]:
    """Its size, or 0 if it is no frame's header. Then where layer III would have a Xing tag."""
    if len(header) < 4 or header[0] != 0xFF or header[1] < 0xE0:
        return 0, 0
    version, layer = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3)
    bitrate, rate, is_first = header[2] >> 4, header[2] >> 2 & 3, version == 3
    if version == 1 or layer not in (2, 3) or bitrate in (0, 15) or rate == 3:
        return 0, 0
    samples = 1152 if is_first or layer == 2 else 576
    hertz = _MPEG_RATES[rate] >> {3: 0, 2: 1, 0: 2}[version]
    size = samples * 125 * _MPEG_KILOBITS[is_first, layer][bitrate - 1] // hertz
    tag_at = 4 + ((17, 9), (32, 17))[is_first][header[3] >> 6 == 3]
    return size + (header[2] >> 1 & 1), tag_at if layer == 3 else 0


def _after_id3(data: bytes, at: int) -> int:
    while data.startswith(b"ID3", at) and at + 10 <= len(data):
        size = sum(byte << 7 * n for n, byte in enumerate(reversed(data[at + 6 : at + 10])))
        at += 10 + size + (10 if data[at + 5] & 0x10 else 0)
        if at > len(data):
            raise truncated("mp3", "ends within a tag")
    return at
