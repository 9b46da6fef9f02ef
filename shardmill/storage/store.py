"""The few requests that an object store must answer, and what becomes of their failures."""

import errno
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from shardmill.errors import ShardmillError, UsageError
from shardmill.storage.entry import Entry
from shardmill.storage.urls import is_remote

T = TypeVar("T")

BLOCK_BYTES = 8 * 2**20  # What an upload sends in one request.
CONNECTIONS = 256
CONNECT_SECONDS, READ_SECONDS = 10, 60
WAITS = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8)  # Seconds before each retry, on average.
ABSENT = ""  # The stamp of an object that isn't there.
UNMEASURED = -1  # A size in a listing that only `describe` can give.


class Page(NamedTuple):
    prefixes: list[str]
    objects: list[Entry]  # Named by their whole keys.
    token: str | None  # For the next page.


class Failure(NamedTuple):
    cause: str
    status: int = 0  # HTTP's, if there was an answer.
    may_pass: bool = False


class Conflict(OSError):
    """A request's condition didn't hold."""


class Denied(OSError):
    """The credentials don't allow a request."""


class Store(ABC):
    """Each method makes one attempt, unless it says otherwise, and raises its library's errors."""

    @abstractmethod
    def page(self, url: str, nested: bool, size: int, token: str | None) -> Page:
        """The keys that start like the URL's. Unless `nested`, only as far as their next slash."""

    @abstractmethod
    def describe(self, url: str) -> Entry: ...

    @abstractmethod
    def get(self, url: str, start: int, size: int, stamp: str | None) -> bytes:
        """With a `stamp`, only from that version of the object."""

    @abstractmethod
    def put(self, url: str, data: bytes, stamp: str | None) -> None:
        """With a `stamp`, only over that version, or `ABSENT`, if the store has such conditions."""

    @abstractmethod
    def put_blocks(self, url: str, blocks: Iterator[bytes]) -> None:
        """Retries each block. Nothing appears unless all of them arrive."""

    @abstractmethod
    def copy(self, source: str, target: str) -> None:
        """On the server, whatever the size."""

    @abstractmethod
    def delete(self, url: str) -> None: ...

    @abstractmethod
    def abort_uploads(self, prefix: str, is_abandoned: Callable[[str], bool]) -> None:
        """`is_abandoned` gets what follows the prefix in each unfinished upload's key."""

    @abstractmethod
    def explain(self, url: str, error: Exception) -> Failure | None:
        """None for an error that isn't the store's or the network's."""

    def attempt(self, url: str, request: Callable[[], T], retry: bool = True) -> T:
        """Only a missing object is a FileNotFoundError, and nothing is a PermissionError.

        Callers take those two for a fault of one file, but credentials can expire in mid-run.
        """
        waits = iter(WAITS if retry else ())
        while True:
            try:
                return request()
            except Exception as error:
                if isinstance(error, ShardmillError) or is_remote(
                    str(getattr(error, "filename", ""))
                ):
                    raise
                failure = self.explain(url, error)
                if failure is None and isinstance(error, OSError):  # A token's file, perhaps.
                    failure = Failure(str(error))
                if failure is None:
                    raise
                if not failure.may_pass or (wait := next(waits, None)) is None:
                    raise _as_error(url, failure) from error
            time.sleep(wait * random.uniform(0.5, 1.5))


def may_pass(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status != 501)


def no_bucket(url: str, bucket: str) -> UsageError:
    return UsageError(f"{url}: there is no bucket named {bucket}.")


def unusable(url: str, cause: str) -> OSError:
    return OSError(errno.EIO, f"{cause}.", url)


def _as_error(url: str, failure: Failure) -> OSError:
    cause = " ".join(failure.cause.split())[:400].rstrip(".")
    if failure.status == 404:
        return FileNotFoundError(errno.ENOENT, "No such object", url)
    if failure.status == 412:
        return Conflict(errno.EIO, "it was replaced while this run was using it.", url)
    if failure.status in (401, 403):
        cause = f"access was denied ({cause}). Check the credentials and their permissions"
        return Denied(errno.EIO, f"{cause}.", url)
    if failure.may_pass:
        cause = f"the request failed, and so did its retries ({cause})"
    return unusable(url, cause)
