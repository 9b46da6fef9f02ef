"""Adding a source format from another package.

Make one with `record_format`, and name it under the entry point group `shardmill.formats`. The
module is imported for every call, so it should import slow libraries only when it reads.
"""

import fnmatch
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardmill.config import values
from shardmill.config.convert import options_in
from shardmill.config.formats import Format
from shardmill.config.option import Option

__all__ = ["FormatOption", "Reject", "record_format"]

_TAKES = (
    *options_in("images"),
    *("column", "label_column", "split_column", "image_column", "date_format", "list_separator"),
    "list_gaps",
)


@dataclass(frozen=True)
class Reject:
    """Yielded in place of a record that can't be read. It goes to rejects.jsonl.

    `reason` is the heading that it is counted under. `line` is by default the record's number.
    """

    message: str
    reason: str = "bad_record"
    line: int | None = None


@dataclass(frozen=True)
class FormatOption:
    """A flag, a config key and a Python keyword in one. The manifest records its value.

    `parse` takes a flag's text or a Python value, and may raise ValueError. `bool` makes a switch.
    """

    help: str
    parse: Callable[[Any], Any] = str


def record_format(
    name: str,
    files: str | Sequence[str],
    read: Callable[..., Iterable[Mapping[str, Any] | Reject]],
    *,
    options: Mapping[str, FormatOption] | None = None,
    binary: bool = False,
) -> Format:
    """A format whose files each hold records.

    Args:
        name: What `--format` calls it.
        files: Patterns for its files' names, such as `*.conll`. Case and a last `.gz` don't count.
        read: Takes an open file, and as keywords those of `options` that the user gave. Yields a
            dict or a `Reject` for each record, the same each time. The keys `class_name`, `split`
            and `image` give the record's class, split and image; all others are columns.
        options: Its own, by their Python names.
        binary: Open the files as bytes, not as text. Either way, gzip is undone.
    """
    patterns = [pattern.lower() for pattern in values.texts(files)]

    def is_named(file: str) -> bool:
        spellings = (file.lower(), file.lower().removesuffix(".gz"))
        return any(fnmatch.filter(spellings, pattern) for pattern in patterns)

    return Format(
        name,
        "shardmill.sources.record_files:RecordFiles",
        is_named=is_named,
        takes=_TAKES if binary else (*_TAKES, "encoding"),
        options={key: _declared(option, name) for key, option in (options or {}).items()},
        reader=(read, binary),
    )


def _declared(option: FormatOption, format: str) -> Option:
    if option.parse is bool:
        return Option(values.switch, format, option.help, flag="switch")
    return Option(option.parse, format, option.help, "VALUE")
