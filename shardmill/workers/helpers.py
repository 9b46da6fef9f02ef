"""Helper processes, for plain functions that hold the GIL or can crash.

A worker borrows one for the length of a call, so there are never more at work than workers.
They import no Beam, need no `__main__` guard, and end when this process does.
"""

import codecs
import contextlib
import contextvars
import fcntl
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar

from shardmill.errors import SurroundingsError
from shardmill.workers import own_code, residents, stalls

T = TypeVar("T")

PATIENCE = 60.0  # Seconds on one image, or idle, before an ordinary call is given up.
# How many times as long a user's code may take. Its first call may fetch a model and load it.
_USERS_FIRST_CALL, _USERS_LATER_CALL = 60, 10
_SECONDS_TO_START = 120
_SECONDS_TO_DIE = 2  # A process in the middle of a read from a dead disk may never go.
_START = (
    "import sys; sys.path[:] = sys.argv[4:]; from shardmill.workers.serving import serve; serve()"
)
# The workers already fill the cores, and an idle thread pool slows the start.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
# glibc would hand each batch's buffers back to the kernel, and then fault them in again.
_KEEP_BUFFERS = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(32 * 2**20))
_PIPE_BYTES = 2**20  # With the usual 64 KB, both ends would sleep and wake for every photo.
_FOR_STORES = ("AWS_", "GOOGLE_", "STORAGE_")
_SENT_BY_OTHERS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)

Ending = Literal["crashed", "stalled", "disturbed"]  # The last is never the input's doing.


class HelperCrashed(SurroundingsError):
    """The helper died during a call, or was stuck and has been ended."""

    ending: Ending = "crashed"
    cause = ""


class _NoStart(SurroundingsError):
    pass


class Stopped(Exception):
    """Ends a worker's work, because the run as a whole is ending. It is never tried again."""

    _tagged_with_step = True  # Or Beam logs it as a failure, perhaps after the run has returned.


class _Helper:
    def __init__(self, preload: str) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self._ready = False
        self.interrupted = False
        self.settings = _store_settings()
        self._residents: set[bytes] = set()
        watched, held = os.pipe()
        self._lifeline = os.fdopen(held, "wb")
        heard, told = os.pipe()
        os.set_blocking(heard, False)
        self._printed = os.fdopen(heard, "rb", buffering=0)
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, str(watched), str(told), preload, *_import_path()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,  # C decoders chatter here about files that we report properly.
                pass_fds=[watched, told],
                env={**_KEEP_BUFFERS, "MALLOC_ARENA_MAX": "1", **_ONE_THREAD, **os.environ},
            )
        except OSError as error:
            self._log.close()
            self._lifeline.close()
            self._printed.close()
            raise _NoStart(f"A helper process could not start ({error.strerror}).") from None
        finally:
            os.close(watched)
            os.close(told)
        if sys.platform == "linux" and self.process.stdout:
            with contextlib.suppress(OSError):  # A user has only so much room for pipes.
                fcntl.fcntl(self.process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def call(self, function: Callable[..., Any], arguments: Any, seconds: float) -> Any:
        assert self.process.stdin
        try:
            if not self._ready:
                self._ready = self._answer(_SECONDS_TO_START)
            sender = residents.Sender(self.process.stdin, self._residents)
            sender.dump((function, arguments))
            if sender.named:
                seconds *= (
                    _USERS_FIRST_CALL if sender.named - self._residents else _USERS_LATER_CALL
                )
                self._residents |= sender.named
            pickle.dump(seconds, self.process.stdin)
            self.process.stdin.flush()
            return self._answer(seconds)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._death(seconds) from None

    def is_usable(self) -> bool:
        """One that started under other settings would read from another store."""
        return self.process.poll() is None and self.settings == _store_settings()

    def _answer(self, seconds: float) -> Any:
        assert self.process.stdout
        pipe, pid = self.process.stdout.fileno(), self.process.pid
        state = stalls.await_answer(pipe, pid, seconds, (self._printed.fileno(), self._relay))
        if state == "ready":
            return pickle.load(self.process.stdout)
        if state == "asleep":
            raise self._failure("stalled", f"idle for {seconds:.0f} s")
        raise self._failure("disturbed", f"no answer from a disk for {seconds:.0f} s")

    def _relay(self) -> None:
        """What a user's code prints goes to our standard error, which a notebook shows too."""
        if printed := self._printed.read(2**20):
            with contextlib.suppress(OSError, ValueError, AttributeError):  # It may be closed.
                sys.stderr.write(self._decoder.decode(printed))
                sys.stderr.flush()

    def _death(self, seconds: float) -> Exception:
        self._reap()  # Its pipe closes a moment before its own exit code is known.
        code = self.process.returncode or 0
        if code == -stalls.OUT_OF_TIME:
            return self._failure("stalled", f"over {seconds:.0f} s of processor time")
        cause = str(signal.strsignal(-code)) if code < 0 else f"exit code {code}"
        return self._failure("disturbed" if -code in _SENT_BY_OTHERS else "crashed", cause)

    def _failure(self, ending: Ending, cause: str) -> Exception:
        if self.interrupted:
            return Stopped()
        if not self._ready:
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            return _NoStart(f"A helper process could not start ({cause}). {last_words}".strip())
        verb = "died" if self.process.returncode is not None else "was stuck"
        crash = HelperCrashed(f"A helper process {verb} ({cause}).")
        crash.ending, crash.cause = ending, cause
        return crash

    def _reap(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_DIE)

    def interrupt(self) -> None:
        self.interrupted = True
        self.process.kill()

    def close(self) -> None:
        self.process.kill()
        self._reap()
        pipes = self.process.stdin, self.process.stdout, self._lifeline, self._printed
        for file in (*pipes, self._log):
            with contextlib.suppress(OSError):
                assert file
                file.close()


def _import_path() -> list[str]:
    """The caller's, less the working folder, which may be a source that holds a `numpy.py`."""
    ours = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    paths = [os.path.abspath(path) for path in sys.path if isinstance(path, str)]
    return [path for path in paths if path == ours or not own_code.is_working_folder(path)]


def _store_settings() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if name.startswith(_FOR_STORES)}


_lock = threading.Lock()
_idle: list[_Helper] = []
_busy: dict[_Helper, threading.Event | None] = {}
_runs = 0
# Holds the event that is set when the calling worker's run ends.
stop_event = contextvars.ContextVar[threading.Event | None]("stop_event", default=None)
_is_in_place = contextvars.ContextVar("is_in_place", default=False)


@contextlib.contextmanager
def in_place() -> Iterator[None]:
    """For code that is in a helper already, whose calls then need no other."""
    token = _is_in_place.set(True)
    try:
        yield
    finally:
        _is_in_place.reset(token)


def call(function: Callable[..., T], *arguments: Any) -> T:
    """Run a module-level function in a helper. Its exceptions are raised here."""
    if _is_in_place.get():
        return function(*arguments)
    try:
        return _call(function, arguments, PATIENCE, fresh=False)
    except _NoStart:  # It may have been killed as it started.
        return call_fresh(PATIENCE, function, *arguments)


def call_fresh(seconds: float, function: Callable[..., T], *arguments: Any) -> T:
    """Like `call`, in a process that has done nothing else, and with a limit of its own."""
    try:
        return _call(function, arguments, seconds, fresh=True)
    except _NoStart:
        return _call(function, arguments, seconds, fresh=True)


def _call(function: Callable[..., T], arguments: Any, seconds: float, *, fresh: bool) -> T:
    with _lock:
        if (stop := stop_event.get()) and stop.is_set():
            raise Stopped
        while _idle and not _idle[-1].is_usable():
            _idle.pop().close()
        helper = _idle.pop() if _idle and not fresh else _Helper(function.__module__)
        _busy[helper] = stop
    is_kept = False
    try:
        succeeded, value = helper.call(function, arguments, seconds)
        is_kept = not fresh
    finally:
        with _lock:
            del _busy[helper]
            if is_kept := is_kept and not helper.interrupted:
                _idle.append(helper)
        if not is_kept:
            helper.close()
    if not succeeded:
        raise value
    result: T = value
    return result


@contextlib.contextmanager
def started(count: int, preload: str) -> Iterator[None]:
    """Start helpers ahead of their first call, and end them all with the last run that is open."""
    global _runs
    with _lock:
        _runs += 1
    try:
        with _lock:
            _idle.extend(_Helper(preload) for _ in range(count - len(_idle)))
        yield
    finally:
        with _lock:
            _runs -= 1
            while _idle and not _runs:
                _idle.pop().close()


def interrupt(stop: threading.Event) -> None:
    """End one run's calls under way, and refuse its later ones."""
    with _lock:
        stop.set()
        for helper, its_stop in _busy.items():
            if its_stop is stop or (its_stop is None and _runs <= 1):
                helper.interrupt()
