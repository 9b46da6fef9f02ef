"""Running a graph on a runner outside this process."""

import contextlib
import importlib.util
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam
import grpc  # type: ignore[import-untyped]
from apache_beam.options.pipeline_options import DebugOptions, SetupOptions
from apache_beam.runners.runner import create_runner

from shardmill import messages
from shardmill.errors import SurroundingsError, UsageError
from shardmill.pipelines.launch import dataflow
from shardmill.pipelines.launch.failures import explain
from shardmill.pipelines.launch.target import Target
from shardmill.pipelines.launch.wheel import build_wheel
from shardmill.result import Launched

_SECONDS_TO_CANCEL = 20


def run(build: Callable[[beam.Pipeline], None], target: Target, quiet: bool) -> Launched | None:
    """Gives None once the job has ended, or what was launched where nobody waits."""
    try:
        runner = create_runner(target.name)
    except (ValueError, ImportError, AttributeError) as error:
        raise UsageError(f"--runner: {error}") from None
    if importlib.util.find_spec("pip") is None:  # As under uv. Beam's `pip freeze` would complain.
        debug = target.beam_options.view_as(DebugOptions)
        debug.add_experiment("disable_logging_submission_environment")
    with _stopping_job_server(runner):
        with tempfile.TemporaryDirectory(prefix="shardmill-") as folder:
            if needs_wheel(target):
                setup = target.beam_options.view_as(SetupOptions)
                setup.extra_packages = [*(setup.extra_packages or ()), build_wheel(folder)]
            job = _submit(build, runner, target)
        launched = _describe(job, target)
        if not target.waits:
            return launched
        if launched.job and not quiet:
            messages.say(*launched.message.split("\n"))
        wait = partial(dataflow.wait, runner, job) if target.is_dataflow else job.wait_until_finish
        _wait(wait, job, launched.job)
    return None


def needs_wheel(target: Target) -> bool:
    """Beam's stock containers install what is staged. Other workers must have shardmill already."""
    flags = target.flags
    if target.is_dataflow:
        image = flags["sdk_container_image"] or flags["worker_harness_container_image"]
    else:
        image = flags["environment_config"] or flags["environment_options"]
    packages = map(os.path.basename, flags["extra_packages"] or ())
    is_packaged = flags["setup_file"] or any(name.startswith("shardmill-") for name in packages)
    return target.uses_containers and not (image or is_packaged)


def _submit(build: Callable[[beam.Pipeline], None], runner: Any, target: Target) -> Any:
    try:
        pipeline = beam.Pipeline(runner, target.beam_options)
    except ValueError as error:
        raise UsageError(" ".join(str(error).split())) from None
    build(pipeline)
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        return pipeline.run()
    except grpc.FutureTimeoutError:
        server = target.flags["job_endpoint"] or target.name
        raise SurroundingsError(f"{server}: the job server doesn't answer.") from None
    except Exception as error:
        raise explain(error, f"{target.name} couldn't start the job") from error
    finally:
        # Beam's handler stops its job server, which is then not there to cancel the job.
        if on_interrupt and signal.getsignal(signal.SIGINT) is not on_interrupt:
            signal.signal(signal.SIGINT, on_interrupt)


def _describe(job: Any, target: Target) -> Launched:
    flags = target.flags
    if target.is_dry_run:
        return Launched(None, "The Dataflow job was built and checked, and not submitted.")
    if target.is_template:
        return Launched(None, f"Wrote a template for one run to {flags['template_location']}.")
    if not target.is_dataflow:
        name = getattr(job, "_job_id", None)
        return Launched(name, f"Started the job {name}.")
    console = "https://console.cloud.google.com/dataflow/jobs"
    link = f"{console}/{target.region}/{job.job_id()}?project={flags['project']}"
    return Launched(job.job_id(), f"Started the job {job.job_id()}: {link}")


def _wait(wait: Callable[[], object], job: Any, name: str | None) -> None:
    try:
        wait()
    except BaseException as error:
        # A job that was left running would cost money, and find its working files deleted.
        canceller = threading.Thread(target=_cancel, args=(job,), daemon=True)
        canceller.start()
        canceller.join(_SECONDS_TO_CANCEL)
        if isinstance(error, SurroundingsError) or not isinstance(error, Exception):
            raise
        what = f"The job {name} failed" if name else "The job failed"
        raise explain(error, what, "The runner's log has more.") from error


def _cancel(job: Any) -> None:
    with contextlib.suppress(Exception):  # It has ended already, or can't be reached.
        job.cancel()


@contextlib.contextmanager
def _stopping_job_server(runner: Any) -> Iterator[None]:
    """Beam leaves a server that it starts to `atexit`, which the command skips."""
    with contextlib.ExitStack() as cleanup:
        if make_server := getattr(runner, "default_job_server", None):

            def make_and_remember(options: Any) -> Any:
                server = make_server(options)
                cleanup.callback(server.stop)
                return server

            runner.default_job_server = make_and_remember
        yield
