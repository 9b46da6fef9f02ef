"""The DAG in deploy/, run by Airflow's `dag.test()` with the real command."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import records, save_image

from shardmill.output import lock

HERE = Path(__file__).resolve().parent
DEPLOY = HERE.parents[1] / "deploy"
SUCCESS = {"convert": ["success", 1]}

pytestmark = pytest.mark.skipif("AIRFLOW" not in os.environ, reason="run by `make airflow-test`")


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    """The environment of an Airflow with a database of its own, and none of the user's settings."""
    home = tmp_path_factory.mktemp("airflow")
    environment = {
        "PATH": f"{os.environ['AIRFLOW']}/bin:{os.defpath}",
        "HOME": str(home),
        "PYTHONPATH": str(DEPLOY / "airflow"),
        "PYTHONUNBUFFERED": "1",
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(DEPLOY / "airflow"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "1",
        "AIRFLOW_VAR_SHARDMILL_COMMAND": str(Path(sys.executable).with_name("shardmill")),
        "OTEL_SDK_DISABLED": "true",
        "SCARF_ANALYTICS": "false",
        "DO_NOT_TRACK": "1",
    }
    subprocess.run(["airflow", "db", "migrate"], env=environment, check=True, timeout=600)
    return environment


@dataclass
class Nightly:
    folder: Path
    environment: dict

    def add_photos(self, day, label, seeds):
        for seed in seeds:
            save_image(self.folder / f"photos/{day}/{label}/{seed}.jpg", seed)

    def run(self, day, on_line=lambda line: None):
        """Each task's state and number of tries, and the log."""
        command = ["timeout", "600", "python", HERE / "run_dag.py", day, self.folder / "tasks.json"]
        lines = []
        with subprocess.Popen(
            command,
            env=self.environment | {"AIRFLOW_VAR_SHARDMILL_FOLDER": str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            for line in process.stdout:
                lines.append(line)
                on_line(line)
        log = "".join(lines)
        print(log)
        assert process.returncode == 0
        return json.loads((self.folder / "tasks.json").read_text()), log

    def labels(self, day):
        return json.loads((self.folder / f"shards/{day}/manifest.json").read_text())["labels"]


@pytest.fixture
def nightly(airflow, tmp_path):
    return Nightly(shutil.copytree(DEPLOY / "nightly", tmp_path / "night ly"), airflow)


def test_a_drifted_day_is_not_published_and_an_earlier_one_can_be_filled_in(nightly):
    nightly.add_photos("2025-03-02", "cat", range(60))
    nightly.add_photos("2025-03-02", "dog", range(60, 120))
    tasks, log = nightly.run("2025-03-02")
    assert tasks == SUCCESS and "--baseline" not in log and "--like" not in log

    # After a missed night, the dogs take over. That is exit 1, which isn't tried again.
    nightly.add_photos("2025-03-04", "dog", range(120, 240))
    tasks, log = nightly.run("2025-03-04")
    assert tasks == {"convert": ["failed", 1]}
    assert "--like shards/2025-03-02 --baseline reports/2025-03-02" in log
    assert "drift" in log and "exited with 1" in log
    assert not (nightly.folder / "shards/2025-03-04/manifest.json").exists()
    assert not (nightly.folder / "reports/2025-03-04").exists()

    nightly.add_photos("2025-03-01", "ant", range(240, 250))
    tasks, log = nightly.run("2025-03-01")
    assert tasks == SUCCESS
    assert nightly.labels("2025-03-01") == ["cat", "dog", "ant"]


def test_exit_3_is_tried_again(nightly):
    nightly.add_photos("2025-05-01", "cat", range(20))
    output = nightly.folder / "shards/2025-05-01"
    with ExitStack() as other_run:
        other_run.enter_context(lock.held(str(output)))
        tasks, log = nightly.run(
            "2025-05-01", lambda line: "exited with 3" in line and other_run.close()
        )
    assert tasks == {"convert": ["success", 2]}
    assert "another run" in log
    assert len(records(output)) == 20
