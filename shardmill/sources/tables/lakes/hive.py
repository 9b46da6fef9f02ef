"""`key=value` folders, read as PyArrow's dataset module reads them."""

import os
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

import pyarrow as pa

from shardmill.errors import DataError
from shardmill.messages import as_text

_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_partition(name: str) -> bool:
    return name.find("=") > 0


def is_hidden(key: str) -> bool:
    """As in Spark, a partition's key may start with `_`."""
    return any(name.startswith("_") and not is_partition(name) for name in key.split("/"))


def texts_in(folder: str) -> dict[str, str | None]:
    """The value of each key in a path."""
    pairs = (name.split("=", 1) for name in folder.split("/") if is_partition(name))
    try:
        texts = {_unescaped(key): _unescaped(value) for key, value in pairs}
    except UnicodeDecodeError:
        raise DataError(
            f"{as_text(folder)}: a partition's name must be UTF-8, also in its % escapes. "
            "Rename the folder."
        ) from None
    return {key: None if text == _NULL else text for key, text in texts.items()}


def types_of(folders: Iterable[str]) -> dict[str, pa.DataType]:
    """A key holds numbers if all its values fit 32-bit integers, and otherwise text."""
    values: dict[str, set[str]] = {}
    for folder in folders:
        for key, text in texts_in(folder).items():
            values.setdefault(key, set()).update(() if text is None else [text])
    return {key: _type_of(texts) for key, texts in values.items()}


def _type_of(texts: set[str]) -> pa.DataType:
    try:
        pa.array(texts, pa.string()).cast(pa.int32())
    except pa.ArrowInvalid:
        return pa.string()
    return pa.int32() if texts else pa.string()


def _unescaped(text: str) -> str:
    return unquote_to_bytes(os.fsencode(text)).decode()
