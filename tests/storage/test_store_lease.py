"""The lock on an OUTPUT in a store."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest
from support import records

import shardmill
from shardmill import storage
from shardmill.errors import SurroundingsError
from shardmill.output import lease, lock, publish
from shardmill.storage import remote

LOCK = "out/.shardmill/lock"


def with_conditions(bucket):
    """Makes each write atomic, and adds the generations that the GCS emulator doesn't check."""
    one_at_a_time, generation = threading.Lock(), [0]

    def behave(request, body, forward):
        with one_at_a_time:
            if bucket.scheme == "s3":
                return forward(body)
            wanted = parse_qs(urlsplit(request.path).query).get("ifGenerationMatch")
            if wanted and wanted != [str(generation[0] if bucket.listing(LOCK) else 0)]:
                return 412, [], b"{}"
            status, headers, data = forward(body)
            generation[0] += request.command == "POST"
            if status == 200 and b'"generation"' in data:
                data = json.dumps(json.loads(data) | {"generation": str(generation[0])}).encode()
            return status, headers, data

    bucket.proxy.behaviour = behave


def leave_lease(bucket, age=0):
    entry = {"token": "theirs", "holder": "a rival", "renewed": time.time() - age}
    bucket.put(LOCK, json.dumps(entry).encode())


def test_a_live_run_keeps_others_out_even_after_failed_renewals(bucket, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 6)
    with_conditions(bucket)
    with lock.held(bucket / "out"):
        fault = bucket.proxy.fail(403, "PUT" if bucket.scheme == "s3" else "POST", times=1)
        with pytest.raises(SurroundingsError, match=r"another run is writing here \(process"):
            shardmill.convert([{"n": 1}], bucket / "out", quiet=True)
        # As a job does that nobody waits for.
        with (
            pytest.raises(SurroundingsError, match="another run"),
            lock.publishing(bucket / "out", "job", None),
        ):
            pass
    assert (fault.times, bucket.listing()) == (0, [])


@pytest.mark.parametrize("is_left", [False, True])
def test_of_runs_that_start_together_one_gets_the_lease(bucket, is_left, monkeypatch):
    with_conditions(bucket)
    if is_left:
        leave_lease(bucket, age=3600)
    all_have_read, all_have_tried = (threading.Barrier(3, timeout=30) for _ in range(2))
    write_over, first = remote.write_over, threading.local()

    def together(*arguments):
        if not vars(first):
            first.is_done = True
            all_have_read.wait()
        return write_over(*arguments)

    def run(_):
        try:
            with lock.held(bucket / "out"):
                all_have_tried.wait()
                return True
        except SurroundingsError:
            all_have_tried.wait()
            return False

    monkeypatch.setattr(remote, "write_over", together)
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(run, range(3))) == [False, False, True]


def test_a_dead_run_loses_its_lease(bucket, monkeypatch):
    monkeypatch.setattr(lease, "SECONDS", 0.3)
    with_conditions(bucket)
    for leave in (
        lambda: leave_lease(bucket),
        lambda: leave_lease(bucket, age=-86_400),
        lambda: bucket.put(LOCK, b"process 1 on a disk"),
    ):
        leave()
        with lock.held(bucket / "out") as held:
            assert json.loads(bucket.get(LOCK))["token"] == held.token
        assert bucket.listing() == []


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_run_that_lost_its_lease_publishes_nothing(s3_bucket, has_ended, monkeypatch):
    bucket, plan_side_files = s3_bucket, publish.plan_side_files

    def overtaken(*arguments):
        leave_lease(bucket)
        if has_ended:
            storage.delete(bucket / LOCK)
        return plan_side_files(*arguments)

    monkeypatch.setattr(publish, "plan_side_files", overtaken)
    with pytest.raises(SurroundingsError, match="lost its lock"):
        shardmill.convert([{"n": 1}], bucket / "out", quiet=True)
    assert bucket.listing() == ([] if has_ended else [LOCK])


@pytest.mark.parametrize(
    ("refused", "status"), [(["If-None-Match", "If-Match"], 501), (["If-Match"], 412)]
)
def test_a_store_without_conditions_can_publish(s3_bucket, refused, status, tmp_path, monkeypatch):
    def behave(request, body, forward):
        is_refused = request.command == "PUT" and any(name in request.headers for name in refused)
        return (status, [], b"") if is_refused else forward(body)

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", f"own-client-{status}")  # It remembers the 501.
    s3_bucket.proxy.behaviour = behave
    shardmill.convert([{"n": 1}], s3_bucket / "out", quiet=True)
    assert records(s3_bucket.download("out", tmp_path / "copy")) == [{"n": [1]}]
    assert LOCK not in s3_bucket.listing()
