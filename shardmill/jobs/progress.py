"""A progress bar on a terminal, and an occasional plain line anywhere else."""

import sys
import threading
import time
from datetime import datetime
from typing import Any

from shardmill import messages
from shardmill.messages import counted
from shardmill.workers.monitor import Progress


def progress_for() -> Progress:
    return _Bar() if sys.stderr.isatty() else _Lines()


class _Counting(Progress):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._total = self._done = 0
        self._unit = ""
        self._began = time.monotonic()

    def begin(self, total: int, unit: str) -> None:
        with self._lock:
            if total and not self._total:  # A bundle may run twice.
                self._total, self._unit, self._began = total, unit, time.monotonic()
                self._show()

    def advance(self, done: int) -> None:
        with self._lock:
            if done and self._done < self._total:
                self._done = min(self._done + done, self._total)
                self._show()

    def _show(self) -> None:
        raise NotImplementedError


class _Bar(_Counting):
    _bar: Any = None

    def _show(self) -> None:
        if self._bar is None:
            from tqdm import tqdm

            tqdm.set_lock(threading.RLock())  # Its default lock starts a tracker process.
            self._bar = tqdm(
                total=self._total,
                unit=f" {self._unit}s",
                bar_format="{l_bar}{bar}| {n:,}/{total:,} [{rate_noinv_fmt}, {remaining} left]",
                unit_scale=False,
                dynamic_ncols=True,
                smoothing=0.05,
            )
        self._bar.update(self._done - self._bar.n)

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()


class _Lines(_Counting):
    _shown = 0.0

    def _show(self) -> None:
        seconds = max(time.monotonic() - self._began, 1e-3)
        total = counted(self._total, self._unit)
        if not self._done:
            messages.say(f"Found {total}")
        elif self._done == self._total or seconds - self._shown >= _pause_after(self._shown):
            self._shown, rate = seconds, self._done / seconds
            left = round((self._total - self._done) / rate)
            now = datetime.now().astimezone().isoformat(timespec="seconds")
            messages.say(
                f"{now} {self._done * 100 // self._total}%: {self._done:,} of {total}, "
                f"{rate:,.0f} a second, {left // 60}:{left % 60:02d} left"
            )


def _pause_after(seconds: float) -> float:
    """Lines thin out as a run goes on, so that a night's log stays short."""
    return min(max(seconds / 5, 10), 300)
