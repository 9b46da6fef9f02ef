"""Packing small files into units of work."""

import contextvars
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from shardmill.messages import as_text
from shardmill.sources.base import Unit
from shardmill.storage.tree import File

# Local workers take units in turn and never steal, so units are small and cost about the same.
UNIT_BYTES = 16 * 2**20
_BYTES_PER_FILE = 48 * 2**10  # What opening a file costs, as if it were this much longer.

Cut = Callable[[Iterator[File]], Iterator[Unit]]
_on_skip = contextvars.ContextVar[Callable[[File], None] | None]("on_skip", default=None)


def pack(
    files: Iterable[File], is_data: Callable[[File], bool], least_cost: int = _BYTES_PER_FILE
) -> Iterator[Unit]:
    """`least_cost` is what an empty file counts for. A lower one packs more tiny files together."""
    chosen: list[File] = []
    skipped, cost = Counter[str](), 0
    for file in files:
        if not is_data(file):
            skipped[skipped_as(file)] += 1
            continue
        chosen.append(file)
        cost += file.size + min(least_cost + file.size, _BYTES_PER_FILE)
        if cost >= UNIT_BYTES:
            yield Unit(tuple(chosen), skipped)
            chosen, skipped, cost = [], Counter(), 0
    if chosen or skipped:
        yield Unit(tuple(chosen), skipped)


def telling_of_skips(cut: Iterator[Unit], on_skip: Callable[[File], None]) -> Iterator[Unit]:
    """Every format counts what it skips through `skipped_as`, so none has more to do."""
    context = contextvars.copy_context()
    context.run(_on_skip.set, on_skip)
    while unit := context.run(next, cut, None):
        yield unit


def skipped_as(file: File) -> str:
    """Report a file as skipped. Gives the heading under which the summary counts it."""
    if on_skip := _on_skip.get():
        on_skip(file)
    if file.kind == "loop":
        return "looping link"
    is_dot_file = posixpath.basename(file.key).rfind(".") == 0
    if file.kind == "ignored" and file.extension and not is_dot_file:
        return f"{as_text(file.extension)} (hidden or excluded)"
    if file.key.lower().endswith(f".tar{file.extension}") and file.extension != ".tar":
        return as_text(f".tar{file.extension}")
    return as_text(file.extension) or "no extension"
