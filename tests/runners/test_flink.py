"""Both pipelines on a Flink cluster, whose workers are processes of the installed wheel."""

import os
import subprocess
from pathlib import Path

import comparisons
import numpy as np
import own_pipelines
import pytest
import tensorflow as tf
from flink_cluster import JOB_PORT, MASTER, TASK_MANAGERS, Cluster
from PIL import Image
from servers import PATIENCE_SECONDS, Server, running_commands, wait_for
from support import records, save_images

POOL_PORT = 50000
SHARED_FLAGS = ("--parallelism", TASK_MANAGERS, "--environment_cache_millis", 60_000)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(Path(os.environ["FLINK_JARS"]), tmp_path_factory.mktemp("flink"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture(scope="module")
def pool(local, tmp_path_factory):
    """Beam's worker pool, which starts a Python process for each TaskManager and job."""
    main = "apache_beam.runners.worker.worker_pool_main"
    command = [local.bin / "python", "-m", main, "--service_port", POOL_PORT]
    pool = Server(command, tmp_path_factory.mktemp("pool") / "pool.log", env=local.environment)
    try:
        pool.wait_for_port(POOL_PORT)
        yield pool
    finally:
        pool.kill()


@pytest.fixture
def flink(local, cluster, pool):
    yield local.using(
        *("--runner", "FlinkRunner", "--job_endpoint", f"localhost:{JOB_PORT}"),
        *("--environment_type", "EXTERNAL", "--environment_config", f"localhost:{POOL_PORT}"),
        *SHARED_FLAGS,
    )
    pool.kill_children()  # They would stay cached for a job that has ended.


def test_images_give_the_same_bytes(flink, local, photos, tmp_path, cluster):
    comparisons.check_images(flink, local, photos, tmp_path)
    comparisons.check_reshaping(flink, local, photos, tmp_path / "reshaped")
    assert cluster.latest_job()["state"] == "FINISHED"


def test_a_rerun_encodes_only_what_changed(flink, local, tmp_path):
    comparisons.check_rerun(flink, local, tmp_path)


def test_other_containers_give_the_same_bytes(flink, local, photos, tmp_path):
    comparisons.check_containers(flink, local, photos, tmp_path)


def test_a_table_gives_the_same_bytes(flink, local, trips, tmp_path):
    comparisons.check_table(flink, local, trips, tmp_path)


def test_validate_gives_the_same_report(flink, local, photos, tmp_path):
    comparisons.check_validate(flink, local, photos, tmp_path)


def run_own_pipeline(command, name, *paths):
    """In the installed Python. Its script is the module that holds the pipeline."""
    flags = command.flags or (
        "--runner",
        "apache_beam.runners.portability.fn_api_runner.FnApiRunner",
    )
    words = [command.bin / "python", own_pipelines.__file__, name, len(paths), *paths, *flags]
    done = subprocess.run(
        list(map(str, words)),
        cwd=command.folder,
        env=command.environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stderr


def test_a_users_photos_go_into_beams_own_sink(flink, local, tmp_path, cluster):
    names = [f"{name}/{number}.jpg" for name in ("cat", "other", "pig") for number in range(10)]
    save_images(tmp_path / "photos", *names)
    found = []
    for command, output in ((flink, tmp_path / "flink"), (local, tmp_path / "local")):
        run_own_pipeline(command, "photos_to_tfrecord", tmp_path / "photos", output)
        files = [str(path) for path in output.glob("train-*")]
        found.append(sorted(tf.data.TFRecordDataset(files).as_numpy_iterator()))
    assert cluster.latest_job()["state"] == "FINISHED"
    assert len(found[0]) == 20
    assert found[0] == found[1]


def test_a_users_parquet_rows_become_a_data_set(flink, local, tmp_path, cluster):
    table = own_pipelines.save_sales(tmp_path / "sales.parquet", with_bad_row=True)
    for command, name in ((flink, "flink"), (local, "local")):
        run_own_pipeline(
            command, "parquet_to_shards", table, tmp_path / name, tmp_path / f"bad-{name}"
        )
    assert cluster.latest_job()["state"] == "FINISHED"
    assert len(records(tmp_path / "flink")) == 19
    comparisons.assert_same_files(tmp_path / "flink", tmp_path / "local")
    [reject] = "".join(path.read_text() for path in tmp_path.glob("bad-flink-*")).splitlines()
    assert "doesn't fit in int64" in reject


def test_a_workers_error_reaches_the_user(flink, local, tmp_path, cluster):
    comparisons.check_worker_failure(flink, local, tmp_path)
    assert cluster.latest_job()["state"] == "FAILED"


def test_the_command_runs_its_own_job_server_and_workers(local, trips, tmp_path, cluster):
    flink = local.using(
        *("--runner", "FlinkRunner", "--flink_master", MASTER),
        *("--flink_job_server_jar", cluster.job_server_jar, "--environment_type", "LOOPBACK"),
        *SHARED_FLAGS,
    )
    comparisons.check_table(flink, local, trips, tmp_path)
    assert not any(str(cluster.job_server_jar) in command for command in running_commands())


def test_a_killed_task_manager_loses_and_doubles_nothing(flink, local, tmp_path, cluster, pool):
    source, output = tmp_path / "noise", tmp_path / "runner"
    names = save_noise(source)
    local("convert", source, tmp_path / "local", "--shards", 3)

    def has_staged_records():
        assert command.poll() is None, command.communicate()
        return any(files for _, _, files in os.walk(output / ".shardmill/staging"))

    command = flink.start("convert", source, output, "--shards", 3)
    wait_for(has_staged_records, "the first part file", every=0.01)
    with pool.children_paused():  # So that the job can't move on before the kill.
        job = cluster.latest_job()
        victim, *_ = cluster.running_tasks(job, "ResizeImages")
        cluster.task_managers.pop(victim).kill()
    cluster.add_task_manager()
    result = comparisons.finish(command).json

    assert cluster.has_restarted(job)
    assert cluster.latest_job()["jid"] == job["jid"]
    assert result["records"] == len(names)
    assert sorted(record["path"][0].decode() for record in records(output)) == sorted(names)
    comparisons.assert_same_files(output, tmp_path / "local")


def save_noise(folder):
    """Noise doesn't compress, so each worker stages several part files."""
    names = [f"{('cat', 'dog')[number % 2]}/{number}.png" for number in range(160)]
    for seed, name in enumerate(names):
        pixels = np.random.default_rng(seed).integers(0, 256, (512, 512, 3), dtype=np.uint8)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name, compress_level=0)
    return names
