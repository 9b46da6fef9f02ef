"""The line between a local run's workers and its launcher: progress, failure and stopping.

Beam's metrics arrive only when a run has ended, and its local workers go on after one of them
fails. They are threads of the launcher's process, so they can share this object instead. On a
remote worker it unpickles to a monitor that nobody listens to.
"""

import contextlib
import contextvars
import threading
import uuid
from collections.abc import Iterator
from typing import Any

from shardmill.workers import helpers

_live: dict[str, "Monitor"] = {}
_building: contextvars.ContextVar["Monitor | None"] = contextvars.ContextVar("run", default=None)


class Progress:
    """Hears how far a run has come. This one tells nobody."""

    def begin(self, total: int, unit: str) -> None: ...

    def advance(self, done: int) -> None: ...

    def close(self) -> None: ...


class Monitor:
    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress or Progress()
        self.failure: BaseException | None = None
        self.result: Any = None
        self._id = uuid.uuid4().hex
        self._stopping = threading.Event()
        self._busy = 0
        self._changed = threading.Condition()

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self._id,)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Be the monitor of the transforms that are applied, and run, inside this block."""
        _live[self._id] = self
        token = _building.set(self)
        try:
            yield
        finally:
            _building.reset(token)
            self.progress.close()
            # A stopped run's idle workers may still look for it, and must find it stopped.
            if not self._stopping.is_set():
                del _live[self._id]

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Wrap one piece of a worker's work: the first failure stops all the others."""
        with self._changed:
            self.check()
            self._busy += 1
        token = helpers.stop_event.set(self._stopping)
        try:
            yield
        except Exception as error:
            if self._id in _live and not self._stopping.is_set():
                self.failure = error
                self.stop()
            raise
        finally:
            helpers.stop_event.reset(token)
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

    def check(self) -> None:
        if self._stopping.is_set():
            raise helpers.Stopped

    def stop(self) -> None:
        helpers.interrupt(self._stopping)

    def wait_until_idle(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._busy, seconds)


def current() -> Monitor:
    """The monitor of the graph being built. A user's own pipeline has an idle one."""
    return _building.get() or Monitor()


def _find(monitor_id: str) -> Monitor:
    return _live.get(monitor_id) or Monitor()
