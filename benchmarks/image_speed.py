"""The rows of the main table that convert images."""

import sys
from pathlib import Path

from benchmarks import photos
from benchmarks.harness import Contender, Settings, convert, decoding, peer, race, warm
from benchmarks.report import Result, versus

RESIZE = ("--resize", 224)
TO_JPEG = (*RESIZE, "--image-encoding", "jpeg", "--quality", 90)
DISTINCT = {photos.WEB: 10_000, photos.CAMERA: 300, photos.TINY: 50_000}
_CALLED = {photos.WEB: "web photos", photos.CAMERA: "camera photos", photos.TINY: "PNGs of 32×32"}

# Name: the script in peers/, and its options.
PEERS = {
    "pillow-pool": ["pillow_pool.py"],
    "pillow-draft": ["pillow_pool.py", "--draft"],
    "pillow-loop": ["tutorial_loop.py"],
    "tf-data": ["tf_data_map.py"],
    "beam": ["stock_beam.py"],
    "tf-data-aliased": ["tf_data_map.py", "--aliased"],
}


def web_photos(settings: Settings) -> Result:
    """30,000 web photos to 224×224, against the fastest peer."""
    return _against_peers(settings, photos.WEB, 30_000)


def camera_photos(settings: Settings) -> Result:
    """3,000 photos of 6 MP to 224×224, against the fastest peer."""
    return _against_peers(settings, photos.CAMERA, 3_000)


def no_resize(settings: Settings) -> Result:
    """30,000 web photos stored as they are, against Pillow on a process pool."""
    return _as_they_are(settings, photos.WEB, 30_000)


def tiny_pngs(settings: Settings) -> Result:
    """200,000 PNGs of 32×32, against Pillow on a process pool."""
    return _as_they_are(settings, photos.TINY, 200_000)


def start_up(settings: Settings) -> Result:
    """100 photos to 224×224, against `import apache_beam`."""
    source, count = folder_of(settings, photos.WEB, 100)
    name = "import apache_beam"
    contenders = [
        Contender("shardmill", convert(source, *TO_JPEG), count),
        Contender(name, lambda _: [sys.executable, "-c", name], 0),
        decoding(source, count),
    ]
    return versus(f"{describe(photos.WEB, count)} to 224×224", race(settings, contenders), name)


def two_workers(settings: Settings) -> Result:
    """10,000 photos to 224×224 with two workers, against one."""
    source, count = folder_of(settings, photos.WEB)
    contenders = [
        Contender(name, convert(source, *TO_JPEG, "--workers", workers), count)
        for name, workers in [("two workers", 2), ("one worker", 1)]
    ]
    usages = race(settings, [*contenders, decoding(source, count)])
    note = (
        f"`--workers 1` is not held to one core. It kept {usages['one worker'].busy_cores:.2f} "
        f"cores busy, and two workers kept {usages['two workers'].busy_cores:.2f}."
    )
    return versus(f"two workers, {count:,} photos", usages, "one worker", note)


def folder_of(settings: Settings, kind: photos.Kind, count: int = 0) -> tuple[Path, int]:
    """Past the distinct files, the same ones come round again under other names."""
    distinct = settings.scaled(DISTINCT[kind])
    count = settings.scaled(count) if count else distinct
    if kind == photos.WEB and settings.web_photos:
        source = photos.copied(settings.cache, settings.web_photos)
    else:
        source = photos.crops(settings.cache, settings.photos, kind, distinct)
    source = photos.linked(source, count)
    warm(source)
    return source, count


def describe(kind: photos.Kind, count: int) -> str:
    return f"{count:,} {_CALLED[kind]}"


def _as_they_are(settings: Settings, kind: photos.Kind, count: int) -> Result:
    source, count = folder_of(settings, kind, count)
    contenders = [Contender("shardmill", convert(source), count)]
    if "pillow-pool" in settings.peers:
        contenders.append(Contender("pillow-pool", peer("pillow_pool.py", source, "--keep"), count))
    usages = race(settings, [*contenders, decoding(source, count)])
    note = "The peer decodes each file as a check, and stores its own bytes."
    return versus(f"{describe(kind, count)}, as they are", usages, "pillow-pool", note)


def _against_peers(settings: Settings, kind: photos.Kind, count: int) -> Result:
    source, count = folder_of(settings, kind, count)
    reducible = min(kind.size) >= 2 * 448
    rivals = [name for name in PEERS if name in settings.peers]
    if {"pillow-pool", "pillow-draft"} <= set(rivals):
        rivals.remove("pillow-pool")  # It is never the faster.
    contenders = [Contender("shardmill", convert(source, *TO_JPEG), count)]
    for name in rivals:
        script, *options = PEERS[name]
        contenders.append(Contender(name, peer(script, source, *options), count))
    contenders.append(decoding(source, count))
    if reducible:
        contenders.append(decoding(source, count, "--reduced"))
    usages = race(settings, contenders)

    ours = usages["shardmill"].wall_seconds
    ratios = {name: usages[name].wall_seconds / ours for name in rivals}
    each = ", ".join(f"{name} {ratio:.2f}×" for name, ratio in ratios.items())
    note = f"The speed against each peer that ran is {each}."
    fastest = min(ratios, key=ratios.__getitem__, default="")
    return versus(f"{describe(kind, count)} to 224×224", usages, fastest, note)
