"""Keeping Beam's noise from the user during a run, and leaving the process as it was found."""

import contextlib
import logging
import threading
import time
import warnings
from collections.abc import Iterator

from shardmill.pipelines.launch.replaced import replacing_in_beam

# The threads of a LOOPBACK worker, which fail loudly when their runner hangs up.
_WORKER_THREADS = ("run_worker_", "read_state", "read_grpc_client_inputs")
_SECONDS_TO_HANG_UP = 2

_lock = threading.Lock()
_undo = contextlib.ExitStack()
_running = 0


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Runs in several threads may end in any order: the first makes changes, the last undoes."""
    global _running
    try:
        with _lock:
            _running += 1
            if _running == 1:
                for change in (_without_log, _without_hang_ups, replacing_in_beam):
                    _undo.enter_context(change())
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                _undo.close()


@contextlib.contextmanager
def _without_log() -> Iterator[None]:
    """Beam's log repeats each failure as a traceback. Some of it goes to the root logger."""

    def is_not_beams(record: logging.LogRecord) -> bool:
        return "apache_beam" not in record.pathname

    root, beams = logging.getLogger(), logging.getLogger("apache_beam")
    prisms = logging.getLogger("PrismJobServer")  # Beam resets this one's level as Prism starts.
    levels, handlers = (root.level, beams.level), list(root.handlers)
    beams.setLevel(logging.CRITICAL)
    root.addFilter(is_not_beams)
    prisms.addFilter(is_not_beams)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="apache_beam")
            yield
    finally:
        root.removeFilter(is_not_beams)
        prisms.removeFilter(is_not_beams)
        root.setLevel(levels[0])
        beams.setLevel(levels[1])
        root.handlers[:] = handlers  # Beam calls basicConfig, which is the caller's to do.


@contextlib.contextmanager
def _without_hang_ups() -> Iterator[None]:
    """A failure that matters fails the job, which reports it."""
    report, earlier = threading.excepthook, set(threading.enumerate())

    def report_others(failure: threading.ExceptHookArgs) -> None:
        is_beams = failure.thread and failure.thread.name.startswith(_WORKER_THREADS)
        if not (is_beams and failure.exc_type.__module__.startswith("grpc")):
            report(failure)

    threading.excepthook = report_others
    try:
        yield
    finally:
        try:
            deadline = time.monotonic() + _SECONDS_TO_HANG_UP
            for thread in set(threading.enumerate()) - earlier:
                if thread.name.startswith(_WORKER_THREADS) and thread.is_alive():
                    thread.join(max(0, deadline - time.monotonic()))
        finally:
            threading.excepthook = report
