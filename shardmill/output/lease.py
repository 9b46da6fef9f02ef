"""The lock on a folder in an object store: an object that its holder keeps rewriting.

Every write is conditional on the version that was just read, so of two runs only one succeeds.
Whoever knows the holder's token can renew the lease, as the worker that publishes does.
"""

import contextlib
import json
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from shardmill import messages, storage, typed_json
from shardmill.errors import ShardmillError, SurroundingsError
from shardmill.shards import names
from shardmill.storage import remote

SECONDS = 60.0  # Without a renewal, after which the holder counts as dead.
_RENEWALS = 12  # In that time.
_CLOCKS_DIFFER = 15 * 60  # At most, or S3 would refuse the machine's requests.


@dataclass(frozen=True)
class Lease:
    folder: str
    token: str

    @property
    def _path(self) -> str:
        return storage.join(self.folder, names.LOCK)

    @contextlib.contextmanager
    def taken(self, holder: str) -> Iterator[None]:
        """`holder` tells other runs who this is."""
        self._take(holder)
        try:
            with self._renewing():
                yield
        finally:
            with contextlib.suppress(OSError, ShardmillError):  # It lapses in any case.
                if self._renew():  # So nobody can take it before it is deleted.
                    storage.delete(self._path)

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """For work that only the holder may do, in any process."""
        self.confirm()
        with self._renewing():
            yield

    def confirm(self) -> None:
        """After this, nobody can take the lease for a whole term."""
        if not self._renew():
            raise SurroundingsError(
                f"{self.folder}: this run has lost its lock, so another may have written here. "
                "This one has published nothing. Run it again."
            )

    def _take(self, holder: str) -> None:
        """A lease is watched, since its holder's clock can't be trusted to say when it lapses."""
        stamp, seen = remote.read_version(self._path)
        deadline, is_told = time.monotonic() + SECONDS, False
        while True:
            token, _, renewed = _parse(seen)
            is_old = time.time() - renewed > SECONDS + _CLOCKS_DIFFER
            if token == self.token or is_old or time.monotonic() > deadline:
                if remote.write_over(self._path, stamp, self._content(holder)):
                    return
            else:
                if not is_told:
                    messages.say(f"{self.folder} is locked. Checking that its run is alive.")
                    is_told = True
                time.sleep(SECONDS / _RENEWALS / 5)
            before, (stamp, seen) = seen, remote.read_version(self._path)
            if seen and seen != before:
                other = _parse(seen)[1]
                raise SurroundingsError(f"{self.folder}: another run is writing here ({other}).")

    def _renew(self) -> bool:
        """False once another run has taken it."""
        while True:
            stamp, seen = remote.read_version(self._path)
            token, holder, _ = _parse(seen)
            if token != self.token:
                return False
            if remote.write_over(self._path, stamp, self._content(holder)):
                return True

    @contextlib.contextmanager
    def _renewing(self) -> Iterator[None]:
        done = threading.Event()

        def keep_renewing() -> None:
            while not done.wait(SECONDS / _RENEWALS):
                with contextlib.suppress(OSError, ShardmillError):  # The next try may do.
                    if not self._renew():
                        return

        thread = threading.Thread(target=keep_renewing, name="shardmill-lease", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _content(self, holder: str) -> bytes:
        """Never the same twice, since S3 tells versions apart by their content."""
        entry = {"token": self.token, "holder": holder, "renewed": time.time()}
        return json.dumps(entry | {"version": uuid.uuid4().hex}).encode()


@dataclass(frozen=True)
class _Entry:
    token: str
    holder: str
    renewed: float


def _parse(content: bytes) -> tuple[str, str, float]:
    """What isn't a lease, such as a lock file that was copied from a disk, lapsed long ago."""
    try:
        entry = typed_json.parse(content, _Entry)
    except typed_json.Malformed:
        return "", "unknown", 0.0
    return entry.token, entry.holder, entry.renewed
