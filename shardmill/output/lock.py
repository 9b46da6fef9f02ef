"""One run at a time in an output folder. A dead run blocks nobody.

On a disk the kernel holds the lock. In an object store it is a lease.
"""

import contextlib
import fcntl
import os
import socket
import time
import uuid
from collections.abc import Iterator
from typing import TextIO

from shardmill import storage
from shardmill.errors import SurroundingsError
from shardmill.output.lease import Lease
from shardmill.shards import names


@contextlib.contextmanager
def held(folder: str) -> Iterator[Lease | None]:
    if storage.is_remote(folder):
        lease = Lease(folder, uuid.uuid4().hex)
        with lease.taken(_holder()):
            yield lease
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
            yield None
        finally:
            storage.delete(path)


def publishing(
    folder: str, run_id: str, lease: Lease | None
) -> contextlib.AbstractContextManager[None]:
    """On a store, a job with no launcher to hold the lock takes it for this step alone."""
    if lease:
        return lease.kept()
    if storage.is_remote(folder):
        return Lease(folder, run_id).taken(_holder())  # A retried bundle finds it its own.
    return contextlib.nullcontext()


def _holder() -> str:
    since = time.strftime("%Y-%m-%d %H:%M:%S %Z")
    return f"process {os.getpid()} on {socket.gethostname()}, since {since}"


def _sign(file: TextIO, path: str) -> None:
    holder = f"{_holder()}\n"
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
