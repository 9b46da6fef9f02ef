"""The cases for S3 and GCS, against the servers that the tests use."""

import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

from benchmarks import photos
from benchmarks.harness import Settings, convert, records
from benchmarks.measure import Usage, measure
from benchmarks.report import Result

DELAY_SECONDS = 0.030


def s3_latency(settings: Settings) -> Result:
    """2,000 photos from S3 to S3, with and without 30 ms added to each request."""
    return _with_and_without_delay(settings, "s3")


def gcs_latency(settings: Settings) -> Result:
    """The same on GCS."""
    return _with_and_without_delay(settings, "gs")


CASES = [s3_latency, gcs_latency]


def _with_and_without_delay(settings: Settings, scheme: str) -> Result:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from storage.store_buckets import Bucket
    from storage.store_servers import Proxy, environment, server

    count = settings.scaled(2_000)
    folder = photos.crops(settings.cache, settings.photos, photos.WEB, count)
    delays = {"no delay": 0.0, "30 ms a request": DELAY_SECONDS}
    runs: dict[str, list[Usage]] = {name: [] for name in delays}
    with (
        server(scheme) as port,
        Proxy(port) as proxy,
        mock.patch.dict(os.environ, environment(scheme, proxy.port)),
    ):
        bucket = Bucket(scheme, port)
        command = convert(bucket.upload(folder, "photos"), "--resize", 224)
        for turn in range(settings.repeat):
            for name, proxy.delay in delays.items():
                key = f"{name} {turn}"
                runs[name].append(measure(command(bucket / key)))
                print(f"  {name}: {runs[name][-1].wall_seconds:.1f} s", file=sys.stderr)
                with tempfile.TemporaryDirectory() as copy:
                    found = sum(1 for _ in records(bucket.download(key, copy)))
                if found != count:
                    raise SystemExit(f"{name} gave {found} records, not {count}.")
    usages = {
        name: sorted(each, key=lambda usage: usage.wall_seconds)[len(each) // 2]
        for name, each in runs.items()
    }
    without, delayed = (usage.wall_seconds for usage in usages.values())
    what = f"{count:,} photos on {scheme}://, with 30 ms added to each request"
    return Result(what, usages, f"{delayed / without:.2f}× as long")
