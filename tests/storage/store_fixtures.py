"""`bucket` runs a test on both stores, and `s3_bucket` and `gs_bucket` on one."""

import contextlib
import functools

import pytest
from storage.store_buckets import Bucket
from storage.store_servers import Proxy, environment, server


@pytest.fixture(scope="session")
def store_proxy():
    """Gives a scheme's proxy. Its server starts on first use."""
    with contextlib.ExitStack() as running:

        @functools.cache
        def start(scheme):
            return running.enter_context(Proxy(running.enter_context(server(scheme))))

        yield start


@pytest.fixture
def new_bucket(store_proxy, monkeypatch):
    def make(scheme):
        proxy = store_proxy(scheme)
        proxy.reset()
        for name, value in environment(scheme, proxy.port).items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        monkeypatch.setattr("shardmill.storage.store.WAITS", (0.02,) * 4)
        return Bucket(scheme, proxy.upstream, proxy)

    return make


@pytest.fixture(params=["s3", "gs"])
def bucket(request, new_bucket):
    return new_bucket(request.param)


@pytest.fixture
def s3_bucket(new_bucket):
    return new_bucket("s3")


@pytest.fixture
def gs_bucket(new_bucket):
    return new_bucket("gs")
