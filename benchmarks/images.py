"""The checks on converting photos: pixels, busy cores, memory and repeatable bytes."""

import contextlib
import hashlib
import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps

from benchmarks import photos, report
from benchmarks.harness import (
    CORES,
    Contender,
    Settings,
    convert,
    finished,
    race,
    records,
    shards,
    tensorflow,
    warm,
)
from benchmarks.image_speed import RESIZE, TO_JPEG, describe, folder_of
from benchmarks.report import Result

MAP = "--map", f"{Path(__file__).with_name('unchanged.py')}:unchanged"


def pixels(settings: Settings) -> Result:
    """The worst PSNR against a full decode with Pillow's bicubic filter and colour profiles."""
    figures = []
    for kind, most in ((photos.WEB, 1_000), (photos.CAMERA, 100)):
        source, count = folder_of(settings, kind, most)
        ours = Contender("shardmill", convert(source, *RESIZE, "--image-encoding", "raw"), count)
        with finished(settings, ours) as (_, output):
            worst = min(_psnr(record, source) for record in records(output))
        figures.append(f"{worst:.1f} dB for {describe(kind, count)}")
    return Result("worst PSNR against Pillow's full decode and bicubic", {}, ", ".join(figures))


def one_shard(settings: Settings) -> Result:
    """How many cores are busy when the output is one shard."""
    source, count = folder_of(settings, photos.WEB)
    warm(source)
    usages = race(
        settings, [Contender("--shards 1", convert(source, *TO_JPEG, "--shards", 1), count)]
    )
    (usage,) = usages.values()
    # The mean over the whole command, whose start-up runs on one core.
    return Result("cores busy writing one shard", usages, f"{usage.busy_cores:.2f} of {CORES}")


def memory(settings: Settings) -> Result:
    """Two workers' memory at 1,000 and at 10,000 files."""
    return _memory_growth(settings, 1_000)


def memory_large(settings: Settings) -> Result:
    """Two workers' memory at 10,000 and at 100,000 files."""
    return _memory_growth(settings, 10_000)


def map_photos(settings: Settings) -> Result:
    """10,000 photos with a --map that returns its record, against none."""
    source, count = folder_of(settings, photos.WEB)
    warm(source)
    contenders = [
        Contender("no --map", convert(source, *TO_JPEG), count),
        Contender("--map", convert(source, *TO_JPEG, *MAP), count),
    ]
    usages = race(settings, contenders)
    plain, mapped = (usage.wall_seconds for usage in usages.values())
    title = f"{count:,} photos with a `--map` that returns its record, against none"
    return Result(title, usages, f"{mapped / plain:.2f}× as long")


def zipped(settings: Settings) -> Result:
    """10,000 photos in a zip, against their folder."""
    source, count = folder_of(settings, photos.WEB)
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        path = Path(scratch, "photos.zip")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(source.rglob("*")):
                archive.write(file, "photos" / file.relative_to(source))
        warm(source)
        contenders = [
            Contender("folder", convert(source, *TO_JPEG), count),
            Contender("zip", convert(path, *TO_JPEG), count),
        ]
        usages = race(settings, contenders)
    folder, packed = (usage.wall_seconds for usage in usages.values())
    title = f"{count:,} photos in a zip, against their folder"
    return Result(title, usages, f"{packed / folder:.2f}× as long")


def map_memory(settings: Settings) -> Result:
    """Two workers' memory with that --map, at 1,000 and at 10,000 files."""
    return _memory_growth(settings, 1_000, *MAP, what="with `--map` for")


def same_bytes(settings: Settings) -> Result:
    """Whether one worker and two write the same shards."""
    source, count = folder_of(settings, photos.WEB)
    warm(source)
    usages, digests = {}, []
    for workers in (2, 1):
        command = convert(source, *TO_JPEG, "--shards", 4, "--workers", workers)
        ours = Contender(f"--workers {workers}", command, count)
        with finished(settings, ours) as (usage, output):
            usages[ours.name] = usage
            digests.append(
                {path.name: hashlib.sha256(path.read_bytes()).digest() for path in shards(output)}
            )
    if digests[0] != digests[1]:
        raise SystemExit("One worker and two wrote different shards.")
    return Result("shards of one worker and two", usages, "the same bytes")


CASES = [pixels, one_shard, memory, memory_large, map_photos, zipped, map_memory, same_bytes]


def _memory_growth(settings: Settings, smaller: int, *options: str, what: str = "for") -> Result:
    contenders = [
        Contender(f"{count:,} photos", convert(source, *TO_JPEG, "--workers", 2, *options), count)
        for source, count in (folder_of(settings, photos.WEB, n) for n in (smaller, 10 * smaller))
    ]
    return report.memory(what, race(settings, contenders))


def _psnr(record: bytes, source: Path) -> float:
    feature = tensorflow().train.Example.FromString(record).features.feature
    ours = np.frombuffer(feature["image"].bytes_list.value[0], np.uint8).reshape(224, 224, 3)
    with Image.open(source / feature["path"].bytes_list.value[0].decode()) as image:
        resized = ImageOps.exif_transpose(image).resize((224, 224), Image.Resampling.BICUBIC)
        if icc := image.info.get("icc_profile"):
            with contextlib.suppress(ImageCms.PyCMSError):  # It is made for other channels.
                srgb = ImageCms.createProfile("sRGB")
                resized = ImageCms.profileToProfile(
                    resized, io.BytesIO(icc), srgb, outputMode="RGB"
                )
    reference = np.asarray(resized.convert("RGB"), np.float64)
    squared_error = np.mean((ours - reference) ** 2)
    return float(10 * np.log10(255**2 / squared_error)) if squared_error else float("inf")
