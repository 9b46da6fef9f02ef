"""Keeping Beam's log noise from the user."""

import contextlib
import functools
import logging
import threading
import warnings
from collections.abc import Iterator

from shardmill.workers.helpers import Stopped

_WORKER_THREADS = ("run_worker_", "read_state", "read_grpc_client_inputs")


def hide_stopped_workers() -> None:
    """Beam logs a stopped worker's end as a failure, and may do so after the run has returned."""
    logging.getLogger("apache_beam.runners.common").addFilter(_is_not_a_stop)


def _is_not_a_stop(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], Stopped))


@functools.cache
def quiet_loopback_workers() -> None:
    """Workers in this process fail loudly when their runner hangs up, even after the job's end.

    They also print each failure. One that matters fails the job, which reports it.
    """
    import grpc  # type: ignore[import-untyped]
    from apache_beam.runners.worker import sdk_worker

    vars(sdk_worker)["print"] = lambda *_, **__: None

    report = threading.excepthook

    def report_others(failure: threading.ExceptHookArgs) -> None:
        is_beams = failure.thread and failure.thread.name.startswith(_WORKER_THREADS)
        if not (is_beams and isinstance(failure.exc_value, grpc.RpcError)):
            report(failure)

    threading.excepthook = report_others
    for name in ("common", "worker.data_plane", "worker.sdk_worker"):
        logging.getLogger(f"apache_beam.runners.{name}").addFilter(_is_not_a_disconnection)


def _is_not_a_disconnection(record: logging.LogRecord) -> bool:
    text = logging.Formatter().format(record)  # Some records hold their traceback only as text.
    return not ("grpc._channel." in text or f"{Stopped.__module__}.{Stopped.__name__}" in text)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hold back Beam's log, which repeats each failure as a traceback. Some of it is the root's."""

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
