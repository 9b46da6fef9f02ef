"""Fetching one URL: redirects, retries, and the limits on hosts, time and size."""

import contextlib
import errno
import http.client
import ssl
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import metadata
from urllib.parse import unquote, urljoin

import urllib3
from urllib3 import exceptions

from shardmill import limits
from shardmill.storage.web import connections, rules
from shardmill.storage.web.network import Host, Network

AGENT = "shardmill"
_PIECE = 2**16
_REDIRECTS = 10
_WORTH_A_RETRY = (408, 425, 429)  # And 5xx.
_DENIED = (401, 403, 407)  # Like a file's permissions, these may be put right.
_DEAD_SECONDS = 300
_OUR_OWN = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


@dataclass(frozen=True)
class Limits:
    per_host: int = 32
    bytes: int = limits.DOWNLOAD_BYTES
    connect_seconds: float = 10
    read_seconds: float = 20
    answer_seconds: float = 60
    longest_wait: float = 60  # That Retry-After may ask for.
    pauses: tuple[float, ...] = (0.25, 1, 2)  # Before each retry.


@dataclass(frozen=True)
class Failure:
    """The message holds nothing of the URL, and no text that the server chose."""

    reason: str
    message: str
    is_lasting: bool = True
    is_doubtful: bool = False  # No host had answered yet, so the network may be at fault.


class _Passing(Exception):
    def __init__(self, host: Host, reason: str, message: str, is_dead: bool = False) -> None:
        self.host, self.is_dead = host, is_dead
        self.failure = Failure(reason, message, is_lasting=False)


class Client:
    """For any number of threads. `check` raises when the run has been stopped."""

    def __init__(
        self,
        allows: Callable[[str], bool],
        is_wanted: Callable[[bytes], bool],
        hosts_file: str | None = None,
        check: Callable[[], None] = lambda: None,
        within: Limits | None = None,
    ) -> None:
        self._allows, self._is_wanted, self._check = allows, is_wanted, check
        self._limits = within = within or Limits()
        self._pools = connections.pools(
            allows, within.per_host, within.connect_seconds, within.answer_seconds
        )
        self._agent = f"{AGENT}/{metadata.version('shardmill')} (builds image data sets)"
        self._lock = threading.Lock()
        self._slots = weakref.WeakValueDictionary[str, threading.Semaphore]()
        self._paused: dict[Host, float] = {}
        self._dead: dict[Host, tuple[float, Failure]] = {}
        self.network = Network(self._can_reach, hosts_file)

    def get(self, url: str) -> bytes | Failure:
        pauses, was_up = list(self._limits.pauses), False
        while True:
            try:
                return self._follow(url.strip())
            except _Passing as passing:
                host, failure, is_dead = passing.host, passing.failure, passing.is_dead
            if len(pauses) <= 1:  # The network must be up both before the last try and after it.
                is_up = self.network.is_up(host, f"{host[0]}: {failure.message}")
                if not pauses:
                    failure = replace(failure, is_doubtful=not (was_up and is_up))
                    if is_dead:
                        self._dead[host] = time.monotonic() + _DEAD_SECONDS, failure
                    return failure
                was_up = is_up
            self._wait_until(time.monotonic() + pauses.pop(0))

    def _follow(self, url: str) -> bytes | Failure:
        try:
            for _ in range(_REDIRECTS + 1):
                if not isinstance(found := self._visit(urllib3.util.parse_url(url)), str):
                    return found
                url = urljoin(url, found)
        except (ValueError, http.client.InvalidURL):
            return Failure("bad_url", "this, or where it redirects to, is no valid http(s) URL")
        return Failure("bad_url", f"it redirects more than {_REDIRECTS} times")

    def _visit(self, url: urllib3.util.Url) -> bytes | Failure | str:
        """Text is where it redirects to."""
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError
        host = url.host.strip("[]"), url.port or (443 if url.scheme == "https" else 80)
        with self._lock:
            slots = self._slots.setdefault(host[0], threading.Semaphore(self._limits.per_host))
        with slots, connections.unlogged():
            self._check()
            if failure := self._wait_for(host):
                return failure
            try:
                found = self._request(url, host)
            except connections.Refused as refusal:
                message = f"{refusal} is not a public address; --download private allows it"
                return Failure("private_address", message, is_lasting=False)
            except connections.NoConnection as error:
                if (cause := error.args[0]).errno in _OUR_OWN:
                    raise cause from None
                message = f"no connection: {cause.strerror or 'timed out'}"
                raise _Passing(host, "unreachable", message, is_dead=True) from None
            except exceptions.DecodeError:
                found = Failure("corrupt", "the answer's Content-Encoding can't be unpacked")
            except exceptions.LocationValueError:
                raise
            except exceptions.HTTPError as error:
                raise _Passing(host, "unreachable", _explained(error)) from None
        self.network.hear(host)
        return found

    def _wait_for(self, host: Host) -> Failure | None:
        """A failure where asking is of no use for now."""
        until, failure = self._dead.get(host, (0, None))
        is_outdated = failure and failure.is_doubtful and self.network.has_answered
        if time.monotonic() < until and not is_outdated:
            return failure
        while (wait := self._paused.get(host, 0) - time.monotonic()) > 0:
            if wait > self._limits.longest_wait:
                message = "the server's Retry-After asks for a long wait; run it again later"
                is_up = self.network.is_up(host, f"{host[0]}: {message}")
                return Failure("http_error", message, is_lasting=False, is_doubtful=not is_up)
            self._wait_until(time.monotonic() + min(wait, 1))
        return None

    def _request(self, url: urllib3.util.Url, host: Host) -> bytes | Failure | str:
        user = unquote(url.auth if ":" in url.auth else f"{url.auth}:") if url.auth else None
        headers = urllib3.make_headers(
            user_agent=self._agent, basic_auth=user and user.encode().decode("latin-1")
        )
        response = self._pools.connection_from_host(url.host, url.port, url.scheme).urlopen(
            "GET",
            url.request_uri,
            headers=headers,
            retries=False,
            redirect=False,
            assert_same_host=False,
            preload_content=False,
            timeout=urllib3.Timeout(
                connect=self._limits.connect_seconds, read=self._limits.read_seconds
            ),
        )
        try:
            if (verdict := self._judge(response, host)) is None:
                return self._body(response)
            with contextlib.suppress(exceptions.HTTPError):
                response.read(_PIECE)  # The end of a short page frees its connection.
            return verdict
        finally:
            response.close()
            response.release_conn()

    def _judge(self, response: urllib3.BaseHTTPResponse, host: Host) -> Failure | str | None:
        status = response.status
        if location := response.get_redirect_location():
            return location.encode("latin-1").decode("utf-8", "replace")
        said = f"the server answered {status} {http.client.responses.get(status, '')}".rstrip()
        if status >= 500 or status in _WORTH_A_RETRY:
            with contextlib.suppress(exceptions.InvalidHeader, ValueError, OverflowError):
                if wait := urllib3.Retry().get_retry_after(response):
                    self._paused[host] = max(self._paused.get(host, 0), time.monotonic() + wait)
            raise _Passing(host, "http_error", said)
        if status not in (200, 203):
            reason = "missing" if status in (404, 410) else "http_error"
            return Failure(reason, said, is_lasting=status not in _DENIED)
        if directive := rules.opt_out(response.headers.getlist("X-Robots-Tag"), AGENT):
            return Failure("opted_out", f"its X-Robots-Tag says {directive}")
        return self._too_large() if (response.length_remaining or 0) > self._limits.bytes else None

    def _body(self, response: urllib3.BaseHTTPResponse) -> bytes | Failure:
        pieces = [response.read(_PIECE)]
        if not self._is_wanted(pieces[0]):
            is_page = "html" in response.headers.get("Content-Type", "")
            sent = "a web page" if is_page else "something else" if pieces[0] else "nothing"
            return Failure("not_an_image", f"the server sent {sent} in place of an image")
        size = len(pieces[0])
        while size <= self._limits.bytes and (piece := response.read(_PIECE)):
            self._check()
            pieces.append(piece)
            size += len(piece)
        return self._too_large() if size > self._limits.bytes else b"".join(pieces)

    def _too_large(self) -> Failure:
        most = f"{self._limits.bytes // limits.MB} MB"
        return Failure("too_large", f"it is over the limit of {most} for a download")

    def _can_reach(self, host: Host) -> bool:
        """Only connects, and requests nothing."""
        self._check()
        try:
            connections.connect(*host, self._allows, self._limits.connect_seconds).close()
        except (connections.Refused, connections.NoConnection):
            return False
        return True

    def _wait_until(self, moment: float) -> None:
        while (left := moment - time.monotonic()) > 0:
            self._check()
            time.sleep(min(left, 0.25))


def _explained(error: exceptions.HTTPError) -> str:
    """urllib3's own texts quote the URL."""
    if isinstance(error, exceptions.TimeoutError):
        return "the answer took too long"
    if isinstance(error, exceptions.SSLError):
        if isinstance(cause := error.args[0], ssl.SSLCertVerificationError):
            return f"its certificate is not trusted: {cause.verify_message}"
        return "no secure connection could be made"
    return "the connection broke before the answer was whole"
