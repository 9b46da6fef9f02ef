"""Results as Markdown."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.harness import CORES
from benchmarks.measure import Usage


@dataclass(frozen=True)
class Target:
    what: str
    measured: str
    wanted: str
    met: bool


@dataclass(frozen=True)
class Speed:
    """A row of the main table. Every ratio is a speed, so more is always better."""

    what: str
    seconds: float
    peer: str
    peer_seconds: float
    wanted: float
    limit: str = ""
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds

    @property
    def met(self) -> bool:
        return self.ratio >= self.wanted

    @property
    def fault(self) -> str:
        return "met" if self.met else "missed"


@dataclass(frozen=True)
class Result:
    title: str
    usages: Mapping[str, Usage]  # the first is the one that the others are compared with
    targets: Sequence[Target] = ()
    speed: Speed | None = None


def versus(
    what: str,
    usages: Mapping[str, Usage],
    peer: str,
    wanted: float,
    note: str = "",
    called: str = "",
) -> Result:
    """The first contender against `peer`, which the table shows under the name `called`."""
    if peer not in usages:
        return Result(what, usages)
    seconds = {name: usage.wall_seconds for name, usage in usages.items()}
    limit = f"{seconds['decode-only']:.1f} s" if "decode-only" in seconds else ""
    if reduced := seconds.get("decode-only --reduced"):
        limit = f"{reduced:.1f} s ({limit} at full size)"
    ours = next(iter(seconds.values()))
    speed = Speed(what, ours, called or peer, seconds[peer], wanted, limit, note)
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
    return _table(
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


def speed_table(speeds: Sequence[Speed]) -> str:
    header = ["whole command", "speed", "target", "verdict", "shardmill", "peer", "peer's time"]
    rows = [
        [
            speed.what,
            f"{speed.ratio:.2f}×",
            f"{speed.wanted:.2g}×",
            speed.fault if speed.met else f"**{speed.verdict}**",
            f"{speed.seconds:.1f} s",
            speed.peer,
            f"{speed.peer_seconds:.1f} s",
            speed.limit,
        ]
        for speed in speeds
    ]
    key = (
        "Speed is the peer's time divided by shardmill's. "
        "The limit is the time to only decode the same images on all cores."
    )
    notes = "\n".join(f"- {speed.what}: {speed.note}" for speed in speeds if speed.note)
    return f"{_table([*header, 'limit'], rows)}\n\n{key}\n\n{notes}".rstrip()


def target_table(targets: Sequence[Target]) -> str:
    return _table(
        ["what", "measured", "target", "verdict"],
        [
            [target.what, target.measured, target.wanted, "met" if target.met else "**missed**"]
            for target in targets
        ],
    )


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _model() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def memory_targets(usages: dict[str, Usage], megabytes: int) -> list[Target]:
    """For two runs, of which the second has ten times the input."""
    few, many = usages
    before, after = (usage.peak_megabytes for usage in usages.values())
    peak, growth = max(before, after), after / before - 1
    return [
        Target(
            f"peak memory up to {many}", f"{peak:.0f} MB", f"under {megabytes} MB", peak < megabytes
        ),
        Target(
            f"memory growth from {few} to {many}", f"{growth:+.0%}", "at most +25%", growth <= 0.25
        ),
    ]
