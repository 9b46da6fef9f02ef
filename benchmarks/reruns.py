"""The same command again, over a source that is unchanged or has grown."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import photos
from benchmarks.harness import Settings, convert, records, warm
from benchmarks.measure import Usage, measure
from benchmarks.report import Result


def reruns(settings: Settings) -> Result:
    """10,000 photos: again, with 1% more, and with another shard count."""
    count = settings.scaled(10_000)
    originals = photos.crops(settings.cache, settings.photos, photos.WEB, count)
    rounds = [_round(settings, originals, count) for _ in range(settings.repeat)]
    usages = {
        name: sorted((r[name] for r in rounds), key=lambda u: u.wall_seconds)[len(rounds) // 2]
        for name in rounds[0]
    }
    figure = ", ".join(f"{name} {usage.wall_seconds:.1f} s" for name, usage in usages.items())
    return Result(f"converting {count:,} photos again", usages, figure)


CASES = [reruns]


def _round(settings: Settings, originals: Path, count: int) -> dict[str, Usage]:
    usages = {}
    with tempfile.TemporaryDirectory(prefix="reruns-", dir=settings.cache) as scratch:
        source, output = Path(scratch, "photos"), Path(scratch, "output")
        shutil.copytree(originals, source, copy_function=lambda a, b: Path(b).hardlink_to(a))
        warm(source)

        def run(name: str, total: int, encoded: int, *options: object) -> None:
            usages[name] = measure(convert(source, "--resize", 224, "--json", *options)(output))
            print(f"  {name}: {usages[name].wall_seconds:.1f} s", file=sys.stderr)
            found = sum(1 for _ in records(output)), json.loads(usages[name].stdout)["encoded"]
            if found != (total, encoded):
                raise SystemExit(f"{name}: records and encoded are {found}, not {total, encoded}.")

        run("first run", count, count)
        run("nothing changed", count, 0)
        copied = sorted(source.glob("*/*.jpg"))[::100]
        for path in copied:  # With a byte after the image, so that the content is new too.
            path.with_stem(f"new-{path.stem}").write_bytes(path.read_bytes() + b"\0")
        run("1% new", count + len(copied), len(copied))
        run("another shard count", count + len(copied), 0, "--shards", 7)
    return usages
