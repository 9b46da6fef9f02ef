"""The lists of what a data set lacks: rejects, dropped boxes, and records left out on purpose."""

import heapq
import json
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from shardmill import storage
from shardmill.records.batch import Batch
from shardmill.shards import names

Entry = dict[str, Any]

# A merge holds one block of each file, however many entries there are.
FILES_PER_MERGE = 128
BLOCK_BYTES = 2**17


def entries_of(batch: Batch) -> dict[str, list[Entry]]:
    """By the name of their list."""
    return {
        names.REJECTS: [rejection.to_json() for rejection in batch.rejections],
        names.DROPPED_BOXES: [box.to_json() for box in batch.dropped_boxes()],
        names.LEFT_OUT: batch.left_out(),
    }


def write(path: str, entries: Iterable[Entry]) -> None:
    storage.write(path, map(_line, sorted(entries, key=_order)))


def read(path: str) -> Iterator[Entry]:
    return _read(path, storage.read(path, 0, BLOCK_BYTES))


def merge(paths: Iterable[str], target: str) -> None:
    """Join the workers' files, in an order that doesn't depend on which worker met what.

    Many are joined in passes, through new files beside them. The given ones stay, for a retry.
    """
    waiting = list(paths)
    while len(waiting) > FILES_PER_MERGE:
        group, waiting = waiting[:FILES_PER_MERGE], waiting[FILES_PER_MERGE:]
        waiting.append(storage.join(group[0].rpartition("/")[0], f"{uuid.uuid4().hex}.list"))
        _join(group, waiting[-1])
    _join(waiting, target)


def _join(paths: list[str], target: str) -> None:
    heads = list(storage.overlapped(target, lambda path: storage.read(path, 0, BLOCK_BYTES), paths))
    merged = heapq.merge(*map(_read, paths, heads), key=_order)
    storage.write(target, map(_line, merged))


def _order(entry: Entry) -> tuple[str, int, str]:
    if "id" in entry:
        return entry["id"], 0, f"{entry['reason']} {entry['same_as']}"
    return entry["source"], entry.get("line") or entry.get("record") or 0, entry["message"]


def _line(entry: Entry) -> bytes:
    line = json.dumps(entry, ensure_ascii=False) + "\n"
    return line.encode("utf-8", "backslashreplace")


def _read(path: str, block: bytes) -> Iterator[Entry]:
    offset, unfinished = 0, b""
    while block:
        *lines, unfinished = (unfinished + block).split(b"\n")
        yield from map(json.loads, lines)
        offset += len(block)
        block = storage.read(path, offset, BLOCK_BYTES) if len(block) == BLOCK_BYTES else b""
    if unfinished:
        raise OSError(0, "this staged file is shorter than when it was written", path)
