"""Google Cloud Storage."""

import base64
import functools
import http.client
from collections.abc import Callable, Iterator
from typing import Any

import google_crc32c
import requests
import urllib3
from google.api_core import exceptions
from google.auth import exceptions as auth
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

from shardmill.storage import store
from shardmill.storage.decoded import DecodedCopy
from shardmill.storage.entry import Entry
from shardmill.storage.store import Failure, Page
from shardmill.storage.urls import split

_TIMEOUT = (store.CONNECT_SECONDS, store.READ_SECONDS)
_ONCE: dict[str, Any] = {"retry": None, "timeout": _TIMEOUT}
_BINARY = "application/octet-stream"
_COPIES_KEPT = 16
_DROPPED = (
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    auth.TransportError,
    DataCorruption,
    ConnectionError,
    TimeoutError,
)


class GCS(store.Store):
    def __init__(self, url: str) -> None:
        try:
            self._client = Client(project=None)  # Objects need no project.
        except (auth.GoogleAuthError, OSError) as error:
            raise store.unusable(
                url,
                "no usable Google Cloud credentials were found. Run `gcloud auth "
                "application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file",
            ) from error
        # It would keep only ten connections, and has no public setting for that.
        for adapter in self._client._http.adapters.values():
            adapter.init_poolmanager(10, store.CONNECTIONS)
        self._decoded = functools.lru_cache(_COPIES_KEPT)(self._decode)
        self._decoded_size = functools.lru_cache(2**16)(lambda *key: self._decoded(*key).size)

    def page(self, url: str, nested: bool, size: int, token: str | None) -> Page:
        bucket, prefix = split(url)
        listing = self._client.list_blobs(
            bucket,
            prefix=prefix,
            delimiter=None if nested else "/",
            page_size=size,
            page_token=token,
            fields="items(name,size,generation,contentEncoding),prefixes,nextPageToken",
            **_ONCE,
        )
        try:
            page = next(listing.pages)
        except exceptions.NotFound as error:
            raise store.no_bucket(url.rstrip("/"), bucket) from error
        return Page(list(page.prefixes), list(map(_entry, page)), listing.next_page_token)

    def describe(self, url: str) -> Entry:
        blob = self._blob(url)
        blob.reload(**_ONCE)
        if _is_encoded(blob):
            size = self._decoded_size(url, blob.generation)
            return Entry(blob.name, size, "file", str(blob.generation))
        return _entry(blob)

    def get(self, url: str, start: int, size: int, stamp: str | None) -> bytes:
        is_whole = not start and size < 0
        blob, generation = self._blob(url), int(stamp) if stamp else None
        try:
            data: bytes = blob.download_as_bytes(
                start=None if is_whole else start,
                end=start + size - 1 if size >= 0 else None,
                raw_download=True,
                checksum="auto" if is_whole else None,
                if_generation_match=generation,
                **_ONCE,
            )
            if not _is_encoded(blob):
                return data
        except exceptions.RequestRangeNotSatisfiable:  # It starts past the stored bytes.
            pass
        blob = self._blob(url)
        blob.reload(if_generation_match=generation, **_ONCE)
        return self._decoded(url, blob.generation).read(start, size) if _is_encoded(blob) else b""

    def _decode(self, url: str, generation: int) -> DecodedCopy:
        download = functools.partial(
            self._blob(url).download_to_file, raw_download=True, if_generation_match=generation
        )
        return DecodedCopy(url, lambda file: download(file, **_ONCE))

    def put(self, url: str, data: bytes, stamp: str | None) -> None:
        condition = None if stamp is None else int(stamp or 0)
        self._blob(url).upload_from_string(data, _BINARY, if_generation_match=condition, **_ONCE)

    def put_blocks(self, url: str, blocks: Iterator[bytes]) -> None:
        """The library's own loop can't go on when the server keeps only part of a block."""
        begin = self._blob(url).create_resumable_upload_session
        session = self.attempt(url, lambda: begin(_BINARY, checksum=None, **_ONCE))
        checksum: Any = google_crc32c.Checksum()  # type: ignore[no-untyped-call]
        start, held = 0, b""
        while True:
            while len(held) < store.BLOCK_BYTES and (block := next(blocks, b"")):
                checksum.update(block)
                held += block
            send = functools.partial(
                self._send, session, start, held[: store.BLOCK_BYTES], checksum.digest()
            )
            if (kept := self.attempt(url, send)) is None:
                return
            start, held = start + kept, held[kept:]

    def _send(self, session: str, start: int, block: bytes, crc32c: bytes) -> int | None:
        """How much of the block the server kept, or None once it has made the object."""
        end, is_last = start + len(block), len(block) < store.BLOCK_BYTES
        span = f"{start}-{end - 1}" if block else "*"
        headers = {"Content-Range": f"bytes {span}/{end if is_last else '*'}"}
        if is_last:  # The server makes no object that differs.
            headers["X-Goog-Hash"] = f"crc32c={base64.b64encode(crc32c).decode()}"
        answer = self._client._http.put(session, block, headers=headers, timeout=_TIMEOUT)
        if answer.status_code in (200, 201) and is_last:
            return None
        if answer.status_code != 308:
            raise InvalidResponse(answer)
        last = answer.headers.get("Range", "").removeprefix("bytes=0-")
        received = int(last) + 1 if last.isdecimal() else 0
        if not start < received <= end:
            raise ConnectionError(f"the server has {received:,} bytes of the {end:,} sent")
        return received - start

    def copy(self, source: str, target: str) -> None:
        old, new = self._blob(source), self._blob(target)
        token = new.rewrite(old, **_ONCE)[0]
        while token:
            token = new.rewrite(old, token, **_ONCE)[0]

    def delete(self, url: str) -> None:
        self._blob(url).delete(**_ONCE)

    def abort_uploads(self, prefix: str, is_abandoned: Callable[[str], bool]) -> None:
        """Resumable uploads can't be listed, and they expire by themselves."""

    def explain(self, url: str, error: Exception) -> Failure | None:
        if isinstance(error, exceptions.RetryError):
            return Failure(str(error.cause), may_pass=True)
        if isinstance(error, exceptions.GoogleAPICallError):
            if "bucket does not exist" in str(error):
                raise store.no_bucket(url, split(url)[0]) from error
            status = int(error.code or 0)
            return Failure(str(error), status, store.may_pass(status))
        if isinstance(error, InvalidResponse):
            status = error.response.status_code
            return Failure(f"HTTP {status}", status, store.may_pass(status))
        if isinstance(error, _DROPPED):
            return Failure(str(error), may_pass=True)
        if isinstance(error, auth.GoogleAuthError):
            return Failure(str(error), 401, error.retryable)
        return None

    def _blob(self, url: str) -> Any:
        bucket, key = split(url)
        return self._client.bucket(bucket).blob(key)


def _is_encoded(blob: Any) -> bool:
    return (blob.content_encoding or "").lower() == "gzip"


def _entry(blob: Any) -> Entry:
    size = store.UNMEASURED if _is_encoded(blob) else blob.size
    return Entry(blob.name, size, "file", str(blob.generation))
