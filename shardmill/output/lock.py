"""One run at a time in an output folder. The kernel holds the lock, so a dead run blocks nobody."""

import contextlib
import fcntl
import os
import socket
import time
from collections.abc import Iterator
from typing import TextIO

from shardmill import storage
from shardmill.errors import SurroundingsError
from shardmill.shards import names


@contextlib.contextmanager
def held(folder: str) -> Iterator[None]:
    if storage.is_remote(folder):  # Nothing there would free a dead run's lock.
        yield
        return
    path = storage.join(folder, names.LOCK)
    storage.make_folder(os.path.dirname(path))
    with open(path, "a+") as file:
        if not _acquire(file, path):
            file.seek(0)
            holder = file.read().strip() or "just started"
            raise SurroundingsError(f"{folder}: another run is writing here ({holder}).")
        try:
            _sign(file, path)
            yield
        finally:
            storage.delete(path)


def _sign(file: TextIO, path: str) -> None:
    since = time.strftime("%Y-%m-%d %H:%M:%S %Z")
    holder = f"process {os.getpid()} on {socket.gethostname()}, since {since}\n"
    with storage.naming(path):
        file.truncate(0)
        os.write(file.fileno(), holder.encode())  # A buffer would fail again on closing, unnamed.


def _acquire(file: TextIO, path: str) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have deleted the file between our opening it and locking it.
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except (BlockingIOError, FileNotFoundError):
        return False
