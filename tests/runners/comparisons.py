"""What every runner must do just as the local one does. A new case is a function here."""

import json
import os
import random
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from servers import PATIENCE_SECONDS
from support import Finished, manifest, records, rejects, save_image, shard_bytes, shard_paths

PHOTOS, TRIPS = 121, 3000
PHOTO_OPTIONS = ("--resize", 32, "--splits", "train=0.8,val=0.2", "--stratify", "--shards", 3)
RESHAPING = (
    *("--rename-class", "émeu=bird", "--drop-classes", "dog"),
    *("--derive", "kind=right(path, 3)", "--where", "kind = 'png'"),
    *("--sample", "99%", "--max-per-class", 15, "--resize", 16, "--shards", 2),
)


@dataclass(frozen=True)
class Command:
    """The installed `shardmill`, with the flags that choose a runner."""

    bin: Path
    folder: Path
    flags: tuple = ()

    @property
    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return inherited | {"PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}"}

    def using(self, *flags):
        return replace(self, flags=(*self.flags, *flags))

    def start(self, *words):
        return subprocess.Popen(
            [str(word) for word in (self.bin / "shardmill", *words, "--json", *self.flags)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *words, code=0):
        return finish(self.start(*words), code)


def finish(process, code=0):
    try:
        out, err = process.communicate(timeout=PATIENCE_SECONDS)
    finally:
        process.kill()
    assert process.returncode == code, err
    assert not re.search("INFO:|WARNING:|ERROR:", err), err
    assert code or "Traceback" not in err, err  # Beam's LOOPBACK worker prints a step's failure.
    return Finished(code, out, err)


def make_photos(folder):
    for number in range(PHOTOS - 1):
        label, suffix = ("cat", "dog", "émeu")[number % 3], ("jpg", "png")[number % 2]
        save_image(folder / label / f"{number}.{suffix}", number)
    shutil.copy(folder / "cat/0.jpg", folder / "dog/twin.jpg")
    (folder / "cat/empty.jpg").touch()
    return folder


def make_trips(folder):
    chance = random.Random(0)
    for part in range(3):
        rows = (
            f"{trip},{chance.expovariate(0.3):.3f},{chance.choice(['card', 'cash', ''])}\n"
            for trip in range(part, TRIPS, 3)
        )
        (folder / f"{part}.csv").write_text("trip,miles,paid\n" + "".join(rows))
    return folder


def assert_same_files(found, expected):
    """Shards, rejects and manifest alike, with no working file left beside them."""
    assert _tree(found) == _tree(expected)
    for file in filter(Path.is_file, [*expected.iterdir(), *expected.glob("data/*")]):
        assert (found / file.relative_to(expected)).read_bytes() == file.read_bytes(), file.name


def _tree(folder):
    """Without what --map keeps for a rerun, whose names are random."""
    paths = {path.relative_to(folder) for path in folder.rglob("*")}
    return {path for path in paths if Path(".shardmill/mapped") not in path.parents}


def convert_on_both(runner, local, source, folder, *options):
    """Gives the runner's output and result. A second call with the same `folder` is a rerun."""
    expected = local("convert", source, folder / "local", *options).json
    result = runner("convert", source, folder / "runner", *options).json
    assert result == expected
    assert_same_files(folder / "runner", folder / "local")
    return folder / "runner", result


def check_images(runner, local, photos, folder):
    output, _ = convert_on_both(runner, local, photos, folder, *PHOTO_OPTIONS)
    assert len(records(output)) == PHOTOS
    assert len(rejects(output)) == manifest(output)["rejected"] == 1


TILES = """
import pathlib, shutil
import sides

shutil.rmtree(pathlib.Path(__file__).parent, ignore_errors=True)  # So no worker finds the files.

def tiles(record):
    print("tiling")
    if record["path"].endswith("bad.png"):
        raise ValueError("a bad one")
    halves = record["image"][:, : sides.HALF], record["image"][:, sides.HALF :]
    return [record | {"image": half, "side": side} for side, half in enumerate(halves)]
"""


def check_reshaping(runner, local, photos, folder):
    """The function's files are gone once the launcher has tried it."""
    code, results = folder / "code", []
    save_image(folder / "more/fox/bad.png", 1000)
    save_image(folder / "more/fox/good.png", 1001)
    options = (*RESHAPING, "--add", folder / "more", "--map", f"{code}/tiles.py:tiles")
    for command, name in ((local, "local"), (runner, "runner")):
        code.mkdir(parents=True)
        (code / "tiles.py").write_text(TILES)
        (code / "sides.py").write_text("HALF = 20")
        results.append(command("convert", photos, folder / name, *options).json)
    assert results[0] == results[1]
    assert_same_files(folder / "runner", folder / "local")
    found = records(folder / "runner")
    names = Counter(record["class_name"][0] for record in found)
    assert names == {b"bird": 30, b"cat": 30, b"fox": 2}
    assert Counter(record["side"][0] for record in found) == {0: 31, 1: 31}
    assert "tiles.py, line 10: ValueError: a bad one" in str(rejects(folder / "runner"))


def check_rerun(runner, local, folder):
    photos = make_photos(folder / "photos")
    options = ("--resize", 32, "--splits", "train=0.8,val=0.2", "--shards", 3)
    _, first = convert_on_both(runner, local, photos, folder, *options)
    assert (first["encoded"], first["reused"]) == (PHOTOS, 0)

    for seed, name in enumerate(["cat/new.jpg", "émeu/new.png", "dog/1.png"], start=1000):
        save_image(photos / name, seed)  # Two are added, and one changes.
    (photos / "cat/3.png").unlink()
    output, second = convert_on_both(runner, local, photos, folder, *options)
    assert (second["encoded"], second["reused"]) == (3, PHOTOS - 2)

    local("convert", photos, folder / "fresh", *options)
    assert shard_bytes(output) == shard_bytes(folder / "fresh")
    paths = {record["path"][0].decode() for record in records(output)}
    assert len(paths) == PHOTOS + 1 and "émeu/new.png" in paths and "cat/3.png" not in paths


def check_containers(runner, local, photos, folder):
    """The second run takes its images out of the first one's shards."""
    for container, reused in (("webdataset", 0), ("parquet", PHOTOS)):
        options = *PHOTO_OPTIONS, "--container", container
        output, result = convert_on_both(runner, local, photos, folder, *options)
        assert (manifest(output)["container"], result["reused"]) == (container, reused)


def check_table(runner, local, trips, folder):
    options = ("--shards", 2, "--compression", "gzip", "--where", "trip >= 10")
    options += (
        "--derive",
        "trip_kind=if(miles > 3, 'long', 'short')",
        "--label-column",
        "trip_kind",
    )
    output, _ = convert_on_both(runner, local, trips, folder, *options)
    assert sorted(record["trip"][0] for record in records(output)) == list(range(10, TRIPS))


def check_validate(runner, local, photos, folder):
    """The data is small enough for every figure to be exact. One shard is cut short."""
    local("convert", photos, folder / "shards", *PHOTO_OPTIONS)
    damaged = shard_paths(folder / "shards", "train")[0]
    damaged.write_bytes(damaged.read_bytes()[:-10])
    expected = local("validate", folder / "shards", code=1).json
    found = runner("validate", folder / "shards", "--report", folder / "report", code=1).json
    assert found == expected
    assert found["records"] == PHOTOS - 1
    assert len(found["findings"]) >= 2  # The damage, and the twins.
    assert json.loads((folder / "report/report.json").read_text()) == expected


def check_worker_failure(runner, local, folder):
    """A worker's error reaches the user with its own words and exit code."""
    (folder / "source").mkdir()
    (folder / "source/a.csv").write_text("trip,day\n1,01/02/2024\n")  # Which is the month?
    words = ("convert", folder / "source", folder / "out", "--column", "day:date")
    assert runner(*words, code=2).json == local(*words, code=2).json
    assert not shard_paths(folder / "out")
