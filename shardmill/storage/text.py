"""Text as people save it, gzipped or not: its encoding, and its bytes in bounded memory."""

import codecs
import contextlib
import gzip
import itertools
import logging
import re
import zlib
from collections.abc import Iterable, Iterator

import chardet

from shardmill import limits, storage
from shardmill.errors import DataError, UsageError

CHUNK_BYTES = 1 << 20
SAVE_AS_UTF8 = "Save it as UTF-8."

_log = logging.getLogger(__name__)
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# A few words fit many encodings about equally well, so the commonest get a head start.
_COMMONEST = {"cp1252": "Windows-1252", "gb18030": "GBK"}
_HEAD_START = 0.05
_SAMPLE_WORDS = 500
# A word ends only where no multi-byte encoding can be inside a character.
_WORD_BYTES = bytes([*b"0123456789", *range(0x40, 0x100)])
_WORD = re.compile(rb"(?<![0-9@-\xff])([0-9@-\x7f]*+)([\x80-\xff][0-9@-\xff]*+)")

# Undecodable input becomes the byte FF, which UTF-8 never holds, so that its row can be found.
codecs.register_error("shardmill.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


def read_text(path: str) -> str:
    """A small file's text, with plain newlines."""
    try:
        data = b"".join(itertools.islice(chunks(path), limits.TEXT_FILE_BYTES // CHUNK_BYTES + 1))
        if len(data) > limits.TEXT_FILE_BYTES:
            limit = limits.TEXT_FILE_BYTES // limits.MB
            raise UsageError(f"{path}: it is over the limit of {limit} MB for a config or a list.")
        if b"\0" not in data and data.decode("utf-8", "ignore").encode() == data:
            return _with_plain_newlines(data.decode("utf-8-sig"))
        encoding, warning = detect_encoding(path, None, remedy=SAVE_AS_UTF8)
    except (FileNotFoundError, IsADirectoryError) as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        name = encoding.removesuffix("-sig").upper()
        raise UsageError(f"{path}, line {line}: the text isn't {name}. {SAVE_AS_UTF8}") from None
    if "\0" in text:
        raise UsageError(f"{path}: this isn't UTF-8 text. {SAVE_AS_UTF8}")
    if warning:
        _log.warning(warning)
    return _with_plain_newlines(text)


def _with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def detect_encoding(
    path: str, given: str | None, *, remedy: str = "Name the right one with --encoding."
) -> tuple[str, str | None]:
    """A Python codec for the file, and a warning if that is a guess.

    The codec drops a byte order mark: UTF-8 with one is `utf-8-sig`, and without one `utf-8`.
    A few bytes may still be undecodable, which is for the caller to report with their line.
    """
    start, wanted = head(path, 4), _codec(given) if given else None
    if marked := next((name for mark, name in _MARKS.items() if start.startswith(mark)), None):
        name = marked.removesuffix("-sig")
        if wanted and not wanted.startswith(name):
            return marked, f"{path}: read as {name}, as its byte order mark says, not as {given}."
        return marked, None
    if wanted and wanted not in ("utf-16", "utf-32"):  # These two leave the byte order open.
        return wanted.removesuffix("-sig"), None
    sample = _sample(path)
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        compat_names=False,
    )
    best = max(guesses, key=lambda g: g["confidence"] + _HEAD_START * (g["encoding"] in _COMMONEST))
    encoding = codecs.lookup(best["encoding"]).name if best["encoding"] else ""
    if wanted:
        return encoding if encoding.startswith(wanted) else f"{wanted}-le", None
    if not encoding:
        raise UsageError(f"{path}: this is binary data, or text in an unknown encoding. {remedy}")
    if encoding.startswith(("utf", "ascii")):
        return encoding.replace("ascii", "utf-8"), None
    example = sample.decode(encoding, "replace").partition("\n")[0][:30]
    return encoding, (
        f"{path}, line {_first_line_beyond_ascii(path)}: the text isn't UTF-8, and was read as "
        f"{_COMMONEST.get(encoding, encoding)}, which gives {example!r}. Is that wrong? {remedy}"
    )


def _codec(name: str) -> str:
    try:
        "a".encode(name)  # Also refuses codecs that aren't for text, such as base64.
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding: {name!r} isn't known. Some that are: utf-8, utf-16, cp1252, gbk."
        ) from None


def _sample(path: str) -> bytes:
    """The first words that aren't ASCII, however far in they are."""
    if b"\0" in (start := head(path, 4096)):  # UTF-16 and UTF-32 can't be cut into words as bytes.
        return start
    words: list[bytes] = []
    rest = b""
    for chunk in itertools.chain(chunks(path), [b" "]):
        if rest.isascii() and chunk.isascii():
            rest = chunk[-20:]
            continue
        whole = rest + chunk
        data = whole.rstrip(_WORD_BYTES) if len(rest) < 2 * CHUNK_BYTES else whole
        rest = whole[len(data) :]
        found = itertools.islice(_WORD.finditer(data), _SAMPLE_WORDS)
        words += [match[1][-20:] + match[2] + b"\n" for match in found]
        if len(words) >= _SAMPLE_WORDS:
            break
    # A few damaged words cost their rows, and must not garble all the others.
    sound = [word for word in words if word.decode("utf-8", "ignore").encode() == word]
    words = sound if len(sound) > len(words) / 2 else words
    return b"".join(dict.fromkeys(words))  # Repeats would skew the statistics.


def _first_line_beyond_ascii(path: str) -> int:
    line, previous = 1, b""
    for chunk in chunks(path):
        plain = re.split(rb"[\x80-\xff]", chunk, maxsplit=1)[0]
        line += count_line_ends(previous + plain) - count_line_ends(previous)  # CRLF may be cut.
        if plain != chunk:
            break
        previous = chunk[-1:]
    return line


def is_gzip(path: str) -> bool:
    return storage.read(path, 0, 2) == b"\x1f\x8b"


def chunks(path: str, start: int = 0, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """The content from `start` on. All chunks but the last have `size` bytes."""
    with storage.naming(path), storage.open_file(path) as file:
        stream = gzip.GzipFile(fileobj=file) if is_gzip(path) else contextlib.nullcontext(file)
        try:
            with stream as content:
                content.seek(start)
                while chunk := content.read(size):
                    yield chunk
        except EOFError:
            raise DataError(f"{path}: the gzip file is cut short. Copy it again.") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise DataError(f"{path}: the gzip file is corrupt ({error}). Copy it again.") from None


def head(path: str, size: int) -> bytes:
    return next(chunks(path, size=size), b"")


def as_utf8(source: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """The same text in UTF-8. What can't be decoded comes out as invalid UTF-8."""
    if encoding == "utf-8":
        yield from source
        return
    decoder = codecs.getincrementaldecoder(encoding)("shardmill.mark")
    for chunk in source:
        yield decoder.decode(chunk).encode("utf-8", "surrogateescape")
    yield decoder.decode(b"", final=True).encode("utf-8", "surrogateescape")


def count_line_ends(data: bytes) -> int:
    """LF, CRLF and a bare CR each end a line."""
    if b"\r" not in data:
        return data.count(b"\n")
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
