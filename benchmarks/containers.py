"""Web photos to each container: against TFRecord, and against the container's own tools."""

import sys

from benchmarks import photos
from benchmarks.harness import Contender, Settings, convert, peer, race
from benchmarks.image_speed import TO_JPEG, describe, folder_of
from benchmarks.report import Result
from shardmill.shards.names import EXTENSIONS


def containers(settings: Settings) -> Result:
    """10,000 photos to 224×224 in each container, against TFRecord."""
    source, count = folder_of(settings, photos.WEB)
    contenders = [
        Contender(name, convert(source, *TO_JPEG, "--container", name), count)
        for name in EXTENSIONS
    ]
    usages = race(settings, contenders)
    seconds = {name: usage.wall_seconds for name, usage in usages.items()}
    usual = seconds.pop("tfrecord")
    figure = ", ".join(f"{name} {each / usual - 1:+.0%}" for name, each in seconds.items())
    return Result(f"time for {describe(photos.WEB, count)}, against TFRecord", usages, figure)


def to_webdataset(settings: Settings) -> Result:
    """10,000 photos to 224×224 in tar shards, against a pool with webdataset's writer."""
    return _against(settings, "webdataset", "webdataset", "a pool with `webdataset`'s writer")


def to_parquet(settings: Settings) -> Result:
    """10,000 photos to 224×224 in Parquet, against `datasets` with num_proc."""
    return _against(settings, "parquet", "datasets", "`datasets` with `num_proc`")


def _against(settings: Settings, container: str, rival: str, called: str) -> Result:
    source, count = folder_of(settings, photos.WEB)
    title = f"{describe(photos.WEB, count)} to {container}, against {called}"
    ours = Contender("shardmill", convert(source, *TO_JPEG, "--container", container), count)
    python, command = settings.cache / "writers/bin/python", peer(f"{rival}_pool.py", source)
    if rival not in settings.peers or not python.exists():
        if rival in settings.peers:
            print(f"  {rival}: not installed. `make writers` installs it.", file=sys.stderr)
        return Result(title, race(settings, [ours]))
    theirs = Contender(rival, lambda out: [python, *command(out)[1:]], count)
    usages = race(settings, [ours, theirs])
    ratio = usages[rival].wall_seconds / usages[ours.name].wall_seconds
    return Result(title, usages, f"{ratio:.2f}× as fast")


CASES = [containers, to_webdataset, to_parquet]
