"""Text as people save it: configs, class lists, and the bytes of CSV and JSON files."""

import logging

from shardmill.errors import UsageError
from shardmill.storage.text.detection import detect_encoding
from shardmill.storage.text.streams import chunks

__all__ = ["detect_encoding", "read_text"]

_log = logging.getLogger(__name__)
_REMEDY = "Save it as UTF-8."


def read_text(path: str) -> str:
    """A small file's text, with plain newlines."""
    try:
        encoding, warning = detect_encoding(path, None, remedy=_REMEDY)
        data = b"".join(chunks(path))
    except (FileNotFoundError, IsADirectoryError) as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        name = encoding.removesuffix("-sig").upper()
        raise UsageError(f"{path}, line {line}: the text isn't {name}. {_REMEDY}") from None
    if "\0" in text:
        raise UsageError(f"{path}: this isn't UTF-8 text. {_REMEDY}")
    if warning:
        _log.warning(warning)
    return text.replace("\r\n", "\n").replace("\r", "\n")
