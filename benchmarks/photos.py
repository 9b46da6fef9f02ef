"""Folders of images to convert, made of seeded crops of real photographs.

The photographs come from Debian's packages lomiri-wallpapers-16.04 and -20.04, or from
`--photos DIR`. Wallpapers are smoother than what a camera writes, and a smooth JPEG decodes
faster, so each photograph gets as much grain as brings its crops to a realistic file size.
Web photos carry colour profiles as often as ImageNet's do, from Debian's icc-profiles-free.
"""

import hashlib
import io
import itertools
import os
import random
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

PACKAGES = ["lomiri-wallpapers-16.04", "lomiri-wallpapers-20.04"]
# The packages also hold drawings and smaller photographs.
WALLPAPERS = [
    "Bridge_by_Sander_Klootwijk.jpg",
    "Dragonfly_by_Bolly.jpg",
    "Kleiber_by_Lukas_Baubkus.jpg",
    "aitzgorri_by_Aitzol_Berasategi.jpg",
    "friends_by_Aitzol_Berasategi.jpg",
    "life_by_Aitzol_Berasategi.jpg",
    "picosdeeuropa_by_Aitzol_Berasategi.jpg",
    "seeding_by_Clements_Engelhardt.jpg",
    "sunset_by_Aitzol_Berasategi.jpg",
    "umang_by_Abhishek_Mudgal.jpg",
]
# Of every ten web photos. The others have none.
PROFILES = ["compatibleWithAdobeRGB1998.icc", "sRGB.icc", "sRGB.icc"]
GRAIN_LEVELS = (0, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8)


@dataclass(frozen=True)
class Kind:
    name: str
    size: tuple[int, int]
    file_bytes: int
    subsampling: str
    shrink: int  # the photograph is first made this many times smaller
    suffix: str = field(default="jpg", repr=False)


WEB = Kind("web", (500, 375), 100_000, "4:4:4", shrink=4)
CAMERA = Kind("camera", (3000, 2000), 2_200_000, "4:2:2", shrink=1)
TINY = Kind("png", (32, 32), 2_000, "", shrink=8, suffix="png")


def crops(cache: Path, photos: Path | None, kind: Kind, count: int) -> Path:
    """A folder of `count` crops, with a class folder for each photograph."""
    originals = _own_photographs(photos) if photos else _wallpapers(cache)
    profiles = _profiles(cache) if kind == WEB else []
    recipe = repr([kind, *((path.name, path.stat().st_size) for path in originals + profiles)])
    folder = cache / f"{kind.name}-{count}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    if not folder.exists():
        with building(folder) as draft:
            for index, original in enumerate(originals[:count]):
                numbers = range(index, count, len(originals))
                _write_crops(original, kind, numbers, draft / f"class{index:02}", profiles)
    return folder


def linked(source: Path, count: int) -> Path:
    """A folder of `count` hard links to the files in `source`, repeated as often as needed."""
    folder = source.with_name(f"{source.name}-linked-{count}")
    if not folder.exists():
        files = sorted(source.glob("*/*"), key=lambda path: path.name)
        with building(folder) as draft:
            for number in range(count):
                file = files[number % len(files)]
                (draft / file.parent.name).mkdir(exist_ok=True)
                os.link(file, draft / file.parent.name / f"{number:06}{file.suffix}")
    return folder


def copied(cache: Path, folder: Path) -> Path:
    """Real JPEGs as they are, dealt into ten class folders."""
    jpegs = _jpegs(folder)
    recipe = repr([(path.name, path.stat().st_size) for path in jpegs])
    copy = cache / f"real-{len(jpegs)}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    if not copy.exists():
        with building(copy) as draft:
            for number, path in enumerate(jpegs):
                (draft / f"class{number % 10:02}").mkdir(exist_ok=True)
                shutil.copyfile(path, draft / f"class{number % 10:02}/{number:06}.jpg")
    return copy


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Give the folder its name only once it is whole, so that an interrupted one isn't reused."""
    draft = folder.with_name(folder.name + ".partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    yield draft
    draft.rename(folder)


def _wallpapers(cache: Path) -> list[Path]:
    folder = _unpacked(cache / "wallpapers", PACKAGES)
    return [folder / "usr/share/backgrounds" / name for name in WALLPAPERS]


def _profiles(cache: Path) -> list[Path]:
    folder = _unpacked(cache / "profiles", ["icc-profiles-free"])
    return [folder / "usr/share/color/icc" / name for name in PROFILES]


def _unpacked(folder: Path, packages: list[str]) -> Path:
    if not folder.exists():
        with building(folder) as draft:
            try:
                subprocess.run(["apt-get", "-qq", "download", *packages], cwd=draft, check=True)
                for package in list(draft.glob("*.deb")):
                    subprocess.run(["dpkg", "--extract", package, draft], check=True)
            except (OSError, subprocess.CalledProcessError) as error:
                raise SystemExit(
                    f"Could not fetch {' and '.join(packages)}: {error}\n"
                    "Run `apt-get update`, or name your own JPEGs with --photos and --web-photos."
                ) from error
    return folder


def _jpegs(folder: Path) -> list[Path]:
    jpegs = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not jpegs:
        raise SystemExit(f"{folder} holds no JPEG.")
    return jpegs


def _own_photographs(folder: Path) -> list[Path]:
    large = [path for path in _jpegs(folder) if _is_large(path)]
    if not large:
        raise SystemExit(f"{folder} holds no JPEG of 3000×2000 pixels or more.")
    return large


def _is_large(path: Path) -> bool:
    with Image.open(path) as image:
        return max(image.size) >= CAMERA.size[0] and min(image.size) >= CAMERA.size[1]


def _write_crops(
    original: Path, kind: Kind, numbers: range, folder: Path, profiles: list[Path]
) -> None:
    photo = Image.open(original).convert("RGB").reduce(kind.shrink)
    photo = _with_grain(photo, kind)
    folder.mkdir()
    in_turn = itertools.cycle(
        [path.read_bytes() for path in profiles] + [b""] * (10 - len(profiles))
    )
    for number, profile in zip(numbers, in_turn, strict=False):
        (folder / f"{number:06}.{kind.suffix}").write_bytes(_crop(photo, kind, number, profile))


def _with_grain(photo: Image.Image, kind: Kind) -> Image.Image:
    pixels = np.asarray(photo)
    noise = np.random.default_rng(0).standard_normal((*pixels.shape[:2], 1), dtype=np.float32)
    for level in GRAIN_LEVELS:
        grainy = Image.fromarray((pixels + level * noise).round().clip(0, 255).astype(np.uint8))
        if np.mean([len(_crop(grainy, kind, seed)) for seed in range(2)]) > 0.93 * kind.file_bytes:
            break
    return grainy


def _crop(photo: Image.Image, kind: Kind, seed: int, profile: bytes = b"") -> bytes:
    chance = random.Random(seed)
    width, height = kind.size if photo.width >= photo.height else kind.size[::-1]
    left, top = chance.randint(0, photo.width - width), chance.randint(0, photo.height - height)
    file = io.BytesIO()
    crop = photo.crop((left, top, left + width, top + height))
    if kind.suffix == "png":
        crop.save(file, "PNG")
    else:
        crop.save(file, "JPEG", quality=95, subsampling=kind.subsampling, icc_profile=profile)
    return file.getvalue()
