"""Choosing the runner, and running a graph on it."""

import shutil
from collections.abc import Callable
from typing import Any

import apache_beam as beam
from apache_beam.options import pipeline_options
from apache_beam.portability.api import beam_provision_api_pb2
from apache_beam.runners.portability.fn_api_runner import fn_runner
from apache_beam.runners.portability.portable_runner import JobServiceHandle

from shardmill.config.run import RunOptions
from shardmill.pipelines.launch.quiet import quietly
from shardmill.pipelines.launch.target import Target
from shardmill.result import Launched
from shardmill.workers import stopping
from shardmill.workers.monitor import Monitor

_SECONDS_TO_STOP = 10
_SECONDS_AFTER_A_SIGNAL = 3
_SECONDS_TO_CANCEL = 60  # A cluster's job would outlive a launcher that left sooner.


def run(
    build: Callable[[beam.Pipeline], None], target: Target, options: RunOptions, monitor: Monitor
) -> Launched | None:
    """Run the graph to its end, unless nobody waits. A worker's failure is raised as it met it."""
    with monitor.watching(), quietly():
        try:
            if not target.is_in_process:
                from shardmill.pipelines.launch import remote

                stopping.allow(_SECONDS_TO_CANCEL)
                return remote.run(build, target, options.quiet)
            runner = _local_runner(target.beam_options, options)
            pipeline = beam.Pipeline(runner, target.beam_options)
            try:
                build(pipeline)
                pipeline.run().wait_until_finish()
            finally:  # Beam leaves it behind in a notebook.
                shutil.rmtree(pipeline.local_tempdir, ignore_errors=True)
            return None
        except BaseException as error:
            # Beam leaves its other local workers running, and they would go on writing.
            monitor.stop()
            has_failed = isinstance(error, Exception)
            monitor.wait_until_idle(_SECONDS_TO_STOP if has_failed else _SECONDS_AFTER_A_SIGNAL)
            if monitor.failure and has_failed:
                raise monitor.failure from None
            raise


def _local_runner(beam_options: pipeline_options.PipelineOptions, options: RunOptions) -> Any:
    """Beam's own local engine, with a thread for each worker.

    A bare DirectRunner would first download Prism, and the engine's other modes open ports on
    every interface. The work that needs a process of its own goes to `shardmill.workers.helpers`.
    """
    direct = beam_options.view_as(pipeline_options.DirectOptions)
    if options.workers or not any("direct_num_workers" in flag for flag in options.beam_args):
        direct.direct_num_workers = options.local_workers
    encoded = JobServiceHandle.encode_pipeline_options(beam_options.get_all_options())
    provision = beam_provision_api_pb2.ProvisionInfo(pipeline_options=encoded)
    return fn_runner.FnApiRunner(provision_info=fn_runner.ExtendedProvisionInfo(provision))
