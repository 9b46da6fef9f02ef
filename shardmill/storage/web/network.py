"""Telling a dead host from a network that is down.

A failure is the host's own only if some host, known to have answered, can be reached after it.
"""

import contextlib
import json
import threading
import time
from collections import Counter
from collections.abc import Callable

from shardmill import storage, typed_json
from shardmill.errors import SurroundingsError

Host = tuple[str, int]

_WITNESSES = 8
# With so many dead hosts or failed tries, and no answer yet, the rest needn't be tried.
_SILENT_HOSTS, _SILENT_TRIES = 200, 10_000


def outage(detail: str) -> SurroundingsError:
    return SurroundingsError(
        f"--download: no host answers, so the network or the only server is down ({detail}). "
        "Run it again when it is back. Proxy variables, such as https_proxy, are not used."
    )


class Network:
    def __init__(self, can_reach: Callable[[Host], bool], file: str | None) -> None:
        """`file` keeps the hosts for a rerun, which may have nothing but dead ones left to ask."""
        self._can_reach, self._file = can_reach, file
        self._lock, self._probing = threading.Lock(), threading.Lock()
        self._witnesses: list[Host] = []
        self._earlier: list[Host] = []
        self._silent = Counter[Host]()
        self._heard_at = self._probed_at = float("-inf")
        with contextlib.suppress(FileNotFoundError, typed_json.Malformed):
            if file:
                self._earlier = typed_json.parse(storage.read(file), list[tuple[str, int]])

    @property
    def has_answered(self) -> bool:
        return bool(self._witnesses)

    def hear(self, host: Host) -> None:
        with self._lock:
            self._heard_at = time.monotonic()
            if host not in self._witnesses and len(self._witnesses) < _WITNESSES:
                self._witnesses.append(host)
                if self._file and host not in self._earlier:
                    storage.write(self._file, [json.dumps(self._known()).encode()])

    def is_up(self, failed: Host, detail: str) -> bool:
        """False while no host has answered in this run. Raises once those that did are all gone."""
        had_answered, asked_at = self.has_answered, time.monotonic()
        with self._probing:
            if max(self._heard_at, self._probed_at) < asked_at:
                started = time.monotonic()
                if alive := next(filter(self._can_reach, self._known()), None):
                    self.hear(alive)
                self._probed_at = started
            if self._heard_at >= asked_at:
                return True
            self._silent[failed] += 1
            is_hopeless = (
                len(self._silent) >= _SILENT_HOSTS or self._silent.total() >= _SILENT_TRIES
            )
            if had_answered or is_hopeless:
                raise outage(detail)
            return False

    def _known(self) -> list[Host]:
        return list(dict.fromkeys([*self._witnesses, *self._earlier]))[:_WITNESSES]
