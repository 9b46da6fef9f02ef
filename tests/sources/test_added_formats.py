"""Formats from other packages: the example, really installed, and plug-ins of other kinds."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from support import manifest, rejects, serialized_records

import shardmill
from shardmill.config.formats import discover

EXAMPLE = Path(__file__).parents[2] / "examples" / "libsvm_format"
SPARSE = {
    "target": tf.io.FixedLenFeature([], tf.float32),
    "x": tf.io.SparseFeature("indices", "values", tf.float32, 4),
}
TILES = """
import numpy
from shardmill.formats import FormatOption, record_format

def read(file, side=2):
    for number, shade in enumerate(file.read()):
        record = {"image": numpy.full((side, side, 3), 255 // shade, "uint8"), "path": str(number)}
        yield record | {"class_name": "dark" if shade > 1 else "light", "split": "val"}

OPTIONS = {"side": FormatOption("in pixels", int)}
FORMAT = record_format("tiles", "*.tiles", read, options=OPTIONS, binary=True)
"""


def dense(folder, split):
    parsed = tf.io.parse_example(serialized_records(folder, split), SPARSE)
    return parsed["target"].numpy().tolist(), tf.sparse.to_dense(parsed["x"]).numpy().tolist()


def test_the_example_is_installed_detected_and_read(tmp_path):
    project, site = shutil.copytree(EXAMPLE, tmp_path / "project"), tmp_path / "site"
    install = ["install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", *install, project], check=True)
    source, output = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    (source / "train.svm").write_text("\ufeff# two\r\n+1 0:0.5 3:2\r\n1 oops\r\n-1 1:7 # a\r\n")
    (source / "test.SVM.gz").write_bytes(gzip.compress(b"2.5 2:1\n"))
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    words = ["convert", source, output, "--zero-based", "--no-shuffle", "--workers", "2"]
    done = subprocess.run(
        [sys.executable, "-m", "shardmill", *words],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Format: libsvm" in done.stderr, done.stderr
    assert dense(output, "train") == ([1, -1], [[0.5, 0, 0, 2], [0, 7, 0, 0]])
    assert dense(output, "test") == ([2.5], [[0, 0, 1, 0]])
    [rejected] = rejects(output)
    assert (rejected["source"], rejected["line"]) == ("train.svm", 3)
    assert "oops" in rejected["message"]
    assert manifest(output)["options"]["zero_based"] is True


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Lays out a package as an installer would."""
    site, modules = tmp_path / "site", []
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)

    def add(name, code):
        modules.append(module := f"plug_{name}")
        (site / f"{module}.py").write_text(code)
        (about := site / f"{module}-1.dist-info").mkdir()
        (about / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
        (about / "entry_points.txt").write_text(f"[shardmill.formats]\n{name} = {module}:FORMAT\n")
        discover.cache_clear()

    yield add
    discover.cache_clear()
    for module in modules:
        sys.modules.pop(module, None)


def test_a_record_gives_its_image_class_and_split(plug_in, tmp_path):
    plug_in("tiles", TILES)
    Path("a.tiles").write_bytes(b"\1\5")
    Path("job.yaml").write_text("side: 3\n")
    shardmill.convert("a.tiles", "out", config="job.yaml", shuffle=False, workers=1)
    spec = {"label": tf.io.FixedLenFeature([], tf.int64)}
    spec |= {name: tf.io.FixedLenFeature([], tf.string) for name in ("image", "path")}
    found = tf.io.parse_example(serialized_records(tmp_path / "out", "val"), spec)
    assert found["label"].numpy().tolist() == [1, 0]
    assert found["path"].numpy().tolist() == [b"0", b"1"]
    assert tf.io.decode_image(found["image"][1]).numpy().tolist() == [[[51] * 3] * 3] * 3
    assert manifest(tmp_path / "out")["labels"] == ["dark", "light"]

    # The keyword wins over the config, and a rerun notices.
    shardmill.convert("a.tiles", "out", config="job.yaml", side=5, workers=1)
    found = tf.io.parse_example(serialized_records(tmp_path / "out", "val"), spec)
    assert tf.io.decode_image(found["image"][0]).shape == (5, 5, 3)
    assert manifest(tmp_path / "out")["options"]["side"] == 5


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("rows.csv --side 3", 2, "--side can't be used with the format table"),
        ("a.tiles --side wide", 2, "--side: invalid literal"),
        ("a.tiles --delimiter ;", 2, "--delimiter can't be used with the format tiles"),
        ("a.svm --resize 8", 2, "--resize needs images"),
        ("zero.tiles", 1, "zero.tiles: the format tiles failed at record 1. ZeroDivisionError"),
        (".", 2, "holds several formats"),
    ],
)
def test_calls_that_go_wrong(plug_in, cli, tmp_path, words, code, message):
    plug_in("tiles", TILES)
    plug_in("libsvm", (EXAMPLE / "shardmill_libsvm.py").read_text())
    files = {"rows.csv": "a\n1\n", "a.tiles": "\1", "zero.tiles": "\0", "a.svm": "1 1:1\n"}
    for name, text in files.items():
        Path(name).write_text(text)
    done = cli("convert", *words.split(), "out", "--dry-run")
    assert done.code == code and message in done.err, done.err


def test_bad_plug_ins_are_named_and_break_nothing_else(plug_in, cli):
    plug_in("broken", "import no_such_library")
    plug_in("coco", TILES.replace('"tiles"', '"coco"'))
    plug_in("greedy", TILES.replace('{"side"', '{"resize"'))
    plug_in("plain", "FORMAT = 3")
    Path("rows.csv").write_text("a\n1\n")
    done = cli("convert", "rows.csv", "out", "--json", "--workers", 1)
    assert json.loads(done.out)["records"] == 1
    for cause in ("no_such_library", "name coco is taken", "--resize is taken", "record_format"):
        assert done.err.count(cause) == 1
    done = cli("convert", "rows.csv", "out", "--format", "broken")
    assert done.code == 2 and "no_such_library'. Update or uninstall plug_broken" in done.err
