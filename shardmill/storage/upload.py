"""An object as a stream to write to."""

import queue
import threading
from collections.abc import Iterator

from shardmill.storage import remote


class _Abandoned(Exception):
    pass


class Upload:
    """The object appears when this is closed, and never if it is abandoned or merely dropped.

    The stores' libraries pull their data, so a thread runs them and takes each chunk in turn.
    """

    def __init__(self, url: str) -> None:
        self._chunks = queue.SimpleQueue[bytes | memoryview | _Abandoned | None]()
        self._taken = threading.Semaphore(0)
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._send, args=[url], daemon=True)
        self._thread.start()

    def write(self, chunk: bytes | memoryview) -> None:
        if not self._failure:
            self._chunks.put(chunk)
            self._taken.acquire()
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._chunks.put(None)
        self._thread.join()
        if self._failure:
            raise self._failure

    def abandon(self) -> None:
        self._chunks.put(_Abandoned())
        self._thread.join()

    def _send(self, url: str) -> None:
        try:
            remote.write(url, self._written())
        except BaseException as error:
            self._failure = error
            self._taken.release()

    def _written(self) -> Iterator[bytes | memoryview]:
        while (chunk := self._chunks.get()) is not None:
            if isinstance(chunk, _Abandoned):
                raise chunk
            yield chunk
            self._taken.release()
