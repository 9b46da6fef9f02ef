"""SIGINT and SIGTERM for the command: unwind the run, and exit soon even if that gets stuck."""

import os
import signal
import threading
import time
from collections.abc import Callable

_SECONDS_TO_UNWIND = 6.0

received: int | None = None
_is_over = False
_seconds = _SECONDS_TO_UNWIND


class Terminated(BaseException):
    """SIGTERM, raised so that it unwinds a run as Ctrl-C does."""


def listen(report: Callable[[int], object]) -> None:
    """`report` is called with the exit code, from another thread, if the exit has to be forced."""
    heard, told = os.pipe()
    os.set_blocking(told, False)
    # Python's handlers wait for the main thread, which may be deep in a call that never returns.
    signal.set_wakeup_fd(told, warn_on_full_buffer=False)
    threading.Thread(target=_enforce, args=[heard, report], daemon=True).start()
    signal.signal(signal.SIGTERM, _unwind)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # As in a shell's background job.
        signal.signal(signal.SIGINT, _unwind)


def allow(seconds: float) -> None:
    """Give the unwinding longer, where cutting it short would leave something running."""
    global _seconds
    _seconds = seconds


def finish() -> None:
    """The outcome is settled, and a signal no longer changes it."""
    global _is_over
    _is_over = True


def _unwind(number: int, _: object) -> None:
    global received
    # Signals often come in pairs, to the process and to its group. The second would cut into the
    # clearing up.
    if received is None and not _is_over:
        received = number
        raise KeyboardInterrupt if number == signal.SIGINT else Terminated


def _enforce(heard: int, report: Callable[[int], object]) -> None:
    while (number := os.read(heard, 1)[0]) not in (signal.SIGINT, signal.SIGTERM):
        pass
    time.sleep(_seconds)
    # As safe as a SIGKILL, which the output is built to survive. The helpers die with us.
    code = 128 + number
    last_words = threading.Thread(target=report, args=[code], daemon=True)
    last_words.start()
    last_words.join(1)  # Nobody may be reading the pipe.
    os._exit(code)
