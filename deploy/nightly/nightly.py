"""Converts each DAY into shards/DAY, unless it has drifted, and reports on it in reports/DAY."""

import argparse
import fcntl
import json
import os
import subprocess
import sys
from datetime import date
from pathlib import Path

HERE = Path(__file__).resolve().parent


def days_with(folder: str, file: str) -> list[str]:
    return sorted(path.parent.name for path in HERE.glob(f"{folder}/????-??-??/{file}"))


def model_for(day: str) -> str | None:
    """The latest earlier day, unless another knows more classes.

    Each day lists all the classes of its model. So the longest list has every id in use, and
    neither a backfilled day nor the day after it gives one away twice.
    """

    def rank(other: str) -> tuple[int, bool, int]:
        labels = json.loads((HERE / "shards" / other / "manifest.json").read_bytes())["labels"]
        distance = abs(date.fromisoformat(day) - date.fromisoformat(other)).days
        return sum(name is not None for name in labels), other < day, -distance

    return max(days_with("shards", "manifest.json"), key=rank, default=None)


def baseline_for(day: str) -> str | None:
    """Only a published day has a report, so a bad one is never the baseline."""
    return max(
        (other for other in days_with("reports", "report.json") if other < day), default=None
    )


def run_day(day: str, command: str, accept: bool) -> int:
    convert = ["convert", "--config", "convert.yaml"]
    if model := model_for(day):
        convert += ["--like", f"shards/{model}"]
    if not accept and (baseline := baseline_for(day)):
        convert += ["--baseline", f"reports/{baseline}"]
    for words in (convert, ["validate", f"shards/{day}", "--report", f"reports/{day}"]):
        print("shardmill", *words, flush=True)
        if code := subprocess.call([command, *words], cwd=HERE, env=os.environ | {"DAY": day}):
            return code if code > 0 else 3  # Killed, as for want of memory.
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("days", nargs="+", type=date.fromisoformat, metavar="DAY")
    parser.add_argument("--accept", action="store_true", help="publish even if it has drifted")
    parser.add_argument("--command", default="shardmill", help="the path of shardmill")
    arguments = parser.parse_args()
    with open(HERE / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Two days at once could give one id to two classes.
        try:
            days = map(str, sorted(arguments.days))
            return max(run_day(day, arguments.command, arguments.accept) for day in days)
        except (FileNotFoundError, PermissionError) as error:
            parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
