"""What reaches the terminal, and what happens where nothing can."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from support import save_images

PHOTOS = Path(__file__).parents[1] / "formats/v1/photos"
FORGED = "\nWrote 9 records\r\x1b[2K\u2028"


def command(*words, **keywords):
    words = [sys.executable, "-m", "shardmill", *words]
    return subprocess.run(words, stderr=subprocess.PIPE, text=True, **keywords)


@pytest.mark.parametrize("word", ["--version", "--help"])
def test_a_closed_standard_output_is_no_failure(word):
    read, write = os.pipe()
    os.close(read)
    for how in ({"stdout": write}, {"preexec_fn": lambda: os.close(1)}):
        done = command(word, **how)
        assert (done.returncode, done.stderr) == (0, "")
    os.close(write)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("word", ["--version", "--help"])
def test_a_full_standard_output_is_named(word):
    with open("/dev/full", "w") as full:
        done = command(word, stdout=full)
    assert done.returncode == 3
    assert done.stderr == "error: standard output: No space left on device\n"


def test_a_failed_extract_leaves_no_cut_file(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = command("inspect", PHOTOS, "--extract", tmp_path, preexec_fn=limit, env=environment)
    assert done.returncode == 3 and f"{tmp_path}/" in done.stderr
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_no_name_forges_a_line(cli, tmp_path):
    source, out = save_images(tmp_path / "photos", f"a{FORGED}/1.jpg", "b/2.jpg"), tmp_path / "out"
    (source / f"b/empty{FORGED}.jpg").touch()
    (source / f"b/notes.{FORGED}").touch()
    runs = [
        cli("convert", source, out, "--workers", 1, "--max-rejects", 0),
        cli("convert", source, out, "--workers", 1, "--max-rejects", 1),
        cli("inspect", out),
        cli("validate", tmp_path / FORGED),
    ]
    assert [done.code for done in runs] == [1, 0, 0, 2]
    for done in runs:
        lines = (done.out + done.err).split("\n")
        assert any("\\nWrote 9" in line for line in lines)
        assert all(line.isprintable() and not line.startswith("Wrote 9") for line in lines)
