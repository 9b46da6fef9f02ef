"""A helper process's own side of the pipe. `shardmill.workers.helpers` is the caller's."""

import contextlib
import fcntl
import gc
import os
import pickle
import signal
import sys
import threading
from typing import Any

from shardmill.workers import stalls

# For `host_users_code`, once: the pipe for what is printed, and Python's own settings.
_unchanged: list[tuple[int, tuple[int, int, int]]] = []


def serve() -> None:
    """Answer calls until the pipe closes."""
    lifeline, printed, preload = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    del sys.argv[1:]
    os.set_inheritable(printed, False)
    _unchanged.append((printed, gc.get_threshold()))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the launcher's to handle.
    signal.signal(stalls.OUT_OF_TIME, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [stalls.OUT_OF_TIME])
    _end_with(lifeline)
    gc.set_threshold(400_000, 20, 100)  # Imports make many objects and no garbage.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A stray print must not reach the pipes, and nor must input().
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    if preload:
        __import__(preload)
    answer: Any = True
    while True:
        try:
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
            function, arguments = pickle.load(calls)
            seconds = pickle.load(calls)
        except (EOFError, BrokenPipeError):
            os._exit(0)
        try:
            with stalls.limited(seconds):
                answer = True, function(*arguments)
        except Exception as error:
            answer = False, _portable(error)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):  # A user's code may have closed or replaced it.
                stream.flush()


def host_users_code() -> None:
    """Make this helper an ordinary interpreter. In any other process, it does nothing.

    C libraries' standard error stays hidden, since decoders write about bad files there.
    """
    if _unchanged:
        printed, thresholds = _unchanged.pop()
        sys.stdout.flush()
        os.dup2(printed, 1)
        sys.stdout, sys.stderr = (
            open(pipe, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
            for pipe in (1, printed)
        )
        gc.freeze()
        gc.set_threshold(*thresholds)  # Or garbage that holds pixels would pile up.


def _portable(error: Exception) -> Exception:
    """An error that can't cross the pipe would look like a crash, and be blamed on the file."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def _end_with(lifeline: int) -> None:
    """Die when the caller does, which closes the other end of this pipe."""
    if sys.platform == "linux":
        # The kernel does it, as a stuck decoder may hold the GIL. PR_SET_PDEATHSIG won't do: it
        # fires when the thread that started this process ends.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    else:
        threading.Thread(target=_exit_at_end_of, args=[lifeline], daemon=True).start()


def _exit_at_end_of(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(0)
