import os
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

from shardmill.startup import collect_garbage_rarely

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# No test may look for cloud credentials on the network.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["NO_GCE_CHECK"] = "true"

collect_garbage_rarely()  # With TensorFlow and Beam loaded, each full collection is slow.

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
