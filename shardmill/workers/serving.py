"""A helper process's own side of the pipe. `shardmill.workers.helpers` is the caller's."""

import fcntl
import gc
import os
import pickle
import signal
import sys
import threading
from typing import Any

from shardmill.workers import stalls


def serve() -> None:
    """Answer calls until the pipe closes."""
    lifeline, preload = int(sys.argv[1]), sys.argv[2]
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the launcher's to handle.
    signal.signal(stalls.OUT_OF_TIME, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [stalls.OUT_OF_TIME])
    _end_with(lifeline)
    gc.set_threshold(400_000, 20, 100)  # Imports make many objects and no garbage.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A stray print must not reach the pipe.
    if preload:
        __import__(preload)
    answer: Any = True
    while True:
        try:
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
            function, arguments, seconds = pickle.load(sys.stdin.buffer)
        except (EOFError, BrokenPipeError):
            os._exit(0)
        try:
            with stalls.limited(seconds):
                answer = True, function(*arguments)
        except Exception as error:
            answer = False, _portable(error)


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
