"""The cases for `validate`."""

import json
import sys
from pathlib import Path

from benchmarks import loading, tables
from benchmarks.harness import CORES, Contender, Settings, converted, decoding, peer, race
from benchmarks.report import Result, memory, versus


def validate_rows(settings: Settings) -> Result:
    """A million taxi rows in one shard, against TFDV."""
    count = settings.scaled(1_000_000)
    python = settings.cache / "tfdv/bin/python"
    shards = converted(settings, tables.taxi(settings, count), count, "--shards", 1)
    contenders = [validating("shardmill", shards, count)]
    if "tfdv" in settings.peers and python.exists():
        command = peer("tfdv_statistics.py", shards)
        contenders.append(Contender("tfdv", lambda out: [python, *command(out)[1:]], count, int))
    elif "tfdv" in settings.peers:
        print("  tfdv: not installed. `make tfdv` installs it.", file=sys.stderr)
    contenders.append(validating("without --report", shards, count, report=False))
    usages = race(settings, contenders)
    busy = ", ".join(f"{name} {usage.busy_cores:.1f}" for name, usage in usages.items())
    note = f"One shard, with both at their defaults. Cores busy, of {CORES}: {busy}."
    return versus(f"validating {count:,} taxi rows", usages, "tfdv", note, "TFDV")


def validate_photos(settings: Settings) -> Result:
    """10,000 JPEGs of 224×224, against only decoding them."""
    shards, loose, count = loading.resized_photos(settings)
    usages = race(settings, [validating("shardmill", shards, count), decoding(loose, count)])
    ratio = usages["shardmill"].wall_seconds / usages["decode-only"].wall_seconds
    what = f"validating {count:,} JPEGs, against only decoding them"
    return Result(what, usages, f"{ratio:.2f}× as long")


def validate_memory(settings: Settings) -> Result:
    """Two workers' memory validating one million and ten million rows."""
    few, usages = settings.scaled(1_000_000), {}
    for count in (few, 10 * few):
        shards = converted(settings, tables.taxi(settings, count), count)
        usages |= race(settings, [validating(f"{count:,} rows", shards, count, "--workers", 2)])
    return memory("validating", usages)


CASES = [validate_photos, validate_memory]


def validating(
    name: str, shards: Path, count: int, *options: object, report: bool = True
) -> Contender:
    command = [Path(sys.executable).with_name("shardmill"), "validate", shards, "--json", *options]
    return Contender(
        name,
        lambda output: [*command, "--report", output] if report else command,
        count,
        lambda printed: json.loads(printed)["records"],
    )
