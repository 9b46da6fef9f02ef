"""The cases for converting tables and arrays."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.harness import Contender, Settings, convert, peer, race, warm
from benchmarks.measure import Usage
from benchmarks.report import Result, memory, versus


def taxi_rows(settings: Settings) -> Result:
    """Three million taxi rows, shuffled and sharded, against the tutorial loop."""
    count = settings.scaled(3_000_000)
    usages = _against_tutorial(settings, taxi(settings, count), count, "tutorial_rows.py")
    note = "The loop uses one core, is told the types, and neither shuffles nor shards."
    return versus(f"{count:,} taxi rows", usages, "tutorial", note, "the tutorial loop")


def arrays(settings: Settings) -> Result:
    """60,000 arrays of 28×28, against the tf.io.serialize_tensor loop."""
    count = settings.scaled(60_000)
    source = settings.cache / f"arrays-{count}.npy"
    if not source.exists():
        settings.cache.mkdir(parents=True, exist_ok=True)
        np.save(source, np.random.default_rng(0).integers(0, 256, (count, 28, 28), np.uint8))
    what = f"{count:,} arrays of 28×28"
    usages = _against_tutorial(settings, source, count, "tutorial_arrays.py")
    if "tutorial" not in usages:
        return Result(what, usages)
    ratio = usages["tutorial"].wall_seconds / usages["shardmill"].wall_seconds
    return Result(f"{what}, against a `serialize_tensor` loop", usages, f"{ratio:.2f}× as fast")


def rows_memory(settings: Settings) -> Result:
    """Two workers' memory at one million and at ten million rows."""
    few = settings.scaled(1_000_000)
    contenders = [
        Contender(f"{count:,} rows", convert(taxi(settings, count), "--workers", 2), count)
        for count in (few, 10 * few)
    ]
    return memory("for", race(settings, contenders))


def sequences_memory(settings: Settings) -> Result:
    """Two workers' memory for --sequence-by, at one million and at ten million rows."""
    few, contenders = settings.scaled(1_000_000), []
    flags = "--sequence-by", "driver", "--order-by", "trip_start_timestamp", "--workers", 2
    for count in (few, 10 * few):
        drivers = max(1, count // 100)
        command = convert(taxi(settings, count, drivers), *flags)
        contenders.append(Contender(f"{count:,} rows", command, drivers))
    return memory("to group", race(settings, contenders))


def where(settings: Settings) -> Result:
    """A million taxi rows with a --where that keeps them all, so that it saves no work."""
    count = settings.scaled(1_000_000)
    warm(source := taxi(settings, count))
    condition = "coalesce(fare, 0) >= 0 AND payment_type <> 'Barter'"
    contenders = [
        Contender("every row", convert(source), count),
        Contender("--where", convert(source, "--where", condition), count),
    ]
    usages = race(settings, contenders)
    added = usages["--where"].wall_seconds / usages["every row"].wall_seconds - 1
    return Result(f"`--where` on {count:,} taxi rows", usages, f"{added:+.0%} in time")


CASES = [arrays, rows_memory, sequences_memory, where]


def taxi(settings: Settings, count: int, drivers: int = 0) -> Path:
    """The City of Chicago's taxi trips, as TFX ships them, repeated to the wanted length.

    `drivers` take the trips in turn, so that each one's rows are spread over the whole file.
    """
    path = settings.cache / (f"taxi-{count}-{drivers}.csv" if drivers else f"taxi-{count}.csv")
    if not path.exists():
        if not settings.taxi.is_file():
            raise SystemExit(f"{settings.taxi} is missing. Name TFX's taxi CSV with --taxi.")
        header, *rows = settings.taxi.read_text().splitlines()
        settings.cache.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".tmp")
        with unfinished.open("w") as file:
            trips: Iterable[str] = itertools.islice(itertools.cycle(rows), count)
            if drivers:
                header = f"driver,{header}"
                trips = (f"{number % drivers},{trip}" for number, trip in enumerate(trips))
            file.writelines(f"{line}\n" for line in itertools.chain([header], trips))
        unfinished.rename(path)
    return path


def _against_tutorial(
    settings: Settings, source: Path, count: int, script: str
) -> dict[str, Usage]:
    warm(source)
    contenders = [Contender("shardmill", convert(source), count)]
    if "tutorial" in settings.peers:
        contenders.append(Contender("tutorial", peer(script, source), count))
    return race(settings, contenders)
