"""A Python call changes nothing in its caller's process."""

import logging
import sys
import threading
import types
import warnings

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

import shardmill
from shardmill.pipelines.launch.quiet import quietly
from shardmill.workers import helpers


def settings():
    loggers = {"": logging.getLogger(), **logging.root.manager.loggerDict}
    configured = {
        name: (logger.level, list(logger.filters), list(logger.handlers))
        for name, logger in loggers.items()
        if isinstance(logger, logging.Logger) and name.partition(".")[0] in ("", "apache_beam")
        if logger.level or logger.filters or logger.handlers
    }
    return configured, list(warnings.filters), threading.excepthook, list(sys.meta_path)


def beams_functions():
    return {
        (module.__name__, name): value
        for module in list(sys.modules.values())
        if getattr(module, "__name__", "").startswith("apache_beam")
        for name, value in list(vars(module).items())
        if isinstance(value, types.FunctionType | types.ModuleType | type)
    }


def test_calls_leave_logging_warnings_and_hooks_as_they_were(photos, out, monkeypatch):
    shardmill.convert(photos, out)  # Libraries set things up as they are first imported.
    monkeypatch.setattr(logging.root, "handlers", [])  # Or basicConfig would do nothing.
    before = settings()
    shardmill.validate(out)
    (photos / "cat/0.jpg").write_bytes(b"")
    with pytest.raises(shardmill.DataError):
        shardmill.convert(photos, out, max_rejects=0)
    assert settings() == before


def test_runs_that_overlap_are_quiet_until_the_last_ends():
    before, functions = settings(), beams_functions()
    first, second = quietly(), quietly()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    during, functions_during = settings(), beams_functions()
    second.__exit__(None, None, None)
    assert during != before == settings()
    assert [name for _, name in functions.keys() - functions_during.keys()] == ["StateSampler"]
    assert functions_during.items() <= functions.items() == beams_functions().items()


def test_stages_do_not_wait_long_for_beams_sampler():
    """This fails when Beam makes its sampler in another way."""

    def check_period(_):
        from apache_beam.runners.worker import statesampler

        assert statesampler.get_current_tracker().sampling_period_ms == 10

    with quietly(), beam.Pipeline("FnApiRunner") as pipeline:
        periods = pipeline | beam.Impulse() | beam.Map(check_period)
        assert_that(periods, equal_to([None]))


def test_in_a_notebook_beam_is_kept_from_labelling_cells(monkeypatch):
    """This fails when Beam no longer calls the function that we replace."""
    labelled = []
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: True))
    monkeypatch.setattr(beam.pipeline, "alter_label_if_ipython", lambda *_: labelled.append(1))
    with quietly():
        _ = beam.Pipeline("FnApiRunner") | beam.Impulse()
    assert not labelled
    _ = beam.Pipeline("FnApiRunner") | beam.Impulse()
    assert labelled


def test_beam_logs_a_failure_and_not_a_stop(caplog):
    def logged(error):
        def fail(_):
            raise error

        caplog.clear()
        with pytest.raises((error, RuntimeError)), beam.Pipeline("FnApiRunner") as pipeline:
            _ = pipeline | beam.Impulse() | beam.Map(fail)
        return any(record.exc_info for record in caplog.records)

    assert logged(ValueError)
    assert not logged(helpers.Stopped)
