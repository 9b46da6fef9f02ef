"""What would fail on a cluster, caught before anything is read or launched."""

import importlib
import os
from collections.abc import Mapping

from apache_beam.options.pipeline_options import GoogleCloudOptions
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator

from shardmill import storage
from shardmill.config.call import SHARED_MOUNT
from shardmill.errors import UsageError
from shardmill.pipelines.launch.quiet import quietly
from shardmill.pipelines.launch.target import Target

_DATAFLOW_CLIENT = "apache_beam.runners.dataflow.internal.apiclient"


def check(target: Target, places: Mapping[str, str], *, needs_result: bool) -> None:
    """`places` holds the paths that workers open, by the name of the argument that gave each."""
    if target.is_in_process:
        return
    if target.is_dataflow:
        _check_dataflow(target)
    if target.kind == "portable" and not target.flags["job_endpoint"]:
        raise UsageError(f"--runner {target.name} needs --job_endpoint.")
    for name in ("setup_file", "requirements_file"):
        if (file := target.flags[name]) and not os.path.isfile(file):
            raise UsageError(f"--{name} {file}: no such file.")
    uses_s3 = any(path.startswith("s3:") for path in places.values())
    if target.s3_variables and uses_s3 and target.environment != "LOOPBACK":
        raise UsageError(
            "Beam's --s3_ and --aws_ flags don't reach this runner's workers. Leave them out, and "
            f"set {', '.join(target.s3_variables)} both here and where the workers start."
        )
    if not target.shares_local_disk:
        for name, path in places.items():
            _check_workers_reach(target, name, path)
    if not target.waits:
        _check_can_leave(target, needs_result)


@quietly()
def _check_dataflow(target: Target) -> None:
    try:
        importlib.import_module(_DATAFLOW_CLIENT)
    except ImportError:
        raise UsageError(
            f"--runner {target.name} needs an extra: pip install 'shardmill[gcp]'"
        ) from None
    given = target.flags | {"region": target.region}
    if missing := [f"--{n}" for n in ("project", "region", "temp_location") if not given[n]]:
        raise UsageError(f"--runner {target.name} needs {' and '.join(missing)}.")
    # Given a bad one, Beam would create a bucket of its own choosing.
    validator = PipelineOptionsValidator(target.beam_options, None)
    cloud = target.beam_options.view_as(GoogleCloudOptions)
    for name in ("temp_location", "staging_location"):
        if given[name] and validator.validate_gcs_path(cloud, name):
            raise UsageError(f"--{name} {given[name]}: Dataflow needs gs://BUCKET/FOLDER here.")


def _check_workers_reach(target: Target, name: str, path: str) -> None:
    if storage.is_remote(path):
        return
    if target.is_dataflow:
        raise UsageError(f"{name} {path} is a local path, which Dataflow can't reach. Use gs://.")
    if not path.startswith(SHARED_MOUNT):
        raise UsageError(
            f"{name} {path} is a local path, and this runner's workers run in containers or on "
            "other machines. Use s3:// or gs://. If every worker mounts it at the same place, "
            f"write {SHARED_MOUNT}{storage.resolve(path)}."
        )


def _check_can_leave(target: Target, needs_result: bool) -> None:
    if needs_result:
        raise UsageError(
            "This call returns the job's result, so it must wait for the job. For "
            "--no_wait_until_finish, --template_location or Beam's --dry_run, use the command."
        )
    if not (target.is_dataflow or (target.job_endpoint and target.environment != "LOOPBACK")):
        raise UsageError(
            "--no_wait_until_finish: the job's server or its workers would end with this command. "
            "Pass --job_endpoint, and an --environment_type other than LOOPBACK."
        )
