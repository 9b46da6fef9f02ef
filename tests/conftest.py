import contextlib
import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from storage.store_fixtures import (  # noqa: F401
    bucket,
    gs_bucket,
    new_bucket,
    s3_bucket,
    store_proxy,
)
from support import Finished

from shardmill.workers import helpers

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# No test may look for cloud credentials on the network.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["NO_GCE_CHECK"] = "true"

gc.set_threshold(400_000, 20, 100)  # With TensorFlow and Beam loaded, each full collection is slow.

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """Real public files, which are kept beside the checkout and not in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"{folder} is missing")
        pytest.skip(f"{folder} is missing")
    return folder


@pytest.fixture(scope="module", autouse=True)
def kept_helpers(request):
    """Starting helpers is most of a small run's cost, so a module's runs share theirs.

    They are replaced when what they inherit has changed. Tests of the helpers themselves keep none.
    """
    started, inherited = helpers.started, None

    def start_or_keep(count, preload):
        nonlocal inherited
        now = os.environ | {"PYTEST_CURRENT_TEST": ""}, os.getcwd(), list(sys.path)
        if now != inherited:
            inherited = now
            kept.close()
            kept.enter_context(started(0, ""))
        return started(0, preload)

    with contextlib.ExitStack() as kept, pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name not in ("workers", "crashes"):
            patch.setattr(helpers, "started", start_or_keep)
        yield


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, which spares each test Beam's import."""
    from shardmill.cli.command import run

    def run_command(*words):
        capsys.readouterr()
        code = run([str(word) for word in words])
        return Finished(code, *capsys.readouterr())

    return run_command


def pytest_make_parametrize_id(val, argname):
    """File contents make unreadable ids, and gzip's hold a time that differs between workers."""
    return argname if isinstance(val, bytes) else None
