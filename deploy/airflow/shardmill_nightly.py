"""Converts a folder a day, and publishes it unless it has drifted. For Airflow 3.3.

| Variable | Holds |
|---|---|
| `shardmill_folder` | a copy of `deploy/nightly/` that every worker has |
| `shardmill_command` | the path of `shardmill`, in an environment apart from Airflow's |

A day goes to `shards/DAY` in the folder, and its report to `reports/DAY`.
"""

import os
import sys
from functools import cached_property
from pathlib import Path

from airflow.providers.standard.hooks.subprocess import SubprocessHook
from airflow.sdk import DAG, BaseOperator, Context, Variable
from airflow.sdk.exceptions import AirflowFailException

# Bad data (1) and a bad call (2) would only fail again.
SURROUNDINGS_FAILED = 3


class Shardmill(BaseOperator):
    """Runs nightly.py for the run's day, with its output in the task's log."""

    @cached_property
    def process(self) -> SubprocessHook:
        return SubprocessHook()

    def execute(self, context: Context) -> None:
        run = context["dag_run"]
        day = f"{run.logical_date or run.run_after:%Y-%m-%d}"  # A manual run may have no date.
        folder = Path(Variable.get("shardmill_folder"))
        command = Variable.get("shardmill_command", default="shardmill")
        # Airflow's own libraries must not shadow shardmill's.
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        words = [sys.executable, str(folder / "nightly.py"), day, "--command", command]
        code = self.process.run_command(words, env=inherited).exit_code
        if code == SURROUNDINGS_FAILED:
            raise RuntimeError(f"shardmill exited with {code}, so another try may succeed.")
        if code:
            raise AirflowFailException(f"shardmill exited with {code}.")

    def on_kill(self) -> None:
        self.process.send_sigterm()


with DAG(
    "shardmill_nightly",
    schedule="30 2 * * *",
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 3},
    doc_md=__doc__,
) as dag:
    Shardmill(task_id="convert")
