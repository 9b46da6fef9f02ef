"""Results as Markdown."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.harness import CORES
from benchmarks.measure import Usage


@dataclass(frozen=True)
class Speed:
    """A row of the main table. Every ratio is a speed, so more is always better."""

    seconds: float
    peer: str
    peer_seconds: float
    decoding: str = ""  # the time to only decode the same images
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


@dataclass(frozen=True)
class Result:
    title: str
    usages: Mapping[str, Usage]  # the first is the one that the others are compared with
    figure: str = ""  # for a case outside the main table
    speed: Speed | None = None
    details: str = ""  # a table of its own, which replaces the one with its heading in the page


def versus(
    what: str,
    usages: Mapping[str, Usage],
    peer: str,
    note: str = "",
    called: str = "",
) -> Result:
    """The first contender against `peer`, which the table shows under the name `called`."""
    if peer not in usages:
        return Result(what, usages)
    seconds = {name: usage.wall_seconds for name, usage in usages.items()}
    decoding = f"{seconds['decode-only']:.1f} s" if "decode-only" in seconds else ""
    if reduced := seconds.get("decode-only --reduced"):
        decoding = f"{reduced:.1f} s at reduced size"
    ours = next(iter(seconds.values()))
    speed = Speed(ours, called or peer, seconds[peer], decoding, note)
    return Result(what, usages, speed=speed)


def hardware() -> str:
    memory = psutil.virtual_memory().total / 2**30
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("apache-beam", "tensorflow", "pillow")
    )
    return (
        f"{processor()}, {memory:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}, {libraries}."
    )


def processor() -> str:
    return f"{CORES} cores of {_model()}"


def usage_table(usages: Mapping[str, Usage]) -> str:
    first = next(iter(usages.values()))
    return table(
        ["command", "wall time", "against the first", "CPU time", "peak memory"],
        [
            [
                name,
                f"{usage.wall_seconds:.1f} s",
                f"{usage.wall_seconds / first.wall_seconds:.2f}×",
                f"{usage.cpu_seconds:.1f} s",
                f"{usage.peak_megabytes:,.0f} MB",
            ]
            for name, usage in usages.items()
        ],
    )


def row(case: str, result: Result) -> str:
    """The case's line in the page's tables."""
    if not (speed := result.speed):
        return _row([f"`{case}`", result.title, result.figure])
    times = [f"{speed.seconds:.1f} s", f"{speed.peer_seconds:.1f} s", speed.decoding]
    return _row([f"`{case}`", result.title, speed.peer, f"{speed.ratio:.2f}×", *times])


def section(result: Result) -> str:
    """All that one case measured."""
    parts = [f"### {result.title}", usage_table(result.usages) if result.usages else ""]
    if speed := result.speed:
        parts += [f"{speed.ratio:.2f}× as fast as {speed.peer}.", speed.note]
    return "\n\n".join(filter(None, [*parts, result.figure, result.details]))


def peaks(usages: Mapping[str, Usage]) -> str:
    return " and ".join(f"{usage.peak_megabytes:,.0f} MB" for usage in usages.values())


def memory(what: str, usages: Mapping[str, Usage]) -> Result:
    """For the same job on a smaller and a larger input."""
    return Result(f"memory {what} {' and '.join(usages)}", usages, peaks(usages))


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(map(_row, [header, ["---"] * len(header), *rows]))


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _model() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
