import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

PATIENCE = 90  # Seconds before a hang counts as one.
LAUNCH = """
import signal, sys, stand_ins, shardmill.cli, shardmill.steps.images as images
signal.signal(signal.SIGINT, signal.default_int_handler)
images.prepare_files = getattr(stand_ins, sys.argv.pop(1))
shardmill.cli.main()
"""


@pytest.fixture
def calls(tmp_path):
    """Holds a file for each helper that was given work, named by its process id."""
    (tmp_path / "calls").mkdir()
    return tmp_path / "calls"


@contextlib.contextmanager
def running(stand_in, photos, out, calls, **variables):
    with subprocess.Popen(
        [sys.executable, "-c", LAUNCH, stand_in, "convert", photos, out, "--workers", "2"],
        cwd=calls.parent,
        env=os.environ
        | {"CALLS": str(calls), "PYTHONPATH": str(Path(__file__).parent)}
        | variables,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for_both_workers(process, calls):
    deadline = time.monotonic() + PATIENCE
    while len(os.listdir(calls)) < 2:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline, "two bundles never ran at once"
        time.sleep(0.02)


def ending(process, out, calls):
    errors = process.communicate(timeout=PATIENCE)[1]
    assert "Traceback" not in errors
    assert len(os.listdir(calls)) == 2, "work was begun after the stop"
    assert not any(psutil.pid_exists(int(pid)) for pid in os.listdir(calls))
    assert not out.exists()
    return process.returncode, errors


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_two_workers_run_at_once_with_no_port_and_stop_on_a_signal(photos, out, calls, stop):
    with running("hang", photos, out, calls) as process:
        wait_for_both_workers(process, calls)
        launcher = psutil.Process(process.pid)
        for member in (launcher, *launcher.children(recursive=True)):
            assert member.net_connections("inet") == []
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        assert ending(process, out, calls)[0] == 128 + stop


@pytest.mark.parametrize("failing", ["cat", "dog"])
def test_one_workers_failure_stops_the_other(photos, out, calls, failing):
    with running("fail_once_both_work", photos, out, calls, FAILING=failing) as process:
        code, errors = ending(process, out, calls)
    assert code == 3
    assert f"{failing}/0.jpg: Input/output error" in errors
