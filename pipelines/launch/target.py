"""What the runner flags mean: where the workers are, and whether the launcher waits for them."""

import ipaddress
import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from apache_beam.options.pipeline_options import PipelineOptions

from shardmill.config.run import RunOptions
from shardmill.errors import UsageError
from shardmill.pipelines.launch import beam_flags
from shardmill.pipelines.launch.quiet import quietly
from shardmill.storage import s3_flags

_IN_PROCESS = ("", "direct", "fnapi")
_STARTED_BY_BEAM = ("[auto]", "[local]", "local[")


@dataclass(frozen=True)
class Target:
    name: str  # The runner, as the user spelled it.
    beam_options: PipelineOptions
    flags: dict[str, Any]  # Beam's options by name, with their defaults.
    s3_variables: tuple[str, ...] = ()  # Those that flags have set, in this process only.

    @property
    def kind(self) -> str:
        """Beam takes `flink`, `FlinkRunner` and the class's full name alike."""
        return self.name.rpartition(".")[2].lower().removesuffix("runner")

    @property
    def is_in_process(self) -> bool:
        return self.kind in _IN_PROCESS

    @property
    def is_dataflow(self) -> bool:
        return self.kind in ("dataflow", "testdataflow")

    @property
    def environment(self) -> str:
        """How workers are started. Beam's default is DOCKER, but for an engine that it starts."""
        if self.is_dataflow:
            return "DOCKER"
        if self.flags["environment_type"] and not self.is_in_process:
            return str(self.flags["environment_type"])
        return "DOCKER" if self.kind == "portable" or self._master else "LOOPBACK"

    @property
    def uses_containers(self) -> bool:
        return self.environment == "DOCKER"

    @property
    def shares_local_disk(self) -> bool:
        is_here = all(map(_is_loopback, filter(None, (self.job_endpoint, self._master))))
        return self.is_in_process or (is_here and not self.uses_containers)

    @property
    def region(self) -> str | None:
        return self.flags["region"] or os.environ.get("CLOUDSDK_COMPUTE_REGION")

    @property
    def may_run_later(self) -> bool:
        """Whether the graph may outlive what the launcher saw, and even be run twice."""
        return self.is_dataflow and not self.waits

    @property
    def is_template(self) -> bool:
        return self.is_dataflow and bool(self.flags["template_location"])

    @property
    def is_dry_run(self) -> bool:
        return self.is_dataflow and bool(self.flags["dry_run"])

    @property
    def waits(self) -> bool:
        leaves = self.flags["no_wait_until_finish"] or self.is_template or self.is_dry_run
        return self.is_in_process or not leaves

    @property
    def job_endpoint(self) -> str | None:
        return _unless_started_by_beam(self.flags["job_endpoint"])

    @property
    def _master(self) -> str | None:
        flag = {"flink": "flink_master", "spark": "spark_master_url"}.get(self.kind)
        return _unless_started_by_beam(self.flags[flag]) if flag else None


class CachedViews(PipelineOptions):
    """Beam builds an argument parser for every view, and asks for hundreds of them."""

    def view_as(self, cls: Any) -> Any:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


@quietly()  # Making Beam's options configures the root logger.
def find_target(options: RunOptions) -> Target:
    stray, flags = beam_flags.separate(options.beam_args, ()) if options.beam_args else ([], [])
    if stray:
        raise UsageError(f"beam_args: expected flags such as --project=NAME, not {stray[0]!r}.")
    variables, flags = s3_flags.separate(flags)  # A runner shows its options to all who look.
    runner = [f"--runner={options.runner}"] if options.runner else []
    beam_options = CachedViews([*flags, *runner])
    known = beam_options.get_all_options()
    return Target(known["runner"] or "", beam_options, known, tuple(variables))


def _unless_started_by_beam(address: str | None) -> str | None:
    return (
        None
        if not address or address == "embed" or address.startswith(_STARTED_BY_BEAM)
        else address
    )


def _is_loopback(address: str) -> bool:
    try:
        host = urlsplit(address if "://" in address else f"//{address.strip()}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
