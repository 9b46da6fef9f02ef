"""Keeping calls in flight that mostly need no GIL, such as requests, which wait."""

import contextvars
from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 32

# Told of each file before it is read. Calls made through `in_order` inherit it.
on_open = contextvars.ContextVar[Callable[[str], None]]("on_open", default=lambda path: None)


def in_order(
    function: Callable[[T], R], items: Iterable[T], ahead: int = AT_ONCE
) -> Generator[R, None, None]:
    """The results, of which at most `ahead` are held. No call outlives the generator."""
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(ahead, "shardmill-request")
    started: deque[Future[R]] = deque()
    try:
        for item in items:
            started.append(pool.submit(contextvars.copy_context().run, function, item))
            if len(started) >= ahead:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
