"""The only two names of Beam's that are replaced, during a run, since neither has a setting."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

_SAMPLING_MS = 10


@contextlib.contextmanager
def replacing_in_beam() -> Iterator[None]:
    with contextlib.ExitStack() as undo:

        def replace(module: Any, name: str, replacement: Any) -> None:
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, replacement)

        # In a notebook, the first `|` imports Beam's interactive package, which needs pandas 2.
        pipeline = sys.modules.get("apache_beam.pipeline")
        if pipeline and "IPython" in sys.modules and pipeline.is_in_ipython():
            replace(pipeline, "alter_label_if_ipython", lambda *_: None)
        # Every stage ends by waiting for a sampling thread to wake, by default for up to 200 ms.
        if sampler := sys.modules.get("apache_beam.runners.worker.statesampler"):
            often = functools.partial(sampler.StateSampler, sampling_period_ms=_SAMPLING_MS)
            replace(sampler, "StateSampler", often)
        yield
