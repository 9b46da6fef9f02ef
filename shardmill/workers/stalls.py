"""Noticing that a helper process is stuck, by clocks that a slow or suspended machine stops.

A helper that spins is ended by the kernel, which needs no help from a decoder that holds the GIL.
One that waits for ever is noticed by its caller.
"""

import contextlib
import select
import signal
import time
from collections.abc import Callable, Iterator
from typing import Literal

OUT_OF_TIME = signal.SIGPROF
_TICK = 0.25  # Seconds.

_allowed = 0.0
_wound_at = 0.0


@contextlib.contextmanager
def limited(seconds: float) -> Iterator[None]:
    """End this process if it spends that much processor time on one image."""
    global _allowed
    _allowed = seconds
    _wind()
    try:
        yield
    finally:
        _allowed = 0
        _wind()


def next_image() -> None:
    """Start the limit anew. Small images share one start, which spares each a system call."""
    if _allowed and time.monotonic() - _wound_at > _TICK:
        _wind()


def _wind() -> None:
    global _wound_at
    _wound_at = time.monotonic()
    signal.setitimer(signal.ITIMER_PROF, _allowed)


def await_answer(
    pipe: int, pid: int, seconds: float, aside: tuple[int, Callable[[], None]] | None = None
) -> Literal["ready", "asleep", "on disk"]:
    """Wait until the pipe can be read, or the process has been idle that long without a break.

    Ticks are counted and no clock is read, so a suspension of any length is one tick. `aside` is
    a second pipe, and what empties it.
    """
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    if aside:
        poll.register(aside[0], select.POLLIN)
    idle, before = 0.0, None
    while True:
        events = dict(poll.poll(_TICK * 1000))
        if aside and aside[0] in events:
            aside[1]()
            if not events[aside[0]] & select.POLLIN:  # Closed, and so ready for ever.
                poll.unregister(aside[0])
        if pipe in events:
            return "ready"
        if events:
            idle = 0
            continue
        now = _activity(pid)
        # A process that waits for a core is in state R, and a suspended one in T.
        idle = idle + _TICK if now == before and now[0] in (b"S", b"D") else 0
        if idle >= seconds:
            return "asleep" if now[0] == b"S" else "on disk"
        before = now


def _activity(pid: int) -> tuple[bytes, int]:
    """A process's state, and the processor time that it has used. Only Linux tells."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        return fields[0], int(fields[11]) + int(fields[12])
    except (OSError, IndexError):
        return b"", 0
