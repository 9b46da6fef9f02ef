"""The rows of the main table that convert images."""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks import photos
from benchmarks.harness import Contender, Settings, convert, decoding, peer, race, warm
from benchmarks.report import Result, versus

RESIZE = ("--resize", 224)
TO_JPEG = (*RESIZE, "--image-encoding", "jpeg", "--quality", 90)
FULL_COUNT = {photos.WEB: 10_000, photos.CAMERA: 1_000, photos.TINY: 50_000}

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
    """10,000 photos of 500×375 to 224×224, against the fastest peer."""
    return _against_peers(settings, photos.WEB)


def camera_photos(settings: Settings) -> Result:
    """1,000 photos of 6 MP to 224×224, against the fastest peer."""
    return _against_peers(settings, photos.CAMERA)


def no_resize(settings: Settings) -> Result:
    """10,000 photos stored as they are, against only decoding them at full size."""
    source, count = folder_of(settings, photos.WEB)
    limit = replace(decoding(source, count), once=False)
    usages = race(settings.short(), [Contender("shardmill", convert(source), count), limit])
    note = "The peer decodes at full size, while shardmill checks each JPEG at 1/8 scale."
    return versus(f"{count:,} photos, no resize", usages, limit.name, note, "only decoding")


def tiny_pngs(settings: Settings) -> Result:
    """50,000 PNGs of 32×32, against Pillow on a process pool."""
    source, count = folder_of(settings, photos.TINY)
    contenders = [Contender("shardmill", convert(source), count)]
    if "pillow-pool" in settings.peers:
        contenders.append(Contender("pillow-pool", peer("pillow_pool.py", source, "--keep"), count))
    usages = race(settings.short(), [*contenders, decoding(source, count)])
    note = "Both decode each file as a check, and store its own bytes."
    return versus(f"{count:,} PNGs of 32×32", usages, "pillow-pool", note)


def start_up(settings: Settings) -> Result:
    """100 photos to 224×224, against `import tensorflow`."""
    count = settings.scaled(100)
    source = photos.linked(folder_of(settings, photos.WEB)[0], count)
    name = "import tensorflow"
    contenders = [
        Contender("shardmill", convert(source, *TO_JPEG), count),
        Contender(name, lambda _: [sys.executable, "-c", name], 0),
        decoding(source, count),
    ]
    return versus(f"{count:,} photos to 224×224", race(settings.short(), contenders), name)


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


def folder_of(settings: Settings, kind: photos.Kind) -> tuple[Path, int]:
    count = settings.scaled(FULL_COUNT[kind])
    source = photos.crops(settings.cache, settings.photos, kind, count)
    warm(source)
    return source, count


def describe(kind: photos.Kind, count: int) -> str:
    size = "6 MP" if kind == photos.CAMERA else f"{kind.size[0]}×{kind.size[1]}"
    return f"{count:,} photos of {size}"


def _against_peers(settings: Settings, kind: photos.Kind) -> Result:
    source, count = folder_of(settings, kind)
    reducible = min(kind.size) >= 2 * 448
    rivals = [name for name in PEERS if name in settings.peers]
    if not reducible and {"pillow-pool", "pillow-draft"} <= set(rivals):
        rivals.remove("pillow-draft")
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
    if not reducible:
        note += " At this size `draft()` reduces nothing, so pillow-draft equals pillow-pool."
    elif "pillow-draft" in rivals:
        note += (
            " The peers include pillow-draft, because it decodes at the same reduced size "
            "as shardmill, and so gives up no more quality."
        )
    fastest = min(ratios, key=ratios.__getitem__, default="")
    return versus(f"{describe(kind, count)} to 224×224", usages, fastest, note)
