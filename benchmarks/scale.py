"""The cases for very many files."""

import os
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import photos
from benchmarks.harness import Contender, Settings, convert, race, warm
from benchmarks.image_speed import TO_JPEG, folder_of
from benchmarks.report import Result

# As in ImageNet-21k, and far below any file system's limit on the links to one file.
FILES_PER_CLASS = 650


def scale(settings: Settings) -> Result:
    """Time and memory for a million tiny files against 100,000, and in one flat folder."""
    few = settings.scaled(100_000)
    many = 10 * few
    contenders = []
    for count, flat in [(few, False), (many, False), (many, True)]:
        source = tiny_files(settings.cache, count, flat)
        warm(source)
        name = f"{count:,} files in {'one folder' if flat else 'class folders'}"
        contenders.append(Contender(name, convert(source, "--workers", 2), count))
    usages = race(settings, contenders)
    small, large, _ = usages.values()
    ratio = large.wall_seconds / small.wall_seconds
    peak = max(usage.peak_megabytes for usage in usages.values())
    figure = f"{ratio:.1f}× as long, in {large.wall_seconds:.1f} s and at most {peak:,.0f} MB"
    return Result(f"{many:,} tiny files, against {few:,}", usages, figure)


def sample(settings: Settings) -> Result:
    """--sample 1% of 30,000 photos to 224×224, against all of them."""
    count = settings.scaled(30_000)
    source = photos.linked(folder_of(settings, photos.WEB)[0], count)
    kept = max(1, (count + 50) // 100)
    warm(source)
    contenders = [
        Contender("all", convert(source, *TO_JPEG), count),
        Contender("--sample 1%", convert(source, *TO_JPEG, "--sample", "1%"), kept),
    ]
    usages = race(settings, contenders)
    full, part = (usage.wall_seconds for usage in usages.values())
    figure = f"{part / full:.2f}× as long, in {part:.1f} s"
    return Result(f"`--sample 1%` of {count:,} photos, against all", usages, figure)


CASES = [scale, sample]


def tiny_files(cache: Path, count: int, flat: bool) -> Path:
    """JPEGs of 8×8. A class's files are hard links to one, which is quick and takes no space."""
    folder = cache / f"tiny-{'flat' if flat else 'classes'}-{count}"
    if folder.exists():
        return folder
    unfinished = folder.with_suffix(".tmp")
    shutil.rmtree(unfinished, ignore_errors=True)
    for start in range(0, count, FILES_PER_CLASS):
        name = f"n{start // FILES_PER_CLASS:08}"
        parent = unfinished if flat else unfinished / name
        parent.mkdir(parents=True, exist_ok=True)
        original = parent / f"{name}_0.jpg"
        pixels = np.random.default_rng(start).integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(original)
        for number in range(1, min(FILES_PER_CLASS, count - start)):
            os.link(original, f"{parent}/{name}_{number}.jpg")
    unfinished.rename(folder)
    return folder
