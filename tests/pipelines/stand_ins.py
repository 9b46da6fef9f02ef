"""Replacements for `prepare_files`, which helper processes import by name."""

import errno
import os
import time
from pathlib import Path


def _sign_in():
    folder = Path(os.environ["CALLS"])
    (folder / str(os.getpid())).touch()
    return folder


def hang(*_):
    _sign_in()
    time.sleep(600)


def fail_once_both_work(paths, *_):
    folder = _sign_in()
    while len(os.listdir(folder)) < 2:
        time.sleep(0.01)
    if f"/{os.environ['FAILING']}/" not in paths[0]:
        hang()
    raise OSError(errno.EIO, "Input/output error", paths[0])
