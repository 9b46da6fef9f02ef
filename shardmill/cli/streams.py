"""The standard streams, which may be closed, full, or left by their reader."""

import os
import sys


def prepare() -> None:
    """A closed stream gets the null device, or else the next file opened would take its number."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r"))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def show(text: str) -> None:
    """Print a result. A reader that has had enough, as `head` soon has, is no failure."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For the flush at exit.
    except OSError as error:
        error.filename = "standard output"
        raise
