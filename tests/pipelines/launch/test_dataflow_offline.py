"""Beam's real Dataflow runner, against a storage emulator and a mock of the job service."""

import json
import re
import runpy
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from apache_beam.runners.dataflow import dataflow_runner
from apache_beam.runners.portability.stager import Stager
from gcp_storage_emulator.server import create_server
from google.cloud.storage import Client
from offline_google import job_service, keep_to_loopback
from support import records, save_images, shard_bytes
from test_install import install

import shardmill

ROOT = Path(__file__).resolve().parents[3]
DRY_RUN = "--dry_run=true"


@pytest.fixture(scope="module")
def emulator():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with create_server("127.0.0.1", port, in_memory=True):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """Photos in `in`, and a local run's shards in `out`."""
    folder = tmp_path_factory.mktemp("local")
    save_images(folder / "in", "cat/a.png", "cat/b.jpg", "dog/c.png")
    (folder / "in/dog/copy.png").write_bytes((folder / "in/dog/c.png").read_bytes())
    shardmill.convert(folder / "in", folder / "out", resize=16, workers=1)
    return folder


@pytest.fixture
def google(emulator, local, monkeypatch):
    """A bucket with the photos in `in` and the shards in `shards`, and the flags for a job."""
    refused = keep_to_loopback(monkeypatch.setattr)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", emulator)
    monkeypatch.setenv("no_proxy", "*")
    brief_naps = SimpleNamespace(time=time.time, sleep=lambda _: time.sleep(0.01))
    monkeypatch.setattr(dataflow_runner, "time", brief_naps)
    monkeypatch.setattr("shardmill.pipelines.launch.dataflow.time", brief_naps)
    bucket = Client.create_anonymous_client().create_bucket(f"b{uuid.uuid4().hex}", project="p")
    for name, folder in (("in", local / "in"), ("shards", local / "out")):
        for path in folder.rglob("*.*"):
            if path.is_file():
                key = f"{name}/{path.relative_to(folder)}"
                bucket.blob(key).upload_from_string(path.read_bytes())
    with job_service() as service:
        url = f"gs://{bucket.name}"
        offline = [
            *("--runner=DataflowRunner", "--project=my-project", "--region=europe-west4"),
            *(f"--temp_location={url}/temp", "--no_auth"),
            "--experiments=disable_logging_submission_environment",  # A slow `pip freeze`.
        ]
        # With this host name, Beam talks plain HTTP and doesn't ask for credentials.
        flags = [*offline, f"--dataflow_endpoint=http://localhost:{service.server_port}"]
        yield SimpleNamespace(bucket=bucket, url=url, offline=offline, flags=flags, service=service)
    assert refused == []


def keys(bucket, prefix=""):
    return sorted(blob.name for blob in bucket.list_blobs(prefix=prefix))


def download(bucket, prefix, folder):
    folder.mkdir()
    for key in keys(bucket, prefix):
        (folder / Path(key).name).write_bytes(bucket.blob(key).download_as_bytes())
    return folder


def test_a_dry_run_builds_each_job_and_writes_nothing(cli, google, monkeypatch):
    jobs, run = [], dataflow_runner.DataflowRunner.run_pipeline

    def run_and_keep(*arguments):
        jobs.append((result := run(*arguments)).job)
        return result

    monkeypatch.setattr(dataflow_runner.DataflowRunner, "run_pipeline", run_and_keep)
    url, before = google.url, keys(google.bucket)
    for words, last_step in [
        (["convert", f"{url}/in", f"{url}/out", "--splits=a=0.5,b=0.5", "--stratify"], "Publish"),
        (["validate", f"{url}/shards", "--report", f"{url}/report"], "Conclude"),
    ]:
        done = cli(*words, *google.offline, DRY_RUN)
        assert (done.code, "not submitted" in done.out, "warning" in done.err) == (0, True, False)
        parts = jobs.pop().proto_pipeline.components
        assert any(step.unique_name.endswith(last_step) for step in parts.transforms.values())
        for environment in parts.environments.values():
            assert any(b"py3-none-any.whl" in d.role_payload for d in environment.dependencies)
    assert keys(google.bucket) == before


def flex_command_line(google, **parameters):
    """As Dataflow starts the entry point, for parameters that pass the metadata's rules."""
    declared = json.loads((ROOT / "deploy/metadata.json").read_text())["parameters"]
    assert parameters.keys() <= {parameter["name"] for parameter in declared}
    for parameter in declared:
        value = parameters.get(parameter["name"])
        assert value or parameter["isOptional"]
        assert not value or all(re.fullmatch(r, value) for r in parameter.get("regexes", ()))
    name = parameters["command"]
    return runpy.run_path(ROOT / "deploy/flex_main.py")["command_line"](
        [
            *(f"--{key}={value}" for key, value in parameters.items()),
            *(*google.flags, f"--job_name={name}", '--labels={"made-by":"a-template"}'),
            f"--staging_location={google.url}/staging",
            f"--template_location={google.url}/template-{name}",
        ]
    )


def test_what_a_flex_launch_stages_does_the_whole_job(cli, google, local, tmp_path):
    bucket, url, environment = google.bucket, google.url, tmp_path / "environment"
    bucket.blob("job.yaml").upload_from_string("resize: 16\n")
    for parameters in (
        {"command": "convert", "source": f"{url}/in", "output": f"{url}/out"}
        | {"config": f"{url}/job.yaml", "options": "--exclude 'no such/*' --quiet"},
        {"command": "validate", "source": f"{url}/shards", "output": f"{url}/report"},
    ):
        done = cli(*flex_command_line(google, **parameters))
        assert (done.code, "Wrote a template" in done.out) == (0, True), done.err
        assert bucket.blob(f"template-{parameters['command']}").exists()
    assert google.service.submitted == keys(bucket, "out/") == keys(bucket, "report/") == []

    staged = {c: download(bucket, f"staging/{c}", tmp_path / c) for c in ("convert", "validate")}
    (wheel,) = staged["convert"].glob("*.whl")
    assert (staged["convert"] / "extra_packages.txt").read_text() == f"{wheel.name}\n"
    site_packages = install(wheel, environment)

    def work(command):
        worker = Path(__file__).with_name("staged_worker.py")
        words = [environment / "bin/python", worker, staged[command] / "pipeline.pb", site_packages]
        return subprocess.run(words, cwd=environment, capture_output=True, text=True)

    for command in staged:
        done = work(command)
        assert done.returncode == 0, done.stderr
    out = download(bucket, "out/", tmp_path / "out")
    assert len(records(out)) == 4 and shard_bytes(out) == shard_bytes(local / "out")
    private = {key.split("/")[2] for key in keys(bucket, "out/.shardmill/")}
    assert private == {"last-run.json", "origins", "reuse"}
    report = json.loads(bucket.blob("report/report.json").download_as_bytes())
    assert (report["records"], [f["code"] for f in report["findings"]]) == (4, ["duplicate"])
    assert bucket.blob("report/report.html").exists()
    assert [Path(key).name for key in keys(bucket, "temp/")] == ["result.json"]

    before = keys(bucket)
    assert "template has been run already" in work("convert").stderr
    assert keys(bucket) == before


def test_a_job_that_nobody_waits_for_keeps_its_files(cli, google):
    staged = google.bucket.blob("out/.shardmill/staging/a-job/a.part")
    staged.upload_from_string("records")
    paths = f"{google.url}/in", f"{google.url}/out"
    done = cli("convert", *paths, *google.flags, "--no_wait_until_finish", "--json")
    assert (done.code, done.json["job"], google.service.updates) == (0, "job-1", [])
    assert keys(google.bucket, "out/") == [staged.name]
    (job,) = google.service.submitted
    packages = [package["name"] for package in job["environment"]["workerPools"][0]["packages"]]
    assert any(name.startswith("shardmill-") for name in packages)


@pytest.mark.parametrize(
    "cause, code, message",
    [
        ("shardmill.errors.UsageError: a.csv: no column 'b'. [while running 'X']", 2, "a.csv: no"),
        ("ModuleNotFoundError: No module named 'x'", 3, "The job job-1 failed: ModuleNotFound"),
    ],
)
def test_a_failed_job_gives_its_cause(cli, google, caplog, cause, code, message):
    google.service.error = f'Traceback (most recent call last):\n  File "a.py", line 1\n{cause}\n'
    done = cli("validate", f"{google.url}/shards", *google.flags)
    assert done.code == code and f"error: {message}" in done.err
    assert "jobs/europe-west4/job-1?project=my-project" in done.err
    assert "Traceback" not in done.err + caplog.text


def test_failed_polls_do_not_end_the_wait(cli, google):
    google.service.error = "Traceback\nValueError: the job's own end"
    google.service.faults = {"job": [429, 408, 401, *[429] * 20], "messages": [429, 403]}
    done = cli("validate", f"{google.url}/shards", *google.flags)
    assert "failed: ValueError: the job's own end" in done.err
    assert (done.err.count("Still waiting"), "Traceback" in done.err) == (1, False)
    assert (google.service.updates, google.service.faults) == ([], {"job": [], "messages": []})


def test_a_job_that_succeeds_after_a_throttled_poll_is_not_cancelled(cli, google):
    google.service.state, google.service.faults = "JOB_STATE_DONE", {"job": [429]}
    done = cli("validate", f"{google.url}/shards", *google.flags)
    # The mock runs nothing, so the launcher gets as far as looking for the result.
    assert ("ended without a report" in done.err, google.service.updates) == (True, [])


def test_a_job_that_may_not_be_watched_is_not_said_to_have_failed(cli, google):
    google.service.faults = {"job": [403] * 100}
    done = cli("validate", f"{google.url}/shards", *google.flags)
    assert (done.code, "job-1 may still be running" in done.err) == (3, True)


def test_a_refused_job_is_exit_3(cli, google):
    google.service.refusal = "The Dataflow API is disabled"
    done = cli("validate", f"{google.url}/shards", *google.flags)
    assert done.code == 3 and "couldn't start the job" in done.err and "is disabled" in done.err


def test_ctrl_c_cancels_the_job(cli, google, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(dataflow_runner.DataflowRunner, "poll_for_job_completion", interrupted)
    assert cli("validate", f"{google.url}/shards", *google.flags).code == 130
    (update,) = google.service.updates
    assert update["requestedState"] in ("JOB_STATE_CANCELLED", 5)


def test_a_launch_does_not_call_a_pip_that_is_not_there(cli, google, monkeypatch):
    frozen = []
    monkeypatch.setitem(sys.modules, "pip", None)
    monkeypatch.setattr(
        Stager, "_create_stage_submission_env_dependencies", lambda to: frozen.append(to) or []
    )
    flags = [flag for flag in google.offline if not flag.startswith("--experiments")]
    done = cli("convert", f"{google.url}/in", f"{google.url}/out", *flags, DRY_RUN)
    assert (done.code, frozen) == (0, [])
