"""A failure of the surroundings is exit 3 with a plain message, and the old data set stays."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from crashes.faulty_decoders import COMMAND, PATIENCE
from support import save_image, save_images

from shardmill.workers import helpers

# Leaves more of the disk free each time, so that the run fails at a later write, until it passes.
FILLING = """
import contextlib, io, json, pathlib, shutil, sys
from shardmill.cli.command import run
photos, old, disk = map(pathlib.Path, sys.argv[1:])
out, filler = disk / "out", disk / "filler"
files = lambda folder: {p.name: p.read_bytes() for p in folder.iterdir() if p.is_file()}
for pages in range(0, 64, 2):
    shutil.copytree(old, out)
    filler.write_bytes(bytes(shutil.disk_usage(disk).free - pages * 4096))
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        code = run(["convert", str(photos), str(out), "--quiet"])
    print(json.dumps([code, errors.getvalue(), files(out) == files(old)]))
    if code == 0:
        break
    filler.unlink()
    shutil.rmtree(out)
"""


def published(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def photos(tmp_path):
    return save_images(tmp_path / "photos", "cat/0.jpg", "cat/1.jpg", "dog/0.jpg")


@pytest.fixture
def out(cli, photos, tmp_path):
    """Yesterday's data set, which is out of date, and must be the same after the test."""
    assert cli("convert", photos, tmp_path / "out").code == 0
    save_image(photos / "dog/1.jpg", seed=9, size=(400, 300))
    before = published(tmp_path / "out")
    yield tmp_path / "out"
    assert published(tmp_path / "out") == before


def with_mount(mount, *command):
    """Run a command in a mount namespace of its own, which binds root as well."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("mount namespaces are not available")
    words = [*private, "sh", "-c", f'{mount} && exec "$@"', "sh", *command]
    return subprocess.run(words, capture_output=True, text=True, timeout=2 * PATIENCE)


def test_a_disk_that_fills_at_any_write(photos, out, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = f"mount -t tmpfs -o size=1m tmpfs '{disk}'"
    done = with_mount(mount, sys.executable, "-c", FILLING, photos, out, disk)
    assert done.returncode == 0, done.stderr
    *failures, success = map(json.loads, done.stdout.splitlines())
    assert len(failures) > 2 and (success[0], success[2]) == (0, False)
    for code, errors, is_unchanged in failures:
        assert (code, is_unchanged) == (3, True), errors
        assert "No space left on device" in errors and errors.count("\n") == 1, errors
        assert errors.startswith(f"error: {disk}/out"), errors


def test_a_folder_that_cannot_be_written(photos, out):
    done = with_mount(f"mount --bind -o ro '{out}' '{out}'", *COMMAND, "convert", photos, out)
    assert done.returncode == 3
    assert done.stderr.startswith(f"error: {out}") and "Read-only file system" in done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_the_exit_code_holds_when_the_log_is_on_a_full_disk():
    with open("/dev/full", "w") as full:
        assert subprocess.run([*COMMAND, "nonsense"], stderr=full).returncode == 2
        assert subprocess.run([*COMMAND, "--version"], stdout=full, stderr=full).returncode == 3


@pytest.mark.parametrize("cause", ["No such file or directory", "No module named 'gone'"])
def test_helpers_that_cannot_start(cli, photos, out, monkeypatch, cause):
    if "module" in cause:
        monkeypatch.setattr(helpers, "_START", "import gone")
    else:
        monkeypatch.setattr(sys, "executable", str(photos / "python"))
    done = cli("convert", photos, out)
    assert done.code == 3
    assert "error: A helper process could not start" in done.err and cause in done.err
