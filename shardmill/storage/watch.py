"""Noticing that a file changed while a piece of work was reading it."""

import contextlib
import contextvars
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from shardmill import storage
from shardmill.errors import SurroundingsError
from shardmill.storage import threads
from shardmill.storage.tree import stamp_of

T = TypeVar("T")


class Watch:
    """Learns which files some work opens, and compares their stamps when it ends or fails.

    A change also explains a failure, so it is reported in that failure's place.
    """

    def __init__(
        self, expected: Callable[[str], int | None], is_exempt: Callable[[str], bool]
    ) -> None:
        """`expected` gives a path's earlier stamp. Without one, it is taken as the file opens."""
        self._expected, self._is_exempt = expected, is_exempt
        self.stamps: dict[str, int] = {}

    def call(self, work: Callable[[], T]) -> T:
        [result] = self.iterate(lambda: [work()])
        return result

    def iterate(self, work: Callable[[], Iterable[T]]) -> Iterator[T]:
        # A context of its own, since what runs between two items is no part of the work.
        context = contextvars.copy_context()
        context.run(threads.on_open.set, self._note)
        try:
            items = context.run(lambda: iter(work()))
            while True:
                try:
                    item = context.run(next, items)
                except StopIteration:
                    break
                yield item
        except Exception:
            with contextlib.suppress(OSError):  # If the disk is failing, the first error says so.
                check_unchanged(self.stamps)
            raise
        check_unchanged(self.stamps)

    def _note(self, path: str) -> None:
        if path in self.stamps or self._is_exempt(path):
            return
        if stamp := self._expected(path):
            self.stamps[path] = stamp
            return
        with contextlib.suppress(PermissionError):  # Opening it will tell.
            if (entry := storage.describe(*posixpath.split(path))).kind == "file":
                self.stamps[path] = stamp_of(entry)


def check_unchanged(stamps: Mapping[str, int]) -> None:
    for path, entry in storage.describe_all(sorted(stamps)):
        if stamp_of(entry) != stamps[path]:
            what = "was removed" if entry.kind == "broken_link" else "changed"
            raise SurroundingsError(
                f"{path}: it {what} during the run, so the records could mix two versions of the "
                "source. Run again once nothing is writing to it."
            )
