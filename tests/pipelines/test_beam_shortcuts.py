import logging

from apache_beam.transforms import userstate

from shardmill.pipelines.launch.logs import quietly
from shardmill.pipelines.launch.shortcuts import taking_shortcuts, while_any_runs


def beam_as_it_stands():
    return userstate.get_dofn_specs, logging.getLogger("apache_beam").level


def test_runs_that_overlap_leave_beam_as_it_was():
    before = beam_as_it_stands()
    first, second = (while_any_runs(taking_shortcuts, quietly) for _ in range(2))
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    during = beam_as_it_stands()
    second.__exit__(None, None, None)
    assert during != before
    assert beam_as_it_stands() == before


def test_a_name_that_beam_has_dropped_is_left_alone(monkeypatch):
    monkeypatch.delattr(userstate, "get_dofn_specs")
    with taking_shortcuts():
        assert not hasattr(userstate, "get_dofn_specs")
