"""Work that Beam repeats, or does for nothing, while it builds and starts one of our graphs."""

import bz2
import contextlib
import functools
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.internal import cloudpickle_pickler
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.worker import statecache, statesampler
from apache_beam.transforms import core, userstate

_SAMPLING_MS = 10
_lock = threading.Lock()
_undo = contextlib.ExitStack()
_running = 0


@contextlib.contextmanager
def while_any_runs(
    *changes: Callable[[], contextlib.AbstractContextManager[None]],
) -> Iterator[None]:
    """Runs in several threads may end in any order: the first makes changes, the last undoes."""
    global _running
    try:
        with _lock:
            _running += 1
            if _running == 1:
                for change in changes:
                    _undo.enter_context(change())
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                _undo.close()


@contextlib.contextmanager
def taking_shortcuts() -> Iterator[None]:
    with (
        # In a notebook, the first `|` imports Beam's interactive package, which needs pandas 2.
        _replaced(beam.pipeline, "alter_label_if_ipython", lambda *_: None),
        # Elsewhere Beam imports all of IPython, if it is installed, to learn that it isn't running.
        _replaced(beam.pipeline, "is_in_ipython", lambda: False),
        _wrapped(userstate, "get_dofn_specs", _once_for_each_class),
        _wrapped(core, "get_function_args_defaults", _once_a_method),
        # It reads and tokenizes each step's source, only to warn of a mistake.
        _replaced(core, "_check_fn_use_yield_and_return", lambda _: False),
        _replaced(cloudpickle_pickler, "bz2", _remembering_bz2()),
        # To weigh a side input it goes through every module. Ours are few, and worth keeping.
        _replaced(statecache, "get_deep_size", lambda *values: sum(map(sys.getsizeof, values))),
        # Every stage ends by waiting for a sampling thread to wake, by default for up to 200 ms.
        _wrapped(statesampler, "StateSampler", _sampling_often),
    ):
        yield


class CachedViews(PipelineOptions):
    """Beam builds an argument parser for every view, and asks for hundreds of them."""

    def view_as(self, cls: Any) -> Any:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


def _once_for_each_class(find_state: Any) -> Any:
    """Beam inspects every method of a DoFn for state and timers, several times for each step."""
    stateless: set[type] = set()

    def find(dofn: Any) -> Any:
        if type(dofn) in stateless:
            return set(), set()
        state, timers = find_state(dofn)
        if not (state or timers):
            stateless.add(type(dofn))
        return state, timers

    return find


def _once_a_method(find_arguments: Any) -> Any:
    """Beam works out the signature of each method of a DoFn, again for every step and worker."""
    known: dict[Any, tuple[list[str], list[Any]]] = {}

    def find(function: Any) -> Any:
        if not isinstance(function, types.MethodType):
            return find_arguments(function)
        if function.__func__ not in known:
            known[function.__func__] = find_arguments(function)
        names, defaults = known[function.__func__]
        return list(names), list(defaults)

    return find


def _sampling_often(sampler: Any) -> Any:
    return functools.partial(sampler, sampling_period_ms=_SAMPLING_MS)


def _remembering_bz2() -> Any:
    """Most of what Beam pickles and compresses is the same few coders."""
    return types.SimpleNamespace(
        compress=functools.cache(bz2.compress), decompress=functools.cache(bz2.decompress)
    )


def _replaced(module: Any, name: str, replacement: Any) -> contextlib.AbstractContextManager[None]:
    return _wrapped(module, name, lambda _: replacement)


@contextlib.contextmanager
def _wrapped(module: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    if not hasattr(module, name):  # Another version of Beam may not have it.
        yield
        return
    original = getattr(module, name)
    setattr(module, name, wrap(original))
    try:
        yield
    finally:
        setattr(module, name, original)
