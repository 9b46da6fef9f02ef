"""LIBSVM and SVMlight files for shardmill. A line is `target [qid:N] index:value ... # comment`.

With this folder installed, `shardmill convert train.svm shards/` stores `indices` from 0 and their
`values`, as tf.io.SparseFeature reads them.
"""

from collections.abc import Iterator
from typing import Any, TextIO

from shardmill.formats import FormatOption, Reject, record_format


def read(file: TextIO, zero_based: bool = False) -> Iterator[dict[str, Any] | Reject]:
    for number, line in enumerate(file, 1):
        if words := line.partition("#")[0].split():
            try:
                yield parse(words, first=0 if zero_based else 1)
            except ValueError as error:
                yield Reject(str(error), line=number)


def parse(words: list[str], first: int) -> dict[str, Any]:
    record: dict[str, Any] = {"target": float(words[0]), "indices": [], "values": []}
    for word in words[1:]:
        key, colon, value = word.partition(":")
        if not colon:
            raise ValueError(f"expected index:value, not {word!r}")
        if key == "qid":
            record["qid"] = int(value)
        elif int(key) < first:
            raise ValueError(f"the index {key} is below {first}; see --zero-based")
        else:
            record["indices"].append(int(key) - first)
            record["values"].append(float(value))
    return record


FORMAT = record_format(
    "libsvm",
    ["*.libsvm", "*.svm", "*.svmlight"],
    read,
    options={"zero_based": FormatOption("the file's indices count from 0, not from 1", bool)},
)
