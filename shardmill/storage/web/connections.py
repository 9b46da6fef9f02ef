"""urllib3's pools, over connections that check their address and limit each answer's time."""

import contextlib
import contextvars
import http.client
import io
import logging
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util.connection import create_connection

_POOLS = 16  # Their idle connections count against the limit on open files.

_may_log = contextvars.ContextVar("may_log", default=True)
for _logger in ("urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_logger).addFilter(lambda record: _may_log.get())


@contextlib.contextmanager
def unlogged() -> Iterator[None]:
    """urllib3 logs whole URLs, signatures and all. Other code's requests are logged as before."""
    token = _may_log.set(False)
    try:
        yield
    finally:
        _may_log.reset(token)


class Refused(Exception):
    """The host has no address that the rule allows. Holds the first."""


class NoConnection(Exception):
    """Holds the OSError, which urllib3 would otherwise wrap in a text with the URL."""


def connect(host: str, port: int, allows: Callable[[str], bool], seconds: float) -> socket.socket:
    """Resolves once and connects by number, so the address that is checked is the one used."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        if not (allowed := list(filter(allows, addresses))):
            raise Refused(addresses[0])
        # Two of each family, so that neither a long list nor broken IPv6 takes all the time.
        families = ([a for a in allowed if (":" in a) == is_v6][:2] for is_v6 in (False, True))
        *others, last = (address for family in families for address in family)
        for address in others:
            try:
                return _open(address, port, seconds)
            except OSError:
                continue
        return _open(last, port, seconds)
    except OSError as error:
        raise NoConnection(error) from None


def _open(address: str, port: int, seconds: float) -> socket.socket:
    options = HTTPConnection.default_socket_options
    return create_connection((address, port), seconds, socket_options=options)


class _Timed(io.RawIOBase):
    """A socket's own timeout starts anew with each byte, so a trickle would never meet it."""

    def __init__(self, raw: Any, seconds: float) -> None:
        self._raw, self._deadline = raw, time.monotonic() + seconds

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()


def pools(
    allows: Callable[[str], bool], size: int, connect_seconds: float, answer_seconds: float
) -> urllib3.PoolManager:
    """They use no proxy, which would choose the address itself."""

    class Response(http.client.HTTPResponse):
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            super().__init__(*arguments, **keywords)
            self.fp = io.BufferedReader(_Timed(self.fp.detach(), answer_seconds))

    class Plain(HTTPConnection):
        response_class = Response

        def _new_conn(self) -> socket.socket:
            return connect(self.host, self.port, allows, connect_seconds)

    class Secure(Plain, HTTPSConnection):
        pass

    class PlainPool(urllib3.HTTPConnectionPool):
        ConnectionCls = Plain

    class SecurePool(urllib3.HTTPSConnectionPool):
        ConnectionCls = Secure

    # One context for all, since loading the certificates costs more than a handshake.
    context = urllib3.util.create_urllib3_context()
    context.load_default_certs()
    manager = urllib3.PoolManager(_POOLS, maxsize=size, ssl_context=context)
    manager.pool_classes_by_scheme = {"http": PlainPool, "https": SecurePool}
    return manager
