"""Each case's latest result, kept as JSON so that the cases can be run one at a time."""

import json
from dataclasses import asdict
from pathlib import Path

from benchmarks.harness import Settings
from benchmarks.measure import Usage
from benchmarks.report import Result, Speed, hardware


def write(settings: Settings, case: str, result: Result) -> None:
    path = _path(settings, case)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"hardware": hardware(), **asdict(result)}, indent=1))


def read(settings: Settings, case: str) -> Result | None:
    """A result from other hardware or other library versions counts as none."""
    path = _path(settings, case)
    found = json.loads(path.read_text()) if path.exists() else {}
    if found.get("hardware") != hardware():
        return None
    return Result(
        found["title"],
        {name: Usage(**usage) for name, usage in found["usages"].items()},
        found["figure"],
        found["speed"] and Speed(**found["speed"]),
        found.get("details", ""),
    )


def _path(settings: Settings, case: str) -> Path:
    return settings.cache / f"saved/scale-{settings.scale:g}/{case}.json"
