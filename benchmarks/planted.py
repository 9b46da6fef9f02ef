"""What `validate` and CleanVision find of the faults that are planted among real photos."""

import csv
import itertools
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from benchmarks.harness import Contender, Settings, convert, finished, peer
from benchmarks.measure import Usage
from benchmarks.report import Result, table
from benchmarks.validation import validating

NOTICES = ("blank", "dark", "overexposed", "blurry", "odd_size")
COPY = "near_duplicate"
STORED = {"as they are": (), "`--resize 224`": ("--resize", 224)}

Rows = Sequence[Mapping[str, str]]  # With the `id`, `code` and `same_as` of fixes.csv.


def _lit(gain: float, image: Image.Image) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(gain)


def _blurred(share: float, image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(share * max(image.size)))


def _shrunk(side: int, image: Image.Image) -> Image.Image:
    return ImageOps.contain(image, (side, side))


def _cropped(at: float, image: Image.Image) -> Image.Image:
    width, height = image.size
    left, top = round(at * width / 10), round(at * height / 10)
    return image.crop((left, top, left + round(0.9 * width), top + round(0.9 * height)))


class Fault(NamedTuple):
    name: str
    code: str
    count: int
    change: Callable[[Image.Image], Image.Image]


FAULTS = [
    *(Fault(f"brightness × {g}", "dark", 20, partial(_lit, g)) for g in (0.1, 0.25, 0.4)),
    *(Fault(f"brightness × {g}", "overexposed", 20, partial(_lit, g)) for g in (3, 6)),
    *(
        Fault(f"blur of {share:.1%}", "blurry", 20, partial(_blurred, share))
        for share in (0.004, 0.008, 0.02)
    ),
    *(Fault(f"{side} pixels long", "odd_size", 20, partial(_shrunk, side)) for side in (32, 96)),
    Fault("flipped", COPY, 100, ImageOps.mirror),
    Fault("a quarter turn", COPY, 100, lambda image: image.rotate(90, expand=True)),
    *(Fault(f"brightness × {g}", COPY, 100, partial(_lit, g)) for g in (0.8, 1.2)),
    Fault("the middle 90% of each side", COPY, 100, partial(_cropped, 0.5)),
    Fault("90% of each side, at a corner", COPY, 100, partial(_cropped, 0)),
]


def planted(settings: Settings) -> Result:
    """Spoiled copies among the distinct photos of --photos, against CleanVision."""
    title = "planted faults found"
    if not settings.photos:
        print("  skipped: name a folder of distinct photos with --photos.", file=sys.stderr)
        return Result(title, {})
    with tempfile.TemporaryDirectory(prefix="planted-", dir=settings.cache) as name:
        sound = _plant(settings.photos, Path(name))
        runs = list(_runs(settings, Path(name), sound + sum(fault.count for fault in FAULTS)))
    found = {name: _found(rows) for name, _, rows in runs}
    lines = [
        [fault.name, f"`{fault.code}`", str(fault.count), *(str(own[at]) for own in found.values())]
        for at, fault in enumerate(FAULTS)
    ]
    lines += [
        ["sound photos", f"`{code}`", f"{sound:,}", *(str(_sound(r, code)) for *_, r in runs)]
        for code in NOTICES
    ]
    lines.append(["false pairs", f"`{COPY}`", "", *(str(_false_pairs(r)) for *_, r in runs)])
    total = sum(fault.count for fault in FAULTS)
    figure = ", ".join(f"{name} {sum(own)}" for name, own in found.items())
    usages = {name: usage for name, usage, _ in runs}
    details = table(["Photos", "Finding", "Of", *found], lines)
    return Result(f"{title}, of {total}", usages, figure, details=details)


CASES = [planted]


def _plant(photos: Path, folder: Path) -> int:
    """A photo is saved as NUMBER.jpg, and a copy of it as NUMBER-FAULT-COPY.jpg."""
    paths = sorted(p for p in photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        raise SystemExit(f"{photos} has no JPEGs.")
    for number, path in enumerate(paths):
        shutil.copyfile(path, folder / f"{number}.jpg")
    # The quality thresholds were set on the even photos, so those faults go to the odd ones.
    numbers = itertools.cycle([*range(1, len(paths), 2), *range(0, len(paths), 2)])
    for at, fault in enumerate(FAULTS):
        for copy, number in enumerate(itertools.islice(numbers, fault.count)):
            with Image.open(paths[number]) as image:
                spoiled = fault.change(ImageOps.exif_transpose(image).convert("RGB"))
            spoiled.save(folder / f"{number}-{at}-{copy}.jpg", quality=90)
    return len(paths)


def _runs(settings: Settings, folder: Path, count: int) -> Iterator[tuple[str, Usage, Rows]]:
    for name, options in STORED.items():
        with (
            finished(settings, Contender("(convert)", convert(folder, *options), count)) as made,
            finished(settings, validating(name, made[1], count)) as (usage, report),
            open(report / "fixes.csv", encoding="utf-8-sig", newline="") as file,
        ):
            yield name, usage, list(csv.DictReader(file))
    python = settings.cache / "cleanvision/bin/python"
    if "cleanvision" in settings.peers and python.exists():
        command = peer("cleanvision_issues.py", folder)
        theirs = Contender("CleanVision", lambda out: [python, *command(out)[1:]], count, int)
        with finished(settings, theirs) as (usage, output):
            yield theirs.name, usage, json.loads((output / "issues.json").read_text())
    elif "cleanvision" in settings.peers:
        print("  cleanvision: not installed. `make cleanvision` installs it.", file=sys.stderr)


def _parts(cell: str) -> tuple[int, ...]:
    return tuple(map(int, Path(cell.lstrip("'")).stem.split("-")))


def _pairs(rows: Rows) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    copies = (row for row in rows if row["code"] in (COPY, "duplicate") and row["same_as"])
    return [(_parts(row["id"]), _parts(row["same_as"])) for row in copies]


def _found(rows: Rows) -> list[int]:
    """For each fault, how many were named under its code, or paired with the same photo."""
    named = {(row["code"], _parts(row["id"])) for row in rows if row["code"] in NOTICES}
    named |= {(COPY, one) for pair in _pairs(rows) if pair[0][0] == pair[1][0] for one in pair}
    return [
        sum(code == fault.code and parts[1:2] == (at,) for code, parts in named)
        for at, fault in enumerate(FAULTS)
    ]


def _sound(rows: Rows, code: str) -> int:
    return sum(row["code"] == code and len(_parts(row["id"])) == 1 for row in rows)


def _false_pairs(rows: Rows) -> int:
    return len({frozenset((one[0], other[0])) for one, other in _pairs(rows) if one[0] != other[0]})
