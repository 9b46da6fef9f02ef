"""What is refused before launch. No test here gets as far as a runner."""

import os
import sys

import pytest
from support import save_images

import shardmill
from shardmill.config.run import RunOptions
from shardmill.errors import DataError, SurroundingsError, UsageError
from shardmill.pipelines.launch import remote, run
from shardmill.pipelines.launch.failures import explain
from shardmill.pipelines.launch.target import find_target

DATAFLOW = "--runner DataflowRunner --project my-project --region here --temp_location gs://bkt/t"
FLINK = "--runner FlinkRunner --flink_master flink.invalid:8081 --environment_type PROCESS"
REMOTE = "convert gs://bkt/in gs://bkt/out"


@pytest.fixture(autouse=True)
def nothing_launches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CLOUDSDK_COMPUTE_REGION", raising=False)
    monkeypatch.setattr(remote, "run", lambda *_: pytest.fail("a job was launched"))
    save_images("pets", "cat/a.png", "dog/b.png")


@pytest.mark.parametrize(
    "words, message",
    [
        (f"convert pets gs://bkt/out {DATAFLOW}", "SOURCE pets is a local path"),
        (f"convert gs://bkt/in out {DATAFLOW}", "OUTPUT out is a local path"),
        (f"convert gs://bkt/in file:///mnt/out {DATAFLOW}", "which Dataflow can't reach"),
        (f"{REMOTE} --from val=pets {DATAFLOW}", "--from val: pets is a local path"),
        (f"{REMOTE} --image-column a --image-root pets {DATAFLOW}", "--image-root pets is a local"),
        (f"validate pets {DATAFLOW}", "DATASET pets is a local path"),
        (f"validate gs://bkt/in --report out {DATAFLOW}", "--report out is a local path"),
        (f"convert /mnt/pets gs://bkt/out {FLINK}", "write file:///mnt/pets."),
        (f"validate gs://bkt/in {FLINK}", "Pass --temp_location or --report"),
        (f"validate gs://bkt/in {FLINK} --temp_location /tmp", "--temp_location /tmp is a local"),
        ("convert file://pets out", "takes an absolute path"),
        (f"{REMOTE} --runner dataflow", "needs --project and --region and --temp_location"),
        (f"{REMOTE} {DATAFLOW} --temp_location /tmp", "Dataflow needs gs://BUCKET/FOLDER"),
        (f"{REMOTE} {DATAFLOW} --temp_location gs://bkt", "Dataflow needs gs://BUCKET/FOLDER"),
        (f"{REMOTE} {DATAFLOW} --setup_file setup.py", "setup.py: no such file"),
        (f"{REMOTE} --runner PortableRunner", "needs --job_endpoint"),
        (f"validate gs://bkt/in {DATAFLOW} --no_wait_until_finish", "Pass --report"),
        ("convert pets out --runner flink --no_wait_until_finish", "would end with this command"),
    ],
)
def test_a_job_that_could_not_work_is_exit_2(cli, words, message):
    done = cli(*words.split())
    assert (done.code, message in done.err) == (2, True), done.err
    assert os.listdir() == ["pets"]


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "apache_beam.runners.dataflow.internal.apiclient", None)
    done = cli(*f"{REMOTE} {DATAFLOW}".split())
    assert done.code == 2 and "pip install 'shardmill[gcp]'" in done.err


def test_a_python_call_must_wait():
    with pytest.raises(UsageError, match="must wait"):
        shardmill.convert(
            "gs://bkt/in", "gs://bkt/out", beam_args=[*DATAFLOW.split(), "--no_wait_until_finish"]
        )


def test_a_shared_mount_and_the_launchers_own_files_may_be_local(cli, tmp_path, monkeypatch):
    (tmp_path / "classes.txt").write_text("dog\ncat\n")
    (tmp_path / "job.yaml").write_text("classes: classes.txt\n")
    run_here, local = run.run, find_target(RunOptions())
    monkeypatch.setattr(run, "run", lambda build, _, *rest: run_here(build, local, *rest))
    paths = f"file://{tmp_path}/pets", f"file://{tmp_path}/out"
    done = cli("convert", *paths, "--config", "job.yaml", "--json", *FLINK.split())
    assert done.json["records"] == 2 and (tmp_path / "out/manifest.json").exists()


@pytest.mark.parametrize(
    "flags, shares_local_disk, gets_wheel",
    [
        ("--runner=FlinkRunner", True, False),
        ("--runner=PrismRunner", True, False),
        ("--runner=flink --flink_master=http://[::1]:1 --environment_type=LOOPBACK", True, False),
        ("--runner=portable --job_endpoint=127.0.0.1:1 --environment_type=EXTERNAL", True, False),
        ("--runner=portable --job_endpoint=a.invalid:1 --environment_type=EXTERNAL", False, False),
        ("--runner=flink --flink_master=localhost:1", False, True),
        ("--runner=flink --flink_master=a.invalid:1 --environment_config=mine", False, False),
        ("--runner=dataflow", False, True),
        ("--runner=dataflow --extra_package=other-1.whl", False, True),
        ("--runner=dataflow --extra_package=dist/shardmill-1.whl", False, False),
        ("--runner=dataflow --sdk_container_image=mine", False, False),
        ("--runner=dataflow --setup_file=setup.py", False, False),
    ],
)
def test_where_the_workers_are(flags, shares_local_disk, gets_wheel):
    target = find_target(RunOptions(beam_args=tuple(flags.split())))
    assert (target.shares_local_disk, remote.needs_wheel(target)) == (shares_local_disk, gets_wheel)


TRACE = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    raise DataError(x)\n'


@pytest.mark.parametrize(
    "text, kind, message",
    [
        (f"{TRACE}shardmill.errors.DataError: a\nb [while running 'X']", DataError, "a\nb"),
        (
            f"java.lang.Exception: {TRACE}shardmill.errors.UsageError: a\n\n\tat b.C(C.java)",
            UsageError,
            "a",
        ),
        (f"{TRACE}shardmill.workers.helpers.HelperCrashed: a\n", SurroundingsError, "a"),
        (f"{TRACE}OSError: disk full\n", SurroundingsError, "Failed: OSError: disk full."),
        ("State: CANCELLED", SurroundingsError, "Failed: State: CANCELLED."),
    ],
)
def test_the_cause_is_found_in_a_remote_trace(text, kind, message):
    error = explain(RuntimeError(text), "Failed")
    assert (type(error), str(error)) == (kind, message)
