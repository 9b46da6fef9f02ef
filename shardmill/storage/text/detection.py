"""Which encoding a file has, judged from all of it."""

import codecs
import re
from dataclasses import dataclass, field

from shardmill.errors import UsageError
from shardmill.storage.text import legacy, streams

_HEAD_BYTES = 4096
_SAMPLE_RUNS = 2000
_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
# A stretch with high bytes, up to where no multi-byte encoding can be inside a character.
_WORD = re.compile(rb"(?<![0-9@-\xff])[0-9@-\x7f]*+[\x80-\xff][0-9@-\xff]*+")


def detect_encoding(
    path: str, given: str | None, *, remedy: str = "Name the right one with --encoding."
) -> tuple[str, str | None]:
    """A Python codec for the file, gzipped or not, and a warning if that is a guess.

    The codec drops a byte order mark: UTF-8 with one is `utf-8-sig`, and without one `utf-8`.
    A few bytes may still be undecodable, which is for the caller to report with their line.
    """
    head = streams.head(path, _HEAD_BYTES)
    wanted = _codec(given) if given else None
    if marked := next((name for mark, name in _MARKS if head.startswith(mark)), None):
        name = marked.removesuffix("-sig")
        if wanted and not wanted.startswith(name):
            return marked, f"{path}: read as {name}, as its byte order mark says, not as {given}."
        return marked, None
    if wanted in ("utf-16", "utf-32"):
        return _wide_encoding(head) or f"{wanted}-le", None
    if wanted:
        return wanted.removesuffix("-sig"), None
    if wide := _wide_encoding(head):
        return wide, None
    if len(_CONTROL.findall(head.decode("latin-1"))) > max(2, len(head) // 50):
        raise UsageError(f"{path}: this is binary data, or text in an unknown encoding. {remedy}")
    evidence = _scan(path)
    # Legacy text forms valid UTF-8 by chance, but far less often than it breaks it.
    if evidence.valid >= 2 * evidence.invalid:
        return "utf-8", None
    place = f"{path}, line {evidence.line}"
    if encoding := legacy.guess(evidence.words):
        example = evidence.words[0].decode(encoding, "replace")[:30]
        return encoding, (
            f"{place}: the text isn't UTF-8, and was read as {legacy.NAMES[encoding]}, which "
            f"gives {example!r}. Is that wrong? {remedy}"
        )
    raise UsageError(
        f"{place}: the text isn't UTF-8, and its encoding is unclear: "
        f"{legacy.describe(evidence.words)}. {remedy}"
    )


def _codec(name: str) -> str:
    try:
        "a".encode(name)  # Also refuses codecs that aren't for text, such as base64.
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise UsageError(
            f"--encoding: {name!r} isn't known. Some that are: utf-8, utf-16, cp1252, gbk."
        ) from None


def _wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32 with no mark. Only the right reading turns its zero bytes into ASCII."""
    if b"\0" not in head:
        return None
    scores = {}
    for name in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        text = head.decode(name, "replace")
        plain = len(text.encode("ascii", "ignore"))
        is_telling = plain >= max(2, len(text) // 10) or (
            "\n" in text and head.count(0) >= head.count(b"\n") > 1
        )
        if is_telling and not _CONTROL.search(text):
            scores[name] = plain
    return max(scores, key=scores.__getitem__, default=None)


@dataclass
class _Evidence:
    valid: int = 0  # Characters beyond ASCII that are sound UTF-8.
    invalid: int = 0
    line: int = 0  # Of the first invalid byte.
    words: list[bytes] = field(default_factory=list)


def _scan(path: str) -> _Evidence:
    evidence = _Evidence()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    words: dict[bytes, None] = {}
    tail, sampled = b"", 0
    for chunk in streams.chunks(path):
        if chunk.isascii() and tail.isascii():
            tail = chunk[-64:]
            continue
        text = decoder.decode(chunk)
        invalid = max(0, text.count("\ufffd") - chunk.count("\ufffd".encode()))
        evidence.invalid += invalid
        evidence.valid += len(text) - len(text.encode("ascii", "ignore")) - invalid
        # Sound chunks get a small share of the sample: enough to show a mix of encodings.
        if sampled < (_SAMPLE_RUNS if invalid else _SAMPLE_RUNS // 10):
            data = tail + chunk
            for match in _WORD.finditer(data):
                is_cut = (tail and not match.start()) or (
                    match.end() == len(data) and len(chunk) == streams.CHUNK_BYTES
                )
                if not is_cut:
                    words[match[0][:400]] = None
                sampled += 1
                if sampled >= (_SAMPLE_RUNS if invalid else _SAMPLE_RUNS // 10):
                    break
        tail = chunk[-64:]
    evidence.invalid += len(decoder.decode(b"", final=True))
    evidence.words = list(words)
    if evidence.invalid:
        evidence.line = _first_invalid_line(path)
    return evidence


def _first_invalid_line(path: str) -> int:
    decoder = codecs.getincrementaldecoder("utf-8")()
    line, previous = 1, b""
    for chunk in streams.chunks(path):
        line -= previous.endswith(b"\r") and chunk.startswith(b"\n")
        try:
            decoder.decode(chunk)
        except UnicodeDecodeError as error:
            return line + streams.count_line_ends(error.object[: error.start])
        line, previous = line + streams.count_line_ends(chunk), chunk
    return line
