"""Numbers, names and lists as they appear in messages, with no credential or terminal code."""

import re
import sys
from collections.abc import Iterable

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:SECRET|TOKEN|PASSWORD|PASSWD|PASSPHRASE|SIGNATURE|CREDENTIALS?"
    r"|(?:ACCESS|ACCOUNT|API|PRIVATE|SECRET)_?KEY(?:_ID)?)$",
    re.IGNORECASE,
)
# A password may hold slashes, as AWS's keys do. A port before a path isn't one.
_USER = re.compile(r"(?<=://)(?:[^\s/]+|[^\s/:@]*:(?!\d+/)[^\s@]*)@")
_QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"]*)")
_SIGNED = re.compile(r"(?:sig|signature|token|key|credential|password|secret)=", re.IGNORECASE)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], most: int = 5) -> str:
    shown = list(names)
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def byte_size(size: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.0f} {unit}" if unit == "B" or size >= 100 else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def as_text(name: str | bytes) -> str:
    """A file name as valid Unicode, with any byte that isn't UTF-8 written as \\xNN."""
    raw = name if isinstance(name, bytes) else name.encode("utf-8", "surrogateescape")
    return raw.decode("utf-8", "backslashreplace")


def printable(text: str) -> str:
    """One line that is safe for a terminal: control characters and line breaks are spelled out."""
    return text if text.isprintable() else "".join(map(_spelled, text))


def _spelled(character: str) -> str:
    if "\udc80" <= character <= "\udcff":
        return as_text(character)
    return character if character.isprintable() else ascii(character)[1:-1]


def as_lines(lines: Iterable[str]) -> str:
    """The only way to a line break on a terminal, so that none in the data passes for ours."""
    return "\n".join(map(printable, lines))


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def redacted(text: str) -> str:
    """With *** for the user and password, and for the signed query, of every URL in the text."""
    if "://" not in text:
        return text
    text = _QUERY.sub(lambda url: f"{url[1]}***" if _SIGNED.search(url[2]) else url[0], text)
    return _USER.sub("***@", text)


def say(*lines: str) -> None:
    print(as_lines(map(redacted, lines)), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    say(f"warning: {text}")
